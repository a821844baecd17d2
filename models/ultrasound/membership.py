"""Whether a patient was in a bundle's training set, without the bundle holding any id."""

import hashlib
import secrets
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from liverd.models.bundle import Bundle

# Ids are few enough to guess, so each guess is made to cost: 4 MB and about 10 ms.
_COST = 2**12


def membership_arrays(patients: Iterable[str]) -> dict[str, np.ndarray]:
    salt = secrets.token_bytes(16)
    marks = sorted(_mark(patient, salt) for patient in set(patients))
    return {"members.salt": np.frombuffer(salt, np.uint8), "members.patients": np.array(marks, np.int64)}


def was_trained_on(bundle: Bundle, patient: str) -> bool:
    salt, marks = _members(_ById(bundle))
    return _mark(patient, salt) in marks


class _ById:
    """Lets a bundle key a cache."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle

    def __hash__(self) -> int:
        return hash(self.bundle.id)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ById) and other.bundle.id == self.bundle.id


@lru_cache(maxsize=8)
def _members(key: _ById) -> tuple[bytes, frozenset[int]]:
    arrays = key.bundle.arrays()
    return arrays["members.salt"].tobytes(), frozenset(arrays["members.patients"].tolist())


def _mark(patient: str, salt: bytes) -> int:
    return int.from_bytes(hashlib.scrypt(patient.encode(), salt=salt, n=_COST, r=8, p=1, dklen=8), signed=True)

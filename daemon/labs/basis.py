"""What a statement about a patient rests on, so that it is amended only when that gives way."""

from collections.abc import Iterable
from typing import Any

from liverd.config.settings import Settings
from liverd.daemon.labs.entries import DAY_SECONDS, Observation
from liverd.daemon.labs.patients import Patient

Basis = dict[str, Any]


def basis_of(patient: Patient, inputs: Iterable[Observation]) -> Basis:
    used = sorted({(found.analyte, found.collected_at, found.value) for found in inputs})
    return {"who": _who(patient), "used": [list(item) for item in used]}


def still_holds(basis: Basis, patient: Patient | None, settings: Settings, now: float) -> bool:
    """Newer results don't shake it, and neither does a value that retention has removed."""
    if patient is None or basis.get("who") != _who(patient):
        return False
    standing = {(found.analyte, found.collected_at): found.value for found in (*patient.results, *patient.diagnoses)}
    kept_since = now - settings.retention.result_days * DAY_SECONDS
    return all(standing.get((name, at)) == value or at < kept_since for name, at, value in basis["used"])


def _who(patient: Patient) -> list[str]:
    return [patient.birth, patient.sex, *sorted({patient_id for patient_id, _ in patient.identities})]

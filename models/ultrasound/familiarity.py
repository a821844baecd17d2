"""How far frames lie from those that a model was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from liverd.models.ultrasound.frames import Features

PROTOTYPES = 400


@dataclass(frozen=True)
class Reference:
    centre: np.ndarray
    scale: np.ndarray
    prototypes: np.ndarray
    limit: np.ndarray

    def novelty(self, features: Features) -> np.ndarray:
        return self.distances(features).min(axis=1) / self.limit

    def distances(self, features: Features) -> np.ndarray:
        rows = (features["generic"].astype(np.float32) - self.centre) * self.scale
        squares = (rows**2).sum(1)[:, None] + (self.prototypes**2).sum(1) - 2 * rows @ self.prototypes.T
        return np.sqrt(squares.clip(0))


def fit_reference(exams: Sequence[Features], patients: np.ndarray) -> Reference:
    rows = np.stack([exam["generic"][0] for exam in exams[:PROTOTYPES]]).astype(np.float32)
    centre, scale = rows.mean(0), 1 / (rows.std(0) + 0.1 * rows.std(0).mean())
    draft = Reference(centre, scale, (rows - centre) * scale, np.ones(1))
    others = [patients[:PROTOTYPES] != patient for patient in patients]
    far = max(np.median(draft.distances(exam)[:, keep].min(1)) for exam, keep in zip(exams, others, strict=True))
    return Reference(centre, scale, draft.prototypes, np.array([1.3 * far]))

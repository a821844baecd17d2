"""What the ultrasound benchmarks share: the Byra cohort's features, as recorded or altered."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from functools import cache
from pathlib import Path

import numpy as np

from liverd.daemon.simulation.byra import byra_exams
from liverd.daemon.tasks.devices import loader_for
from liverd.daemon.tasks.encoder_weights import EncoderWeights
from liverd.models.bundle import read_bundle
from liverd.models.ultrasound.cleaning import clean_frame
from liverd.models.ultrasound.features.extraction import Extractor
from liverd.models.ultrasound.features.spec import DEFAULT_SPEC
from liverd.models.ultrasound.frames import CleanFrame, Features, Frame
from liverd.models.ultrasound.grading.cohort import CohortLabels
from liverd.models.ultrasound.grading.cross_validation import HeldOut
from liverd.models.ultrasound.grading.labelled_exam import LabelledExam
from liverd.models.ultrasound.results import grade_of_fat_percent

Alteration = Callable[[np.ndarray], np.ndarray]


@cache
def extractor(anatomy: Path | None = None) -> Extractor:
    return Extractor(
        DEFAULT_SPEC, EncoderWeights(download=True), loader_for("auto"), read_bundle(anatomy) if anatomy else None
    )


def clean_frames(screens: Iterable[np.ndarray]) -> list[CleanFrame]:
    return [clean for screen in screens if isinstance(clean := clean_frame(Frame(screen)), CleanFrame)]


def features_of(screens: Iterable[np.ndarray], anatomy: Path | None = None) -> Features:
    return extractor(anatomy).extract(clean_frames(screens))


@cache
def byra_screens(data: Path) -> list[tuple[str, float, list[np.ndarray]]]:
    return [
        (exam.patient_id, exam.fat_percent, [dataset.pixel_array for dataset in exam.datasets])
        for exam in byra_exams(data)
    ]


@cache
def byra(
    data: Path, alter: Alteration = np.asarray, every: int = 1, networks: Path | None = None
) -> list[LabelledExam]:
    """With `networks`, as `benchmarks.anatomy` trains them, each patient is surveyed by the one that left them out."""
    folds = sorted(networks.iterdir()) if networks else [None]
    return [
        LabelledExam(
            patient,
            features_of(map(alter, screens[::every]), folds[int(patient[-2:]) % len(folds)]),
            grade_of_fat_percent(fat),
            fat,
        )
        for patient, fat, screens in byra_screens(data)
    ]


def stacked(repeats: Sequence[HeldOut]) -> HeldOut:
    labels = CohortLabels(
        *(np.concatenate([getattr(one.labels, f.name) for one in repeats]) for f in fields(CohortLabels))
    )
    return HeldOut(labels, *(np.concatenate([getattr(one, f.name) for one in repeats]) for f in fields(HeldOut)[1:]))


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(heading)} |\n{'|---' * len(heading)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)

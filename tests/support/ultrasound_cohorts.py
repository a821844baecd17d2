"""Small cohorts: simulated images, and made-up features for tests that need many patients."""

from dataclasses import replace
from functools import cache

import numpy as np

from liverd.daemon.tasks.devices import loader_for
from liverd.daemon.tasks.encoder_weights import EncoderWeights
from liverd.models.ultrasound.cleaning import clean_frame
from liverd.models.ultrasound.features.extraction import Extractor
from liverd.models.ultrasound.features.spec import DEFAULT_SPEC, Trunk
from liverd.models.ultrasound.frames import CleanFrame, Frame
from liverd.models.ultrasound.grading.cohort import CohortLabels
from liverd.models.ultrasound.grading.labelled_exam import LabelledExam
from liverd.models.ultrasound.grading.recipe import Recipe
from liverd.models.ultrasound.results import grade_of_fat_percent
from liverd.models.ultrasound.simulation.exams import cohort_fat_percents, simulated_frames

# Reads the "embedding" of `made_up`.
PLAIN = Recipe(trunk=Trunk("made_up"), acoustics=False, anatomy=False)


@cache
def extractor():
    return Extractor(DEFAULT_SPEC, EncoderWeights(download=True), loader_for("cpu"))


def cleaned(screens):
    return [clean for screen in screens if isinstance(clean := clean_frame(Frame(screen)), CleanFrame)]


def features_of(screens):
    return extractor().extract(cleaned(screens))


@cache
def screens(fat_percent, seed, views=("liver", "liver_kidney"), **options):
    return [frame.pixels for frame in simulated_frames(fat_percent, seed, views=views, **options)]


@cache
def simulated(count, seed):
    return [
        LabelledExam(
            f"PATIENT-{seed}-{index}", features_of(screens(fat, (seed, index))), grade_of_fat_percent(fat), fat
        )
        for index, fat in enumerate(cohort_fat_percents(count, seed))
    ]


def joined(*parts):
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def made_up(grades, seed=0, noise=0.5, frames=3, width=12):
    """Half of the channels follow the grade, seen through an error that all of a patient's frames share."""
    random, exams = np.random.default_rng(seed), []
    for index, grade in enumerate(grades):
        embedding = random.normal(size=(frames, width)) * 0.3
        embedding[:, : width // 2] += (grade + noise * random.normal()) * (-1) ** np.arange(width // 2)
        fingerprint = random.integers(256, size=(frames, 8), dtype=np.uint8)
        features = {"embedding": embedding, "acoustic": embedding, "fingerprint": fingerprint}
        exams.append(LabelledExam(f"{seed}-{index}", features, int(grade)))
    return exams


def labels_of(grades, up_to=None):
    """One counted exam for each patient."""
    count = len(grades)
    up_to = grades if up_to is None else up_to
    return CohortLabels(
        np.arange(count), grades, up_to, np.full(count, np.nan), np.ones(count, bool), np.full(count, "")
    )


def ungraded(exam):
    """As most reports label it: normal, or steatosis."""
    return replace(exam, grade=min(exam.grade, 1), up_to=3 if exam.grade else None, fat_percent=None)


def mixed_views(count, views_differ, seed=0):
    """Exams of six frames, two thirds of them labelled only as normal or steatosis.

    The last six channels tell the kind of view. Where views differ, four frames are of a shadowed liver or of another
    organ, and their first six channels vary as much as the grade does but mean nothing.
    """
    random = np.random.default_rng(seed + 1)
    severities = random.normal(0.9, 1.1, count)
    grades = np.rint(severities).clip(0, 3).astype(int).tolist()
    exams = [replace(exam, grade=grade) for exam, grade in zip(made_up(severities, seed, 0.4, 6), grades, strict=True)]
    for exam in exams:
        embedding = exam.features["embedding"]
        embedding[:, 6:] += 2 * np.repeat(np.eye(3), 2, axis=0).repeat(2, axis=1)
        if views_differ:
            embedding[2:, :6] = random.normal(0.9, 1.1, (4, 1)) * (-1) ** np.arange(6) + random.normal(0, 0.3, (4, 6))
    return [ungraded(exam) if row % 3 else exam for row, exam in enumerate(exams)]

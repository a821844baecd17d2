"""Grading one exam from its features, or saying why not."""

from dataclasses import replace

import numpy as np

from liverd.models.bundle import Bundle
from liverd.models.ultrasound.anatomy.views import liver_frames
from liverd.models.ultrasound.features.spec import FeatureSpec
from liverd.models.ultrasound.frames import DEFAULT_EMBEDDING, Features
from liverd.models.ultrasound.grading.calibration import GradeCalibration
from liverd.models.ultrasound.grading.cohort import fingerprints, select_frames
from liverd.models.ultrasound.grading.familiarity import Reference, exam_median
from liverd.models.ultrasound.grading.graph import exam_graph
from liverd.models.ultrasound.grading.model import GraphModel, graph_network, part_of, stored_parts
from liverd.models.ultrasound.grading.recipe import Recipe
from liverd.models.ultrasound.grading.scanners import grades_scanner
from liverd.models.ultrasound.inference.network import FrozenNetwork, Loader, in_torch
from liverd.models.ultrasound.results import FatEstimate, Grading, Reason, SetAside, Status

# In an exam that is familiar on the whole, a frame is set aside only when it lies this far out.
FRAME_LIMIT = 1.25


def grader_network(bundle: Bundle) -> FrozenNetwork:
    return graph_network(*stored_parts(bundle.arrays()), Recipe.from_json(bundle.manifest.settings["recipe"]))


class Grader:
    """A loaded ultrasound bundle, which grades exams from their features."""

    def __init__(self, bundle: Bundle, load: Loader = in_torch) -> None:
        settings, arrays = bundle.manifest.settings, bundle.arrays()
        self.bundle, self.spec = bundle, FeatureSpec.of(bundle)
        self.classes: tuple[str, ...] = tuple(settings["classes"])
        self.recipe = Recipe.from_json(settings["recipe"])
        self.model = GraphModel.of(*stored_parts(arrays), self.recipe, load)
        self.calibrated = GradeCalibration.from_json(settings["calibration"])
        self.reference = Reference.from_arrays(part_of(arrays, "reference"))
        self.trained_frames = frozenset(arrays["members.frames"].tolist())

    def grade(self, features: Features, scanner: str | None = None) -> Grading:
        """`scanner` is the exam's, by name. Without it, only the images say whether the scanner is familiar."""
        if not len(features.get(DEFAULT_EMBEDDING, ())):
            return Grading(Status.NOT_ASSESSED, Reason.NO_LIVER_VIEW)
        is_validated = scanner is None or grades_scanner(self.bundle.manifest.settings, scanner)
        # One fixed order with each frame once, so that neither order of arrival nor a copy can move the result.
        _, once, place = np.unique(fingerprints(features), return_index=True, return_inverse=True)
        grading = self._grade_distinct(select_frames(features, once), is_validated)
        weights = (np.array(grading.frame_weights) / np.bincount(place))[place]
        set_aside = tuple(grading.frame_set_aside[index] for index in place)
        return replace(grading, frame_weights=tuple(weights.tolist()), frame_set_aside=set_aside)

    def _grade_distinct(self, features: Features, is_validated: bool) -> Grading:
        is_liver = liver_frames(features)
        set_aside = tuple(SetAside.UNFAMILIAR if liver else SetAside.NOT_LIVER for liver in is_liver)
        refusal = Grading(Status.NOT_ASSESSED, frame_weights=(0.0,) * len(is_liver), frame_set_aside=set_aside)
        if not is_liver.any():
            return replace(refusal, reason=Reason.NO_LIVER_VIEW)

        liver = select_frames(features, is_liver)
        novelty = self.reference.novelty(liver)
        overall = exam_median(novelty, liver)
        refusal = replace(
            refusal,
            novelty=overall,
            signature=tuple(np.median(liver["appearance"], axis=0).tolist()),
            seen_in_training=not self.trained_frames.isdisjoint(fingerprints(liver).tolist()),
        )
        if not (overall <= 1 and is_validated):
            return replace(refusal, reason=Reason.UNFAMILIAR_SCANNER)

        used = is_liver.copy()
        used[is_liver] = novelty <= FRAME_LIMIT
        graded = select_frames(features, used)
        graph = exam_graph(graded, self.recipe)
        slack = self.reference.slack(graded) + self.model.scaling.slack(graph)
        shares = self.model.shares(graph)
        outputs = shares.sum(axis=0, keepdims=True)
        probabilities = self.calibrated.link(outputs)[0]
        in_set = self.calibrated.widened_sets(outputs, slack)[0]
        weights = np.zeros(len(used))
        weights[used] = _evidence(shares * self.calibrated.link.slope, graph.weights, probabilities)
        return replace(
            refusal,
            status=Status.ASSESSED,
            probabilities=dict(zip(self.classes, probabilities.tolist(), strict=True)),
            prediction_set=tuple(name for name, inside in zip(self.classes, in_set, strict=True) if inside),
            fat=self._fat(outputs, slack),
            frame_weights=tuple(weights.tolist()),
            frame_set_aside=tuple(None if kept else why for kept, why in zip(used, set_aside, strict=True)),
        )

    def _fat(self, outputs: np.ndarray, slack: float) -> FatEstimate | None:
        if not self.calibrated.fat:
            return None
        percent, low, high = self.calibrated.fat(outputs, slack)[0].tolist()
        return FatEstimate(percent, (low, high), self.bundle.manifest.settings["fat_scale"])


def _evidence(shares: np.ndarray, counts: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Weights that rise with each frame's part in the log odds of the likelier side, normal or steatosis."""
    toward_fat = shares[:, 0] if shares.shape[1] == 1 else shares[:, 1 + probabilities[1:].argmax()] - shares[:, 0]
    support = toward_fat / counts * (-1 if probabilities[0] > 0.5 else 1)
    odds = counts * np.exp((support - support.max()) / max(1, support.std()))
    return odds / odds.sum()

"""Print what bfloat16 gains for each encoder, and how far it moves the grades of Byra's patients."""

import argparse
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.ultrasound_data import byra_screens, clean_frames, print_table
from benchmarks.ultrasound_shift import trained
from liverd.daemon.tasks.devices import compiled_networks
from liverd.daemon.tasks.encoder_weights import EncoderWeights
from liverd.models.ultrasound.features.extraction import Extractor
from liverd.models.ultrasound.grading.labelled_exam import LabelledExam
from liverd.models.ultrasound.grading.recipe import PAPER_ENCODERS, Recipe
from liverd.models.ultrasound.inference.network import FrozenNetwork, Runner
from liverd.models.ultrasound.inference.openvino_runner import has_bfloat16
from liverd.models.ultrasound.results import Grading, grade_of_fat_percent

FOLDS = 3
# Graph networks differ in how much they magnify a small error.
VARIANTS: tuple[dict[str, Any], ...] = ({}, {"seed": 1}, {"network": "gin"}, {"graph": "nearest", "seed": 2})


def extracted(data: Path, recipe: Recipe, in_bfloat16: bool) -> tuple[list[LabelledExam], float]:
    """The exams, and the milliseconds that the recipe's encoder takes for a frame."""

    def load(network: FrozenNetwork) -> Runner:
        is_tried = in_bfloat16 and recipe.trunk in network.arguments
        return compiled_networks().load(replace(network, suits_bfloat16=is_tried))

    extractor = Extractor(recipe.spec, EncoderWeights(download=True), load)
    exams = [
        LabelledExam(patient, extractor.extract(clean_frames(screens)), grade_of_fat_percent(fat))
        for patient, fat, screens in byra_screens(data)
    ]
    encoder, began = extractor.encoders[recipe.spec.embedding], time.perf_counter()
    encoder(np.ones((50, 1, *encoder.picture_size), np.float32))
    return exams, (time.perf_counter() - began) / 50 * 1000


def gradings(
    recipe: Recipe, exact: Sequence[LabelledExam], rounded: Sequence[LabelledExam]
) -> Iterator[tuple[Grading, Grading]]:
    """Each patient's in both precisions, by a model that was trained in float32 on other patients."""
    for fold in range(FOLDS):
        grader = trained([exam for row, exam in enumerate(exact) if row % FOLDS != fold], recipe)
        for one, other in zip(exact[fold::FOLDS], rounded[fold::FOLDS], strict=True):
            yield grader.grade(one.features), grader.grade(other.features)


def row(data: Path, recipe: Recipe) -> tuple[str, ...]:
    (exact, slow), (rounded, fast) = (extracted(data, recipe, in_bfloat16) for in_bfloat16 in (False, True))
    pairs = [pair for variant in VARIANTS for pair in gradings(replace(recipe, **variant), exact, rounded)]
    largest = max(
        abs(probability - other.probabilities[name])
        for one, other in pairs
        if one.probabilities and other.probabilities
        for name, probability in one.probabilities.items()
    )
    changed = sum(one.prediction_set != other.prediction_set for one, other in pairs)
    return recipe.trunk.name, f"{slow:.1f}", f"{fast:.1f}", f"{largest:.4f}", f"{changed} of {len(pairs)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds byra2018")
    data = parser.parse_args().data
    if not has_bfloat16():
        parser.exit(1, "This processor has no bfloat16.\n")
    rows = (row(data, recipe) for recipe in (Recipe(), *map(Recipe.paper, PAPER_ENCODERS)))
    print_table(("Encoder", "float32, ms", "bfloat16, ms", "Largest move", "Sets changed"), rows)


if __name__ == "__main__":
    main()

"""The choice of frames, the hepatorenal index, and grading on exams that are mostly other organs.

python -m benchmarks.anatomy --data DIR --networks FOLDER

FOLDER holds anatomy networks that each left out some Byra patients. They are trained first if it is empty.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from benchmarks.ultrasound_data import Alteration, byra, clean_frames, extractor, features_of, print_table, stacked
from benchmarks.ultrasound_shift import SETTINGS, trained
from liverd.config.operation import Limits
from liverd.daemon.formats.dicom.decoding import decode_frames
from liverd.daemon.offline.anatomy_examples import anatomy_examples
from liverd.daemon.tasks.encoder_weights import EncoderWeights
from liverd.models import evaluation
from liverd.models.ultrasound.anatomy import hepatorenal
from liverd.models.ultrasound.anatomy.exam_index import exam_index
from liverd.models.ultrasound.anatomy.training.bundling import train_anatomy
from liverd.models.ultrasound.anatomy.training.fitting import AnatomyRecipe
from liverd.models.ultrasound.anatomy.views import liver_frames
from liverd.models.ultrasound.frames import Features
from liverd.models.ultrasound.grading.cohort import CohortLabels, choose_task, liver_exams, select_frames
from liverd.models.ultrasound.grading.cross_validation import cross_validate, figures
from liverd.models.ultrasound.grading.graph import exam_graph
from liverd.models.ultrasound.grading.labelled_exam import LabelledExam
from liverd.models.ultrasound.grading.recipe import Recipe
from liverd.models.ultrasound.inference.torch_runner import choose_device

# The frames of abdomen-msu, model-labelled before anything was run on them.
MSU = {
    "Liver": (3, 4, 5, 7, 8, 18, 20, 24, 26, 30, 32, 37),
    "Other organs": (2, 9, 10, 12, 13, 14, 17, 21, 23, 25, 29, 34, 36),
    "Some liver, or unclear": (1, 6, 11, 15, 16, 19, 22, 27, 28, 31, 33, 35),
}
CHANGES = ("As recorded", "Gain", "Gamma", "Depth gain", "Screen 0.7", "Screen 1.5", "Mirrored")
FOLDS = 2
# Of the index's grid, which has 128.
LEVEL_ROWS = 2


def msu_screens(data: Path, kind: str) -> list[np.ndarray]:
    paths = (data / "abdomen-msu" / f"{number:02}.jpg" for number in MSU[kind])
    return [np.asarray(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)) for path in paths]


def vendor_screens(data: Path) -> list[np.ndarray]:
    """The first frame of each sample file, of which almost none shows a liver."""
    return [decode_frames(path, Limits(), only=1).frames[0].pixels for path in (data / "vendor-dicom").glob("*.dcm")]


def frames_table(data: Path) -> None:
    rows = []
    for kind, screens in ({kind: msu_screens(data, kind) for kind in MSU} | {"Vendors": vendor_screens(data)}).items():
        found = [features_of([screen]) for screen in screens]
        usable = [features for features in found if features]
        kept = np.array([bool(features and liver_frames(features)[0]) for features in found])
        indexes = sum(bool(exam_index(each)) for each in usable)
        rows.append((kind, len(found), len(usable), kept.sum(), evaluation.proportion(kept), indexes))
    print_table(("abdomen-msu", "Frames", "Cleaned", "Liver", "Share", "With an index"), rows)


def train_networks(data: Path, folder: Path, steps: int) -> None:
    recipe, examples = AnatomyRecipe(steps=steps, scenes=5000), anatomy_examples(data)
    weights = EncoderWeights(download=True)(recipe.encoder, None)
    for fold in range(FOLDS):
        kept = [each for each in examples if each.source != "byra2018" or int(each.group[1:]) % FOLDS != fold]
        train_anatomy(kept, recipe, weights, choose_device("auto"), folder / str(fold))


def index_row(name: str, exams: Sequence[LabelledExam]) -> tuple[object, ...]:
    found = [(exam, index[0]) for exam in exams if exam.features and (index := exam_index(exam.features))]
    fatty, values = [exam.grade > 0 for exam, _ in found], [index.value for _, index in found]
    gaps = np.array([index.depth_gap for _, index in found])
    return name, len(found), evaluation.auc(fatty, values), f"{np.median(values):.2f}", f"{np.median(gaps):.2f}"


def grading_row(name: str, exams: Sequence[LabelledExam], recipe: Recipe) -> tuple[object, ...]:
    usable = liver_exams(exams)
    labels, graphs = CohortLabels.of(usable), [exam_graph(exam.features, recipe) for exam in usable]
    classes = choose_task(labels, recipe)[0]
    found = figures(stacked([cross_validate(graphs, labels, classes, replace(recipe, seed=seed)) for seed in range(5)]))
    return name, len(usable), found["auc"], found["coverage"]


def other_frames(screens: Sequence[np.ndarray], rng: np.random.Generator) -> Features:
    """Six, each under a gain of its own, so that no two exams share pixels."""
    chosen = rng.choice(len(screens), 6, replace=False)
    return extractor().extract(
        clean_frames(cv2.convertScaleAbs(screens[row], alpha=rng.uniform(0.9, 1.1)) for row in chosen)
    )


def mixed_table(data: Path, recorded: Sequence[LabelledExam]) -> None:
    rng, screens = np.random.default_rng(0), msu_screens(data, "Other organs")
    others = [other_frames(screens, rng) for _ in recorded]
    three = [replace(exam, features=select_frames(exam.features, np.array([0, 4, 8]))) for exam in recorded]
    mixed = [
        replace(exam, features={name: np.concatenate([array, other[name]]) for name, array in exam.features.items()})
        for exam, other in zip(three, others, strict=True)
    ]
    cases = {
        "Ten liver frames": (recorded, Recipe()),
        "The same, without the anatomy's measurements": (recorded, Recipe(anatomy=False)),
        "Three liver frames": (three, Recipe()),
        "Those, and six of other organs": (mixed, Recipe()),
        "The same, without the graph network": (mixed, Recipe(epochs=0)),
    }
    print_table(("Exams", "Patients", "AUC", "Coverage"), (grading_row(name, *case) for name, case in cases.items()))
    grader = trained(mixed)
    graded = sum(bool(grader.grade(other_frames(screens, rng)).probabilities) for _ in range(20))
    print(f"\nA model trained on the mixed exams grades {graded} of 20 exams without a liver.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--networks", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=700, help="for each network that must be trained")
    options = parser.parse_args()
    if not any(options.networks.glob("*/bundle.json")):
        train_networks(options.data, options.networks, options.steps)
    frames_table(options.data)
    changes: dict[str, Alteration] = {name: alter for name, alter in SETTINGS.items() if name.startswith(CHANGES)}
    rows = (index_row(name, byra(options.data, alter, 2, options.networks)) for name, alter in changes.items())
    recorded = byra(options.data, networks=options.networks)
    with patch.object(hepatorenal, "_MOST_ROWS_APART", LEVEL_ROWS):
        level = index_row("Regions forced level", byra.__wrapped__(options.data, every=2, networks=options.networks))
    rows = chain([index_row("All ten frames; below, every second", recorded), level], rows)
    print_table(("Byra", "With an index", "AUC", "Median index", "Median gap in depth"), rows)
    mixed_table(options.data, recorded)


if __name__ == "__main__":
    main()

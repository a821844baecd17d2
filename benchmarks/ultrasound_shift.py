"""What the default recipe does with images unlike those that it was trained on.

python -m benchmarks.ultrasound_shift --data DIR
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.ultrasound_data import Alteration, byra, features_of, print_table
from liverd.models import evaluation
from liverd.models.bundle import BUNDLED, read_bundle
from liverd.models.ultrasound.grading.grader import Grader
from liverd.models.ultrasound.grading.labelled_exam import LabelledExam
from liverd.models.ultrasound.grading.recipe import Recipe
from liverd.models.ultrasound.grading.training import train
from liverd.models.ultrasound.results import Grading, Reason, class_of_grade
from liverd.models.ultrasound.simulation.scanners import as_another_scanner, restyle

OTHER_SOURCES = ("aul", "breast-uclm", "fetal-hc18")
# Where the beams meet on a Byra screen.
APEX = (318, 3)


def jpeg(pixels: np.ndarray) -> np.ndarray:
    return np.asarray(cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 75])[1], 0))


def less_depth(pixels: np.ndarray) -> np.ndarray:
    fan = cv2.morphologyEx((pixels > 0).astype(np.uint8), cv2.MORPH_OPEN, np.ones((15, 15), np.uint8))
    return cv2.warpAffine(pixels, cv2.getRotationMatrix2D(APEX, 0, 1 / 0.85), pixels.shape[::-1]) * fan


def depth_gain(pixels: np.ndarray, deepest: float) -> np.ndarray:
    down, across = np.indices(pixels.shape)
    gain = 1 + (deepest - 1) * np.minimum(np.hypot(across - APEX[0], down - APEX[1]) / 360, 1)
    return (pixels * gain).round().clip(0, 255).astype(np.uint8)


SETTINGS: dict[str, Alteration] = {
    "As recorded": np.asarray,
    "JPEG at quality 75": jpeg,
    "Screen 1.5 times as large": partial(restyle, scale=1.5),
    "Screen 0.7 times as large": partial(restyle, scale=0.7),
    "Screen stretched to 1280 x 720": lambda pixels: cv2.resize(pixels, (1280, 720)),
    "Mirrored": partial(restyle, mirror=True),
    "Gain 0.7": partial(restyle, gain=0.7),
    "Gain 1.3": partial(restyle, gain=1.3),
    "Gamma 0.7": partial(restyle, gamma=0.7),
    "Gamma 1.4": partial(restyle, gamma=1.4),
    "Smoothed": partial(restyle, smoothing=1.2),
    "15% less depth": less_depth,
    "Depth gain falling to 0.75": partial(depth_gain, deepest=0.75),
    "Depth gain rising to 1.33": partial(depth_gain, deepest=1.33),
}
SCANNERS: dict[str, Alteration] = {f"Scanner {seed}": partial(as_another_scanner, seed=seed) for seed in range(1, 6)}


def trained(exams: Sequence[LabelledExam], recipe: Recipe | None = None) -> Grader:
    with tempfile.TemporaryDirectory() as folder:
        return Grader(train(exams, recipe or Recipe(), Path(folder, "model"), "Byra", True, "biopsy"))


def outcomes(exams: Sequence[LabelledExam], gradings: Sequence[Grading]) -> tuple[object, ...]:
    """Patients refused, patients given one class that is wrong, sets that miss, and the AUC among the graded."""
    wrong, missed, fatty, chances = 0, 0, [], []
    for exam, grading in zip(exams, gradings, strict=True):
        if grading.probabilities and grading.prediction_set:
            truth = list(grading.probabilities)[class_of_grade(exam.grade, len(grading.probabilities))]
            missed += truth not in grading.prediction_set
            wrong += truth not in grading.prediction_set and len(grading.prediction_set) == 1
            fatty.append(exam.grade > 0)
            chances.append(1 - grading.probabilities["normal"])
    auc = f"{evaluation.auc_value(fatty, chances):.3f}" if min(sum(fatty), len(fatty) - sum(fatty)) >= 5 else "-"
    return len(exams) - len(fatty), wrong, missed, auc


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--every", type=int, default=2, help="use every nth frame of the altered exams")
    parser.add_argument("--networks", type=Path, help="as for benchmarks.anatomy")
    options = parser.parse_args()
    recorded, bundled = byra(options.data, networks=options.networks), Grader(read_bundle(BUNDLED / "ultrasound"))
    folds = evaluation.fold_numbers([exam.grade for exam in recorded])
    graders = [trained([e for e, own in zip(recorded, folds, strict=True) if own != fold]) for fold in range(5)]

    shifted, retrained = [], []
    for name, alter in (SETTINGS | SCANNERS).items():
        exams = byra(options.data, alter, options.every, options.networks)
        unseen = [graders[fold].grade(exam.features) for exam, fold in zip(exams, folds, strict=True)]
        refused, wrong, *_ = outcomes(exams, [bundled.grade(exam.features) for exam in exams])
        shifted.append((name, *outcomes(exams, unseen), refused, wrong))
        if name in SCANNERS:
            validation = trained(exams).bundle.manifest.validation
            retrained.append((name, validation.patients, *(validation.metrics[key] for key in ("auc", "coverage"))))
    heading = ("Change", "Refused", "One wrong class", "Set misses", "AUC", "Bundled: refused", "Bundled: wrong class")
    print_table(heading, shifted)
    print_table(("Trained on", "Patients", "AUC", "Coverage"), retrained)

    rows = []
    for source in OTHER_SOURCES:
        paths = sorted((options.data / source / "images").iterdir())
        gradings = [bundled.grade(features_of([np.asarray(cv2.imread(str(path), 0))])) for path in paths]
        reasons = Counter(grading.reason for grading in gradings)
        least = min((f"{grading.novelty:05.2f}" for grading in gradings if grading.novelty), default="-").lstrip("0")
        rows.append(
            (source, len(paths), *(reasons[r] for r in (None, Reason.UNFAMILIAR_SCANNER, Reason.NO_LIVER_VIEW)), least)
        )
    print_table(("Source", "Images", "Graded", "unfamiliar_scanner", "no_liver_view", "Least novelty"), rows)


if __name__ == "__main__":
    main()

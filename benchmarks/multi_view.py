"""Whether the order of images, or views of other organs, can sway a grade. Every exam here is simulated.

python -m benchmarks.multi_view
"""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from liverd.daemon.encoders import EncoderWeights
from liverd.models import evaluation
from liverd.models.ultrasound.cleaning import clean_frame
from liverd.models.ultrasound.cohort import Labels, selected
from liverd.models.ultrasound.comparison_tables import Table, percent
from liverd.models.ultrasound.features import Extractor
from liverd.models.ultrasound.fitting import fit
from liverd.models.ultrasound.frames import CleanFrame, Features, LabelledExam
from liverd.models.ultrasound.grader import Grader
from liverd.models.ultrasound.graph import exam_graph
from liverd.models.ultrasound.recipe import Recipe
from liverd.models.ultrasound.results import grade_of_fat_percent
from liverd.models.ultrasound.simulation.exams import cohort_fat_percents, simulated_frames
from liverd.models.ultrasound.training import train

LIVER_VIEWS = ("liver", "liver_kidney", "liver")
OTHER_ORGANS = ("kidney", "bladder", "heart", "thyroid", "fetal_head")
CLASSES = 4

# From an exam's features to its class probabilities, which are NaN for a refusal.
Predictor = Callable[[Features], np.ndarray]


def simulated(count: int, seed: int, others: int, extractor: Extractor) -> list[LabelledExam]:
    """Each exam begins with its liver views, and `others` different organs follow."""
    rng, exams = np.random.default_rng(seed), []
    for index, fat in enumerate(cohort_fat_percents(count, seed)):
        views = (*LIVER_VIEWS, *rng.permutation(OTHER_ORGANS)[:others])
        cleaned = [clean_frame(frame) for frame in simulated_frames(fat, (seed, index), views=views)]
        assert all(isinstance(frame, CleanFrame) for frame in cleaned[: len(LIVER_VIEWS)])
        features = extractor.extract([frame for frame in cleaned if isinstance(frame, CleanFrame)])
        exams.append(LabelledExam(f"{seed}-{index}", features, grade_of_fat_percent(fat), fat))
    return exams


def liver_only(features: Features) -> Features:
    return selected(features, np.arange(len(LIVER_VIEWS)))


def as_shipped(exams: Sequence[LabelledExam], recipe: Recipe) -> Predictor:
    """Trained and asked as the daemon does, with the liver check."""
    with tempfile.TemporaryDirectory() as folder:
        grader = Grader(train(exams, replace(recipe, classes=CLASSES), Path(folder, "model"), "simulated", False, "%"))

    def predict(features: Features) -> np.ndarray:
        found = grader.grade(features).probabilities
        return np.array(list(found.values())) if found else np.full(CLASSES, np.nan)

    return predict


def network_alone(exams: Sequence[LabelledExam], recipe: Recipe) -> Predictor:
    """Given every image, unsorted, as in the paper."""
    model = fit([exam_graph(exam.features, recipe) for exam in exams], Labels.of(exams), CLASSES, recipe)

    def predict(features: Features) -> np.ndarray:
        logits = model.outputs([exam_graph(features, recipe)])[0]
        odds = np.exp(logits - logits.max())
        return odds / odds.sum()

    return predict


def measured(predict: Predictor, exams: Sequence[LabelledExam]) -> list[str]:
    rng, truth = np.random.default_rng(0), np.array([exam.grade for exam in exams])
    whole = [exam.features for exam in exams]
    shuffled = [selected(features, rng.permutation(len(features["generic"]))) for features in whole]
    liver, mixed, reordered = (np.array(list(map(predict, each))) for each in (map(liver_only, whole), whole, shuffled))
    liver_grade, mixed_grade = (np.where(np.isnan(item[:, 0]), -1, item.argmax(axis=1)) for item in (liver, mixed))
    return [
        percent(evaluation.proportion, liver_grade == truth),
        percent(evaluation.proportion, mixed_grade == truth),
        f"{(liver_grade != mixed_grade).sum()} of {len(exams)}",
        f"{np.nanmax(np.abs(mixed - liver)):.2g}",
        f"{np.nanmax(np.abs(reordered - mixed)):.1g}",
        f"{(liver_grade < 0).sum()}, {(mixed_grade < 0).sum()}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=60, help="For training, and as many again for testing.")
    # The paper's network reads the default encoder here, so that only the handling of images differs.
    count, paper = parser.parse_args().patients, Recipe.paper(trunk=Recipe().trunk)
    extractor = Extractor(paper.spec, EncoderWeights(download=True))
    fitted, tested = simulated(count, 101, 2, extractor), simulated(count, 102, len(OTHER_ORGANS), extractor)
    predictors = {
        "Default recipe, with the liver check": as_shipped(fitted, Recipe()),
        "Paper's network alone, trained with other organs": network_alone(fitted, paper),
        "Paper's network alone, trained on liver views only": network_alone(
            [replace(exam, features=liver_only(exam.features)) for exam in fitted], paper
        ),
    }
    columns = ["Model", "Right, liver views, %", "Right, organs added, %", "Grades changed"]
    columns += ["Largest move by organs", "Largest move by order", "Refused, before and after"]
    rows = [[name, *measured(predict, tested)] for name, predict in predictors.items()]
    print(Table(f"Simulated exams, 4 classes, {count} new patients", columns, rows).markdown())


if __name__ == "__main__":
    main()

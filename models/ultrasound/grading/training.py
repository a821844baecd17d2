"""From labelled exams to a validated, calibrated bundle."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from liverd.models.bundle import Bundle, Manifest, Validation, check_bundle_target, write_bundle
from liverd.models.errors import InputError
from liverd.models.evaluation import proportion
from liverd.models.ultrasound.grading.anatomy_inputs import mostly_surveyed
from liverd.models.ultrasound.grading.calibration import calibrate
from liverd.models.ultrasound.grading.card import model_card
from liverd.models.ultrasound.grading.choice import GRAPH, candidates, choose
from liverd.models.ultrasound.grading.cohort import CohortLabels, choose_task, fingerprints, liver_exams, main_fat_scale
from liverd.models.ultrasound.grading.cross_validation import HeldOut, figures, held_out_familiarity
from liverd.models.ultrasound.grading.familiarity import fit_reference
from liverd.models.ultrasound.grading.fitting import fit
from liverd.models.ultrasound.grading.graph import exam_graph
from liverd.models.ultrasound.grading.labelled_exam import LabelledExam
from liverd.models.ultrasound.grading.membership import membership_arrays
from liverd.models.ultrasound.grading.recipe import Recipe
from liverd.models.ultrasound.grading.scanners import grades_scanner, scanner_lines, scanner_validation
from liverd.models.ultrasound.grading.start import starting_slopes
from liverd.models.ultrasound.results import TASKS


def train(
    exams: Sequence[LabelledExam],
    recipe: Recipe,
    out: Path,
    trained_on: str,
    real_patients: bool,
    fat_scale: str,
    notes: str = "",
    start_from: Bundle | None = None,
    may_choose: bool = False,
    patient_groups: Collection[str] = (),
) -> Bundle:
    """Fit, validate and calibrate a model, and write its bundle.

    `fat_scale` names the scale of percentages whose labels name none. `notes` is Markdown for the end of the card.
    The model starts from `start_from` where it can. With `may_choose`, variants of the recipe compete with it.
    `patient_groups` are those of `PATIENT_GROUPS` that the cohort holds, and the model may therefore grade.
    """
    check_bundle_target(out)
    usable = liver_exams(exams)
    if recipe.anatomy and not mostly_surveyed([exam.features for exam in usable]):
        recipe = replace(recipe, anatomy=False)
    labels = CohortLabels.of(usable)
    classes, task = choose_task(labels, recipe)
    novelty, slack = held_out_familiarity(usable, labels, recipe)
    start = starting_slopes(start_from, recipe, usable) if start_from else None
    recipes = candidates(recipe, int(labels.counted.sum())) if may_choose else {GRAPH: recipe}
    choice = choose(usable, labels, classes, recipes, slack, start)
    recipe, held_out = choice.recipe, choice.held_out
    started_from = start_from if start is not None and recipe.head == "ordinal" else None
    calibrated = calibrate(held_out.outputs, held_out.labels, classes, recipe)
    metrics = figures(held_out) | {"refused": proportion(novelty > 1)}
    if "fat_mae" not in metrics:
        # A percentage that could not be validated is not reported.
        calibrated = replace(calibrated, fat=None)
    scanners = _validate_scanners(labels, held_out, recipe.alpha)
    graded = np.flatnonzero([grades_scanner({"scanners": scanners}, exam.scanner) for exam in usable])
    if not len(graded):
        raise InputError("\n".join(["The model passes on no scanner.", *scanner_lines({"scanners": scanners})]))
    reference = fit_reference([usable[row].features for row in graded.tolist()], labels.patients[graded])

    graphs = [exam_graph(exam.features, recipe) for exam in usable]
    arrays = fit(graphs, labels, classes, recipe, start).arrays() | membership_arrays(exam.patient for exam in usable)
    arrays |= {f"reference.{name}": array for name, array in reference.arrays().items()}
    frames = [fingerprints(exam.features) for exam in usable]
    frames += [started_from.arrays()["members.frames"]] if started_from else []
    arrays["members.frames"] = np.unique(np.concatenate(frames))
    settings = {
        "alpha": recipe.alpha,
        "classes": list(TASKS[classes]),
        "task": task,
        "choice": choice.sentence,
        "started_from": started_from.id if started_from else None,
        "fat_scale": (main_fat_scale(usable) or fat_scale) if calibrated.fat else None,
        "scanners": scanners,
        "patient_groups": sorted(patient_groups),
        "cohort": {
            "patients": len(np.unique(labels.patients)),
            "exams": len(usable),
            "frames": sum(len(graph.nodes) for graph in graphs),
            "without_liver": len(exams) - len(usable),
            "grades": held_out.labels.counts(),
        },
        "preprocessing": recipe.spec.preprocessing,
        "recipe": asdict(recipe),
        "calibration": calibrated.to_json(),
    }
    method = (
        f"Nested {recipe.folds}-fold cross-validation by patient, one exam each. "
        "No patient took part in choosing, fitting or calibrating the model that judged them."
    )
    validation = Validation(method, len(held_out.outputs), real_patients, metrics)
    manifest = Manifest("ultrasound", trained_on, validation, settings)
    return write_bundle(out, manifest, arrays, model_card(manifest, notes))


def _validate_scanners(labels: CohortLabels, held_out: HeldOut, alpha: float) -> dict[str, Any]:
    """By name, where there are several. One scanner's figures are the model's own."""
    names = np.unique(labels.scanners).tolist()
    parts = {name: held_out[held_out.labels.scanners == name] for name in names if len(names) > 1}
    return {name: scanner_validation(part.labels, figures(part), alpha) for name, part in parts.items()}

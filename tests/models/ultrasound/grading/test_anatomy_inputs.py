from dataclasses import replace

import numpy as np
import pytest

from liverd.models.ultrasound.grading.cohort import CohortLabels, liver_exams
from liverd.models.ultrasound.grading.fitting import fit
from liverd.models.ultrasound.grading.graph import exam_graph
from liverd.models.ultrasound.grading.recipe import Recipe
from tests.support.ultrasound_cohorts import simulated


def without_index(exam):
    return replace(exam, features=exam.features | {"index_for_grade": exam.features["index_for_grade"] * (np.nan, 0)})


def graphs_of(exams):
    return [exam_graph(exam.features, Recipe()) for exam in exams]


@pytest.fixture(scope="module")
def exams():
    return liver_exams(simulated(24, 0))


def test_an_exam_without_a_kidney_is_graded_less_surely(exams):
    model, grades = fit(graphs_of(exams), CohortLabels.of(exams), 2, Recipe()), [exam.grade for exam in exams]
    lacking = graphs_of(map(without_index, exams))
    assert np.corrcoef(model.outputs(lacking)[:, 0], grades)[0, 1] > 0.8
    assert min(map(model.scaling.slack, lacking)) > min(map(model.scaling.slack, graphs_of(exams))) == 0


def test_an_index_that_training_never_saw_moves_nothing(exams):
    lacking = graphs_of(map(without_index, exams))
    model = fit(lacking, CohortLabels.of(exams), 2, Recipe())
    assert model.outputs(graphs_of(exams)) == pytest.approx(model.outputs(lacking), abs=0.02)

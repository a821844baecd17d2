from dataclasses import replace

import numpy as np
import pytest

from liverd.models.errors import InputError
from liverd.models.evaluation import auc_value
from liverd.models.ultrasound.grading.calibration import calibrate
from liverd.models.ultrasound.grading.cohort import CohortLabels, choose_task, select_frames
from liverd.models.ultrasound.grading.cross_validation import cross_validate, figures, patient_folds
from liverd.models.ultrasound.grading.fitting import fit
from liverd.models.ultrasound.grading.graph import correlation_edges, exam_graph, nearest_edges
from liverd.models.ultrasound.grading.linear import fit_linear
from liverd.models.ultrasound.grading.model import GraphModel, stored_parts
from liverd.models.ultrasound.grading.recipe import Recipe
from tests.support.ultrasound_cohorts import PLAIN, labels_of, made_up

QUICK = replace(PLAIN, epochs=1)


def graphs_of(exams, recipe=PLAIN):
    return [exam_graph(exam.features, recipe) for exam in exams]


def test_the_correlation_graph_follows_pearson():
    random = np.random.default_rng(0)
    embedding = 5 + random.normal(size=64) + random.normal(size=(12, 64)) * np.linspace(0.01, 0.15, 12)[:, None]
    expected = np.argwhere(np.corrcoef(embedding) - np.eye(12) >= 0.995)
    assert 0 < len(expected) < 12 * 11
    np.testing.assert_array_equal(correlation_edges(embedding, 0.995).T, expected)


@pytest.mark.parametrize(("frames", "heard"), [(1, 0), (2, 1), (9, 3)])
def test_each_frame_hears_its_nearest(frames, heard):
    edges = nearest_edges(np.random.default_rng(0).normal(size=(frames, 16)), 3)
    assert np.bincount(edges[1], minlength=frames).tolist() == [heard] * frames


@pytest.mark.parametrize("head", ["softmax", "ordinal"])
@pytest.mark.parametrize(
    ("network", "blocks"), [("gat", 1), ("gat", 2), ("gin", 1), ("gin", 2), ("mlp", 1), ("mlp", 2), ("max", 1)]
)
def test_every_network_learns_reloads_and_ignores_order(head, network, blocks):
    recipe = replace(PLAIN, head=head, network=network, blocks=blocks, epochs=12, learning_rate=0.03, neighbours=1)
    fitted, tested = made_up([0, 2] * 15), made_up([0, 2] * 15, seed=1)
    model = fit(graphs_of(fitted, recipe), CohortLabels.of(fitted), 2, recipe)
    outputs = model.outputs(graphs_of(tested, recipe))
    assert auc_value([0, 1] * 15, outputs[:, -1] - outputs[:, :-1].sum(axis=1)) > 0.9
    turned = [exam_graph(select_frames(exam.features, np.array([2, 0, 1])), recipe) for exam in tested]
    np.testing.assert_allclose(GraphModel.of(*stored_parts(model.arrays()), recipe).outputs(turned), outputs, atol=1e-4)


def test_the_network_finds_the_view_that_matters_in_a_large_cohort():
    """One frame in four shows the grade. The rest vary as much in the same channels, and mean nothing."""

    def cohort(count, seed):
        exams, random = made_up(np.arange(count) % 4, seed, noise=0.2, frames=4), np.random.default_rng(seed)
        for exam in exams:
            exam.features["embedding"][1:, :6] = random.uniform(0, 3, (3, 1)) * (-1) ** np.arange(6)
            exam.features["embedding"][0, 6:] += 2 * (-1) ** np.arange(6)
        return exams

    fitted, tested, grades = cohort(600, 0), cohort(200, 1), np.arange(200) % 4
    linear = fit_linear(graphs_of(fitted), CohortLabels.of(fitted), PLAIN)
    alone = linear.scaling(np.stack([graph.mean for graph in graphs_of(tested)]))[:, 0]
    whole = fit(graphs_of(fitted), CohortLabels.of(fitted), 4, PLAIN).outputs(graphs_of(tested))[:, 0]
    assert np.corrcoef(whole, grades)[0, 1] > np.corrcoef(alone, grades)[0, 1] + 0.15


@pytest.mark.parametrize("method", ["lac", "aps", "raps"])
def test_sets_hold_for_each_class_when_the_prevalence_changes(method):
    random, recipe, covered = np.random.default_rng(0), replace(PLAIN, sets=method), []
    for _ in range(40):
        grades, later = np.repeat([0, 1, 2], [60, 15, 10]), np.repeat([0, 1, 2], [20, 40, 140])
        labels = labels_of(grades)
        calibrated = calibrate(random.normal(grades, 0.5)[:, None], labels, 3, recipe)
        probabilities = calibrated.link(random.normal(later, 0.5)[:, None])
        sets = calibrated.prediction_sets(probabilities)
        assert sets[range(len(sets)), probabilities.argmax(axis=1)].all()
        assert not (sets == [True, False, True]).all(axis=1).any()
        covered.append([sets[later == grade, grade].mean() for grade in range(3)])
    assert np.mean(covered, axis=0).min() > 0.87


def test_probabilities_match_frequencies_and_are_never_certain():
    random = np.random.default_rng(0)
    grades, later = random.integers(3, size=6000), random.integers(3, size=20000)
    labels = labels_of(grades)
    link = calibrate(random.normal(grades, 0.6)[:, None], labels, 3, PLAIN).link
    normal = link(random.normal(later, 0.6)[:, None])[:, 0]
    for low in (0, 0.25, 0.5, 0.75):
        rows = (low <= normal) & (normal < low + 0.25)
        assert abs(normal[rows].mean() - (later[rows] == 0).mean()) < 0.05
    extreme = link(np.array([[-1e6], [1e6]]))
    assert 0 < extreme.min() < extreme.max() < 1
    np.testing.assert_allclose(extreme.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("counts", "classes"), [((9, 9, 9, 9), 4), ((9, 9, 8, 10), 3), ((9, 8, 9, 9), 2), ((9, 0, 0, 9), 2)]
)
def test_the_task_is_the_finest_that_can_be_calibrated(counts, classes):
    assert choose_task(CohortLabels.of(made_up(np.repeat(range(4), counts))), PLAIN)[0] == classes


def test_repeat_exams_copies_and_swayed_labels_do_not_count():
    exams, normal = made_up([0] * 8 + [2] * 12), made_up([0, 0], seed=1)
    extra = [replace(normal[0], patient=exams[0].patient), replace(normal[1], independent=False)]
    labels = CohortLabels.of([*exams, *extra, replace(exams[1], patient="the same images again")])
    with pytest.raises(InputError, match="needs 9 patients in each class, and there are 8 normal"):
        choose_task(labels, PLAIN)
    folds = patient_folds(labels, PLAIN)
    assert folds[-3:].tolist() == [folds[0], -1, folds[1]]


def test_validation_does_not_reward_remembering_a_patient():
    random = np.random.default_rng(0)
    first = made_up(np.zeros(60), frames=1, width=300)
    visits = [
        replace(
            exam,
            grade=2 * (index % 2),
            features=exam.features | {"fingerprint": random.integers(256, size=(1, 8), dtype="u1")},
        )
        for index, exam in enumerate(first)
        for _ in range(3)
    ]
    held_out = cross_validate(graphs_of(visits), CohortLabels.of(visits), 2, QUICK)
    assert len(held_out.outputs) == 60
    assert figures(held_out)["auc"].value < 0.7


def test_the_smallest_cohort_is_not_validated_by_sets_that_hold_everything():
    exams = made_up([0, 2] * 9, noise=0.2)
    found = figures(cross_validate(graphs_of(exams), CohortLabels.of(exams), 2, QUICK))
    assert found["set_size"].value < 1.2


@pytest.mark.parametrize("change", [{"alpha": 0}, {"classes": 5}, {"network": "gcn"}, {"blocks": 3}, {"seed": -1}])
def test_a_bad_recipe_is_named(change):
    with pytest.raises(InputError, match=next(iter(change))):
        Recipe(**change)

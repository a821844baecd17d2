from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from liverd.daemon.offline.anatomy_examples import simulated_examples
from liverd.models.ultrasound.anatomy.exam_index import exam_index
from liverd.models.ultrasound.anatomy.hepatorenal import GRID, ClearTissue, place_regions
from liverd.models.ultrasound.anatomy.segmenter import Segmenter
from liverd.models.ultrasound.anatomy.training.bundling import train_anatomy
from liverd.models.ultrasound.anatomy.training.fitting import AnatomyRecipe
from liverd.models.ultrasound.anatomy.views import liver_frames, taken_for
from liverd.models.ultrasound.frames import Part
from liverd.models.ultrasound.grading.cohort import select_frames
from liverd.models.ultrasound.simulation.anatomy import Body
from liverd.models.ultrasound.simulation.imaging import scan
from liverd.models.ultrasound.simulation.scanners import SCANNERS, restyle
from tests.support.ultrasound_cohorts import cleaned, extractor, features_of, joined, screens

OTHERS = ("kidney", "aorta", "bowel", "bladder", "heart")
BESIDE_KIDNEY = ("liver_kidney",) * 3


def named(pictures, organ):
    return extractor().extract([replace(frame, named_organ=organ) for frame in cleaned(pictures)])


def index_of(features):
    return (found := exam_index(features)) and found[0]


@pytest.mark.parametrize("fat", [1, 80])
def test_pixels_tell_the_liver_from_other_organs(fat):
    features = features_of(screens(fat, 7, ("liver", "liver_kidney", *OTHERS)))
    assert liver_frames(features).tolist() == [True, True] + [False] * len(OTHERS)
    assert index_of(select_frames(features, np.array([0, 2, 3, 4, 5, 6]))) is None


def test_two_liver_frames_among_200_others_are_kept():
    others = features_of(screens(20, 8, OTHERS))
    kept = liver_frames(joined(*[others] * 20, features_of(screens(20, 8)), *[others] * 20))
    assert np.flatnonzero(kept).tolist() == [100, 101]


@pytest.mark.parametrize(
    ("views", "beside_kidney", "kept"),
    [([1, 0], [1, 0], []), ([1, 1], [0, 0], []), ([1, 1, 1], [1, 1, 0], [0, 1]), ([1, 1, 2], [1, 1, 0], [2])],
)
def test_doubtful_frames_count_only_together_and_for_want_of_better(views, beside_kidney, kept):
    features = {"liver_view": np.array(views), "index_for_grade": np.outer(beside_kidney, [1, 1])}
    assert np.flatnonzero(liver_frames(features | {"part_shares": np.zeros((len(views), 5))})).tolist() == kept


def test_a_label_overrules_a_liver_but_never_makes_one():
    spleen = named(screens(20, 9, BESIDE_KIDNEY), "spleen")
    assert not liver_frames(spleen).any() and index_of(spleen) is None
    assert taken_for(spleen)[0] == ("spleen", "its label")
    assert index_of(named(screens(20, 9, BESIDE_KIDNEY), "left_kidney")) is None
    assert not liver_frames(named(screens(20, 9, ("bladder",)), "liver")).any()


def test_unlabelled_frames_give_no_index_beside_labelled_ones():
    right, unknown = named(screens(1, 9, BESIDE_KIDNEY), "right_kidney"), features_of(screens(80, 9, BESIDE_KIDNEY))
    assert index_of(joined(right, unknown)) == index_of(right)
    assert index_of(right).is_side_named and not index_of(unknown).is_side_named


def test_the_index_follows_fat_and_not_the_settings():
    lean, fatty = (screens(fat, 10, BESIDE_KIDNEY) for fat in (1, 70))
    index = index_of(features_of(fatty))
    assert index.value > 1.2 * index_of(features_of(lean)).value
    assert index.spread[0] <= index.value <= index.spread[1]
    for change in ({"gain": 0.8}, {"mirror": True}, {"scale": 1.5}):
        assert index_of(features_of([restyle(each, **change) for each in fatty])).value == pytest.approx(
            index.value, rel=0.15
        )


@pytest.mark.parametrize("turn", [np.asarray, np.fliplr, np.flipud])
def test_the_regions_lie_in_their_organs_on_the_screen(turn):
    placed = 0
    for rng in map(np.random.default_rng, range(4)):
        screen = scan("liver_kidney", Body.random(30, rng), SCANNERS["convex"], rng)
        if index := index_of(features_of([np.ascontiguousarray(turn(screen.pixels))])):
            placed += 1
            for outline, part in ((index.liver, Part.LIVER), (index.kidney, Part.RENAL_CORTEX)):
                x, y = np.rint(np.mean(outline, axis=0)).astype(int)
                assert turn(screen.parts)[y, x] == part
    assert placed >= 3


def test_an_index_is_ranked_once_its_scanner_has_thirty():
    index = replace(index_of(features_of(screens(70, 10, BESIDE_KIDNEY))), value=1.5)
    assert index.ranked((1.0,) * 29).rank is None
    ranked = index.ranked((1.0,) * 20 + (2.0,) * 10)
    assert (ranked.rank.below, ranked.rank.exams) == (20, 30)
    assert ranked == index


def test_training_writes_a_bundle_that_runs(tmp_path):
    import timm

    recipe = AnatomyRecipe(scenes=8, steps=20, batch_size=2)
    examples = [*simulated_examples(4), *(replace(each, source="aul") for each in simulated_examples(12))]
    save_file(timm.create_model(recipe.encoder.split(".")[0]).state_dict(), tmp_path / "start")
    bundle = train_anatomy(examples, recipe, tmp_path / "start", torch.device("cpu"), tmp_path / "out")
    maps = Segmenter(bundle)(cleaned(screens(20, 1)))
    assert maps.shape[:2] == (2, len(Part))
    assert maps.sum(axis=1) == pytest.approx(1, abs=1e-3)


def test_the_pooled_index_stays_when_the_chosen_regions_jump():
    levels, cortex, full = np.full(GRID, 50, np.float32), np.zeros(GRID, bool), np.ones(GRID, np.float32)
    cortex[50:71, 40:57], levels[:, :38], levels[:, 59:] = True, 60, 90

    def placed(hidden_beams):
        liver = np.zeros(GRID, bool)
        liver[40:81, 20:37] = liver[40:81, 60:77] = True
        liver[:, hidden_beams] = False
        return place_regions(levels, ClearTissue(liver, cortex, full, full, levels))

    first, second = placed(np.s_[20:22]), placed(np.s_[75:77])
    assert (first.index, second.index) == pytest.approx((90 / 50, 60 / 50))
    assert [first.pooled[0], second.pooled[0]] == pytest.approx([(60 * 90) ** 0.5 / 50] * 2, rel=0.02)


def test_the_drawn_regions_go_round_a_marker_and_the_grades_index_stays():
    (frame,) = cleaned(screens(30, 9, ("liver_kidney",), overlays=False))
    plain, corner = extractor().extract([frame]), np.ceil(np.min(frame.outline, axis=0))
    spot = plain["hepatorenal_regions"][0, 0].mean(axis=0)
    filled = cv2.circle(np.zeros_like(frame.pixels), np.rint(spot - corner).astype(int).tolist(), 3, 1, cv2.FILLED)
    marked = extractor().extract([replace(frame, filled=filled > 0)])
    assert marked["hepatorenal"][0, 1] > 0
    assert cv2.pointPolygonTest(marked["hepatorenal_regions"][0, 0], spot.tolist(), True) < -3
    np.testing.assert_array_equal(marked["index_for_grade"], plain["index_for_grade"])

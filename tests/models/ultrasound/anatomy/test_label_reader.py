import cv2
import numpy as np
import pytest

from liverd.models.ultrasound.anatomy.label_reader import LabelReader
from liverd.models.ultrasound.anatomy.recogniser import load_recogniser
from liverd.models.ultrasound.simulation.overlays import draw_overlays
from tests.support.ultrasound_cohorts import screens


def labelled(label, seed=0):
    return draw_overlays(screens(20, 1, overlays=False)[0], seed, label=label, name="KIDNEY^JONATHAN")


@pytest.mark.parametrize(
    ("label", "organ"),
    [("SPLEEN", "spleen"), ("LT KIDNEY", "left_kidney"), ("LIVER SAG", "liver"), ("AORTA", "aorta"), ("SAG", "none")],
)
def test_the_organ_is_read_off_the_screen(label, organ):
    assert [LabelReader({}).organ(labelled(label, seed), 40) for seed in range(2)] == [organ] * 2


def test_no_other_text_is_kept_or_logged(caplog, capfd):
    reader = LabelReader({})
    with caplog.at_level(0):
        reader.organ(labelled("SPLEEN"), 40)
    assert "JONATHAN" not in f"{vars(reader)} {caplog.text} {capfd.readouterr()}".upper()


@pytest.mark.parametrize("quality", [100, 75])
def test_a_clock_is_soon_not_read_again_and_a_changed_label_always_is(monkeypatch, quality):
    reads, read, reader = [], load_recogniser().read, LabelReader({})
    monkeypatch.setattr(load_recogniser(), "read", lambda picture: reads.append(1) or read(picture))

    def organ(label, second):
        screen = np.zeros((600, 800), np.uint8)
        for row, text in enumerate([f"{second * 7 % 60:02} : {second % 60:02}  FR {second}", label]):
            cv2.putText(screen, text, (30, 100 + 100 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 230, 1, cv2.LINE_AA)
        return reader.organ(cv2.imdecode(cv2.imencode(".jpg", screen, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 0), 40)

    assert {organ("G 58", second) for second in range(10, 100)} == {"none"}
    assert len(reads) < 45
    labels = {
        "GB": "gallbladder",
        "LT KIDNEY": "left_kidney",
        "RT KIDNEY": "right_kidney",
        "A0 10": "none",
        "AO": "aorta",
    }
    assert {label: organ(label, 1) for label in labels} == labels


def test_what_was_read_before_changes_no_answer():
    reader, words = (
        LabelReader({}),
        ["SPLEEN", "LT KIDNEY", "RT KIDNEY", "LK", "RK", "GB", "LIVER", "SAG", "RLL", "RLQ"],
    )
    for seed, label in enumerate(words * 2):
        assert reader.organ(screen := labelled(label, seed), 40) == LabelReader({}).organ(screen, 40)

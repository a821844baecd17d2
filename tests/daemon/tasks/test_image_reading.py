import numpy as np
import pytest

from liverd.config.operation import Limits
from liverd.daemon.formats.dicom.decoding.display import Display
from liverd.daemon.simulation.datasets import ultrasound_dataset
from liverd.daemon.tasks.image_reading import ViewRules, read_image
from liverd.models.ultrasound.simulation.overlays import draw_overlays
from tests.support.ultrasound_cohorts import screens


@pytest.mark.parametrize(
    ("labels", "read"),
    [
        (["SPLEEN"] * 4, {1: "spleen", 4: "spleen"}),
        (["RT KIDNEY"] * 3, dict.fromkeys((1, 2, 3), "right_kidney")),
        (["SPLEEN", "LIVER", "AORTA"], {1: "spleen", 2: "liver", 3: "aorta"}),
    ],
)
def test_only_a_clip_of_one_other_organ_is_cut_short(tmp_path, monkeypatch, labels, read):
    frames = [
        draw_overlays(screens(20, seed, overlays=False)[0], seed, label=label) for seed, label in enumerate(labels)
    ]
    ultrasound_dataset(np.stack(frames)).save_as(tmp_path / "clip.dcm", enforce_file_format=True)
    show, decoded = Display.show, []
    monkeypatch.setattr(Display, "show", lambda *arguments: decoded.append(1) or show(*arguments))
    found = read_image(tmp_path / "clip.dcm", ViewRules(), Limits())
    assert {number: frame.named_organ for number, frame in found} == read
    assert len(decoded) == len(read)

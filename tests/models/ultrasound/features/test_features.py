import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file

from liverd.daemon.tasks.devices import loader_for
from liverd.daemon.tasks.encoder_weights import EncoderWeights
from liverd.models.errors import InputError
from liverd.models.ultrasound.features import acoustics, spec
from liverd.models.ultrasound.features.extraction import Extractor, encoder_network
from liverd.models.ultrasound.features.polar import polar_with_mask, standard_view, to_polar
from liverd.models.ultrasound.features.spec import DEFAULT_SPEC, DEFAULT_TRUNK, FeatureSpec, Trunk
from liverd.models.ultrasound.frames import CleanFrame
from liverd.models.ultrasound.inference.network import in_torch
from liverd.models.ultrasound.inference.torch_runner import choose_device
from tests.support.ultrasound_cohorts import cleaned, extractor, features_of, screens


def fan(radius, near=0.2, half_angle=0.6):
    """Brightness rises evenly with depth, from 50 to 200."""
    down, across = np.indices((radius, 2 * radius))
    depth = (np.hypot(across - radius, down) / radius - near) / (1 - near)
    mask = (depth >= 0) & (depth <= 1) & (np.abs(np.arctan2(across - radius, down)) <= half_angle)
    return CleanFrame(((50 + 150 * depth) * mask).round().astype(np.uint8), mask, (), (radius, 0))


@pytest.mark.parametrize("radius", [120, 400, 1100])
def test_polar_rows_are_depths_on_any_screen(radius):
    polar = to_polar(fan(radius), 128, 32)
    assert polar.dtype == np.uint8
    assert np.abs(polar - np.linspace(50, 200, 128)[:, None]).max() < 5


def test_a_linear_probe_keeps_its_rectangle():
    pixels = np.tile(np.linspace(20, 220, 200).astype(np.uint8), (150, 1))
    polar = to_polar(CleanFrame(pixels, pixels > 0, (), (100, -20000)), 16, 20)
    assert np.abs(polar - np.linspace(26, 214, 20)).max() < 4


def test_the_standard_view_has_no_gain_and_no_handedness():
    pixels, mask = polar_with_mask(cleaned(screens(30, 1))[1], *acoustics.GRID)
    changed = standard_view(0.6 * pixels[:, ::-1], mask[:, ::-1])[0]
    np.testing.assert_allclose(changed, standard_view(pixels, mask)[0], atol=1e-3)


def test_fat_raises_echogenicity_and_attenuation():
    lean, fatty = (features_of(screens(fat, 1))["acoustic"] for fat in (0, 80))
    assert lean.shape[1] == sum(acoustics.GROUPS.values())
    assert (fatty[:, 1:3] > lean[:, 1:3]).all()


def test_features_are_small_and_do_not_depend_on_the_batch():
    frames = cleaned([*screens(0, 1), *screens(80, 1)])
    together, alone = extractor().extract(frames), extractor().extract(frames[2:3])
    assert sum(array.nbytes for array in alone.values()) < 10_000
    for name, array in alone.items():
        np.testing.assert_allclose(together[name][2:3], array, rtol=2e-3, atol=1e-4)


@settings(max_examples=20)
@given(
    st.integers(16, 90), st.integers(16, 90), st.sampled_from([0, 1, 255]), st.floats(-1e4, 1e4), st.floats(-1e5, 50)
)
def test_odd_frames_give_finite_features(rows, columns, grey, apex_x, apex_y):
    pixels = np.full((rows, columns), grey, np.uint8)
    features = extractor().extract([CleanFrame(pixels, np.ones(pixels.shape, bool), (), (apex_x, apex_y))])
    assert all(np.isfinite(features[name]).all() for name in ("generic", "acoustic", "acoustic_shallow", "appearance"))


@pytest.mark.parametrize(("name", "width"), [("densenet121", 1024), ("resnet50", 2048), ("vit_tiny_patch16_224", 192)])
def test_any_timm_encoder_runs_beside_the_default_trunk(tmp_path, name, width):
    save_file(timm.create_model(name).state_dict(), tmp_path / f"{name}.safetensors")
    frames = cleaned(screens(0, 1))[:1]
    features = Extractor(
        FeatureSpec(Trunk(name)), EncoderWeights(tmp_path, download=True), partial(in_torch, device="cpu")
    ).extract(frames)
    assert features["embedding"].shape == (1, width)
    np.testing.assert_allclose(features["generic"], extractor().extract(frames)["generic"], rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["resnet34", "no_such_encoder"])
def test_weights_of_another_encoder_are_refused(name):
    with pytest.raises(InputError, match=name):
        loader_for("cpu")(encoder_network(Trunk(name), lambda *_: EncoderWeights(download=True)(DEFAULT_TRUNK.name)))


def test_a_missing_gpu_is_named():
    with pytest.raises(InputError, match="cuda:99"):
        choose_device("cuda:99")


@pytest.mark.parametrize(("fits", "tried"), [(4, [16, 4]), (0, [16, 4, 1])])
def test_a_full_gpu_leads_to_smaller_batches_and_then_the_cpu(monkeypatch, fits, tried):
    encoder, batches = in_torch(encoder_network(DEFAULT_TRUNK, EncoderWeights(download=True)), "cpu"), []
    pictures = np.random.default_rng(0).random((16, 1, *encoder.picture_size), np.float32)
    expected = encoder(pictures)

    def gpu(stack, batch):
        batches.append(batch)
        if batch > fits:
            raise torch.OutOfMemoryError
        return expected

    monkeypatch.setattr(encoder, "device", torch.device("cuda"))
    monkeypatch.setattr(encoder, "_run_on_gpu", gpu)
    np.testing.assert_array_equal(encoder(pictures), expected)
    assert batches == tried


def test_a_new_version_gets_a_new_key_and_old_models_accept_both(monkeypatch):
    before = DEFAULT_SPEC.usable_keys
    assert FeatureSpec(replace(DEFAULT_TRUNK, bands=2)).key not in before
    monkeypatch.setattr(spec, "VERSIONS", (*spec.VERSIONS, 999))
    assert DEFAULT_SPEC.usable_keys[1:] == before and DEFAULT_SPEC.key not in before
    assert FeatureSpec(oldest_version=999).usable_keys == [DEFAULT_SPEC.key]


def test_the_light_modules_do_not_import_torch():
    code = (
        "import sys; from liverd.models.ultrasound.grading import membership, recipe; "
        "recipe.Recipe().spec.key; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

"""Compiled networks answer as torch does, and nothing in their folder can make them answer otherwise."""

import subprocess
import sys
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
import timm
from safetensors.torch import save_file

from liverd.daemon.tasks.devices import compiled_networks
from liverd.daemon.tasks.encoder_weights import EncoderWeights
from liverd.daemon.tasks.model_files import grader_for
from liverd.models.bundle import read_bundle
from liverd.models.ultrasound.features.extraction import Extractor, encoder_network
from liverd.models.ultrasound.features.spec import DEFAULT_SPEC, Trunk
from liverd.models.ultrasound.grading.grader import Grader
from liverd.models.ultrasound.grading.model import Scaling, graph_network
from liverd.models.ultrasound.grading.networks import ExamNetwork
from liverd.models.ultrasound.grading.recipe import Recipe
from liverd.models.ultrasound.inference import compiled, openvino_runner
from liverd.models.ultrasound.inference.compiled import CompiledNetworks
from liverd.models.ultrasound.inference.network import in_torch
from liverd.models.ultrasound.inference.openvino_runner import OpenVinoRunner
from liverd.models.ultrasound.inference.torch_runner import TorchRunner
from tests.support.daemon import SIMULATED_BUNDLE, fetch_encoder
from tests.support.ultrasound_cohorts import cleaned, extractor, screens


def untrained_graph(kind="gat", blocks=1):
    recipe = Recipe(network=kind, blocks=blocks)
    state = {name: tensor.numpy() for name, tensor in ExamNetwork(recipe, 6, 3).state_dict().items()}
    return graph_network(Scaling(np.zeros(6), np.ones(6)), state, recipe)


def exam(frames, links):
    chance = np.random.default_rng(frames)
    return (
        chance.standard_normal((frames, 6), np.float32),
        chance.integers(frames, size=(2, links)),
        chance.random(frames),
    )


@pytest.mark.parametrize(("kind", "blocks"), [("gat", 1), ("gat", 2), ("gin", 2), ("mlp", 1), ("max", 1)])
def test_every_graph_network_compiles_for_exams_of_any_size(tmp_path, kind, blocks):
    network = untrained_graph(kind, blocks)
    runner = CompiledNetworks(tmp_path).load(network)
    assert isinstance(runner, OpenVinoRunner)
    for frames, links in ((1, 0), (2, 2), (3, 0), (17, 60), (2000, 6000), (2, 1)):
        np.testing.assert_allclose(
            runner(*exam(frames, links)), in_torch(network, "cpu")(*exam(frames, links)), atol=1e-5
        )


def test_a_transformer_compiles_too(tmp_path):
    save_file(timm.create_model("vit_tiny_patch16_224").state_dict(), weights := tmp_path / "weights.safetensors")
    runner = CompiledNetworks(tmp_path).load(encoder_network(Trunk("vit_tiny_patch16_224"), lambda *_: weights))
    assert isinstance(runner, OpenVinoRunner) and runner(np.zeros((2, 1, 224, 224), np.float32)).shape == (2, 192)


@pytest.mark.parametrize("has_bfloat16", [False, True])
def test_the_papers_encoder_keeps_close_to_torch_in_either_precision(monkeypatch, has_bfloat16):
    is_rounded = has_bfloat16 and openvino_runner.has_bfloat16()
    monkeypatch.setattr(openvino_runner, "has_bfloat16", lambda: is_rounded)
    network = encoder_network(Recipe.paper().trunk, EncoderWeights(download=True))
    fans = [cv2.resize(frame.pixels, (224, 224), interpolation=cv2.INTER_AREA) for frame in cleaned(screens(20, 1))]
    pictures = np.array(fans, np.float32)[:, None] / 255
    found, expected = compiled_networks().load(network)(pictures), in_torch(network, "cpu")(pictures)
    low, high = (1e-4, 0.02) if is_rounded else (0, 1e-4)
    assert low <= np.linalg.norm(found - expected) / np.linalg.norm(expected) < high


def test_a_network_cut_after_its_stem_answers_as_it_does_whole(monkeypatch):
    network = encoder_network(DEFAULT_SPEC.trunk, EncoderWeights(download=True))
    pictures, request = np.random.default_rng(0).random((2, 1, 128, 64), np.float32), openvino_runner._request
    monkeypatch.setattr(openvino_runner, "has_bfloat16", lambda: True)
    monkeypatch.setattr(openvino_runner, "_request", lambda model, threads, _: request(model, threads, "f32"))
    whole, cut = (compiled_networks().load(replace(network, suits_bfloat16=is_cut)) for is_cut in (False, True))
    assert cut.picture_size == whole.picture_size
    np.testing.assert_allclose(cut(pictures), whole(pictures), atol=1e-5)


def test_the_compiled_path_grades_as_torch_does():
    bundle, plain = (
        read_bundle(SIMULATED_BUNDLE),
        Extractor(DEFAULT_SPEC, EncoderWeights(download=True), partial(in_torch, device="cpu")),
    )
    for fat in (0, 20, 70):
        frames = cleaned(screens(fat, 1))
        found, expected = (
            grader_for(bundle).grade(extractor().extract(frames)),
            Grader(bundle).grade(plain.extract(frames)),
        )
        assert found.probabilities == pytest.approx(expected.probabilities, abs=1e-3)
        assert (found.prediction_set, found.frame_set_aside) == (expected.prediction_set, expected.frame_set_aside)


@pytest.mark.parametrize("name", ["network.bin", "network.xml", "digests"])
def test_a_damaged_file_is_made_again(tmp_path, name):
    network, folder = untrained_graph(), CompiledNetworks(tmp_path)
    expected = folder.load(network)(*exam(5, 9))
    (damaged,) = tmp_path.glob(f"*/{name}")
    damaged.write_bytes(bytes(damaged.stat().st_size))
    runner = folder.load(network)
    assert isinstance(runner, OpenVinoRunner)
    np.testing.assert_array_equal(runner(*exam(5, 9)), expected)


def test_a_conversion_that_answers_differently_is_not_used(tmp_path, monkeypatch, caplog):
    traced, other = compiled.traced_model, untrained_graph().build()
    monkeypatch.setattr(compiled, "traced_model", lambda _module, *rest: traced(other, *rest))
    assert isinstance(CompiledNetworks(tmp_path).load(untrained_graph()), TorchRunner)
    assert "differ from torch's" in caplog.text


def test_a_folder_that_cant_be_written_only_costs_speed(tmp_path, caplog):
    (tmp_path / "file").touch()
    assert CompiledNetworks(tmp_path / "file" / "networks").load(untrained_graph())(*exam(4, 4)).shape == (4, 3)
    assert "runs more slowly" in caplog.text and "Not a directory" in caplog.text


def test_a_cpu_worker_imports_neither_torch_nor_telemetry():
    script = """
import sys
import liverd.daemon.tasks.executors.preload
from liverd.config.settings import Settings
from liverd.daemon.registry.catalogue import shipped_folder
from liverd.daemon.registry.ultrasound_model import UltrasoundModel
from liverd.daemon.tasks.model_files import warm_up

model = UltrasoundModel.load(shipped_folder("ultrasound"), Settings(compute={"device": "cpu"}))
warm_up(model.encoder, model.bundle)
print([name for name, module in sys.modules.items() if module and name.startswith(("torch", "openvino_telemetry"))])
"""
    fetch_encoder()
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"

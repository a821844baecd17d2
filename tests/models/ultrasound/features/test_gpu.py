import numpy as np
import pytest
import torch

from liverd.daemon.tasks.devices import loader_for
from liverd.daemon.tasks.encoder_weights import EncoderWeights
from liverd.daemon.tasks.model_files import grader_for
from liverd.models.bundle import read_bundle
from liverd.models.ultrasound.features.extraction import Extractor
from liverd.models.ultrasound.features.spec import DEFAULT_SPEC
from tests.support.daemon import SIMULATED_BUNDLE
from tests.support.ultrasound_cohorts import cleaned, extractor, screens

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def test_cuda_grades_as_the_cpu_does():
    graders = [grader_for(read_bundle(SIMULATED_BUNDLE), device) for device in ("cuda", "cpu")]
    on_gpu, gaps = Extractor(DEFAULT_SPEC, EncoderWeights(download=True)), []
    assert on_gpu.encoders["generic"].device.type == "cuda"
    for fat in range(0, 90, 3):
        frames = cleaned(screens(fat, (7, fat)))
        cuda, cpu = (
            grader.grade(one.extract(frames)) for grader, one in zip(graders, (on_gpu, extractor()), strict=True)
        )
        assert (cuda.status, cuda.frame_set_aside) == (cpu.status, cpu.frame_set_aside)
        gaps += [abs(chance - cuda.probabilities[name]) for name, chance in (cpu.probabilities or {}).items()]
    print(f"Largest difference in a probability: {max(gaps):.5f}")
    assert 0 < max(gaps) <= 0.02


def test_a_gpu_without_free_memory_still_gives_features():
    frames, on_gpu = cleaned(screens(20, 7)), Extractor(DEFAULT_SPEC, EncoderWeights(download=True), loader_for("cuda"))
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        found = on_gpu.extract(frames)["generic"]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    np.testing.assert_allclose(found, extractor().extract(frames)["generic"], atol=0.02)
    np.testing.assert_allclose(on_gpu.extract(frames)["generic"], found, atol=0.02)

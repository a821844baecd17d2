"""What a full-HD JPEG 2000 clip costs, against reading 32 frames at full size, and how far its result moves."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from liverd.config.settings import Settings
from liverd.daemon.formats.dicom import decoding
from liverd.daemon.registry.catalogue import shipped_folder
from liverd.daemon.registry.ultrasound_model import UltrasoundModel
from liverd.daemon.simulation.byra import byra_exams
from liverd.daemon.simulation.datasets import ultrasound_dataset
from liverd.daemon.tasks.analysis import analyse_images, join_features
from liverd.daemon.tasks.model_files import grader_for, warm_up

FRAMES = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds byra2018")
    parser.add_argument("--clips", type=int, default=6)
    parser.add_argument("--noise", type=float, default=3, help="grey levels of pixel noise, for fine detail")
    options, settings = parser.parse_args(), Settings(compute={"device": "cpu"})
    cv2.setNumThreads(1)
    model = UltrasoundModel.load(shipped_folder("ultrasound"), settings)
    warm_up(model.encoder, model.bundle)

    def graded(path: Path) -> tuple[float, dict[str, float] | None]:
        started = time.process_time()
        analyses = analyse_images(model.encoder, [path], settings.limits)
        spent = time.process_time() - started
        return spent, grader_for(model.bundle).grade(join_features(analyses)[0]).probabilities

    for path in clips(options.data, options.clips, options.noise):
        seconds, found = graded(path)
        with patch.object(decoding, "_LARGE_CLIP_PIXELS", float("inf")):
            whole_seconds, whole = graded(path)
        moved = f"{max(abs(found[name] - whole[name]) for name in whole):.3f}" if found and whole else (found, whole)
        print(f"{whole_seconds:.1f} s to {seconds:.2f} s: {whole_seconds / seconds:.1f}x. Probabilities moved {moved}")


def clips(data: Path, count: int, noise: float) -> Iterator[Path]:
    """Each patient's ten frames, enlarged to a full-HD screen, and held in turn as a clip of lossless RGB."""
    exams = sorted(byra_exams(data / "byra2018"), key=lambda exam: exam.fat_percent)
    draw = np.random.default_rng(0)
    for exam in exams[:: len(exams) // count][:count]:
        codestreams = []
        for dataset in exam.datasets:
            screen = np.zeros((1080, 1920), np.uint8)
            screen[:, 168:1751] = cv2.resize(dataset.pixel_array, (1583, 1080), interpolation=cv2.INTER_CUBIC)
            screen = (
                np.where(screen > 8, screen + draw.normal(0, noise, screen.shape), screen).clip(0, 255).astype(np.uint8)
            )
            colour = cv2.cvtColor(screen, cv2.COLOR_GRAY2RGB)
            Image.fromarray(colour).save(stream := BytesIO(), "JPEG2000", no_jp2=True, mct=1)
            codestreams.append(stream.getvalue())
        clip = ultrasound_dataset(colour, NumberOfFrames=FRAMES, PhotometricInterpretation="YBR_RCT")
        clip.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
        clip.PixelData = encapsulate([codestreams[n * len(codestreams) // FRAMES] for n in range(FRAMES)])
        clip["PixelData"].VR, clip["PixelData"].is_undefined_length = "OB", True
        with tempfile.NamedTemporaryFile() as file:
            clip.save_as(file.name, enforce_file_format=True)
            yield Path(file.name)

"""Exams of distinct 800x600 RGB frames, which the bundled model accepts."""

from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from pydicom.uid import JPEG2000Lossless

from liverd.daemon.simulation.byra import byra_exams
from liverd.daemon.simulation.datasets import ultrasound_dataset
from liverd.models.ultrasound.simulation.exams import simulated_frames

FRAMES = 20
CLIP_FRAMES = 32


def write_exams(data: Path, folder: Path, count: int, form: str = "stills") -> list[Path]:
    """`form` is stills, cine or jpeg2000. No two frames have the same fan, so nothing can be skipped as a repeat."""
    chance, written = np.random.default_rng(0), []
    for number, exam in enumerate(islice(cycle(byra_exams(data / "byra2018")), count)):
        screens = [_screen(dataset.pixel_array, chance) for dataset in islice(cycle(exam.datasets), FRAMES)]
        written.append(study := folder / f"{number:04}")
        study.mkdir(parents=True)
        for index, pixels in enumerate([np.stack(screens)] if form == "cine" else screens, 1):
            dataset = ultrasound_dataset(
                pixels, PatientID=f"{form}{number}", AccessionNumber=f"A{number}", InstanceNumber=index
            )
            if form == "jpeg2000":
                dataset.compress(JPEG2000Lossless)
            dataset.save_as(study / f"{index:02}.dcm", enforce_file_format=True)
    return written


def write_mixed_exams(data: Path, folder: Path, count: int) -> list[Path]:
    """Exams of 60 stills and two clips of 32 frames. A fifth of the stills and one clip show the liver."""
    chance, written = np.random.default_rng(1), []
    views = list(islice(cycle(("kidney", "spleen", "aorta", "bowel", "kidney", "bladder")), 48))
    others = [frame.pixels for frame in simulated_frames(20, 0, views=views, size=(600, 800))]
    for number, exam in enumerate(islice(cycle(byra_exams(data / "byra2018")), count)):
        livers = [_screen(dataset.pixel_array, chance) for dataset in islice(cycle(exam.datasets), 12 + CLIP_FRAMES)]
        # The other clip moves too, as a frozen one would be analysed once.
        moving = [np.roll(others[0], step, axis=1) for step in range(-CLIP_FRAMES // 2, CLIP_FRAMES // 2)]
        rest = [_noisy_rgb(pixels, chance) for pixels in others + moving]
        written.append(study := folder / f"{number:04}")
        study.mkdir(parents=True)
        for index, pixels in enumerate([*livers[:12], *rest[:48], np.stack(livers[12:]), np.stack(rest[48:])], 1):
            dataset = ultrasound_dataset(pixels, PatientID=f"mixed{number}", InstanceNumber=index)
            dataset.save_as(study / f"{index:02}.dcm", enforce_file_format=True)
    return written


def _noisy_rgb(screen: np.ndarray, chance: np.random.Generator) -> np.ndarray:
    screen = screen if screen.ndim == 3 else cv2.cvtColor(screen, cv2.COLOR_GRAY2RGB)
    return screen ^ (chance.integers(2, size=(*screen.shape[:2], 1), dtype=np.uint8) * (screen > 1))


def _screen(frame: np.ndarray, chance: np.random.Generator) -> np.ndarray:
    screen = np.zeros((600, 800), np.uint8)
    top, left = chance.integers(70, 150), chance.integers(10, 150)
    noisy = np.where(frame > 0, frame + chance.integers(-1, 2, frame.shape), 0)
    screen[top : top + frame.shape[0], left : left + frame.shape[1]] = noisy.clip(0, 255)
    cv2.putText(screen, "GENERAL HOSPITAL   ABDOMEN   MI 1.2", (20, 30), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (230,))
    return cv2.cvtColor(screen, cv2.COLOR_GRAY2RGB)

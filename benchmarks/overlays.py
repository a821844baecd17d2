"""How far overlays drawn on the Byra frames move the shipped model's probability of steatosis."""

import argparse
from pathlib import Path

import cv2
import numpy as np

from benchmarks.screen_styles import STYLES, restyled_screen
from liverd.daemon.encoders import EncoderWeights
from liverd.models.bundle import BUNDLED, read_bundle
from liverd.models.evaluation import proportion
from liverd.models.ultrasound.cleaning import clean_frame
from liverd.models.ultrasound.features import Extractor
from liverd.models.ultrasound.frames import CleanFrame, Frame
from liverd.models.ultrasound.grader import Grader
from liverd.models.ultrasound.spec import FeatureSpec


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--frames", type=int, default=10, help="frames of each patient")
    parser.add_argument("--seed", type=int, default=1000)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    bundle = read_bundle(BUNDLED / "ultrasound")
    extractor, grader = Extractor(FeatureSpec.of(bundle), EncoderWeights(download=True), "cpu"), Grader(bundle)

    def steatosis(screens: list[np.ndarray]) -> float:
        frames = [frame for screen in screens if isinstance(frame := clean_frame(Frame(screen)), CleanFrame)]
        probabilities = grader.grade(extractor.extract(frames)).probabilities
        return 1 - probabilities["normal"] if probabilities else np.nan

    folder = arguments.data / "byra2018" / "images"
    exams = [
        [
            np.asarray(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))
            for path in sorted(folder.glob(f"{patient}_*"))[: arguments.frames]
        ]
        for patient in sorted({path.stem.split("_")[0] for path in folder.iterdir()})
    ]
    plain = np.array([steatosis(exam) for exam in exams])
    print("| Overlay | Patients moved by at most 0.05 | 95th percentile | Largest | Refused |\n|---|---|---|---|---|")
    for style in STYLES:
        # All of a patient's frames carry the same marks, so that they can't average out.
        marked = [
            steatosis([restyled_screen(frame, style, seed) for frame in exam])
            for seed, exam in enumerate(exams, arguments.seed)
        ]
        moves = np.abs(marked - plain)
        figures = f"{np.nanpercentile(moves, 95):.3f} | {np.nanmax(moves):.3f} | {np.isnan(moves).sum()}"
        print(f"| {style} | {proportion(moves <= 0.05)} | {figures} |", flush=True)


if __name__ == "__main__":
    main()

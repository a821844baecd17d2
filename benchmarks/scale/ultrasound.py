"""Processor time and memory of encoding, grading and training. The large cohort is Byra's features with noise added.

OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python -m benchmarks.scale ultrasound --data DIR
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.ultrasound_data import byra, byra_screens, clean_frames, extractor, print_table
from liverd.models.bundle import BUNDLED, read_bundle
from liverd.models.ultrasound.grading.cohort import select_frames
from liverd.models.ultrasound.grading.grader import Grader
from liverd.models.ultrasound.grading.labelled_exam import LabelledExam
from liverd.models.ultrasound.grading.recipe import Recipe
from liverd.models.ultrasound.grading.training import train


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    spent = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        spent.append(time.process_time() - start)
    return float(np.median(spent))


def enlarged(exams: Sequence[LabelledExam], count: int, frames: int = 20) -> list[LabelledExam]:
    random, larger = np.random.default_rng(0), []
    for number in range(count):
        exam = exams[number % len(exams)]
        features = select_frames(exam.features, np.arange(frames) % len(exam.features["generic"]))
        features["generic"] *= random.uniform(0.97, 1.03, features["generic"].shape).astype(np.float16)
        features["fingerprint"] = random.integers(256, size=(frames, 8), dtype=np.uint8)
        larger.append(replace(exam, patient=str(number), features=features))
    return larger


def training(exams: Sequence[LabelledExam]) -> tuple[object, ...]:
    # With one thread for BLAS, as the command has.
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1, "blas"):
        spent = seconds(lambda: train(exams, Recipe(), Path(folder, "model"), "timing", False, "%"))
        size = sum(path.stat().st_size for path in Path(folder, "model").iterdir())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    frames = sum(len(exam.features["generic"]) for exam in exams)
    return len(exams), frames, f"{spent:.0f} s", f"{peak:.2f} GB", f"{size / 1e6:.1f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--exams", type=int, default=2000)
    options = parser.parse_args()
    frames = clean_frames(screen for _, _, screens in byra_screens(options.data)[:2] for screen in screens)
    features, grader = extractor().extract(frames), Grader(read_bundle(BUNDLED / "ultrasound"))
    rows = {
        "Features of a frame, in a batch of 20": seconds(lambda: extractor().extract(frames), 9) / len(frames),
        "Features of a frame alone": seconds(lambda: extractor().extract(frames[:1]), 21),
        "Grading 20 frames": seconds(lambda: grader.grade(features), 21),
    }
    print_table(("Work", "Processor time"), ((name, f"{1000 * spent:.1f} ms") for name, spent in rows.items()))
    print(f"\nFeatures take {sum(array.nbytes for array in features.values()) // len(frames)} bytes a frame.")
    exams = byra(options.data)
    cohorts = (exams if count is None else enlarged(exams, count) for count in (None, options.exams))
    print_table(("Exams", "Frames", "Processor time", "Peak memory", "Bundle"), map(training, cohorts))

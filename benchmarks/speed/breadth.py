"""Time `replay` on stills, clips and JPEG 2000 at two sizes, and `train` from pixels. It needs no DICOM peer."""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

from benchmarks.speed.contenders import LIVERD, seconds
from benchmarks.speed.exams import write_exams
from liverd.daemon.simulation.byra import byra_exams
from liverd.daemon.simulation.studies import write_cohort


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds byra2018")
    parser.add_argument("--devices", nargs="+", default=["cpu"])
    parser.add_argument("--forms", nargs="+", default=["stills", "cine", "jpeg2000", "train"])
    parser.add_argument("--exams", type=int, default=3, help="the small size; the large one is ten times this")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        for form in options.forms:
            root = Path(scratch, form).resolve()
            if form == "train":
                time_training(options.data, root, options.devices)
            else:
                time_replay(write_exams(options.data, root / "large", 10 * options.exams, form), root, options.devices)
            shutil.rmtree(root)


def time_replay(studies: list[Path], root: Path, devices: list[str]) -> None:
    few = len(studies) // 10
    for study in studies[:few]:
        shutil.copytree(study, root / "small" / study.name, copy_function=os.link)
    for device in devices:
        small, large = (
            seconds(LIVERD, "replay", root / size, "--device", device, "--out", root / f"{size}-{device}")
            for size in ("small", "large")
        )
        graded = (root / f"large-{device}" / "results.jsonl").read_text().count('"status": "assessed"')
        assert graded == len(studies), f"only {graded} exams were graded"
        each = (large - small) / (len(studies) - few)
        sizes = f"{few} exams {small:.1f} s, {len(studies)} exams {large:.1f} s"
        print(f"{root.name} on {device}: {sizes}, each further one {each:.3f} s")


def time_training(data: Path, root: Path, devices: list[str]) -> None:
    labels = write_cohort(byra_exams(data / "byra2018"), root)
    for device in devices:
        # An empty cache of features, but the user's own cache of encoder weights.
        hub = os.environ.get("HF_HOME", Path.home() / ".cache" / "huggingface")
        cold = ["env", f"XDG_CACHE_HOME={root / device}", f"HF_HOME={hub}"]
        train = ["train", "ultrasound", "--studies", root / "studies", "--labels", labels, "--device", device]
        print(f"training on {device}: {seconds(*cold, LIVERD, *train, '--out', root / device / 'bundle'):.1f} s")


if __name__ == "__main__":
    main()

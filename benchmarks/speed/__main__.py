"""Print liverd's speed as ratios to its peers."""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from statistics import median

from benchmarks.speed.contenders import LIVERD, QUIET_SECONDS, running, seconds
from benchmarks.speed.exams import write_exams, write_mixed_exams
from liverd.models.sentences import listed

WARM_UP_EXAMS, DELAY_EXAMS = 1, 2
MEASURES = ("Exams a second", "Delay, s", "Images received a second", "Memory, MB")
SYSTEMS = {
    "liver": ("liverd", "release", "paper", "cluster", "plain", "orthanc", "storescp"),
    "mixed": ("liverd", "release", "storescp"),
}
RATIOS = (
    ("liver", "liverd", "plain"),
    ("liver", "cluster", "liverd"),
    ("liver", "paper", "plain"),
    *((kind, "liverd", "release") for kind in SYSTEMS),
)


def live_figures(name: str, studies: Sequence[Path], folder: Path, device: str, program: str) -> list[float]:
    """The `MEASURES`. storescp only receives, so it shows the limit that the network sets."""
    singles, load = studies[: WARM_UP_EXAMS + DELAY_EXAMS], studies[WARM_UP_EXAMS + DELAY_EXAMS :]
    delays = [0.0] * len(singles)
    with running(name, folder, device, program) as system, ThreadPoolExecutor(1) as pool:
        for row, study in enumerate(() if name == "storescp" else singles):
            quiet_ends = system.send([study]) + QUIET_SECONDS
            delays[row] = system.last_report() - quiet_ends
        began = time.time()
        received = system.send(load)
        finished, memory = pool.submit(time.time if name == "storescp" else system.last_report), system.memory()
        while wait([finished], 2).not_done:
            memory = max(memory, system.memory())
    shutil.rmtree(folder)
    images = sum(len(list(study.iterdir())) for study in load)
    rate = len(load) / (finished.result() - began)
    return [rate, median(delays[WARM_UP_EXAMS:]), images / (received - began), memory / 2**20]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds byra2018")
    parser.add_argument("--device", default="cpu", help="liverd's; the peers use the CPU")
    parser.add_argument("--exams", type=int, default=40, help="of liver alone; a quarter as many are mixed")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--release", help="the liverd command of an earlier release, to compare with")
    parser.add_argument("--only", nargs="+", default=SYSTEMS["liver"], help=listed(SYSTEMS["liver"]))
    options = parser.parse_args()
    names = [name for name in options.only if name != "release" or options.release]
    figures: dict[tuple[str, str], list[list[float]]] = defaultdict(list)
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        root, singles = Path(scratch).resolve(), WARM_UP_EXAMS + DELAY_EXAMS
        studies = {
            "liver": write_exams(options.data, root / "liver", options.exams + singles),
            "mixed": write_mixed_exams(options.data, root / "mixed", options.exams // 4 + singles),
        }
        if "paper" in names:
            seconds(sys.executable, "-m", "benchmarks.speed.paper_model", options.data, root / "paper-model")
        cases = [(kind, name) for kind, systems in SYSTEMS.items() for name in systems if name in names]
        for turn in range(options.rounds):
            for kind, name in cases[::-1] if turn % 2 else cases:
                os.sync()
                program = options.release if name == "release" else LIVERD
                figures[kind, name].append(live_figures(name, studies[kind], root / name, options.device, program))
                print(kind, name, [round(value, 3) for value in figures[kind, name][-1]], flush=True)
    print_table({case: list(map(median, zip(*rounds, strict=True))) for case, rounds in figures.items()})


def print_table(figures: dict[tuple[str, str], list[float]]) -> None:
    print(f"\n| Exams | System | {' | '.join(MEASURES)} |\n{'|---' * (len(MEASURES) + 2)}|")
    for case, values in figures.items():
        print(f"| {' | '.join([*case, *(f'{value:.4g}' for value in values)])} |")
    for kind, name, peer in RATIOS:
        if {(kind, name), (kind, peer)} <= set(figures):
            print(f"On {kind} exams, {name} is {figures[kind, name][0] / figures[kind, peer][0]:.2f}x {peer}.")


if __name__ == "__main__":
    main()

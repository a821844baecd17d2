"""Print liverd's speed as ratios to its peers."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from statistics import median

from benchmarks.speed.contenders import LIVERD, PLAIN, QUIET_SECONDS, liverd_config, running, seconds
from benchmarks.speed.exams import FRAMES, write_exams

DELAY_EXAMS = 5
INTAKE_EXAMS = 10


def live_figures(name: str, studies: Sequence[Path], folder: Path, device: str) -> dict[str, float]:
    warm_up, singles, load = studies[:2], studies[2 : 2 + DELAY_EXAMS], studies[2 + DELAY_EXAMS :]
    with running(name, folder, device) as system, ThreadPoolExecutor(1) as pool:
        system.send(warm_up)
        system.last_report()
        delays = []
        for study in singles:
            quiet_ends = system.send([study]) + QUIET_SECONDS
            delays.append(system.last_report() - quiet_ends)
        began = time.time()
        intake = (system.send(load[:INTAKE_EXAMS]) - began) / (FRAMES * len(load[:INTAKE_EXAMS]) - 1)
        system.send(load[INTAKE_EXAMS:])
        finished, memory = pool.submit(system.last_report), system.memory()
        while wait([finished], 2).not_done:
            memory = max(memory, system.memory())
        if name == "liverd":
            status = json.loads(
                subprocess.check_output([LIVERD, "status", "--json", "--config", folder / "liverd.toml"])
            )
            print(f"  liverd's results: {status['results']}")
    shutil.rmtree(folder)
    return {
        "exams a second": len(load) / (finished.result() - began),
        "delay, s": median(delays),
        "images a second": 1 / intake,
        "memory, MB": memory / 2**20,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds byra2018")
    parser.add_argument("--device", default="cpu", help="liverd's; the peers use the CPU")
    parser.add_argument("--exams", type=int, default=40, help=f"over {INTAKE_EXAMS}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="leave the peers out, for profiling")
    options = parser.parse_args()
    names = ["liverd"] if options.alone else ["liverd", "plain", "orthanc"]
    figures: dict[tuple[str, str], list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        root = Path(scratch).resolve()
        studies = write_exams(options.data, root / "studies", options.exams + DELAY_EXAMS + 2)
        config = liverd_config(root, 11112, 4242, options.device)
        seconds(LIVERD, "init", "--config", config)
        for turn in range(options.rounds):
            for name in names[turn % len(names) :] + names[: turn % len(names)]:
                os.sync()
                measured = live_figures(name, studies, root / name, options.device)
                if name == "liverd":
                    replay = [
                        LIVERD,
                        "replay",
                        root / "studies",
                        "--device",
                        options.device,
                        "--out",
                        root / f"out{turn}",
                    ]
                    measured["replay, s"] = seconds(*replay)
                    measured["--help, s"] = median(seconds(LIVERD, "--help") for _ in range(5))
                    measured["status, s"] = median(seconds(LIVERD, "status", "--config", config) for _ in range(5))
                elif name == "plain":
                    measured["replay, s"] = seconds(*PLAIN, "folder", root / "studies", root / f"plain{turn}")
                print(name, {measure: round(value, 3) for measure, value in measured.items()}, flush=True)
                for measure, value in measured.items():
                    figures[measure, name].append(value)
    print_table(figures, names)


def print_table(figures: dict[tuple[str, str], list[float]], names: list[str]) -> None:
    print(f"\n| Measure | {' | '.join(names)} | Against the better peer |\n{'|---' * (len(names) + 2)}|")
    for measure in dict.fromkeys(measure for measure, _ in figures):
        medians = {name: median(figures[measure, name]) for name in names if (measure, name) in figures}
        cells = [f"{medians[name]:.4g}" if name in medians else "" for name in names]
        # The plain listener does not sync its files, so only Orthanc compares for durable intake.
        left_out = ("liverd", "plain") if measure == "images a second" else ("liverd",)
        ratios = [medians["liverd"] / value for name, value in medians.items() if name not in left_out]
        gains = ratios if measure.endswith("a second") else [1 / ratio for ratio in ratios]
        gain = f"{min(gains):.1f}x" if gains and measure != "memory, MB" else ""
        print(f"| {measure} | {' | '.join(cells)} | {gain} |")


if __name__ == "__main__":
    main()

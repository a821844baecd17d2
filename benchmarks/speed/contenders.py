"""The systems under test, each with DCMTK sending to it and receiving from it."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

# Far below the default, so that it takes little of a run.
QUIET_SECONDS = int(os.environ.get("LIVERD_QUIET_SECONDS", 1))
LIVERD = str(Path(sys.executable).with_name("liverd"))
DAEMONS = ("liverd", "release", "paper", "cluster")
PLAIN = [sys.executable, "-m", "benchmarks.speed.plain"]
# With Nagle's algorithm on, DCMTK and Orthanc would be held back by waits that say nothing about liverd.
ENVIRONMENT = os.environ | {"TCP_NODELAY": "1"}


@dataclass
class System:
    port: int
    inbox: Path
    reports_per_exam: int
    process: subprocess.Popen[bytes]
    expected: int = 0

    def send(self, studies: Sequence[Path]) -> float:
        """Return when the last image was acknowledged, which is when the quiet time begins."""
        self.expected += self.reports_per_exam * len(studies)
        files = [path for study in studies for path in sorted(study.iterdir())]
        # Without -R, storescu proposes over a hundred contexts and none for a compressed syntax.
        command = [
            "/usr/bin/storescu",
            "-v",
            "-R",
            "-xv",
            "-aet",
            "PACS",
            "-aec",
            "LIVERD",
            "127.0.0.1",
            str(self.port),
        ]
        if "jpeg2000" not in str(studies[0]):
            command.remove("-xv")
        with subprocess.Popen(
            [*command, *files], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=ENVIRONMENT
        ) as sender:
            times = [time.time() for line in sender.stdout or () if b"Received Store Response" in line]
        assert sender.returncode == 0 and len(times) == len(files), "storescu failed"
        return times[-1]

    def last_report(self) -> float:
        """Wait for every report, and return when the last one was stored."""
        while len(files := list(self.inbox.iterdir())) < self.expected:
            assert self.process.poll() is None, "the system under test stopped"
            time.sleep(0.2)
        time.sleep(0.1)
        return max(path.stat().st_mtime for path in files)

    def memory(self) -> int:
        """The proportional set size of all its processes, so that shared pages count once."""
        parent = psutil.Process(self.process.pid)
        return sum(process.memory_full_info().pss for process in (parent, *parent.children(recursive=True)))


def seconds(*command: object) -> float:
    began = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True, env=ENVIRONMENT)
    return time.perf_counter() - began


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def liverd_config(folder: Path, port: int, pacs_port: int, device: str) -> Path:
    (config := folder / "liverd.toml").write_text(
        f'state_dir = "state"\ncompute.device = "{device}"\n'
        "promotion = {min_auc = 0.0, min_coverage = 0.0}\n"
        f'dicom = {{port = {port}, allowed_callers = ["PACS"], quiet_seconds = {QUIET_SECONDS}}}\n'
        f'destination = [{{name = "pacs", ae_title = "PACS", host = "127.0.0.1", port = {pacs_port}}}]\n'
    )
    return config


@contextmanager
def running(name: str, folder: Path, device: str = "cpu", program: str = LIVERD) -> Iterator[System]:
    """`name` is one of `DAEMONS`, plain, orthanc or storescp. The paper's bundle lies beside `folder`."""
    (inbox := folder / "inbox").mkdir(parents=True)
    port, pacs_port = free_port(), free_port()
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("wb"))

        def start(command: Sequence[object], listens_on: int | None = None) -> subprocess.Popen[bytes]:
            process = stack.enter_context(
                subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=ENVIRONMENT)
            )
            stack.callback(process.terminate)
            _wait(lambda: listens_on is None or _is_listening(listens_on) or process.poll() is not None)
            return process

        start(["/usr/bin/storescp", "-od", inbox, pacs_port], pacs_port)
        if name in DAEMONS:
            config = liverd_config(folder, port, pacs_port, device)
            seconds(program, "init", "--config", config)
            if name == "cluster":
                scheduler = free_port()
                config.write_text(f'{config.read_text()}compute.scheduler = "tcp://127.0.0.1:{scheduler}"\n')
                start([program, "cluster", "scheduler", "--config", config], scheduler)
                for _ in os.sched_getaffinity(0):
                    start([program, "cluster", "worker", "--config", config])
            if name == "paper":
                seconds(program, "models", "promote", folder.with_name("paper-model"), "--config", config)
            process = start([program, "serve", "--config", config], port)
        elif name == "storescp":
            process = start(["/usr/bin/storescp", "-od", folder, port], port)
        elif name == "plain":
            process = start([*PLAIN, "listen", port, pacs_port, QUIET_SECONDS, folder], port)
        else:
            web, storage = free_port(), str(folder / "orthanc")
            settings = {"DicomPort": port, "HttpPort": web, "StableAge": QUIET_SECONDS, "StorageDirectory": storage}
            (folder / "orthanc.json").write_text(json.dumps(settings | {"IndexDirectory": storage}))
            start(["/usr/sbin/Orthanc", folder / "orthanc.json"], web)
            process = start([*PLAIN, "orthanc", f"http://127.0.0.1:{web}", pacs_port])
        yield System(port, inbox, 2 if name in DAEMONS else 1, process)


def _is_listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def _wait(condition: Callable[[], bool]) -> None:
    while not condition():
        time.sleep(0.1)

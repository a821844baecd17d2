"""What the machine offers to tests: real data, peer programs and free ports."""

import itertools
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("LIVERD_DATA", REPO.parent / "shared" / "data"))
LIVERD = str(Path(sys.executable).with_name("liverd"))


def real_data(name):
    if not (DATA / name).exists():
        pytest.skip(f"needs the {name} data set: set LIVERD_DATA to the folder that holds it")
    return DATA / name


def missing_peer(what):
    """CI installs every peer, so there a missing one is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def program(name):
    # pynetdicom puts programs with DCMTK's names beside the interpreter.
    folders = [folder for folder in os.get_exec_path() if Path(folder) != Path(sys.executable).parent]
    return shutil.which(name, path=os.pathsep.join(["/usr/bin", "/usr/sbin", *folders])) or missing_peer(name)


@cache
def _own_ports():
    """A block below the kernel's ephemeral range, claimed for as long as this process lives."""
    claim = socket.socket(socket.AF_UNIX)
    for first in range(20_000, 32_000, 500):
        with suppress(OSError):
            claim.bind(f"\0liverd-test-ports-{first}")
            return claim, itertools.cycle(range(first, first + 500))
    pytest.fail("too many test processes at once")


def free_port():
    """Neither the kernel nor another test can take it before the caller binds it."""
    for port in _own_ports()[1]:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def wait_for(condition, what="the condition", seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def liverd(*arguments, check=True, **options):
    done = subprocess.run([LIVERD, *map(str, arguments)], capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stderr
    return done

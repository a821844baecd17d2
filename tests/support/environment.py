"""What the machine offers to tests: real data, peer programs and free ports."""

import os
import shutil
import socket
import subprocess
import sys
import time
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


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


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

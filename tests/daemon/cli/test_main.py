import os
import subprocess
import sys

BLAS_THREADS = """
from contextlib import suppress
from liverd.daemon.cli.main import main

with suppress(SystemExit):
    main()
import scipy.linalg, threadpoolctl
print({pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["internal_api"] == "openblas"})
"""


def test_commands_keep_blas_to_one_thread():
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-c", BLAS_THREADS, "--version"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=True)
    assert done.stdout.splitlines()[-1] == "{1}"

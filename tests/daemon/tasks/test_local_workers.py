import os
import subprocess
import sys

ONE_TASK = """
from liverd.config.operation import Compute
from liverd.daemon.tasks.executors.local import LocalWorkers

with LocalWorkers(Compute(workers=1), live=False, log_level="INFO") as workers:
    print(workers.submit(pow, 6, 2).result())
"""


def test_workers_start_where_the_temporary_folder_is_too_deep_for_a_socket(tmp_path):
    (deep := tmp_path / ("deep" * 30)).mkdir()
    environment = os.environ | {"TMPDIR": str(deep)}
    done = subprocess.run([sys.executable, "-c", ONE_TASK], capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stdout) == (0, "36\n"), done.stderr


def test_a_worker_with_one_core_keeps_every_library_to_it():
    script = """
import liverd.daemon.tasks.executors.preload
import cv2, threadpoolctl
from liverd.daemon.tasks.devices import use_threads

use_threads(1)
print({cv2.getNumThreads(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())})
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "{1}\n"

"""Worker processes on this machine.

The standard pool fails every task when one process dies, and can't stop one that hangs. Here a task fails alone.
"""

import importlib
import logging
import multiprocessing
import os
import queue
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from multiprocessing.context import ForkServerContext, SpawnContext
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from liverd.config.operation import Compute
from liverd.daemon.base.logs import configure_logging, describe_error
from liverd.daemon.tasks.devices import may_have_gpu, use_threads
from liverd.daemon.tasks.executors import WorkerLost, Workers, outcome_of
from liverd.models.errors import InternalError

log = logging.getLogger(__name__)

# Receiving and delivering come first, then live exams, then replay and training.
_LIVE_NICENESS = 5
# Each worker holds its own copy of the model, so more cores become threads instead.
_MOST_DEFAULT_WORKERS = 4
_PRELOAD = "liverd.daemon.tasks.executors.preload"
_RESTART_SECONDS = 5
_FAILED_STARTS_TOLERATED = 2


class LocalWorkers(Workers):
    """Processes on this machine, each fed and replaced by a thread of its own."""

    def __init__(self, options: Compute, live: bool, log_level: str) -> None:
        cores = len(os.sched_getaffinity(0))
        count = options.workers or min(cores, _MOST_DEFAULT_WORKERS)
        self._task_seconds, self._live = options.task_seconds, live
        self._options = (max(1, cores // count), _LIVE_NICENESS if live else options.offline_niceness, log_level)
        self._tasks: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._processes: set[BaseProcess] = set()
        self._closed = threading.Event()
        # A worker enters this folder by its name, which `sudo -u liverd` may not be allowed to do.
        if not os.access(Path.cwd(), os.X_OK):
            os.chdir("/")
        self._context = _process_context()
        self._attendants = [threading.Thread(target=self._attend, daemon=True) for _ in range(count)]
        for attendant in self._attendants:
            attendant.start()

    @property
    def capacity(self) -> int:
        return len(self._attendants)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        if self._closed.is_set():
            raise RuntimeError("The workers have been shut down.")
        self._tasks.put((future, partial(fn, *args, **kwargs)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Tasks are pure and can be run again, so none is waited for."""
        self._closed.set()
        for _ in self._attendants:
            self._tasks.put(None)
        for process in list(self._processes):
            process.kill()

    def _attend(self) -> None:
        """Keep one process alive, and feed it."""
        failed_starts = 0
        while not self._closed.is_set():
            try:
                process, pipe = self._start_process()
            except (OSError, EOFError) as error:
                if self._closed.is_set():
                    break
                failed_starts += 1
                log.error("A worker process did not start: %s", describe_error(error))
                # The daemon's work is stored and can wait. A person at a terminal should be told.
                if not self._live and failed_starts > _FAILED_STARTS_TOLERATED and (item := self._tasks.get()):
                    item[0].set_exception(InternalError("Worker processes can't start. Is there enough memory?"))
                self._closed.wait(_RESTART_SECONDS)
                continue
            with pipe:
                while (item := self._tasks.get()) and self._run(pipe, *item):
                    pass
            process.kill()
            self._processes.discard(process)
        while not self._tasks.empty():
            if item := self._tasks.get():
                item[0].cancel()

    def _start_process(self) -> tuple[BaseProcess, Connection]:
        ours, theirs = self._context.Pipe()
        with theirs:
            process = self._context.Process(target=_work, args=(theirs, *self._options), daemon=True)
            process.start()
        self._processes.add(process)
        ours.recv()
        return process, ours

    def _run(self, pipe: Connection, future: Future[Any], task: Callable[[], Any]) -> bool:
        """Return whether the process can take another task."""
        if pipe.poll():
            # It died while idle, which is no fault of this task.
            self._tasks.put((future, task))
            return False
        if not future.set_running_or_notify_cancel():
            return True
        try:
            pipe.send(task)
            if not pipe.poll(self._task_seconds):
                future.set_exception(WorkerLost("it ran past compute.task_seconds"))
                return False
            value, error = pipe.recv()
        except (OSError, EOFError):
            future.set_exception(WorkerLost("its process died"))
            return False
        if error is None:
            future.set_result(value)
            return True
        future.set_exception(error)
        # An unexpected error may have left the GPU or a library unusable, and a fresh process is cheap.
        return not isinstance(error, WorkerLost)


def _process_context() -> SpawnContext | ForkServerContext:
    """Forked workers share their libraries' memory and start at once. Spawned ones work everywhere."""
    # Importing the libraries wakes a GPU's driver, which no forked process can then use.
    if not may_have_gpu():
        multiprocessing.set_forkserver_preload([_PRELOAD])
        try:
            forkserver.ensure_running()
            return multiprocessing.get_context("forkserver")
        except OSError as error:
            # Its socket lies under TMPDIR, which may be unwritable or too long for a socket's address.
            log.warning("Workers will need more memory. Set TMPDIR to a short, writable path to avoid that (%s)", error)
    return multiprocessing.get_context("spawn")


def _work(pipe: Connection, threads: int, niceness: int, log_level: str) -> None:
    # Ctrl-C reaches the whole group, and the parent decides when workers stop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    importlib.import_module(_PRELOAD)
    os.nice(niceness)
    configure_logging(log_level)
    use_threads(threads)
    try:
        pipe.send("ready")
        while True:
            pipe.send(outcome_of(pipe.recv()))
    except (EOFError, ConnectionError):
        return

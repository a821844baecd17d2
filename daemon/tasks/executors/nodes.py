"""The scheduler and the workers of a cluster, with liverd's TLS files, its safe logs and no dashboard."""

import asyncio
import importlib
import signal
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from liverd.config.settings import Settings
from liverd.daemon.base.logs import configure_logging
from liverd.daemon.base.systemd import notify
from liverd.daemon.tasks.devices import use_threads
from liverd.daemon.tasks.executors.cluster import security_of
from liverd.models.errors import InputError

# Dask always starts a web server. This leaves it on loopback with no pages.
_NO_WEB = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
_DASK_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    # liverd counts the attempts itself, and retries a suspect image alone.
    "distributed.scheduler.allowed-failures": 1,
}


def run_scheduler(settings: Settings) -> None:
    from distributed import Scheduler

    address = urlsplit(settings.compute.scheduler or "")
    _run(
        settings,
        lambda **options: Scheduler(host=address.hostname, port=address.port or 0, protocol=address.scheme, **options),
    )


def run_worker(settings: Settings, threads: int) -> None:
    """One task at a time, so that a crash or a hang takes no other task with it."""
    from distributed import Worker
    from distributed.utils import get_ip

    importlib.import_module("liverd.daemon.tasks.executors.preload")
    use_threads(threads)

    def make_worker(**options: Any) -> Any:
        # Left alone, a worker listens on every interface, even for a loopback scheduler without TLS.
        address = urlsplit(settings.compute.scheduler or "")
        host = get_ip(address.hostname, address.port)
        return Worker(address.geturl(), host=host, protocol=address.scheme, nthreads=1, memory_limit=0, **options)

    _run(settings, make_worker)


def _run(settings: Settings, make_node: Callable[..., Any]) -> None:
    import dask

    if not settings.compute.scheduler:
        raise InputError("compute.scheduler is not set.")
    configure_logging(settings.log_level)

    async def serve() -> None:
        async with make_node(security=security_of(settings.compute), **_NO_WEB) as node:
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, lambda: asyncio.ensure_future(node.close()))
            notify("READY=1")
            await node.finished()

    with dask.config.set(_DASK_SETTINGS):
        asyncio.run(serve())

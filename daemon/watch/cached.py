"""A figure that is always fresh while it is cheap, and renewed in the background once it is not."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

T = TypeVar("T")

CHEAP_SECONDS = 0.05
# Renewing takes at most this share of one core.
DUTY = 0.02
OLDEST_SECONDS = 300


class Cached(Generic[T]):
    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute = compute
        self._lock = threading.Lock()
        self._renewer = ThreadPoolExecutor(1, "renew")
        self._renewal: Future[T] | None = None
        # The value, when its computation began, and what it cost.
        self._held: tuple[T, float, float] | None = None

    def get(self) -> T:
        with self._lock:
            if self._held is None:
                return self._renew()
            value, computed_at, cost = self._held
            age = time.monotonic() - computed_at
            if cost < CHEAP_SECONDS or age > OLDEST_SECONDS:
                return self._renew()
            if age > cost / DUTY and (self._renewal is None or self._renewal.done()):
                self._renewal = self._renewer.submit(self._renew)
            return value

    def forget(self) -> None:
        """For a change that its author expects to see at once."""
        with self._lock:
            if self._renewal:
                self._renewal.exception()
            self._held = None

    def close(self) -> None:
        self._renewer.shutdown()

    def _renew(self) -> T:
        started, spent = time.monotonic(), time.thread_time()
        value = self._compute()
        self._held = (value, started, time.thread_time() - spent)
        return value

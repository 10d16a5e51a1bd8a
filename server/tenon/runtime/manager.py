"""Background work: a thread a job, so that a slow one holds up no other."""

import threading
import time
from collections.abc import Callable

import structlog
from prometheus_client import Counter, Gauge

from tenon.model.errors import TenonError

log = structlog.get_logger()

FAILURES = Counter("tenon_refresh_failures", "Runs of a background job that failed", ["job_name"])
AGE = Gauge("tenon_cache_age_seconds", "Time since a background job last succeeded", ["job_name"])

_LONGEST_PAUSE_AFTER_FAILURE = 300


class Jobs:
    """Jobs are added before `start`, or at any time after it."""

    def __init__(self, stopping: threading.Event) -> None:
        self._stopping = stopping
        self._threads: list[threading.Thread] = []
        self._started = False

    def every(self, name: str, seconds: float, work: Callable[[], object], *, at_once: bool = False) -> None:
        """A run that fails is logged and counted, and leaves the last good data in place."""
        self.thread(name, lambda: self._repeat(name, seconds, work, at_once))

    def thread(self, name: str, run: Callable[[], None]) -> None:
        """`run` should return soon after the server starts to stop."""
        self._threads.append(threading.Thread(target=run, name=name, daemon=True))
        if self._started:
            self._threads[-1].start()

    def start(self) -> None:
        self._started = True
        for thread in list(self._threads):
            thread.start()

    def join(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join(max(0, deadline - time.monotonic()))

    def _repeat(self, name: str, seconds: float, work: Callable[[], object], at_once: bool) -> None:
        succeeded, failures, pause = time.monotonic(), FAILURES.labels(name), 0 if at_once else seconds
        AGE.labels(name).set_function(lambda: time.monotonic() - succeeded)
        while not self._stopping.wait(pause):
            try:
                work()
            except Exception as error:
                failures.inc()
                pause = min(seconds, _LONGEST_PAUSE_AFTER_FAILURE)
                if isinstance(error, TenonError):
                    log.warning("a background job failed", job=name, error=str(error))
                else:
                    log.exception("a background job failed", job=name)
            else:
                succeeded, pause = time.monotonic(), seconds

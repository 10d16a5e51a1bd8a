"""Work that is repeated for each key until it is done."""

import heapq
import threading
import time
from collections.abc import Callable

import structlog
from prometheus_client import Counter

from tenon.model.errors import TenonError

log = structlog.get_logger()

FAILURES = Counter("tenon_interruption_step_failures", "Steps of the handler that failed", ["step"])

_LONGEST_PAUSE = 10
_GLANCE_SECONDS = 0.5


class Lane:
    """`work` answers with the seconds until it wants its key again, or None. No key runs twice at once."""

    def __init__(
        self, name: str, threads: int, work: Callable[[str], float | None], stopping: threading.Event
    ) -> None:
        self.name, self.threads, self._work, self._stopping = name, threads, work, stopping
        self._due: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []  # Outdated entries are left to lapse.
        # Whether each was woken while it ran.
        self._running: dict[str, bool] = {}
        self._failures: dict[str, int] = {}
        lock = threading.Lock()
        self._changed, self._quiet = threading.Condition(lock), threading.Condition(lock)

    def wake(self, key: str) -> None:
        with self._changed:
            if key in self._running:
                self._running[key] = True
            else:
                self._schedule(key, 0)

    def offer(self, key: str) -> None:
        """Like `wake`, but a key that is waiting keeps its time."""
        with self._changed:
            if key not in self._running and key not in self._due:
                self._schedule(key, 0)

    def await_quiet(self, seconds: float) -> None:
        with self._quiet:
            self._quiet.wait_for(self._is_quiet, seconds)

    def run(self) -> None:
        while (key := self._take()) is not None:
            try:
                pause = self._work(key)
                self._failures.pop(key, None)
            except Exception as error:
                pause = self._failed(key, error)
            with self._changed:
                if self._running.pop(key):
                    pause = 0
                if pause is not None:
                    self._schedule(key, pause)
                if self._is_quiet():
                    self._quiet.notify_all()

    def _failed(self, key: str, error: Exception) -> float:
        count = self._failures[key] = self._failures.get(key, 0) + 1
        FAILURES.labels(self.name).inc()
        if count % 10 == 1:
            fault = None if isinstance(error, TenonError) else error
            log.warning(
                "a step failed, and will be tried again",
                step=self.name,
                of=key,
                error=str(error),
                exc_info=fault,
            )
        return min(_LONGEST_PAUSE, 0.125 * (1 << min(count, 10)))

    def _schedule(self, key: str, seconds: float) -> None:
        due = time.monotonic() + seconds
        if due < self._due.get(key, float("inf")):
            self._due[key] = due
            heapq.heappush(self._heap, (due, key))
            self._changed.notify()

    def _seconds_to_next(self) -> float:
        while self._heap and self._due.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] - time.monotonic() if self._heap else float("inf")

    def _is_quiet(self) -> bool:
        return not self._running and self._seconds_to_next() > 0

    def _take(self) -> str | None:
        with self._changed:
            while not self._stopping.is_set():
                if (seconds := self._seconds_to_next()) <= 0:
                    _, key = heapq.heappop(self._heap)
                    del self._due[key]
                    self._running[key] = False
                    return key
                self._changed.wait(min(seconds, _GLANCE_SECONDS))
        return None

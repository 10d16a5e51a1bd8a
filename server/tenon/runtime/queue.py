"""The work queue, on which all background work runs."""

import heapq
import itertools
import math
import threading
import time
from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

import structlog
from prometheus_client import Counter

from tenon.model.errors import TenonError

log = structlog.get_logger()

K = TypeVar("K", bound=Hashable)

_SECONDS_BETWEEN_LOGS = 30


class Backoff(NamedTuple):
    """The pause after a key's failure. It doubles with each failure in a row."""

    first: float = 0.25
    longest: float = 10

    def after(self, failures: int) -> float:
        return min(self.longest, self.first * (1 << min(failures - 1, 20)))


class WorkQueue(Generic[K]):
    """Calls `reconcile` for each key that is added, and never for one key on two threads at once.

    `reconcile` returns the seconds until it wants the key again, or None. If it raises, the key is retried.
    """

    def __init__(
        self,
        name: str,
        reconcile: Callable[[K], float | None],
        workers: int,
        failures: Counter,
        backoff: Backoff,
    ) -> None:
        self.name, self._reconcile, self._most_workers = name, reconcile, workers
        self._failure_count, self._backoff = failures, backoff
        self._due: dict[K, float] = {}
        # An entry that no longer matches `_due` is skipped when it comes up.
        self._heap: list[tuple[float, int, K]] = []
        self._sequence = itertools.count()
        # For each running key, whether it was added again meanwhile.
        self._running: dict[K, bool] = {}
        self._failures: dict[K, int] = {}
        self._logged_at = -math.inf
        self._threads: list[threading.Thread] = []
        self._is_started = self._is_stopped = False
        lock = threading.Lock()
        self._has_work, self._finished = threading.Condition(lock), threading.Condition(lock)

    def add(self, key: K, after: float = 0) -> None:
        """A key that is waiting runs at the earlier of its two times. One that is running runs once more."""
        with self._has_work:
            if key in self._running:
                self._running[key] = True
            else:
                self._schedule(key, after)

    def add_if_absent(self, key: K) -> None:
        with self._has_work:
            if key not in self._running and key not in self._due:
                self._schedule(key, 0)

    def discard(self, key: K) -> None:
        with self._has_work:
            self._due.pop(key, None)

    def wait_until_idle(self, seconds: float) -> None:
        """Wait until no key is running or due."""
        with self._finished:
            self._finished.wait_for(
                lambda: self._is_stopped or not (self._running or self._seconds_to_next() <= 0), seconds
            )

    def start(self) -> None:
        with self._has_work:
            self._is_started = True
            self._add_workers()

    def stop(self) -> None:
        """Keys that are running finish, and no other begins."""
        with self._has_work:
            self._is_stopped = True
            self._has_work.notify_all()
            self._finished.notify_all()

    def join(self, seconds: float) -> bool:
        """After `stop`: whether the running keys finished in time."""
        with self._finished:
            return self._finished.wait_for(lambda: not self._running, max(0, seconds))

    def _schedule(self, key: K, seconds: float) -> None:
        due = time.monotonic() + seconds
        if due < self._due.get(key, math.inf):
            self._due[key] = due
            heapq.heappush(self._heap, (due, next(self._sequence), key))
            self._has_work.notify()
            self._add_workers()

    def _add_workers(self) -> None:
        wanted = min(self._most_workers, len(self._due) + len(self._running))
        while self._is_started and not self._is_stopped and len(self._threads) < wanted:
            self._threads.append(threading.Thread(target=self._work, name=self.name, daemon=True))
            self._threads[-1].start()

    def _seconds_to_next(self) -> float:
        while self._heap:
            due, _, key = self._heap[0]
            if self._due.get(key) == due:
                return due - time.monotonic()
            heapq.heappop(self._heap)
        return threading.TIMEOUT_MAX

    def _work(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        with self._has_work:
            while not self._is_stopped and (seconds := self._seconds_to_next()) > 0:
                self._has_work.wait(seconds)
            if self._is_stopped:
                return False
            _, _, key = heapq.heappop(self._heap)
            del self._due[key]
            self._running[key] = False
            if self._due:
                self._has_work.notify()  # Another worker has to watch the clock now.
        try:
            pause = self._reconcile(key)
            self._failures.pop(key, None)
        except Exception as error:
            pause = self._note_failure(key, error)
        with self._has_work:
            if self._running.pop(key):
                pause = 0
            if pause is not None:
                self._schedule(key, pause)
            if not self._running:
                self._finished.notify_all()
        return True

    def _note_failure(self, key: K, error: Exception) -> float:
        failures = self._failures[key] = self._failures.get(key, 0) + 1
        self._failure_count.inc()
        if not self._is_stopped and time.monotonic() - self._logged_at >= _SECONDS_BETWEEN_LOGS:
            self._logged_at = time.monotonic()
            facts = {"job": self.name} | ({"key": key} if isinstance(key, str) else {})
            if isinstance(error, TenonError):
                log.warning("background work failed, and will be tried again", **facts, error=str(error))
            else:
                log.error("background work met a fault in Tenon", **facts, exc_info=error)
        return self._backoff.after(failures)

"""The manager, which starts, stops and joins all background work."""

import time
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

from prometheus_client import Counter, Gauge

from tenon.runtime.queue import Backoff, K, WorkQueue

FAILURES = Counter("tenon_refresh_failures", "Runs of a background job that failed", ["job_name"])
AGE = Gauge("tenon_cache_age_seconds", "Time since a periodic job last succeeded", ["job_name"])

_LONGEST_PAUSE_AFTER_FAILURE = 300
_DEFAULT_BACKOFF = Backoff()


class Stage(Enum):
    """When work runs."""

    # From the start to the very end: the probes and the Lease.
    PROCESS = auto()
    # Once the server has loaded, on a standby too.
    REPLICA = auto()
    # Once it leads, and never with --read-only.
    LEADER = auto()


class _Entry(NamedTuple):
    queue: WorkQueue[Any]
    stage: Stage
    read_only: bool


class Manager:
    """Work is registered before any stage starts.

    `read_only` work changes nothing, so `join` does not wait out its long poll or its hung request.
    """

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._finalizers: list[_Entry] = []
        self._started: set[Stage] = set()

    def queue(
        self,
        name: str,
        reconcile: Callable[[K], float | None],
        *,
        workers: int = 1,
        stage: Stage = Stage.LEADER,
        read_only: bool = False,
        failures: Counter | None = None,
        backoff: Backoff = _DEFAULT_BACKOFF,
    ) -> WorkQueue[K]:
        queue = WorkQueue(name, reconcile, workers, failures or FAILURES.labels(name), backoff)
        self._entries.append(_Entry(queue, stage, read_only))
        return queue

    def loop(self, name: str, step: Callable[[], float | None], *, workers: int = 1, **settings: Any) -> None:
        """Repeat `step`, which returns the pause before the next. `settings` are those of `queue`."""
        queue: WorkQueue[int] = self.queue(name, lambda _: step(), workers=workers, **settings)
        for worker in range(workers):
            queue.add(worker)

    def every(
        self,
        name: str,
        seconds: float,
        job: Callable[[], object],
        *,
        at_once: bool = False,
        **settings: Any,
    ) -> None:
        """Run a periodic job. `settings` are those of `queue`."""
        succeeded_at: float | None = None

        def step() -> float:
            nonlocal succeeded_at
            if succeeded_at is None:
                # The period and the age both count from the start of the job's stage.
                succeeded_at = time.monotonic()
                AGE.labels(name).set_function(lambda: time.monotonic() - (succeeded_at or 0))
                return 0 if at_once else seconds
            job()
            succeeded_at = time.monotonic()
            return seconds

        retry = min(seconds, _LONGEST_PAUSE_AFTER_FAILURE)
        self.loop(name, step, backoff=Backoff(retry, retry), **settings)

    def on_stop(self, name: str, job: Callable[[], None], *, stage: Stage = Stage.LEADER) -> None:
        """Run `job` once when the stage stops, if it has started."""
        queue: WorkQueue[None] = WorkQueue(name, lambda _: job(), 1, FAILURES.labels(name), _DEFAULT_BACKOFF)
        queue.add(None)
        self._finalizers.append(_Entry(queue, stage, False))

    def start(self, stage: Stage) -> None:
        self._started.add(stage)
        for entry in self._entries:
            if entry.stage is stage:
                entry.queue.start()

    def stop(self, *stages: Stage, seconds: float) -> list[str]:
        """Stop the stages, and wait for their work to end. Return the names of the work that has not."""
        deadline = time.monotonic() + seconds
        entries = [entry for entry in self._entries if entry.stage in stages]
        for entry in entries:
            entry.queue.stop()
        for finalizer in self._finalizers:
            if seconds > 0 and finalizer.stage in self._started.intersection(stages):
                finalizer.queue.start()
                finalizer.queue.wait_until_idle(deadline - time.monotonic())
                finalizer.queue.stop()
                entries.append(finalizer)
        return [
            entry.queue.name
            for entry in entries
            if not entry.read_only and not entry.queue.join(deadline - time.monotonic())
        ]

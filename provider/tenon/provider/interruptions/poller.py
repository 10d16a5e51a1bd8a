"""The loops between AWS and the ledger. Each has threads of its own, so that a slow one holds up no other."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import structlog
from tenacity import RetryCallState, Retrying, stop_when_event_set, wait_random_exponential

from tenon.model.clock import Clock
from tenon.model.errors import TenonError
from tenon.model.interruptions import Interruption, InterruptionKind
from tenon.provider.cloud import Cloud
from tenon.provider.interruptions import metrics
from tenon.provider.interruptions.ledger import Ledger
from tenon.provider.interruptions.queue import BATCH, VISIBILITY_SECONDS, Queue
from tenon.provider.interruptions.saving import save

log = structlog.get_logger()

# More threads only contend for the interpreter.
RECEIVERS, DELETERS = 2, 2

_LONG_POLL_SECONDS = 20
_LONGEST_PAUSE = 10
_TICK_SECONDS = 0.5
_SECONDS_BETWEEN_COMPLAINTS = 30
# EC2 allows ten CreateTags calls a second, and launches need some of them.
_SECONDS_BETWEEN_SAVES = 0.15
# Full batches this close together are one burst. Tidying up waits for its end, but only so long.
_BURST_GAP_SECONDS, _LONGEST_BURST_SECONDS = 0.2, 5


class Poller:
    def __init__(
        self, cloud: Cloud, clock: Clock, queue: Queue, ledger: Ledger, stopping: threading.Event
    ) -> None:
        self._cloud, self._clock, self._queue, self._ledger = cloud, clock, queue, ledger
        self._stopping, self._holds = stopping, ledger.holds
        self._complained_at: dict[str, float] = {}
        self._is_up = False
        self._burst_began = self._burst_ends = float("-inf")
        # Instances whose state is said to have changed, which the inventory should not wait to learn.
        self._changed: set[str] = set()

    def loops(self) -> Iterator[tuple[str, Callable[[], None]]]:
        """Each runs until the server stops."""
        steps = {
            "receive": [self._receive] * RECEIVERS,
            "delete": [self._delete] * DELETERS,
            "mark": [self._save],
        }
        for operation, copies in steps.items():
            for step in copies:
                yield operation, partial(self._repeat, operation, step)
        yield "heartbeat", self._keep_holding
        yield "list", self._keep_listing

    def _repeat(self, operation: str, step: Callable[[], None]) -> None:
        retrying = Retrying(
            wait=wait_random_exponential(multiplier=0.5, min=0.25, max=_LONGEST_PAUSE),
            stop=stop_when_event_set(self._stopping),
            sleep=self._pause,
            before_sleep=partial(self._complain, operation),
            retry_error_callback=lambda _: None,
        )
        while not self._stopping.is_set():
            retrying(lambda: None if self._stopping.is_set() else step())

    def _pause(self, seconds: float) -> None:
        self._stopping.wait(seconds)

    def _complain(self, operation: str, attempt: RetryCallState) -> None:
        metrics.FAILURES.labels(operation).inc()
        error, now = attempt.outcome and attempt.outcome.exception(), time.monotonic()
        if now - self._complained_at.get(operation, float("-inf")) >= _SECONDS_BETWEEN_COMPLAINTS:
            self._complained_at[operation] = now
            log.error(
                "work on the interruption queue failed, and will be tried again",
                queue=self._queue.name,
                operation=operation,
                error=str(error),
                exc_info=None if isinstance(error, TenonError) else error,
            )

    def _receive(self) -> None:
        try:
            # A long poll would take 20 s to show that the queue works.
            messages = self._queue.receive(_LONG_POLL_SECONDS if self._is_up else 0)
        except Exception:
            self._set_up(False)
            raise
        if not self._is_up:
            self._set_up(True)
            self._complained_at.pop("receive", None)
            log.info("polling the interruption queue", queue=self._queue.name)
        if self._stopping.is_set():
            self._hide([each.receipt for each in messages], 0)
        elif messages:
            if len(messages) == BATCH:
                if (now := time.monotonic()) > self._burst_ends:
                    self._burst_began = now
                self._burst_ends = now + _BURST_GAP_SECONDS
            self._ledger.take(messages)

    def _let_burst_pass(self, most_seconds: float = _LONGEST_BURST_SECONDS) -> None:
        """When a whole pool is reclaimed, the last warning matters more than deleting the first."""
        limit = min(self._burst_began + _LONGEST_BURST_SECONDS, time.monotonic() + most_seconds)
        while (left := min(self._burst_ends, limit) - time.monotonic()) > 0 and not self._stopping.is_set():
            self._pause(left)

    def _set_up(self, is_up: bool) -> None:
        self._is_up = is_up
        metrics.QUEUE_UP.labels(self._queue.name).set(is_up)

    def _delete(self) -> None:
        self._let_burst_pass()
        # A message that fails to go comes back, is recognised, and is deleted then.
        if (receipts := self._holds.take_finished(_TICK_SECONDS)) and self._queue.delete(receipts):
            metrics.FAILURES.labels("delete").inc()

    def _save(self) -> None:
        if self._ledger.unsaved(_TICK_SECONDS):
            self._let_burst_pass(most_seconds=1)  # Callers are waiting.
            unsaved = self._ledger.unsaved(0)
            saved = save(self._cloud, unsaved)
            self._ledger.saved(saved)
            self._pause(_SECONDS_BETWEEN_SAVES if len(saved) == len(unsaved) else 2)

    def _keep_holding(self) -> None:
        self._repeat("heartbeat", self._beat)
        # So that the next leader need not wait for them.
        with suppress(TenonError):
            self._hide(self._holds.take_all(), 0)

    def _beat(self) -> None:
        metrics.PENDING.set(len(self._ledger))
        metrics.HELD.set(len(self._holds))
        if refused := self._hide(self._holds.take_fading(), VISIBILITY_SECONDS):
            self._holds.forget(refused)
        self._pause(_TICK_SECONDS)

    def _hide(self, receipts: Sequence[str], seconds: int) -> set[str]:
        batches = (receipts[start : start + BATCH] for start in range(0, len(receipts), BATCH))
        return {refused for batch in batches for refused in self._queue.hide(batch, seconds)}

    def _keep_listing(self) -> None:
        with self._ledger.following(self._note_changes):
            self._repeat("list", self._list)

    def _note_changes(self, fresh: Sequence[Interruption]) -> None:
        self._changed.update(
            each.instance.id for each in fresh if each.notice.kind is InterruptionKind.STATE_CHANGE
        )

    def _list(self) -> None:
        inventory = self._cloud.inventory
        if self._ledger.sort_strangers():
            # However busy the account's other instances are, they share one listing this often.
            inventory.refresh(self._clock.monotonic() - max(1, self._ledger.settle_seconds / 2))
            self._ledger.sort_strangers()
        self._let_burst_pass()
        inventory.refresh_ids([self._changed.pop() for _ in range(len(self._changed))])
        self._ledger.prune()
        self._pause(_TICK_SECONDS)

"""The steps between AWS and the ledger. Each is repeated, and returns the seconds until the next."""

import math
from collections.abc import Sequence
from contextlib import suppress

import structlog
from prometheus_client import Counter

from tenon.model.clock import Clock
from tenon.model.errors import TenonError
from tenon.model.interruptions import Interruption, InterruptionKind
from tenon.provider.instances.inventory import Inventory
from tenon.provider.interruptions import metrics
from tenon.provider.interruptions.queue import BATCH, VISIBILITY_SECONDS, Queue
from tenon.provider.interruptions.saving import Saver

log = structlog.get_logger()

_LONG_POLL_SECONDS = 20
_TICK_SECONDS = 0.5
_SECONDS_BETWEEN_LOOKS, _MOST_LOOKED_FOR = 3, 199
# Full batches this close together are one burst. Other steps wait for its end, but only so long.
_BURST_GAP_SECONDS, _LONGEST_BURST_SECONDS = 0.2, 5


class Poller:
    def __init__(self, clock: Clock, queue: Queue, inventory: Inventory, saver: Saver) -> None:
        self._clock, self._queue, self._inventory, self._saver = clock, queue, inventory, saver
        self.ledger, self._holds = saver.ledger, saver.ledger.holds
        self._is_up = self._has_handed_back = False
        self._burst_began = self._burst_ends = self._next_look_at = -math.inf
        # Instances whose state is said to have changed, which the inventory should not wait to learn.
        self._changed: set[str] = set()
        self.ledger.subscribe(self._note_changes)

    @staticmethod
    def failures(operation: str) -> Counter:
        return metrics.FAILURES.labels(operation)

    def receive(self, wait_seconds: int = _LONG_POLL_SECONDS) -> float:
        try:
            # A long poll would take 20 s to show that the queue works.
            messages = self._queue.receive(wait_seconds if self._is_up else 0)
        except Exception:
            self._set_up(False)
            raise
        if not self._is_up:
            self._set_up(True)
            log.info("polling the interruption queue", queue=self._queue.name)
        if self._has_handed_back:
            self._hide([message.receipt for message in messages], 0)
        elif messages:
            if len(messages) == BATCH:
                if (now := self._clock.monotonic()) > self._burst_ends:
                    self._burst_began = now
                self._burst_ends = now + _BURST_GAP_SECONDS
            self.ledger.take(messages)
        return 0

    def delete(self, wait_seconds: float = _TICK_SECONDS) -> float:
        if wait_seconds and (pause := self._burst_left()):
            return pause
        if batch := self._holds.take_finished(wait_seconds):
            try:
                refused = self._queue.delete(list(batch.values()))
            except Exception:
                self._holds.put_back(batch)
                raise
            if refused:
                self.failures("delete").inc()
            self.ledger.deleted({key: receipt for key, receipt in batch.items() if receipt not in refused})
        return 0

    def save(self, wait_seconds: float = _TICK_SECONDS) -> float:
        if not self.ledger.unsaved(wait_seconds):
            return 0
        # Callers are waiting, so this gives way to a burst for less long.
        if wait_seconds and (pause := self._burst_left(longest=1)):
            return pause
        return self._saver.save(0)

    def keep_hidden(self) -> float:
        metrics.HELD.set(len(self._holds))
        if refused := self._hide(self._holds.take_fading(), VISIBILITY_SECONDS):
            self._holds.forget(refused)
        return _TICK_SECONDS

    def look_up(self) -> float:
        """Ask EC2 about the instances that messages name, where the inventory lacks them or lags."""
        if self._clock.monotonic() >= self._next_look_at:
            # A launch that has just begun to show cannot wait for the next listing: it has two minutes.
            self._next_look_at = self._clock.monotonic() + _SECONDS_BETWEEN_LOOKS
            self._inventory.refresh_ids(self.ledger.unknown_spot_instances()[-_MOST_LOOKED_FOR:])
        if self.ledger.sort_unknown():
            # However busy the account's other instances are, they share one listing this often.
            self._inventory.refresh(self._clock.monotonic() - max(1, self.ledger.settle_seconds / 2))
            self.ledger.sort_unknown()
        if pause := self._burst_left():
            return pause
        self._inventory.refresh_ids([self._changed.pop() for _ in range(len(self._changed))])
        return _TICK_SECONDS

    def hand_back(self) -> None:
        """Make the held messages visible again, so that the next leader need not wait for them."""
        self._has_handed_back = True
        with suppress(TenonError):
            self._hide(self._holds.take_all(), 0)

    def _burst_left(self, longest: float = _LONGEST_BURST_SECONDS) -> float:
        """When a whole pool is reclaimed, the last warning matters more than deleting the first."""
        return max(0, min(self._burst_ends, self._burst_began + longest) - self._clock.monotonic())

    def _set_up(self, is_up: bool) -> None:
        self._is_up = is_up
        metrics.QUEUE_UP.labels(self._queue.name).set(is_up)

    def _hide(self, receipts: Sequence[str], seconds: int) -> set[str]:
        batches = (receipts[start : start + BATCH] for start in range(0, len(receipts), BATCH))
        return {refused for batch in batches for refused in self._queue.hide(batch, seconds)}

    def _note_changes(self, fresh: Sequence[Interruption]) -> None:
        for interruption in fresh:
            if interruption.notice.kind is InterruptionKind.STATE_CHANGE:
                self._changed.add(interruption.instance.id)

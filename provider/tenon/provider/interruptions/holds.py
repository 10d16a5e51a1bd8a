"""The messages that have been received, each kept until nothing in it is outstanding."""

import threading
from collections.abc import Collection
from dataclasses import dataclass

from tenon.model.clock import Clock
from tenon.provider.interruptions.queue import BATCH, VISIBILITY_SECONDS, Message

# Leaves room for a heartbeat that is slow or fails.
_BEAT_SECONDS = VISIBILITY_SECONDS * 0.4


@dataclass(slots=True)
class _Hold:
    receipt: str
    hidden_at: float
    outstanding: set[str]


class Holds:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._holds: dict[str, _Hold] = {}
        self._messages_of: dict[str, set[str]] = {}
        self._finished: list[str] = []
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return len(self._holds)

    def add(self, message: Message, ids: Collection[str]) -> None:
        """A message that comes again brings the only receipt that is sure to work."""
        with self._changed:
            if not ids:
                self._finish(message.receipt)
                return
            self._holds[message.id] = _Hold(message.receipt, self._clock.monotonic(), set(ids))
            for each in ids:
                self._messages_of.setdefault(each, set()).add(message.id)

    def release(self, interruption_id: str) -> None:
        with self._changed:
            for message_id in self._messages_of.pop(interruption_id, ()):
                if hold := self._holds.get(message_id):
                    hold.outstanding.discard(interruption_id)
                    if not hold.outstanding:
                        self._finish(self._holds.pop(message_id).receipt)

    def _finish(self, receipt: str) -> None:
        self._finished.append(receipt)
        self._changed.notify()

    def take_finished(self, wait_seconds: float) -> list[str]:
        """The receipts of one batch to delete."""
        with self._changed:
            self._changed.wait_for(lambda: self._finished, wait_seconds)
            batch = self._finished[:BATCH]
            del self._finished[:BATCH]
            return batch

    def take_fading(self) -> list[str]:
        """The receipts that are due a heartbeat."""
        with self._changed:
            now = self._clock.monotonic()
            due = [hold for hold in self._holds.values() if now - hold.hidden_at >= _BEAT_SECONDS]
            for hold in due:
                hold.hidden_at = now
            return [hold.receipt for hold in due]

    def forget(self, receipts: Collection[str]) -> None:
        """Let go of messages that SQS no longer hides. Those that still exist are delivered again."""
        with self._changed:
            self._holds = {key: hold for key, hold in self._holds.items() if hold.receipt not in receipts}

    def take_all(self) -> list[str]:
        with self._changed:
            holds, self._holds = self._holds, {}
            return [hold.receipt for hold in holds.values()]

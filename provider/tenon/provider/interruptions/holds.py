"""The messages that have been received, each kept until nothing in it is outstanding and it is deleted."""

import threading
from collections import OrderedDict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from tenon.model.clock import Clock
from tenon.provider.interruptions.queue import BATCH, VISIBILITY_SECONDS, Message

# Leaves room for a heartbeat that is slow or fails.
_BEAT_SECONDS = VISIBILITY_SECONDS * 0.4
# A message that was neither deleted nor received again in this time is no longer on the queue.
_FORGET_SECONDS = 3600


@dataclass(slots=True)
class _Hold:
    receipt: str
    hidden_at: float
    interruption_ids: Collection[str]
    outstanding: set[str]


class Holds:
    """By message id. A message that comes again brings the only receipt that is sure to work."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._holds: dict[str, _Hold] = {}
        self._messages_of: dict[str, set[str]] = {}
        # Those to delete, oldest first.
        self._finished: OrderedDict[str, None] = OrderedDict()
        self._changed = threading.Condition()

    def __len__(self) -> int:
        with self._changed:
            return sum(bool(hold.outstanding) for hold in self._holds.values())

    def __contains__(self, interruption_id: str) -> bool:
        """Whether a message about the interruption is still on the queue."""
        return interruption_id in self._messages_of

    def add(self, message: Message, ids: Collection[str]) -> None:
        with self._changed:
            self._finished.pop(message.id, None)
            self._holds[message.id] = _Hold(message.receipt, self._clock.monotonic(), set(ids), set(ids))
            for interruption_id in ids:
                self._messages_of.setdefault(interruption_id, set()).add(message.id)
            if not ids:
                self._finish(message.id)

    def release(self, interruption_id: str) -> None:
        with self._changed:
            for message_id in self._messages_of.get(interruption_id, ()):
                outstanding = self._holds[message_id].outstanding
                if interruption_id in outstanding:
                    outstanding.remove(interruption_id)
                    if not outstanding:
                        self._finish(message_id)

    def take_finished(self, wait_seconds: float) -> dict[str, str]:
        """One batch to delete: receipts by message id."""
        with self._changed:
            self._changed.wait_for(lambda: self._finished, wait_seconds)
            ids = [self._finished.popitem(last=False)[0] for _ in range(min(BATCH, len(self._finished)))]
            return {message_id: self._holds[message_id].receipt for message_id in ids}

    def put_back(self, batch: Mapping[str, str]) -> None:
        with self._changed:
            for message_id in self._not_received_again(batch):
                self._finish(message_id)

    def deleted(self, batch: Mapping[str, str]) -> None:
        with self._changed:
            for message_id in self._not_received_again(batch):
                self._drop(message_id)

    def take_fading(self) -> list[str]:
        """The receipts that are due a heartbeat."""
        with self._changed:
            now, due = self._clock.monotonic(), []
            for message_id, hold in list(self._holds.items()):
                if hold.outstanding and now - hold.hidden_at >= _BEAT_SECONDS:
                    hold.hidden_at = now
                    due.append(hold.receipt)
                elif now - hold.hidden_at > _FORGET_SECONDS:
                    self._drop(message_id)
            return due

    def forget(self, receipts: Collection[str]) -> None:
        """Let go of messages that SQS no longer hides. Those that still exist are delivered again."""
        with self._changed:
            for message_id in [key for key, hold in self._holds.items() if hold.receipt in receipts]:
                self._drop(message_id)

    def take_all(self) -> list[str]:
        """The receipts of the messages that have something outstanding."""
        with self._changed:
            receipts = [hold.receipt for hold in self._holds.values() if hold.outstanding]
            self.forget(set(receipts))
            return receipts

    def _not_received_again(self, batch: Mapping[str, str]) -> list[str]:
        return [key for key in batch if key in self._holds and self._holds[key].receipt == batch[key]]

    def _finish(self, message_id: str) -> None:
        self._finished[message_id] = None
        self._changed.notify()

    def _drop(self, message_id: str) -> None:
        self._finished.pop(message_id, None)
        for interruption_id in self._holds.pop(message_id).interruption_ids:
            self._messages_of[interruption_id].remove(message_id)
            if not self._messages_of[interruption_id]:
                del self._messages_of[interruption_id]

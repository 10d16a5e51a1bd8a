"""One standard queue, whose speed does not depend on its depth."""

import heapq
import secrets
import threading
import time
import uuid
from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple

from tenon.sandbox.service import AwsError, TimeSource

MOST_MESSAGES = 100_000  # Beyond this the oldest go, so that a queue nobody polls stops growing.
_GLANCE_SECONDS = 0.1  # Nothing signals the end of a visibility timeout, so a waiting poll looks for it.


class QueueDepth(NamedTuple):
    visible: int
    in_flight: int


@dataclass(slots=True)
class SqsMessage:
    id: str
    body: str
    sent_at: float
    receive_count: int = 0
    receipt: str = ""
    hidden_until: float | None = None


class SqsQueue:
    def __init__(self, clock: TimeSource) -> None:
        self._clock = clock
        self._changed = threading.Condition()
        self._messages = OrderedDict[str, SqsMessage]()  # Oldest first.
        self._visible = OrderedDict[str, SqsMessage]()
        self._returns: list[tuple[float, str]] = []  # A heap, in which outdated entries are left to lapse.
        self._closed = False
        self.retention_seconds = 4 * 86_400

    def send(self, body: str) -> SqsMessage:
        message = SqsMessage(str(uuid.uuid4()), body, self._clock.now().timestamp())
        with self._changed:
            self._messages[message.id] = self._visible[message.id] = message
            self._catch_up()
            self._changed.notify()
        return message

    def receive(self, most: int, wait_seconds: float, visibility_seconds: float) -> list[SqsMessage]:
        deadline = time.monotonic() + wait_seconds
        with self._changed:
            self._catch_up()
            while not self._visible and not self._closed and (left := deadline - time.monotonic()) > 0:
                self._changed.wait(min(left, _GLANCE_SECONDS))
                self._catch_up()
            taken = [self._visible.popitem(last=False)[1] for _ in range(min(most, len(self._visible)))]
            for message in taken:
                message.receive_count += 1
                message.receipt = f"{message.id}#{secrets.token_hex(8)}"
                self._hide(message, visibility_seconds)
            return taken

    def delete(self, receipt: str) -> None:
        """As in SQS, an outdated receipt succeeds and deletes nothing."""
        with self._changed:
            if message := self._holder(receipt):
                self._drop(message)

    def change_visibility(self, receipt: str, seconds: float) -> None:
        with self._changed:
            self._catch_up()
            message = self._holder(receipt)
            if message is None:
                raise AwsError("InvalidParameterValue", "The message is gone, or the receipt handle expired.")
            if message.hidden_until is None:
                raise AwsError("MessageNotInflight", "The message is not in flight.")
            self._hide(message, seconds)
            if not seconds:
                self._changed.notify()

    def depth(self) -> QueueDepth:
        with self._changed:
            self._catch_up()
            return QueueDepth(len(self._visible), len(self._messages) - len(self._visible))

    def purge(self) -> None:
        with self._changed:
            self._messages.clear()
            self._visible.clear()
            self._returns.clear()

    def close(self) -> None:
        """Ends the long polls, now and from now on."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _holder(self, receipt: str) -> SqsMessage | None:
        message_id, separator, _ = receipt.partition("#")
        if not separator:
            raise AwsError("ReceiptHandleIsInvalid", "The receipt handle is not valid.", 404)
        message = self._messages.get(message_id)
        return message if message and message.receipt == receipt else None

    def _hide(self, message: SqsMessage, seconds: float) -> None:
        message.hidden_until = self._clock.monotonic() + seconds
        heapq.heappush(self._returns, (message.hidden_until, message.id))

    def _drop(self, message: SqsMessage) -> None:
        del self._messages[message.id]
        self._visible.pop(message.id, None)

    def _catch_up(self) -> None:
        now = self._clock.monotonic()
        while self._returns and self._returns[0][0] <= now:
            due, message_id = heapq.heappop(self._returns)
            message = self._messages.get(message_id)
            if message and message.hidden_until == due:
                message.hidden_until = None
                self._visible[message_id] = message
        cutoff = self._clock.now().timestamp() - self.retention_seconds
        while self._messages:
            oldest = next(iter(self._messages.values()))
            if oldest.sent_at > cutoff and len(self._messages) <= MOST_MESSAGES:
                break
            self._drop(oldest)

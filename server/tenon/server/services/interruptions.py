"""CloudProviderService's interruption calls."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue

from tenon.model.errors import InvalidInput, LimitExceeded, NotConfigured, Unavailable
from tenon.model.interruptions import Interruption, InterruptionKind
from tenon.provider import Ledger, shown_id
from tenon.server.rpc.gate import Gate
from tenon.server.rpc.registry import Context
from tenon.server.rpc.service import Service
from tenon.v1 import cloud_provider_pb2 as pb

_LONGEST_WAIT = 60
_GLANCE_SECONDS = 0.25
_SECONDS_TO_RECORD = 5
# Keeps a reply under the 4 MiB that clients take by default.
_MOST_IN_A_REPLY = 10_000
_MOST_UNSENT_BATCHES = 20_000
_KINDS = {kind: getattr(pb, f"INTERRUPTION_KIND_{kind.name}") for kind in InterruptionKind}


class InterruptionService(Service):
    DESCRIPTOR = pb.DESCRIPTOR.services_by_name["CloudProviderService"]
    URGENT = ("AckInterruptions",)
    FROM_MEMORY = ("GetInterruptions",)

    def __init__(
        self,
        ledger: Ledger,
        why_unheard: Callable[[], str],
        gate: Gate,
        stopping: threading.Event,
        *,
        handled: bool,
    ) -> None:
        self._polled, self._gate, self._stopping, self._handled = ledger, gate, stopping, handled
        self._why_unheard = why_unheard

    @property
    def _ledger(self) -> Ledger:
        if problem := self._why_unheard():
            raise NotConfigured(problem)
        return self._polled

    def GetInterruptions(
        self, request: pb.GetInterruptionsRequest, context: Context
    ) -> pb.GetInterruptionsResponse:
        if request.wait_seconds < 0:
            raise InvalidInput("must not be negative", field="waitSeconds")
        until = time.monotonic() + min(request.wait_seconds, _LONGEST_WAIT)
        found = next(self._batches(context, 0), [])
        if not found and request.wait_seconds:
            # Only the wait needs a slot. Without one, the answer is the empty one, at once.
            with suppress(LimitExceeded), self._gate.slot():
                found = next(self._batches(context, until), [])
        held = self._ledger.held()[: _MOST_IN_A_REPLY - len(found)]
        return pb.GetInterruptionsResponse(interruptions=map(_message, found), held=map(_message, held))

    def WatchInterruptions(
        self, _: pb.WatchInterruptionsRequest, context: Context
    ) -> Iterator[pb.WatchInterruptionsResponse]:
        for batch in self._batches(context, float("inf")):
            yield pb.WatchInterruptionsResponse(interruptions=map(_message, batch))
        if context.is_active():
            why = "the server is stopping" if self._stopping.is_set() else "this watcher fell too far behind"
            raise Unavailable(f"{why}; watch again, and nothing is lost")

    def AckInterruptions(
        self, request: pb.AckInterruptionsRequest, _: Context
    ) -> pb.AckInterruptionsResponse:
        ledger, ids = self._ledger, list(request.ids)
        if self._handled:
            ledger.hide(ids)  # The disruption controller still has to act on them.
        else:
            ledger.acknowledge(ids)
        if not ledger.wait_until_recorded(ids, _SECONDS_TO_RECORD):
            raise Unavailable("AWS has not recorded the acknowledgement yet; send it again")
        return pb.AckInterruptionsResponse()

    def _batches(self, context: Context, until: float) -> Iterator[list[Interruption]]:
        inbox: SimpleQueue[Sequence[Interruption]] = SimpleQueue()
        # It stays set, so that a stream that has missed a batch ends even if it then catches up.
        behind = threading.Event()

        def deliver(fresh: Sequence[Interruption]) -> None:
            if inbox.qsize() <= _MOST_UNSENT_BATCHES:
                inbox.put(fresh)
            else:
                behind.set()

        with self._ledger.following(deliver):
            found = [
                pending for pending in inbox.get() if not (self._handled and self._ledger.is_hidden(pending))
            ]
            while True:
                for start in range(0, len(found), _MOST_IN_A_REPLY):
                    yield found[start : start + _MOST_IN_A_REPLY]
                left = until - time.monotonic()
                if left <= 0 or behind.is_set() or self._stopping.is_set() or not context.is_active():
                    return
                try:
                    found = list(inbox.get(timeout=min(left, _GLANCE_SECONDS)))
                except Empty:
                    found = []
                while not inbox.empty():
                    found += inbox.get()


def _message(interruption: Interruption) -> pb.Interruption:
    notice, instance = interruption.notice, interruption.instance
    message = pb.Interruption(
        id=shown_id(notice.id),
        kind=_KINDS[notice.kind],
        provider_id=instance.provider_id,
        action=pb.INTERRUPTION_ACTION_DRAIN if notice.kind.is_urgent else pb.INTERRUPTION_ACTION_REPLACE,
        node_pool=instance.node_pool,
        instance_type=instance.instance_type,
        zone=instance.zone,
        capacity_type=instance.capacity_type,
        detail=notice.detail,
        held_because=notice.held_because,
    )
    message.event_time.seconds = int(notice.raised_at.timestamp())
    if notice.deadline:
        message.deadline.seconds = int(notice.deadline.timestamp())
    return message

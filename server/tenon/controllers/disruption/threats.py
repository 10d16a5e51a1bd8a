"""All that hangs over one instance, whatever order its events came in."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from tenon.model.instances import Instance
from tenon.model.interruptions import InterruptionKind, Notice
from tenon.provider.interruptions import keys
from tenon.provider.interruptions.ledger import Ledger

# An instance that is stopping gives its pods about this long.
_SHUTDOWN = timedelta(seconds=30)
_CLOCK_SKEW = timedelta(seconds=10)


@dataclass(frozen=True, slots=True)
class Threats:
    pending: Sequence[Notice]
    # The spot warning or state change that leaves the least time, and the end of that time.
    urgent: InterruptionKind | None
    deadline: datetime | None
    # One of those has been dealt with.
    was_urgent: bool
    # When EC2 recommended a rebalance, in Unix time.
    rebalance_at: float | None
    # Of the first scheduled change.
    start: datetime | None
    warns_of_pool: bool

    def __bool__(self) -> bool:
        return bool(self.pending or self.was_urgent or self.rebalance_at or self.start)


def threats_to(instance: Instance, ledger: Ledger) -> Threats:
    pending, history = ledger.about(instance)
    deadlines = [
        (
            each.deadline + (_SHUTDOWN if each.kind is InterruptionKind.STATE_CHANGE else timedelta()),
            each.kind,
        )
        for each in pending
        if each.kind.is_urgent and each.deadline and not _has_started_again(instance, each)
    ]
    deadline, urgent = min(deadlines) if deadlines else (None, None)
    raised = {each.key: each.raised_at.timestamp() for each in pending}
    known, rebalance = raised.keys() | history.settled.keys(), InterruptionKind.REBALANCE_RECOMMENDATION.value
    return Threats(
        pending=pending,
        urgent=urgent,
        deadline=deadline,
        was_urgent=any(
            key in history.settled
            for key in (InterruptionKind.SPOT_INTERRUPTION, keys.STOP, keys.TERMINATION)
        ),
        rebalance_at=raised.get(rebalance) or history.acknowledged_at(rebalance),
        start=min(filter(None, map(keys.start_of, (*raised, *history.scheduled))), default=None),
        warns_of_pool=rebalance in known or InterruptionKind.SPOT_INTERRUPTION in known,
    )


def _has_started_again(instance: Instance, notice: Notice) -> bool:
    """EC2 resets the launch time at each start, and a stop can wait in the queue for days."""
    is_up = instance.state in ("pending", "running")
    return notice.key == keys.STOP and is_up and instance.launched_at > notice.raised_at + _CLOCK_SKEW

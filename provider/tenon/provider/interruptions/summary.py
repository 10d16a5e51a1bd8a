"""The open interruptions of one instance, summed up whatever order their events came in."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from tenon.model.instances import Instance
from tenon.model.interruptions import InterruptionKind, Notice
from tenon.provider.interruptions import keys
from tenon.provider.interruptions.history import NO_HISTORY, History

# An instance that is stopping gives its pods about this long.
_SHUTDOWN = timedelta(seconds=30)
_CLOCK_SKEW = timedelta(seconds=10)

_SPOT, _REBALANCE = InterruptionKind.SPOT_INTERRUPTION.value, InterruptionKind.REBALANCE_RECOMMENDATION.value
_URGENT = (_SPOT, keys.STOP, keys.TERMINATION, keys.STATUS_CHECK, keys.RECLAIM, keys.BLOCK_END)


@dataclass(frozen=True, slots=True)
class InterruptionSummary:
    # Those that are not yet acknowledged.
    pending: Sequence[Notice] = ()
    # The urgent one that leaves the least time, and the end of that time.
    urgent: InterruptionKind | None = None
    deadline: datetime | None = None
    # An urgent one has been acknowledged.
    was_urgent: bool = False
    # When EC2 recommended a rebalance, in Unix time.
    rebalance_at: float | None = None
    scheduled_start: datetime | None = None
    warns_of_pool: bool = False
    # Those that nobody should act on for now.
    held: Sequence[Notice] = ()


_NONE = InterruptionSummary()


def summarize(
    instance: Instance, pending: Sequence[Notice], history: History, held: Sequence[Notice] = ()
) -> InterruptionSummary:
    if not (pending or held) and history is NO_HISTORY:
        return _NONE
    deadlines = [
        (notice.deadline + _SHUTDOWN * (notice.kind is InterruptionKind.STATE_CHANGE), notice.kind)
        for notice in pending
        if notice.kind.is_urgent and notice.deadline and not _has_started_again(instance, notice)
    ]
    deadline, urgent = min(deadlines) if deadlines else (None, None)
    raised = {notice.key: notice.raised_at.timestamp() for notice in pending}
    known = raised.keys() | history.settled.keys()
    return InterruptionSummary(
        pending=pending,
        urgent=urgent,
        deadline=deadline,
        was_urgent=any(map(history.settled.get, _URGENT)),
        rebalance_at=raised.get(_REBALANCE) or history.acknowledged_at(_REBALANCE),
        scheduled_start=min(filter(None, map(keys.start_of, (*raised, *history.scheduled))), default=None),
        warns_of_pool=_REBALANCE in known or _SPOT in known,
        held=held,
    )


def _has_started_again(instance: Instance, notice: Notice) -> bool:
    """EC2 resets the launch time at each start, and a stop can wait in the queue for days."""
    is_up = instance.state in ("pending", "running")
    return notice.key == keys.STOP and is_up and instance.launched_at > notice.raised_at + _CLOCK_SKEW

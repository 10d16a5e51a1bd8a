"""A NodePool's `disruption`."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from cronsim import CronSim, CronSimError

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


class BudgetReason(StrEnum):
    EMPTY = "Empty"
    UNDERUTILIZED = "Underutilized"
    DRIFTED = "Drifted"
    UNHEALTHY = "Unhealthy"


def is_schedule(text: str) -> bool:
    try:
        _starts(text, datetime.fromtimestamp(0, UTC))
    except CronSimError:
        return False
    return True


def _starts(schedule: str, after: datetime) -> CronSim:
    fields = _MACROS.get(schedule.strip(), schedule).replace("?", "*").split()
    if len(fields) != 5:
        raise CronSimError("Wrong number of fields")  # The library would take a sixth for seconds.
    return CronSim(" ".join(fields), after)


@dataclass(frozen=True, slots=True)
class Budget:
    # A count, or a percentage of the pool.
    nodes: str = "10%"
    # In UTC. The budget holds for `duration` from each of its times, or always if there is none.
    schedule: str = ""
    duration: timedelta = timedelta()
    # None of them stands for all.
    reasons: tuple[BudgetReason, ...] = ()

    def applies(self, reason: BudgetReason, now: datetime) -> bool:
        if self.reasons and reason not in self.reasons:
            return False
        if not self.schedule:
            return True
        start = next(_starts(self.schedule, now.astimezone(UTC) - self.duration), None)
        return start is not None and start <= now

    def end(self, now: datetime) -> datetime | None:
        """Until when a budget that applies now does so at the least. None if it always does."""
        if not self.schedule:
            return None
        return next(_starts(self.schedule, now.astimezone(UTC) - self.duration)) + self.duration

    def count(self, pool_size: int) -> int:
        if self.nodes.endswith("%"):
            return -(-int(self.nodes[:-1]) * pool_size // 100)
        return int(self.nodes)


@dataclass(frozen=True, slots=True)
class DisruptionPolicy:
    # False for `WhenEmpty`.
    when_underutilized: bool = True
    # None for `Never`.
    consolidate_after: timedelta | None = timedelta()
    budgets: tuple[Budget, ...] = (Budget(),)
    termination_grace_period: timedelta | None = None
    # The pool has `replicas`, which is why `consolidate_after` is None.
    is_static: bool = False

    def allowance(self, reason: BudgetReason, pool_size: int, now: datetime) -> int:
        """How many of the pool's nodes may be out of service at once. The strictest budget wins."""
        counts = (budget.count(pool_size) for budget in self.budgets if budget.applies(reason, now))
        return min(counts, default=pool_size)

    def refusal(self, reason: BudgetReason, now: datetime) -> str:
        """Why no node may go for this reason, however large and healthy the pool. Else empty."""
        if reason in (BudgetReason.EMPTY, BudgetReason.UNDERUTILIZED) and self.consolidate_after is None:
            return "its NodePool is static" if self.is_static else "its NodePool's consolidateAfter is Never"
        if reason is BudgetReason.UNDERUTILIZED and not self.when_underutilized:
            return "its NodePool's consolidationPolicy is WhenEmpty"
        return "" if self.allowance(reason, 1, now) else f"its NodePool's budget for {reason} is 0"

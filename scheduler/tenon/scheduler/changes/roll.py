"""How long a pool's budgets take to let its drifted nodes go."""

from datetime import datetime, timedelta
from typing import NamedTuple

from tenon.model.disruption.policy import BudgetReason, DisruptionPolicy

# Budgets of 0 that hand over to each other for this long, or this often, are taken never to end.
_LONGEST_WAIT, _MOST_HANDOVERS = timedelta(days=731), 7 * 24 * 60


class Roll(NamedTuple):
    waves: int
    # None if it never ends.
    duration: timedelta | None


def roll(policy: DisruptionPolicy, nodes: int, pool_size: int, start: datetime, wave: timedelta) -> Roll:
    """Each wave replaces as many nodes as the budgets allow when it begins."""
    waves, now = 0, start
    while nodes > 0:
        if (opening := _next_opening(policy, pool_size, now)) is None:
            return Roll(waves, None)
        nodes -= policy.allowance(BudgetReason.DRIFTED, pool_size, opening)
        waves, now = waves + 1, opening + wave
    return Roll(waves, now - start)


def _next_opening(policy: DisruptionPolicy, pool_size: int, start: datetime) -> datetime | None:
    closed, now = [budget for budget in policy.budgets if not budget.count(pool_size)], start
    for _ in range(_MOST_HANDOVERS):
        ends = [budget.end(now) for budget in closed if budget.applies(BudgetReason.DRIFTED, now)]
        if not ends:
            return now
        if None in ends or now - start > _LONGEST_WAIT:
            break
        now = max(filter(None, ends))
    return None

"""The node's pods could run for less. The planner says which such nodes go."""

from collections.abc import Callable, Sequence
from functools import partial

from tenon.controllers.disruption.reasons.voluntary import VoluntaryReason
from tenon.controllers.disruption.voluntary.survey import PoolNode
from tenon.model.disruption.policy import BudgetReason
from tenon.scheduler.reading.occupancy import Occupancy
from tenon.scheduler.savings.search import find_savings
from tenon.scheduler.savings.terms import Steps, Terms


class Savings(VoluntaryReason):
    cause, budget = "savings", BudgetReason.UNDERUTILIZED
    is_forceful, spans_pools = False, True

    def __init__(self, most_steps: int | None) -> None:
        self._most_steps = most_steps

    def why(self, node: PoolNode) -> str:
        is_due = node.seconds_to_settle == 0 and self.still_applies(node) and not node.is_empty
        return "its pods can run for less" if is_due else ""

    def still_applies(self, node: PoolNode) -> bool:
        policy = node.pool.disruption
        return node.has_started and policy.when_underutilized and policy.consolidate_after is not None

    def question(self, terms: Terms, names: Sequence[str], most: int) -> Callable[[Occupancy], Steps]:
        return partial(find_savings, terms=terms, most_steps=self._most_steps)

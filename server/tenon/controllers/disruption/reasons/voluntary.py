"""What a reason that follows its NodePool tells the chooser of steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from tenon.controllers.disruption.voluntary.survey import PoolNode
from tenon.model.disruption.holds import Hold
from tenon.model.disruption.policy import BudgetReason
from tenon.scheduler.reading.occupancy import Occupancy
from tenon.scheduler.savings.replacement import find_replacement
from tenon.scheduler.savings.terms import Steps, Terms


class VoluntaryReason(ABC):
    """Its nodes go in steps, within their pool's budgets, and only if nothing holds them."""

    # The value of the Node's taint, and of the metrics' `reason`.
    cause: ClassVar[str]
    budget: ClassVar[BudgetReason]
    # The node must go whatever that costs, so terminationGracePeriod ends the wait for its pods.
    is_forceful: ClassVar[bool] = True
    # False if a pod that turns up calls the step off.
    evicts: ClassVar[bool] = True
    # The planner picks among its nodes, in all pools at once.
    spans_pools: ClassVar[bool] = False
    # A caller has asked for it, so it takes any node, and acts whatever --disruption says.
    is_requested: ClassVar[bool] = False

    @abstractmethod
    def why(self, node: PoolNode) -> str:
        """Why the node should go, as a clause. Empty if it should not. Answered from memory."""

    def still_applies(self, node: PoolNode) -> bool:
        """Asked just before the node's drain."""
        return bool(self.why(node))

    def holds(self, node: PoolNode) -> list[Hold]:
        """Those of the node's holds that count against this reason."""
        if self.is_forceful and node.pool.disruption.termination_grace_period is not None:
            return [hold for hold in node.holds if not hold.yields_to_grace_period]
        return node.holds

    def objection(self, pool: Sequence[PoolNode]) -> str:
        """Why none of a pool's nodes should go for it just now, given all of them. Else empty."""
        return ""

    def question(self, terms: Terms, names: Sequence[str], most: int) -> Callable[[Occupancy], Steps]:
        """What the planner is asked about these nodes, of which the budgets let `most` go."""
        return partial(find_replacement, terms=terms, names=names, most=most)

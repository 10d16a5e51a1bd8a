"""A caller has asked for the node to be replaced."""

from collections.abc import Callable, Sequence
from functools import partial

from tenon.controllers.disruption.node_writer import REPLACEMENT_REQUESTED
from tenon.controllers.disruption.reasons.voluntary import VoluntaryReason
from tenon.controllers.disruption.voluntary.survey import PoolNode
from tenon.model.disruption.policy import BudgetReason
from tenon.scheduler.reading.occupancy import Occupancy
from tenon.scheduler.savings.replacement import find_replacement
from tenon.scheduler.savings.terms import Steps, Terms


class Request(VoluntaryReason):
    """The request is an annotation on the Node, so it outlives the process that took it."""

    cause, budget = "request", BudgetReason.DRIFTED
    is_requested = True

    def why(self, node: PoolNode) -> str:
        return "its replacement was asked for" if REPLACEMENT_REQUESTED in node.node.annotations else ""

    def question(self, terms: Terms, names: Sequence[str], most: int) -> Callable[[Occupancy], Steps]:
        return partial(find_replacement, terms=terms, names=names, most=most, uses_spare_room=False)

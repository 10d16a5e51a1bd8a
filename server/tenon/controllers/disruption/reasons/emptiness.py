"""The node has run nothing but DaemonSets for its NodePool's `consolidateAfter`."""

from datetime import timedelta

from tenon.controllers.disruption.reasons.voluntary import VoluntaryReason
from tenon.controllers.disruption.voluntary.survey import PoolNode
from tenon.model.disruption.policy import BudgetReason

# A node that is not Ready may only be starting.
_UNREADY = timedelta(minutes=20)


class Emptiness(VoluntaryReason):
    cause, budget = "emptiness", BudgetReason.EMPTY
    is_forceful = evicts = False

    def why(self, node: PoolNode) -> str:
        since = node.node.failing.get("Ready", node.node.created_at)
        is_due = node.seconds_to_settle == 0 and (node.has_started or node.now >= since + _UNREADY)
        return "it is empty" if is_due and node.is_empty else ""

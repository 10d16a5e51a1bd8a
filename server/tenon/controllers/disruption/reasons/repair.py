"""The Node has stayed unhealthy."""

from collections.abc import Sequence
from datetime import timedelta

from tenon.controllers.disruption.reasons.voluntary import VoluntaryReason
from tenon.controllers.disruption.voluntary.survey import PoolNode
from tenon.model.disruption.holds import Hold, HoldKind
from tenon.model.disruption.policy import BudgetReason

# How long each condition may fail. All but Ready come from EKS's node monitoring agent.
TOLERATED = {
    "Ready": timedelta(minutes=30),
    "AcceleratedHardwareReady": timedelta(minutes=10),
    "StorageReady": timedelta(minutes=30),
    "NetworkingReady": timedelta(minutes=30),
    "KernelReady": timedelta(minutes=30),
    "ContainerRuntimeReady": timedelta(minutes=30),
}
# With more of a pool unhealthy, the fault is unlikely to be the nodes' own.
_MOST_PERCENT = 20


class Repair(VoluntaryReason):
    cause, budget = "repair", BudgetReason.UNHEALTHY

    def why(self, node: PoolNode) -> str:
        for condition, since in node.node.failing.items():
            if condition in TOLERATED and node.now >= since + TOLERATED[condition]:
                minutes = TOLERATED[condition].seconds // 60
                return f"its condition {condition} has failed for over {minutes} minutes"
        return ""

    def holds(self, node: PoolNode) -> list[Hold]:
        # The node's own unready pods use their budgets up. The Eviction API knows to let those go.
        return [
            hold for hold in super().holds(node) if node.node.ready or hold.kind is not HoldKind.POD_BUDGET
        ]

    def objection(self, pool: Sequence[PoolNode]) -> str:
        unhealthy = sum(not TOLERATED.keys().isdisjoint(node.node.failing) for node in pool)
        if unhealthy <= -(-len(pool) * _MOST_PERCENT // 100):
            return ""
        return f"over {_MOST_PERCENT}% of its NodePool's nodes are unhealthy"

"""The instance is older than its NodePool's `expireAfter`."""

from tenon.controllers.disruption.reasons.voluntary import VoluntaryReason
from tenon.controllers.disruption.voluntary.survey import PoolNode
from tenon.model.disruption.policy import BudgetReason


class Expiry(VoluntaryReason):
    cause, budget = "expiry", BudgetReason.DRIFTED

    def why(self, node: PoolNode) -> str:
        lifetime = node.pool.expire_after
        has_expired = lifetime is not None and node.instance.launched_at + lifetime <= node.now
        return "it has expired" if has_expired and node.has_started else ""

"""The instance differs from what its NodePool would launch now."""

from collections.abc import Callable

from tenon.controllers.disruption.reasons.voluntary import VoluntaryReason
from tenon.controllers.disruption.voluntary.survey import PoolNode
from tenon.model.disruption.policy import BudgetReason
from tenon.model.errors import TenonError
from tenon.model.manifests import Manifests
from tenon.provider import Cloud


class Drift(VoluntaryReason):
    cause, budget = "drift", BudgetReason.DRIFTED

    def __init__(self, cloud: Cloud, manifests: Callable[[], Manifests]) -> None:
        self._cloud, self._manifests = cloud, manifests

    def why(self, node: PoolNode) -> str:
        try:
            reason = (
                self._cloud.drift(node.instance.provider_id, self._manifests()) if node.has_started else ""
            )
        except TenonError:
            return ""  # Its class is faulty, so there is no telling, and nothing to replace it with.
        return f"it has drifted ({reason})" if reason else ""

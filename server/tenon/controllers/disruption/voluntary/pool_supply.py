"""New nodes for those that are in no node group: whatever their pools allow."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from tenon.controllers.disruption.voluntary.step import StepLaunch
from tenon.model.errors import TenonError
from tenon.model.instances import Claim
from tenon.model.manifests import Manifests
from tenon.provider import Cloud
from tenon.scheduler.plan import PlannedNode
from tenon.scheduler.problem import PoolOffer


@dataclass(frozen=True)
class PoolSupply:
    cloud: Cloud
    manifests: Callable[[], Manifests]

    def offers(self) -> list[PoolOffer]:
        found, manifests = [], self.manifests()
        for name in manifests.pools:
            with suppress(TenonError):  # A faulty class offers nothing.
                pool, node_class = manifests.bind(name)
                found.append(
                    PoolOffer(pool, node_class, self.cloud.view(node_class, pool.requirements).types)
                )
        return found

    def launch_for(self, node: PlannedNode, most_price: float) -> StepLaunch:
        return StepLaunch(node_pool=node.node_pool, requirements=node.requirements)

    def claim(self, name: str, launch: StepLaunch) -> tuple[Claim, Manifests]:
        return Claim(name, launch.node_pool, launch.requirements, count=launch.count), self.manifests()

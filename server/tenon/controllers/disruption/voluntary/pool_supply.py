"""New nodes for those that are in no node group, or in a static pool: whatever their pools allow."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from tenon.controllers.disruption.voluntary.step import StepLaunch
from tenon.model import labels
from tenon.model.errors import TenonError
from tenon.model.frozen import FrozenMap
from tenon.model.instances import GROUP_MARK, Claim
from tenon.model.manifests import Manifests
from tenon.model.quantity import EFA, Resources
from tenon.provider import Cloud
from tenon.scheduler.plan import PlannedNode
from tenon.scheduler.problem import PoolOffer


@dataclass(frozen=True)
class PoolSupply:
    cloud: Cloud
    manifests: Callable[[], Manifests]

    def offers(self) -> list[PoolOffer]:
        found, manifests = [], self.manifests()
        running = self.cloud.inventory.live()
        dedicated = {own.node_pool for own in running if own.labels.get(labels.TENANCY) == labels.DEDICATED}
        for name in manifests.pools:
            with suppress(TenonError):  # A faulty class offers nothing.
                pool, node_class = manifests.bind(name)
                view = self.cloud.view_of_tenancies if name in dedicated else self.cloud.view
                found.append(PoolOffer(pool, node_class, view(node_class, pool.requirements).types))
        return found

    def launch_for(self, node: PlannedNode, most_price: float) -> StepLaunch:
        return StepLaunch(node_pool=node.node_pool, requirements=node.requirements, efa=node.resources[EFA])

    def claim(self, name: str, launch: StepLaunch) -> tuple[Claim, Manifests]:
        resources = Resources({EFA: launch.efa, **dict(launch.resources)}).without_zeros()
        marks = FrozenMap({GROUP_MARK: launch.node_group} if launch.node_group else {})
        claim = Claim(name, launch.node_pool, launch.requirements, resources, launch.count, marks=marks)
        return claim, self.manifests()

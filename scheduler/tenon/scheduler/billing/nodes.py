"""Whose each existing node is and what it costs, going by its labels alone."""

from collections.abc import Sequence
from typing import NamedTuple

from tenon.model import labels
from tenon.model.commitments.kinds import Commitments, Usage, usage_of
from tenon.model.instance_types import InstanceType, Offering
from tenon.model.node_labels import capacity_type_of, current_labels
from tenon.scheduler.problem import ExistingNode, PoolOffer

# What EKS, eksctl and kOps call the Auto Scaling group of a node that has no NodePool.
_GROUP_LABELS = ("eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name", "kops.k8s.io/instancegroup")


class PricedNode(NamedTuple):
    name: str
    # Its NodePool, or else its group. Empty if it has neither.
    pool: str
    instance_type: str
    zone: str
    capacity_type: str
    # None if its type is not known, or has no price.
    offering: Offering | None
    # None if no commitment could cover it.
    usage: Usage | None

    @property
    def price_per_hour(self) -> float:
        return self.offering.price_per_hour if self.offering else 0


class PriceList:
    def __init__(
        self, pools: Sequence[PoolOffer], catalog: Sequence[InstanceType], commitments: Commitments = ()
    ) -> None:
        """A pool's own types come first, since overlays may price them for it alone."""
        self.commitments = commitments or next((own.commitments for own in pools), ())
        self._sources = {source.pool.name: source.instance_types for source in pools}
        self._catalog = {kind.name: kind for kind in catalog}
        self._types: dict[str, dict[str, InstanceType]] = {}

    def type_of(self, node: PricedNode) -> InstanceType | None:
        return self._catalog.get(node.instance_type)

    def priced(self, node: ExistingNode) -> PricedNode:
        own = current_labels(node.labels)
        pool = next((own[key] for key in (labels.NODE_POOL, *_GROUP_LABELS) if key in own), "")
        bought = capacity_type_of(own)
        name, zone = own.get(labels.INSTANCE_TYPE, ""), own.get(labels.ZONE, "")
        if pool not in self._types:
            self._types[pool] = {kind.name: kind for kind in self._sources.get(pool, ())}
        offerings = [
            offering
            for kind in filter(None, (self._types[pool].get(name), self._catalog.get(name)))
            for offering in kind.offerings
            if offering.capacity_type == bought
        ]
        offering = min(offerings, key=lambda found: found.zone != zone, default=None)
        usage = usage_of(name, zone, bought, offering.price_per_hour, own) if offering else None
        return PricedNode(node.name, pool, name, zone, bought, offering, usage)

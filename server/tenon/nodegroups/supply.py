"""New nodes for a step, which must join node groups, or Cluster Autoscaler would know nothing of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from math import inf

from tenon.controllers.disruption.voluntary.step import StepLaunch
from tenon.model import labels
from tenon.model.errors import NoCapacity
from tenon.model.frozen import FrozenMap, Labels
from tenon.model.instance_types import InstanceType, Offering
from tenon.model.instances import Claim
from tenon.model.manifests import Manifests
from tenon.model.pools.min_values import unmet_min_values
from tenon.model.quantity import Resources
from tenon.model.requirements import Requirement
from tenon.nodegroups.groups.group import SHAPE_LABEL, Group
from tenon.nodegroups.scaling.scaler import Scaler
from tenon.nodegroups.scaling.snapshot import GroupState
from tenon.scheduler.plan import PlannedNode
from tenon.scheduler.problem import PoolOffer


class GroupSupply:
    def __init__(self, scaler: Scaler) -> None:
        self._scaler = scaler
        self._offered: tuple[list[Group], list[PoolOffer]] = ([], [])

    def offers(self) -> list[PoolOffer]:
        """The same objects for as long as the groups stay as they are."""
        self._scaler.replan()
        if (groups := self._open()) != self._offered[0]:
            self._offered = groups, offers_of(groups)
        return self._offered[1]

    def launch_for(self, node: PlannedNode, most_price: float) -> StepLaunch:
        groups = [
            group
            for group in self._open()
            if group.pool.name == node.node_pool
            and group.offering_labels.items() <= node.labels.items()
            and _extras(group) in (None, node.labels.get(SHAPE_LABEL))
            and any(kind.name == node.instance_type for kind in group.in_stock)
        ]
        if not groups:
            raise NoCapacity(f"no node group has {node.instance_type} in {node.zone} any more")
        group = max(groups, key=lambda group: (bool(_extras(group)), len(group.types)))
        serving = {node.instance_type, *(other.instance_type for other in node.alternatives)}
        # A step that is only worth its saving buys nothing in a pool that keeps being reclaimed.
        stock = [kind for kind in group.in_stock if most_price == inf or not kind.offerings[0].risk_premium]
        types = [
            kind
            for kind in group.in_stock
            if kind.name == node.instance_type or (kind.name in serving and kind in stock)
        ]
        kept = [
            k for k in types if k.name == node.instance_type or k.offerings[0].price_per_hour <= most_price
        ]
        for kind in (*types, *stock, *group.in_stock):
            if kind not in kept and unmet_min_values(kept, group.origin.requirements):
                kept.append(kind)
        named = Requirement.one_of(labels.INSTANCE_TYPE, *sorted(kind.name for kind in kept))
        return StepLaunch(node_pool=node.node_pool, node_group=group.id, requirements=(named,))

    def claim(self, name: str, launch: StepLaunch) -> tuple[Claim, Manifests]:
        if not (group := self._scaler.replan().groups.get(launch.node_group)):
            raise NoCapacity(f"the node group {launch.node_group} is retired")
        return group.claim(
            Claim(name, launch.node_pool, launch.requirements, count=launch.count)
        ), group.manifests

    def _open(self) -> list[Group]:
        """Those at their pool's limits too, so that the planner can name the limit."""
        statuses = self._scaler.snapshot().listed
        usable = (GroupState.OPEN, GroupState.AT_LIMIT)
        return [own.like for own in statuses if own.state in usable and isinstance(own.like, Group)]


def offers_of(groups: Sequence[Group]) -> list[PoolOffer]:
    by_pool = defaultdict(list)
    for group in groups:
        by_pool[group.pool.name].append(group)
    return list(map(_offer, by_pool.values()))


def _extras(group: Group) -> str | None:
    """Its shape's name, if its nodes are unlike those of the same types in other groups."""
    return group.shape.name if group.shape.dedicated or group.shape.efa else None


def _offer(groups: Sequence[Group]) -> PoolOffer:
    origin = groups[0].origin
    types: dict[tuple[str, str | None], InstanceType] = {}
    offerings: dict[tuple[str, str | None], dict[Labels, Offering]] = defaultdict(dict)
    for group in sorted(groups, key=lambda group: bool(group.shape.pinned)):
        own = {key: value for key, value in group.own_labels.items() if key != labels.EBS_ZONE}
        for kind in group.in_stock:
            if (name := (kind.name, _extras(group))) not in types:
                # A node has only what its group's template promises, beside its type's CPU and memory.
                absent = kind.allocatable.keys() - group.template.allocatable.keys()
                allocatable = Resources({k: v for k, v in kind.allocatable.items() if k not in absent})
                types[name] = replace(kind, labels=FrozenMap(kind.labels | own), allocatable=allocatable)
            offerings[name][group.offering_labels] = kind.offerings[0]
    # The groups have settled the pool's open labels, and each meets its minValues by itself.
    pool = replace(origin.pool, requirements=(), labels=FrozenMap(origin.labels))
    kinds = tuple(replace(kind, offerings=tuple(offerings[name].values())) for name, kind in types.items())
    return PoolOffer(pool, origin.node_class, kinds)

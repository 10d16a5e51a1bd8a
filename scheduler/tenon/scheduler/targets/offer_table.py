"""The offers, and what each has room for once its DaemonSets run."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from operator import le

import numpy as np
from numpy.typing import NDArray

from tenon.model import labels
from tenon.model.quantity import CPU, PODS, Resources
from tenon.scheduler.constraints.min_values import MinValues
from tenon.scheduler.constraints.node_affinity import NodeAffinity
from tenon.scheduler.constraints.slots import slots_of_new_node
from tenon.scheduler.constraints.taints import Taints
from tenon.scheduler.problem import DaemonSet, Options, Problem
from tenon.scheduler.targets.masks import (
    Mask,
    ThresholdIndex,
    from_flags,
    lowest,
    members,
    split,
    union,
)
from tenon.scheduler.targets.offers import Offer, OfferIndex, all_offers
from tenon.scheduler.targets.open_labels import LabelUsage

# Amounts in the order of `OfferTable.resources`.
Vector = tuple[int, ...]
# Amounts are clipped to this, far above any machine, so that they fit NumPy's integers.
HUGE = 2**62


def holds(room: Vector, size: Vector) -> bool:
    return all(map(le, size, room))


def one_of_each(amounts: Vector) -> Vector:
    """What it takes to have each of these resources at all."""
    return tuple(min(1, amount) for amount in amounts)


class DaemonOverhead:
    """The DaemonSets that would run on a new node, and the sum of their requests."""

    def __init__(self, daemon_sets: list[DaemonSet]) -> None:
        self.daemon_sets = daemon_sets
        slots = Resources({PODS: len(daemon_sets)} if daemon_sets else {})
        self.requests = sum((daemon_set.template.requests for daemon_set in daemon_sets), slots)


class OfferTable:
    def __init__(self, problem: Problem, label_usage: LabelUsage, resources: tuple[str, ...]) -> None:
        self.resources, self._slots = resources, problem.slots
        self.offers = all_offers(problem, label_usage)
        self.tenants = tenants = label_usage.tenants
        self.targets = OfferIndex(self.offers, tenants)
        self.shared_by_tenants = (
            self.targets.by_value(tenants.key).get(tenants.values[0], 0) if tenants.key else 0
        )
        self.everything = self.targets.everything
        self.pools = self.targets.by_value(labels.NODE_POOL)
        self.available = from_flags(np.array([offer.offering.available for offer in self.offers], np.bool_))
        # By pool name, the keys of the labels that come from its offerings.
        self.offering_keys = {source.pool.name: label_usage.offering_keys(source) for source in problem.pools}
        by_weight: dict[int, Mask] = defaultdict(int)
        for source in problem.pools:
            by_weight[source.pool.weight] |= self.pools.get(source.pool.name, 0)
        # The offers of each weight, the heaviest first.
        self.tiers = [by_weight[weight] for weight in sorted(by_weight, reverse=True) if by_weight[weight]]
        self.min_values = MinValues(
            (source.pool for source in problem.pools), self.targets, self.offering_keys
        )

        self.runs_on = [(daemon_set, self._hosts(daemon_set)) for daemon_set in problem.daemon_sets]
        self.overheads = [DaemonOverhead([])] * len(self.offers)
        for part in split(self.everything, (mask for _, mask in self.runs_on)):
            overhead = DaemonOverhead([daemon_set for daemon_set, mask in self.runs_on if mask & part])
            for position in members(part).tolist():
                self.overheads[position] = overhead

        known: dict[tuple[int, DaemonOverhead], Vector] = {}
        self.rooms: list[Vector] = []
        for offer, overhead in zip(self.offers, self.overheads, strict=True):
            if (key := (id(offer.type), overhead)) not in known:
                known[key] = self._room(offer, overhead, problem.options)
            self.rooms.append(known[key])
        distinct = {id(room): number for number, room in enumerate(known.values())}
        table = np.array(list(known.values()), np.int64).reshape(len(known), len(resources))
        self._exact_rooms = table[[distinct[id(room)] for room in self.rooms]]
        self._thresholds = [ThresholdIndex(amounts) for amounts in self._exact_rooms.T]

    @cached_property
    def room_table(self) -> NDArray[np.float64]:
        return self._exact_rooms.astype(np.float64)

    @cached_property
    def prices(self) -> NDArray[np.float64]:
        return np.array([offer.price for offer in self.offers], np.float64)

    def vector(self, amounts: Mapping[str, int]) -> Vector:
        return tuple([min(amounts.get(name, 0), HUGE) for name in self.resources])

    def holding(self, size: Vector, among: Mask) -> Mask:
        for threshold, amount in zip(self._thresholds, size, strict=True):
            among &= threshold.at_least(amount)
        return among

    def serving(self, size: Vector, among: Mask) -> Mask:
        """Those of `among` that can be had, hold `size`, and leave their pool's minValues met."""
        return self.min_values.allowed(self.holding(size, among & self.available))

    def heaviest_tier(self, among: Mask) -> Mask:
        """All offers of the pools that have the greatest weight found in `among`."""
        return next(tier for tier in self.tiers if tier & among)

    def whole_pools(self, among: Mask) -> Mask:
        return union(mask for mask in self.pools.values() if mask & among)

    def cheapest(self, among: Mask) -> Offer:
        return self.offers[lowest(among)]

    def _hosts(self, daemon_set: DaemonSet) -> Mask:
        rules = daemon_set.template.rules
        return self.targets.passing(
            NodeAffinity(rules.node_selector, rules.node_affinity), Taints(rules.tolerations)
        )

    def _room(self, offer: Offer, overhead: DaemonOverhead, options: Options) -> Vector:
        allocatable = offer.type.allocatable
        # A daemon that asks for a device the type lacks stays pending there, which harms no other pod.
        if any(0 < allocatable[name] < amount for name, amount in overhead.requests.items()):
            return (0,) * len(self.resources)
        room = {name: max(0, allocatable[name] - overhead.requests[name]) for name in self.resources}
        room |= slots_of_new_node(self._slots, offer.type, overhead.daemon_sets)
        for name, cap in ((PODS, options.max_pods_per_node), (CPU, options.max_cpu_per_node)):
            if cap is not None:
                room[name] = min(room[name], cap)
        return self.vector(room)

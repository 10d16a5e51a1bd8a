"""What could be bought for each pod, and what the pod would cost there at best."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

import numpy as np

from tenon.model import labels
from tenon.scheduler.compiled import CompiledProblem, PodClass
from tenon.scheduler.constraints.base import PodRule
from tenon.scheduler.savings.covers import Covers
from tenon.scheduler.savings.spot import risky_offers
from tenon.scheduler.targets.masks import EVERYWHERE, Mask, members, narrowed_if_any
from tenon.scheduler.targets.nodes import SimulatedNode
from tenon.scheduler.targets.offer_table import Vector, one_of_each

# The same type in another zone is as good a buy if it costs at most so many times as much.
_AS_CHEAP = 1.02


class Market:
    def __init__(self, compiled: CompiledProblem, *, avoids_risk: bool = False) -> None:
        self._compiled, self._table = compiled, compiled.offer_table
        self._avoided = risky_offers(self._table) if avoids_risk else 0
        # The model of kube-scheduler cannot tell tenants' nodes apart.
        self._open = compiled.budget.launchable & ~self._table.shared_by_tenants
        self.covers = cache(lambda offers: Covers(self._table, offers))
        self.in_any_zone = cache(self._in_any_zone)
        self._serving = cache(self._heaviest_serving)
        # The offers of the heaviest pools that can serve each pod, in every size.
        self.offers = {pod: self._serving(self._allowed(pod), pod.size) for pod in compiled.pod_classes}
        # In dollars an hour. A pod for which nothing can be bought is left out.
        self.worth: dict[PodClass, float] = {}
        alike = defaultdict(list)
        for pod, offers in self.offers.items():
            alike[offers].append(pod)
        for offers, pods in alike.items():
            if offers:
                sizes = np.array([pod.size for pod in pods], np.float64)
                prices = self.covers(offers).worth(np.array([len(pod.names) for pod in pods]) @ sizes)
                self.worth |= zip(pods, (sizes @ prices).tolist(), strict=True)

    def price(self, positions: Iterable[int]) -> float:
        """Of the instances alone."""
        return sum(self._table.offers[position].offering.price_per_hour for position in positions)

    def like_home(self, pod: PodClass, home: SimulatedNode, position: int) -> Mask:
        """Those of the pod's offers that meet its preferences as its node does, and are in its domains."""
        offers, profile, targets = self.offers[pod], pod.profile, self._compiled.targets
        for rule in profile.preferences:
            if not isinstance(rule, PodRule) and (preferred := targets.passing(rule)) >> position & 1:
                offers = narrowed_if_any(offers, preferred)
        if profile.feeds or profile.between_pods:
            cell = EVERYWHERE
            for tally in (*profile.feeds, *(rule.tally for rule in profile.between_pods)):
                if not tally.is_local:
                    cell &= targets.by_value(tally.key).get(home.label(tally.key) or "", EVERYWHERE)
            offers = narrowed_if_any(offers, cell)
        return offers

    def _allowed(self, pod: PodClass) -> Mask:
        allowed = self._compiled.allowed(pod.profile) & self._open
        for spread in pod.profile.spreads:
            allowed &= self._table.targets.having(spread.tally.key)
        return allowed

    def _heaviest_serving(self, allowed: Mask, size: Vector) -> Mask:
        if not (serving := self._table.serving(size, allowed)):
            return 0
        # Risk is no reason to turn to a lighter pool.
        tier = allowed & self._table.heaviest_tier(serving) & ~self._avoided
        if self._avoided and not self._table.serving(size, tier):
            return 0
        return self._table.holding(one_of_each(size), tier)

    def _in_any_zone(self, position: int, among: Mask) -> list[int]:
        """The offers that differ from this one by their zone alone, itself included."""
        offers, own = self._table.offers, self._table.offers[position]
        if own.offering.one_zone_of or own.offering.is_prepaid:
            return [position]
        for key, value in ((labels.INSTANCE_TYPE, own.type.name), *own.place.items()):
            if key not in labels.ZONE_KEYS:
                among &= self._table.targets.by_value(key)[value]
        room = self._table.rooms[position]
        return [
            twin
            for twin in members(among).tolist()
            if offers[twin].price <= own.price * _AS_CHEAP and self._table.rooms[twin] == room
        ]

"""The offers that the pools' `limits` and the offerings' counts still allow."""

from collections.abc import Hashable, Mapping
from copy import copy

import numpy as np
from numpy.typing import NDArray

from tenon.model import labels
from tenon.model.pools.limits import Capacity, Headroom, charge
from tenon.model.quantity import format_amount
from tenon.scheduler.problem import ExistingNode, Problem
from tenon.scheduler.targets.masks import Mask, ThresholdIndex, grouped, members, union
from tenon.scheduler.targets.offer_table import OfferTable
from tenon.scheduler.targets.offers import Offer


class Budget:
    """What the pools may still launch. Spending returns a new budget."""

    def __init__(self, problem: Problem, offer_table: OfferTable) -> None:
        self._offer_table = offer_table
        # By pool name, for the pools that have limits.
        self.headroom = {
            source.pool.name: Headroom.of(source.pool.limits, _capacities(problem, source.pool.name))
            for source in problem.pools
            if source.pool.limits
        }
        # Several pools may offer one offering, and then share its count.
        self._offers_of = grouped(_counted_offering(offer) for offer in offer_table.offers)
        self._counts = {
            key: max(offer_table.offers[position].offering.count or 0 for position in members(mask).tolist())
            for key, mask in self._offers_of.items()
        }
        # The offers whose offering has a count, and those of which the whole count is spent.
        self.counted = union(self._offers_of.values())
        self.used_up: Mask = 0
        self._open = offer_table.available
        self.limited = self.counted | union(offer_table.pools.get(pool, 0) for pool in self.headroom)
        # By resource, what each offer would count for.
        self.charges = {
            resource: _charges(offer_table.offers, resource)
            for resource in sorted({name for headroom in self.headroom.values() for name in headroom.limits})
        }
        # Negated, so that "at least" finds the offers that cost at most what is left.
        self._thresholds = {name: ThresholdIndex(-own) for name, own in self.charges.items()}
        # The offers that would pass their pool's limits.
        self._excluded = union(self._beyond(pool, room.left) for pool, room in self.headroom.items())
        self.launchable = self._launchable()

    def after(self, offer: Offer, count: int = 1) -> "Budget":
        """The budget once `count` such nodes are launched, or given back if it is negative."""
        if not offer.pool.limits and offer.offering.count is None:
            return self
        budget, pool = copy(self), offer.pool.name
        if offer.pool.limits:
            budget._set_headroom(pool, self.headroom[pool].after(offer.type.capacity, count))
        if key := _counted_offering(offer):
            budget._counts = self._counts | {key: self._counts[key] - count}
            offers = self._offers_of[key]
            budget.used_up = self.used_up & ~offers if budget._counts[key] > 0 else self.used_up | offers
        budget.launchable = budget._launchable()
        return budget

    def released(self, node: ExistingNode) -> "Budget":
        """The budget once an existing node is gone."""
        if (pool := node.labels.get(labels.NODE_POOL, "")) not in self.headroom:
            return self
        budget = copy(self)
        budget._set_headroom(pool, self.headroom[pool].after(node.capacity or node.allocatable, -1))
        budget.launchable = budget._launchable()
        return budget

    def _set_headroom(self, pool: str, headroom: Headroom) -> None:
        self.headroom = self.headroom | {pool: headroom}
        others = self._excluded & ~self._offer_table.pools.get(pool, 0)
        self._excluded = others | self._beyond(pool, headroom.left)

    def without(self, offers: Mask) -> "Budget":
        budget = copy(self)
        budget._open = self._open & ~offers
        budget.launchable = budget._launchable()
        return budget

    def allowing(self, offer: Offer, nodes: int) -> Mask:
        """The offers that could replace this one, were each of its pool's `nodes` to grow as much."""
        # One that draws on the same count takes no more of it.
        mask = self._offer_table.available & (
            ~self.counted | self._offers_of.get(_counted_offering(offer) or (), 0)
        )
        if headroom := self.headroom.get(offer.pool.name):
            share = {
                name: charge(offer.type.capacity, name) + left // nodes
                for name, left in headroom.left.items()
            }
            mask &= ~self._beyond(offer.pool.name, share)
        return mask

    def explain(self, among: Mask) -> str:
        offers = [self._offer_table.offers[position] for position in members(among).tolist()]
        headroom = self.headroom[offers[0].pool.name]
        for resource, left in headroom.left.items():
            least = min(charge(offer.type.capacity, resource) for offer in offers)
            if least > left:
                limit = headroom.limits[resource]
                return (
                    f"would pass the pool's {resource} limit of {format_amount(resource, limit)} "
                    f"({format_amount(resource, headroom.used(resource))} in use; "
                    f"the smallest node that would do adds {format_amount(resource, least)})"
                )
            offers = [offer for offer in offers if charge(offer.type.capacity, resource) <= left]
        raise ValueError("the limits allow one of these offers")

    def _launchable(self) -> Mask:
        return self._open & ~(self.used_up | self._excluded)

    def _beyond(self, pool: str, left: Mapping[str, int]) -> Mask:
        """The pool's offers that count for more than is left of some resource."""
        within = own = self._offer_table.pools.get(pool, 0)
        for resource, amount in left.items():
            within &= self._thresholds[resource].at_least(-amount)
        return own ^ within


def _charges(offers: list[Offer], resource: str) -> NDArray[np.int64]:
    types = {id(offer.type): offer.type for offer in offers}
    by_type = {key: charge(instance_type.capacity, resource) for key, instance_type in types.items()}
    return np.array([by_type[id(offer.type)] for offer in offers], np.int64)


def _counted_offering(offer: Offer) -> Hashable | None:
    own = offer.offering
    return None if own.count is None else own.count_of or (offer.type.name, own.labels)


def _capacities(problem: Problem, pool: str) -> list[Capacity]:
    return [
        node.capacity or node.allocatable
        for node in problem.nodes
        if node.labels.get(labels.NODE_POOL) == pool
    ]

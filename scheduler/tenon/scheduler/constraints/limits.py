"""A pool's `limits`, which count the capacity of its nodes and may be reached exactly."""

from collections.abc import Mapping
from copy import copy

from tenon.model import labels
from tenon.model.quantity import format_amount
from tenon.scheduler.problem import Problem
from tenon.scheduler.sites.catalog import Catalog
from tenon.scheduler.sites.masks import Ladder, Mask, members, union
from tenon.scheduler.sites.offers import Offer

_NODES = "nodes"


def charge(capacity: Mapping[str, int], resource: str) -> int:
    return 1 if resource == _NODES else capacity.get(resource, 0)


class Budget:
    """What the pools may still launch. Spending returns a new budget."""

    def __init__(self, problem: Problem, catalog: Catalog) -> None:
        self._catalog = catalog
        self.left = {
            (each.pool.name, resource): limit
            for each in problem.pools
            for resource, limit in sorted(each.pool.limits.items())
        }
        self.limited = union(catalog.pools.get(pool, 0) for pool, _ in self.left)
        # Negated, so that "at least" finds the offers that cost at most what is left.
        self._ladders = {
            (pool, resource): Ladder(
                -charge(offer.type.capacity, resource) if offer.pool.name == pool else None
                for offer in catalog.offers
            )
            for pool, resource in self.left
        }
        for node in problem.nodes:
            for pool, resource in self.left:
                if pool == node.labels.get(labels.NODE_POOL):
                    self.left[pool, resource] -= charge(node.capacity or node.allocatable, resource)
        self.launchable = self._within(self.left)

    def after(self, offer: Offer, count: int = 1) -> "Budget":
        """The budget once `count` such nodes are launched, or given back if it is negative."""
        if not offer.pool.limits:
            return self
        budget = copy(self)
        budget.left = dict(self.left)
        for resource in offer.pool.limits:
            budget.left[offer.pool.name, resource] -= count * charge(offer.type.capacity, resource)
        budget.launchable = self._within(budget.left)
        return budget

    def allowing(self, offer: Offer, nodes: int) -> Mask:
        """The offers that could replace this one, were each of its pool's `nodes` to grow as much."""
        pool = offer.pool
        share = {
            (pool.name, name): charge(offer.type.capacity, name) + self.left[pool.name, name] // nodes
            for name in pool.limits
        }
        return self._within(share)

    def explain(self, among: Mask) -> str:
        offers = [self._catalog.offers[position] for position in members(among).tolist()]
        pool = offers[0].pool
        for resource, limit in sorted(pool.limits.items()):
            left = self.left[pool.name, resource]
            least = min(charge(offer.type.capacity, resource) for offer in offers)
            if least > left:
                return (
                    f"would pass the pool's {resource} limit of {format_amount(resource, limit)} "
                    f"({format_amount(resource, limit - left)} in use; "
                    f"the smallest node that would do adds {format_amount(resource, least)})"
                )
            offers = [offer for offer in offers if charge(offer.type.capacity, resource) <= left]
        raise ValueError("the limits allow one of these offers")

    def _within(self, left: dict[tuple[str, str], int]) -> Mask:
        mask = self._catalog.available
        for (pool, resource), amount in left.items():
            mask &= ~self._catalog.pools.get(pool, 0) | self._ladders[pool, resource].at_least(-amount)
        return mask

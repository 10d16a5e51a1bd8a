"""A NodePool's `limits`, which count the capacity of its nodes and may be reached exactly."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from tenon.model.quantity import Resources

NODES = "nodes"

Capacity = Mapping[str, int]


def charge(capacity: Capacity, resource: str) -> int:
    """What one node counts for against the limit on `resource`."""
    return 1 if resource == NODES else capacity.get(resource, 0)


def largest(capacities: Iterable[Capacity]) -> Resources:
    """The capacity to count for a node that could turn out to be any of these."""
    most: dict[str, int] = {}
    for capacity in capacities:
        for resource, amount in capacity.items():
            most[resource] = max(amount, most.get(resource, 0))
    return Resources(most)


@dataclass(frozen=True, slots=True)
class Headroom:
    """What is left of one pool's limits. An amount is negative if the pool is past that limit."""

    limits: Mapping[str, int]
    left: Mapping[str, int]

    @classmethod
    def of(cls, limits: Mapping[str, int], nodes: Collection[Capacity] = ()) -> "Headroom":
        left = {
            resource: limit - sum(charge(capacity, resource) for capacity in nodes)
            for resource, limit in sorted(limits.items())
        }
        return cls(limits, left)

    def used(self, resource: str) -> int:
        return self.limits[resource] - self.left[resource]

    def after(self, capacity: Capacity, count: int = 1) -> "Headroom":
        """The headroom once `count` such nodes are added, or removed if it is negative."""
        left = {resource: room - count * charge(capacity, resource) for resource, room in self.left.items()}
        return Headroom(self.limits, left)

    def exceeded_by(self, capacity: Capacity, count: int = 1) -> list[str]:
        """The resources whose limits `count` more such nodes would be past."""
        return [resource for resource, room in self.left.items() if count * charge(capacity, resource) > room]

    def nodes_that_fit(self, capacity: Capacity, at_most: int) -> int:
        """A pool that is past any limit launches nothing, even of a type that lacks the resource."""
        fit = at_most
        for resource, room in self.left.items():
            if room < 0:
                return 0
            if amount := charge(capacity, resource):
                fit = min(fit, room // amount)
        return fit

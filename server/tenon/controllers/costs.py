"""Gauges of what the cluster's instances cost."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress

from tenon.model.errors import TenonError
from tenon.model.instance_types import CapacityPool, Offering
from tenon.model.manifests import Manifests
from tenon.provider import Cloud, View
from tenon.runtime.gauges import GaugeTable
from tenon.runtime.manager import Manager

_DOLLARS = GaugeTable(
    "tenon_cost_dollars_per_hour",
    "What the pending and running instances cost at today's prices",
    ["node_pool", "capacity_type", "estimated"],
)
_INSTANCES = GaugeTable(
    "tenon_cost_instances", "Pending and running instances", ["node_pool", "capacity_type", "priced"]
)


def follow_costs(manager: Manager, cloud: Cloud, manifests: Callable[[], Manifests]) -> None:
    """On the leader alone, so that a sum over replicas counts each instance once."""
    manager.every("costs", 15, lambda: show_costs(cloud, manifests()), at_once=True, read_only=True)


def show_costs(cloud: Cloud, manifests: Manifests) -> None:
    # Equal instances are priced once.
    pools: defaultdict[str, Counter[CapacityPool]] = defaultdict(Counter)
    for instance in cloud.inventory.live():
        if instance.state in ("pending", "running"):
            pools[instance.node_pool][instance.capacity_pool] += 1
    dollars: defaultdict[tuple[str, ...], float] = defaultdict(float)
    instances: Counter[tuple[str, ...]] = Counter()
    for pool, counts in pools.items():
        views = list(_views(cloud, manifests, pool))
        for bought, count in counts.items():
            offering = _offering(views, bought)
            instances[pool, bought.capacity_type, _word(offering is not None)] += count
            if offering:
                labels = (pool, bought.capacity_type, _word(offering.price_is_estimate))
                dollars[labels] += count * offering.price_per_hour
    _DOLLARS.show(dollars)
    _INSTANCES.show(instances)


def _views(cloud: Cloud, manifests: Manifests, name: str) -> Iterator[View]:
    """The pool's own prices, and then the list's: an instance outlives its pool, class or subnet."""
    with suppress(TenonError):
        pool, node_class = manifests.bind(name)
        yield cloud.view(node_class, pool.requirements)
    yield cloud.catalog.plain_view()


def _offering(views: list[View], bought: CapacityPool) -> Offering | None:
    for view in views:
        if bought.instance_type in view.estimates.labels:
            for offering in view.named(bought.instance_type).offerings:
                if (offering.zone, offering.capacity_type) == (bought.zone, bought.capacity_type):
                    return offering
    return None


def _word(truth: bool) -> str:
    return "true" if truth else "false"

"""The Auto Scaling groups of a cluster that has no NodePool, as far as their nodes show them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tenon.model import labels
from tenon.model.requirements import Requirement
from tenon.scheduler.billing.implied_pools import implied_pools
from tenon.scheduler.billing.nodes import PriceList
from tenon.scheduler.problem import ExistingNode, PoolOffer

ASSUMED = (
    "there is no NodePool, so each group of nodes is taken to grow without limit, in the types that it has"
)


def groups_of_nodes(nodes: Sequence[ExistingNode], catalog: PoolOffer) -> Iterator[PoolOffer]:
    prices, groups = PriceList((), catalog.instance_types, catalog.commitments), defaultdict(list)
    for node in nodes:
        groups[prices.priced(node).pool or "default"].append(node)
    for members in groups.values():
        types = sorted({prices.priced(node).instance_type for node in members} - {""})
        for source in implied_pools(members, prices, catalog):
            requirements = (*source.pool.requirements, Requirement.one_of(labels.INSTANCE_TYPE, *types))
            yield replace(catalog, pool=replace(source.pool, requirements=requirements))

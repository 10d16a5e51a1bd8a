"""Pools for a cluster that has none, each of which buys nodes like those of one of its groups."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tenon.model import labels
from tenon.model.frozen import FrozenMap
from tenon.model.instance_types import InstanceType
from tenon.model.manifests import NodePool
from tenon.model.node_labels import current_labels
from tenon.model.requirements import Operator, Requirement
from tenon.model.taints import Taint
from tenon.scheduler.billing.nodes import PricedNode, PriceList
from tenon.scheduler.problem import ExistingNode, PoolOffer

# Compute, general purpose and memory. A group keeps any other category that it has.
_USUAL_CATEGORIES = ("c", "m", "r")
# Of these, every group gets the value that its nodes have.
_KEPT = (labels.ARCH, labels.GPU_NAME, labels.ACCELERATOR_NAME)
_OLDEST_GENERATION = 5
_DEDICATED = Requirement.one_of(labels.TENANCY, labels.DEDICATED)
# Taints under these come and go.
_PASSING = ("node.kubernetes.io", "node.cloudprovider.kubernetes.io", "karpenter.sh", "tenon.sh")
_AUTOSCALER = "ClusterAutoscaler"

_Member = tuple[ExistingNode, PricedNode, InstanceType]


def implied_pools(
    nodes: Sequence[ExistingNode], prices: PriceList, catalog: PoolOffer
) -> Iterator[PoolOffer]:
    groups: dict[tuple[object, ...], list[_Member]] = defaultdict(list)
    for node in nodes:
        priced = prices.priced(node)
        if (kind := prices.type_of(priced)) and current_labels(node.labels).get(
            labels.OS, "linux"
        ) == "linux":
            key = (
                priced.pool,
                priced.capacity_type,
                _lasting(node),
                node.labels.get(labels.TENANCY),
                *map(kind.labels.get, _KEPT),
            )
            groups[key].append((node, priced, kind))
    seen = Counter[str]()
    for members in groups.values():
        name = members[0][1].pool or "default"
        seen[name] += 1
        pool = _pool(name if seen[name] == 1 else f"{name[:58]}-{seen[name]}", members)
        yield PoolOffer(pool, catalog.node_class, catalog.instance_types)


def _lasting(node: ExistingNode) -> tuple[Taint, ...]:
    return tuple(t for t in node.taints if not (labels.in_domain(t.key, *_PASSING) or _AUTOSCALER in t.key))


def _pool(name: str, members: Sequence[_Member]) -> NodePool:
    node, priced, kind = members[0]
    shared = set.intersection(*(set(own.labels.items()) for own, _, _ in members))
    own = {key: value for key, value in sorted(shared) if labels.is_custom(key) and key != labels.HOSTNAME}
    kinds, zones = [found.labels for _, _, found in members], sorted({p.zone for _, p, _ in members} - {""})
    categories = sorted({*_USUAL_CATEGORIES, *(found.get(labels.CATEGORY, "m") for found in kinds)})
    oldest = min(_OLDEST_GENERATION, *(int(found.get(labels.GENERATION, 0)) for found in kinds))
    # Any category will do where it is the device that matters.
    has_device = any(key in kind.labels for key in _KEPT[1:])
    requirements = (
        Requirement.one_of(labels.CAPACITY_TYPE, priced.capacity_type),
        Requirement(labels.OS, Operator.NOT_IN, ("windows",)),
        *([_DEDICATED] if _DEDICATED.matches(node.labels) else ()),
        *(Requirement.one_of(key, kind.labels[key]) for key in _KEPT if key in kind.labels),
        *([Requirement.one_of(labels.ZONE, *zones)] if zones else ()),
        *(() if has_device else [Requirement.one_of(labels.CATEGORY, *categories)]),
        *(() if has_device else [Requirement(labels.GENERATION, Operator.GTE, (str(oldest),))]),
    )
    return NodePool(name, name, labels=FrozenMap(own), requirements=requirements, taints=_lasting(node))

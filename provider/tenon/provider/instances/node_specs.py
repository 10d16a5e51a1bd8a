"""What an instance is as a node: its labels, taints and amounts, from its tags and the catalog."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

from tenon.model import labels
from tenon.model.caching import MOST_MANIFESTS
from tenon.model.frozen import FrozenMap, Labels
from tenon.model.instance_types import CapacityPool
from tenon.model.manifests.sizing import class_sized_as
from tenon.model.quantity import CPU, EFA, MEMORY, MI, PODS, STORAGE, Resources
from tenon.model.taints import Taint
from tenon.provider.catalog.catalog import Catalog
from tenon.provider.catalog.hardware import Hardware
from tenon.provider.catalog.observed import NodeConfig, NodeReport, Observation
from tenon.provider.catalog.overlays import with_capacity
from tenon.provider.instances.tags import NodeDescription

# A report under these shares of the estimate is a broken kubelet's. The kubelet's default of 110 pods is a
# seventh of what a large type's interfaces allow.
_LEAST_BELIEVED = {CPU: 0.25, MEMORY: 0.25, STORAGE: 0.25, PODS: 0.1}

_unpacked = lru_cache(MOST_MANIFESTS)(NodeDescription.unpacked)


class LaunchedAs(NamedTuple):
    packed_description: str
    class_hash: str
    pool: CapacityPool
    image_id: str
    # The labels of its reservation and its placement group.
    bought: Labels


class _CatalogEntry(NamedTuple):
    # None if the region no longer lists the type.
    hardware: Hardware | None
    zone_id: str | None
    observation: Observation


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class NodeSpec:
    """Instances that are alike share one, since the labels are most of their size."""

    launched_as: LaunchedAs
    config: NodeConfig
    entry: _CatalogEntry
    labels: Labels
    taints: tuple[Taint, ...]
    capacity: Resources
    allocatable: Resources
    # The allocatable before any Node has spoken.
    estimate: Resources
    # The most allocatable that a claim can ever have been promised, whatever Nodes had reported by then.
    most_promised: Resources

    @property
    def has_inline_pool(self) -> bool:
        return _unpacked(self.launched_as.packed_description).has_inline_pool

    def report(self, capacity: Resources, allocatable: Resources) -> NodeReport:
        """What can be believed of the amounts that such an instance's Node has."""
        advertised = self.entry.hardware.memory_mib * MI if self.entry.hardware else 0
        is_believed = advertised / 2 <= capacity[MEMORY] <= advertised
        believed = {
            name: allocatable[name]
            for name, share in _LEAST_BELIEVED.items()
            if allocatable[name] >= share * self.estimate[name] > 0
        }
        return NodeReport(
            self.launched_as.pool.instance_type,
            self.launched_as.image_id,
            self.config,
            capacity[MEMORY] if is_believed else None,
            Resources(believed),
        )


class NodeSpecs:
    """Keeps each spec for as long as some instance has it."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._known: WeakValueDictionary[LaunchedAs, NodeSpec] = WeakValueDictionary()

    def of(self, launched_as: LaunchedAs) -> NodeSpec:
        known = self._known.get(launched_as)
        if known and self.is_current(known):
            return known
        spec = self._known[launched_as] = self._build(launched_as)
        return spec

    def is_current(self, spec: NodeSpec) -> bool:
        return spec.entry == self._entry(spec.launched_as, spec.config)

    def _entry(self, launched_as: LaunchedAs, config: NodeConfig) -> _CatalogEntry:
        catalog, pool = self._catalog, launched_as.pool
        return _CatalogEntry(
            catalog.region.hardware.get(pool.instance_type),
            catalog.zone_ids.get(pool.zone),
            catalog.observations.on(launched_as.image_id, config).of(pool.instance_type),
        )

    def _build(self, launched_as: LaunchedAs) -> NodeSpec:
        description, pool = _unpacked(launched_as.packed_description), launched_as.pool
        config = NodeConfig(launched_as.class_hash, class_sized_as(description.sizing))
        entry = self._entry(launched_as, config)
        node_labels, amounts = {labels.INSTANCE_TYPE: pool.instance_type}, [Resources()] * 4
        if hardware := entry.hardware:
            describer = self._catalog.describer(config.sized_as)
            added = description.overlaid_capacity(pool.instance_type)
            described, estimated, at_most = (
                with_capacity(describer.describe(hardware, observation), added)
                for observation in (entry.observation, Observation(), Observation(hardware.memory_mib * MI))
            )
            node_labels = dict(described.labels)
            amounts = [described.capacity, described.allocatable, estimated.allocatable, at_most.allocatable]
        node_labels |= {
            **description.labels,
            **launched_as.bought,
            labels.ZONE: pool.zone,
            labels.CAPACITY_TYPE: pool.capacity_type,
        }
        if entry.zone_id:
            node_labels[labels.ZONE_ID] = entry.zone_id
        present = (
            Resources({name: n for name, n in amount.items() if n and (name != EFA or description.has_efa)})
            for amount in amounts
        )
        return NodeSpec(launched_as, config, entry, FrozenMap(node_labels), description.taints, *present)

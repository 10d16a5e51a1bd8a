"""From EC2's description of an instance, and its tags, to Tenon's."""

import sys
from dataclasses import dataclass, replace
from datetime import UTC
from functools import lru_cache
from typing import Any, NamedTuple

from tenon.model import labels
from tenon.model.frozen import FrozenMap, Labels
from tenon.model.instance_types import CapacityPool
from tenon.model.instances import Instance
from tenon.model.manifests import NodeClass
from tenon.model.manifests.sizing import class_sized_as
from tenon.model.quantity import EFA, Resources
from tenon.model.taints import Taint
from tenon.provider.aws.filters import tag_map
from tenon.provider.catalog.catalog import Catalog
from tenon.provider.instances.launch_failures import launch_failure_of
from tenon.provider.instances.tags import LaunchTags, NodeDescription


@dataclass(frozen=True, slots=True)
class Record:
    instance: Instance
    attempt: int
    count: int
    pool_hash: str
    class_hash: str
    # A class that sizes a node as the instance's did at its launch.
    sized_as: NodeClass
    had: int = 0

    def changed(self, **fields: Any) -> "Record":
        return replace(self, instance=replace(self.instance, **fields))


class _Node(NamedTuple):
    labels: Labels
    taints: tuple[Taint, ...]
    capacity: Resources
    allocatable: Resources


@lru_cache(maxsize=256)
def _first_equal(value: Any) -> Any:
    """Terminated instances stay for an hour, so what many have alike is kept once."""
    return value


class Records:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        # Instances that are alike share one set of labels, which is most of their size.
        self._node = lru_cache(maxsize=2048)(self._build_node)

    def from_api(self, raw: Any) -> Record:
        capacity_type = labels.SPOT if raw.get("InstanceLifecycle") == "spot" else labels.ON_DEMAND
        interfaces = raw.get("NetworkInterfaces", ())
        # The instance's own list also has the groups of interfaces that the CNI adds later.
        primary: Any = next((i for i in interfaces if i.get("Attachment", {}).get("DeviceIndex") == 0), {})
        groups = primary.get("Groups") or raw.get("SecurityGroups", ())
        return self.build(
            LaunchTags.from_tags(tag_map(raw.get("Tags", ()))),
            CapacityPool(raw["InstanceType"], raw["Placement"]["AvailabilityZone"], capacity_type),
            raw.get("ImageId", ""),
            id=raw["InstanceId"],
            state=sys.intern(raw["State"]["Name"]),
            # botocore gives each time a zone object of its own, which is larger than the instance.
            launched_at=raw["LaunchTime"].astimezone(UTC),
            subnet_id=sys.intern(raw.get("SubnetId", "")),
            security_group_ids=_first_equal(frozenset(group["GroupId"] for group in groups)),
            private_dns_name=raw.get("PrivateDnsName", ""),
            launch_failure=launch_failure_of(raw),
        )

    def build(self, launch_tags: LaunchTags, pool: CapacityPool, image_id: str, **fields: Any) -> Record:
        node, sized_as = self._node(launch_tags.packed_description, pool, image_id, self._catalog.edition)
        instance = Instance(
            name=launch_tags.name,
            node_pool=sys.intern(launch_tags.node_pool),
            node_class=sys.intern(launch_tags.node_class),
            instance_type=sys.intern(pool.instance_type),
            zone=sys.intern(pool.zone),
            capacity_type=pool.capacity_type,
            image_id=sys.intern(image_id),
            marks=_first_equal(launch_tags.marks),
            **node._asdict(),
            **fields,
        )
        pool_hash, class_hash = sys.intern(launch_tags.pool_hash), sys.intern(launch_tags.class_hash)
        return Record(
            instance, launch_tags.attempt, launch_tags.count, pool_hash, class_hash, sized_as, launch_tags.had
        )

    def _build_node(
        self, packed_description: str, pool: CapacityPool, image_id: str, _edition: object
    ) -> tuple[_Node, NodeClass]:
        description = NodeDescription.unpacked(packed_description)
        sized_as = class_sized_as(description.sizing)
        described = self._catalog.describe(pool.instance_type, sized_as, image_id)
        node_labels = {
            **(described.labels if described else {labels.INSTANCE_TYPE: pool.instance_type}),
            **description.labels,
            labels.ZONE: pool.zone,
            labels.CAPACITY_TYPE: pool.capacity_type,
        }
        if zone_id := self._catalog.zone_ids.get(pool.zone):
            node_labels[labels.ZONE_ID] = zone_id
        sizes = (described.capacity, described.allocatable) if described else (Resources(), Resources())
        capacity, allocatable = (
            Resources({name: n for name, n in size.items() if n and (name != EFA or description.has_efa)})
            for size in sizes
        )
        return _Node(FrozenMap(node_labels), description.taints, capacity, allocatable), sized_as

"""From EC2's description of an instance, and its tags, to Tenon's."""

import sys
from dataclasses import dataclass, field, replace
from datetime import UTC
from functools import lru_cache
from typing import Any

from tenon.model import labels
from tenon.model.caching import MOST_MANIFESTS
from tenon.model.frozen import FrozenMap, Labels
from tenon.model.instance_types import CapacityPool
from tenon.model.instances import Instance
from tenon.model.reservations import ReservationKind
from tenon.provider.aws.filters import tag_map
from tenon.provider.catalog.catalog import Catalog
from tenon.provider.instances.launch_failures import launch_failure_of
from tenon.provider.instances.node_specs import LaunchedAs, NodeSpec, NodeSpecs
from tenon.provider.instances.tags import LaunchTags


@dataclass(frozen=True, slots=True)
class Record:
    instance: Instance
    attempt: int
    count: int
    pool_hash: str
    class_hash: str
    spec: NodeSpec = field(compare=False)
    had: int = 0

    def changed(self, **fields: Any) -> "Record":
        return replace(self, instance=replace(self.instance, **fields))


# There is room for the marks of every node group.
@lru_cache(maxsize=4 * MOST_MANIFESTS)
def _first_equal(value: Any) -> Any:
    """Terminated instances stay for an hour, so what many have alike is kept once."""
    return value


class Records:
    def __init__(self, catalog: Catalog) -> None:
        self._specs = NodeSpecs(catalog)

    def from_api(self, raw: Any) -> Record:
        """`raw` has only the fields that `instance_xml` reads."""
        bought = _first_equal(FrozenMap(_reservation_labels(raw) | _placement_labels(raw["Placement"])))
        capacity_type = labels.RESERVED if labels.RESERVATION_ID in bought else labels.ON_DEMAND
        if raw.get("InstanceLifecycle") == labels.SPOT:
            capacity_type = labels.SPOT
        interfaces = raw.get("NetworkInterfaces", ())
        # The instance's own list also has the groups of interfaces that the CNI adds later.
        primary: Any = next((i for i in interfaces if i.get("Attachment", {}).get("DeviceIndex") == 0), {})
        groups = primary.get("Groups") or raw.get("SecurityGroups", ())
        return self.build(
            LaunchTags.from_tags(tag_map(raw.get("Tags", ()))),
            CapacityPool(raw["InstanceType"], raw["Placement"]["AvailabilityZone"], capacity_type),
            raw.get("ImageId", ""),
            bought,
            id=raw["InstanceId"],
            state=sys.intern(raw["State"]["Name"]),
            # botocore gives each time a zone object of its own, which is larger than the instance.
            launched_at=raw["LaunchTime"].astimezone(UTC),
            subnet_id=sys.intern(raw.get("SubnetId", "")),
            security_group_ids=_first_equal(frozenset(group["GroupId"] for group in groups)),
            private_dns_name=raw.get("PrivateDnsName", ""),
            launch_failure=launch_failure_of(raw),
            was_reclaimed=raw.get("StateReason", {}).get("Code", "").startswith("Server.SpotInstance"),
        )

    def build(
        self, launch_tags: LaunchTags, pool: CapacityPool, image_id: str, bought: Labels, **fields: Any
    ) -> Record:
        pool_hash, class_hash = sys.intern(launch_tags.pool_hash), sys.intern(launch_tags.class_hash)
        spec = self._specs.of(
            LaunchedAs(sys.intern(launch_tags.packed_description), class_hash, pool, image_id, bought)
        )
        instance = Instance(
            name=launch_tags.name,
            node_pool=sys.intern(launch_tags.node_pool),
            node_class=sys.intern(launch_tags.node_class),
            instance_type=sys.intern(pool.instance_type),
            zone=sys.intern(pool.zone),
            capacity_type=pool.capacity_type,
            image_id=sys.intern(image_id),
            marks=_first_equal(launch_tags.marks),
            has_inline_pool=spec.has_inline_pool,
            **_node_fields(spec),
            **fields,
        )
        return Record(
            instance, launch_tags.attempt, launch_tags.count, pool_hash, class_hash, spec, launch_tags.had
        )

    def current(self, record: Record) -> Record:
        """The record as it would be built now, which is the same object unless the catalog has changed."""
        if self._specs.is_current(record.spec):
            return record
        spec = self._specs.of(record.spec.launched_as)
        return replace(record, instance=replace(record.instance, **_node_fields(spec)), spec=spec)


def _reservation_labels(raw: Any) -> dict[str, str]:
    """An instance that merely matches an open reservation is on demand, and may leave it at any time."""
    wanted, market = raw.get("CapacityReservationSpecification", {}), raw.get("InstanceLifecycle", "")
    target = wanted.get("CapacityReservationTarget", {}).get("CapacityReservationId", "")
    if not target and wanted.get("CapacityReservationPreference") != "capacity-reservations-only":
        return {}
    kind = ReservationKind(market) if market in list(ReservationKind) else ReservationKind.ORDINARY
    # Only a running instance of an ordinary reservation can outlive it.
    can_outlive = kind is ReservationKind.ORDINARY and raw["State"]["Name"] == "running"
    reservation_id = raw.get("CapacityReservationId") or ("" if can_outlive else target)
    return kind.labels_for(reservation_id) if reservation_id else {}


def _placement_labels(placement: Any) -> dict[str, str]:
    found = {
        labels.PLACEMENT_GROUP_ID: placement.get("GroupId"),
        labels.PARTITION: placement.get("PartitionNumber"),
    }
    return {key: str(value) for key, value in found.items() if value}


def _node_fields(spec: NodeSpec) -> dict[str, Any]:
    return {name: getattr(spec, name) for name in ("labels", "taints", "capacity", "allocatable")}

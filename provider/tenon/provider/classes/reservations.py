"""Capacity reservations and placement groups, by selector, each with how full EC2 says that it is."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tenon.model.errors import AwsRefused
from tenon.model.manifests.selectors import PlacementGroupSelector, ReservationTerm
from tenon.model.reservations import CapacityReservation, PlacementGroup, ReservationKind
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.errors import calling
from tenon.provider.aws.filters import has_keys, literal, tag_filters, where
from tenon.provider.classes.sharing import shared


class FoundReservation(NamedTuple):
    reservation: CapacityReservation
    available: int


class FoundGroup(NamedTuple):
    group: PlacementGroup
    # The zone of each instance in it, by the instance's id.
    members: dict[str, str]


def find_reservations(clients: Clients, terms: Iterable[ReservationTerm]) -> list[FoundReservation]:
    """In any state, so that an instance whose reservation has just ended is not taken to have drifted."""
    found = {own.reservation.id: own for term in terms for own in shared(_matching, clients, term)}
    return [found[key] for key in sorted(found)]


def _matching(clients: Clients, term: ReservationTerm) -> list[FoundReservation]:
    named = {"owner-id": term.owner_id, "instance-match-criteria": term.instance_match_criteria}
    filters = [where(name, value) for name, value in named.items() if value] + tag_filters(term.tags)
    request: dict[str, Any] = {"CapacityReservationIds": [term.id]} if term.id else {"Filters": filters}
    try:
        return [_to_reservation(raw) for raw in _reservations(clients, request) if has_keys(raw, term.tags)]
    except AwsRefused as error:
        if not error.code.startswith("InvalidCapacityReservationId."):
            raise
        return []  # It ended long ago, which must not stop the class's other launches.


def _reservations(clients: Clients, request: dict[str, Any]) -> Iterator[Any]:
    with calling("ec2:DescribeCapacityReservations"):
        for page in clients.ec2.get_paginator("describe_capacity_reservations").paginate(**request):
            yield from page["CapacityReservations"]


def _to_reservation(raw: Any) -> FoundReservation:
    kind = ReservationKind.INTERRUPTIBLE if raw.get("Interruptible") else ReservationKind.ORDINARY
    reservation = CapacityReservation(
        id=raw["CapacityReservationId"],
        instance_type=raw["InstanceType"],
        zone=raw["AvailabilityZone"],
        owner_id=raw.get("OwnerId", ""),
        kind=ReservationKind.BLOCK if raw.get("ReservationType") == ReservationKind.BLOCK else kind,
        state=raw["State"],
        platform=raw.get("InstancePlatform", ""),
        tenancy=raw.get("Tenancy", "default"),
        match_criteria=raw.get("InstanceMatchCriteria", ""),
        total=raw.get("TotalInstanceCount", 0),
        end=raw.get("EndDate"),
        placement_group=raw.get("PlacementGroupArn", ""),
    )
    return FoundReservation(reservation, raw.get("AvailableInstanceCount", 0))


def find_placement_group(clients: Clients, selector: PlacementGroupSelector) -> FoundGroup | None:
    # Only its id finds a group that another account shares.
    request: dict[str, Any] = {"GroupIds": [selector.id]} if selector.id else {"GroupNames": [selector.name]}
    try:
        with calling("ec2:DescribePlacementGroups"):
            listed: Any = clients.ec2.describe_placement_groups(**request)["PlacementGroups"]
    except AwsRefused as error:
        if not error.code.startswith("InvalidPlacementGroup"):
            raise
        return None
    if not (raw := next((own for own in listed if own["State"] == "available"), None)):
        return None
    group = PlacementGroup(
        raw["GroupId"],
        raw["GroupName"],
        raw.get("GroupArn", ""),
        raw["Strategy"],
        raw.get("PartitionCount", 0),
    )
    return FoundGroup(group, _members(clients, group) if group.strategy in ("cluster", "spread") else {})


def _members(clients: Clients, group: PlacementGroup) -> dict[str, str]:
    states = where("instance-state-name", "pending", "running")
    with calling("ec2:DescribeInstances"):
        pages = clients.ec2.get_paginator("describe_instances").paginate(
            Filters=[where("placement-group-name", literal(group.name)), states]
        )
        found = (raw for page in pages for own in page["Reservations"] for raw in own["Instances"])
        return {raw["InstanceId"]: raw["Placement"]["AvailabilityZone"] for raw in found}

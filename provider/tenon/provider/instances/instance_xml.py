"""Reads the fields that Tenon uses from DescribeInstances' XML, and names them as botocore does.

botocore walks every field of every instance, which costs ten times as much.
"""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any
from xml.etree.ElementTree import Element, fromstring

_Reader = Callable[[Element], Any]
_OPENING, _CLOSING = b"<instancesSet>", b"</instancesSet>"


def _text(element: Element) -> str:
    return element.text or ""


def _number(element: Element) -> int:
    return int(_text(element))


def _structure(**fields: tuple[str, _Reader]) -> _Reader:
    """Each keyword is botocore's name for a field, and gives the field's tag and its reader."""

    def read(element: Element) -> Mapping[str, Any]:
        return {
            name: read_field(child)
            for name, (tag, read_field) in fields.items()
            if (child := element.find(tag)) is not None
        }

    return read


def _list(read_item: _Reader) -> _Reader:
    return lambda element: [read_item(item) for item in element]


def _tag(element: Element) -> Mapping[str, str]:
    return {"Key": element.findtext("key", ""), "Value": element.findtext("value", "")}


_GROUPS = ("groupSet", _list(_structure(GroupId=("groupId", _text))))
_INTERFACE = _structure(
    Attachment=("attachment", _structure(DeviceIndex=("deviceIndex", _number))), Groups=_GROUPS
)
_PLACEMENT = _structure(
    AvailabilityZone=("availabilityZone", _text),
    GroupId=("groupId", _text),
    PartitionNumber=("partitionNumber", _number),
)
_RESERVATION = _structure(
    CapacityReservationPreference=("capacityReservationPreference", _text),
    CapacityReservationTarget=(
        "capacityReservationTarget",
        _structure(CapacityReservationId=("capacityReservationId", _text)),
    ),
)
_INSTANCE = _structure(
    InstanceId=("instanceId", _text),
    InstanceType=("instanceType", _text),
    InstanceLifecycle=("instanceLifecycle", _text),
    ImageId=("imageId", _text),
    State=("instanceState", _structure(Name=("name", _text))),
    StateReason=("stateReason", _structure(Code=("code", _text), Message=("message", _text))),
    LaunchTime=("launchTime", lambda time: datetime.fromisoformat(_text(time))),
    Placement=("placement", _PLACEMENT),
    CapacityReservationId=("capacityReservationId", _text),
    CapacityReservationSpecification=("capacityReservationSpecification", _RESERVATION),
    SubnetId=("subnetId", _text),
    PrivateDnsName=("privateDnsName", _text),
    SecurityGroups=_GROUPS,
    NetworkInterfaces=("networkInterfaceSet", _list(_INTERFACE)),
    Tags=("tagSet", _list(_tag)),
)


def split_reservations(body: bytes) -> tuple[list[bytes], bytes]:
    """The XML of each reservation's instances, and the answer less its reservations.

    Raises ValueError for an answer that is not in the plain form that EC2 writes.
    """
    start, end = body.index(b"<reservationSet>"), body.rindex(b"</reservationSet>")
    # Outside of comments and CDATA, text cannot hold a `<`, so what looks like a tag is one.
    if b"!" in body and b"<!" in body:
        raise ValueError("the answer has a comment or CDATA")
    return list(_instance_sets(body, start)), body[:start] + body[end + len(b"</reservationSet>") :]


def _instance_sets(body: bytes, position: int) -> Iterator[bytes]:
    while (start := body.find(_OPENING[:-1], position)) >= 0:
        if not body.startswith(_OPENING, start):
            raise ValueError("a set of instances is empty or has attributes")
        position = body.index(_CLOSING, start) + len(_CLOSING)
        yield body[start:position]


def read_instances(instance_set: bytes) -> list[Mapping[str, Any]]:
    """Raises ValueError or ParseError for what it cannot read."""
    return [_INSTANCE(item) for item in fromstring(instance_set)]

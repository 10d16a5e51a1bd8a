"""Makes and cancels reservations of every kind, with the calls that an account's owner would make."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from botocore.exceptions import ClientError

KINDS = ("open", "targeted", "capacity-block", "interruptible")

# The longest that EC2 sells. `end` cuts a block short.
_BLOCK_HOURS = 182 * 24


class Wanted(NamedTuple):
    instance_type: str
    zone: str
    instances: int = 1
    kind: str = "targeted"
    end: datetime | None = None
    tags: Mapping[str, str] | None = None


def reserve(ec2: Any, wanted: Wanted) -> str:
    """Returns the reservation's id. Raises ValueError for what EC2 refuses."""
    if wanted.kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}")
    with _refusals():
        reservation_id = _block(ec2, wanted) if wanted.kind == "capacity-block" else _ordinary(ec2, wanted)
        if wanted.kind == "interruptible":
            ec2.create_interruptible_capacity_reservation_allocation(
                CapacityReservationId=reservation_id, InstanceCount=wanted.instances
            )
            reservation_id = ec2.describe_capacity_reservations()["CapacityReservations"][-1][
                "CapacityReservationId"
            ]
        if wanted.tags:
            tags = [{"Key": key, "Value": value} for key, value in wanted.tags.items()]
            ec2.create_tags(Resources=[reservation_id], Tags=tags)
    return reservation_id


def cancel(ec2: Any, reservation_id: str) -> None:
    with _refusals():
        ec2.cancel_capacity_reservation(CapacityReservationId=reservation_id)


def _ordinary(ec2: Any, wanted: Wanted) -> str:
    made = ec2.create_capacity_reservation(
        InstanceType=wanted.instance_type,
        InstancePlatform="Linux/UNIX",
        AvailabilityZone=wanted.zone,
        InstanceCount=wanted.instances,
        InstanceMatchCriteria="open" if wanted.kind == "open" else "targeted",
        **({"EndDateType": "limited", "EndDate": wanted.end} if wanted.end else {}),
    )
    return str(made["CapacityReservation"]["CapacityReservationId"])


def _block(ec2: Any, wanted: Wanted) -> str:
    offerings = ec2.describe_capacity_block_offerings(
        InstanceType=wanted.instance_type,
        InstanceCount=wanted.instances,
        CapacityDurationHours=_BLOCK_HOURS,
        **({"EndDateRange": wanted.end} if wanted.end else {}),
    )["CapacityBlockOfferings"]
    ids = [own["CapacityBlockOfferingId"] for own in offerings if own["AvailabilityZone"] == wanted.zone]
    if not ids:
        raise ValueError(f"no Capacity Block of {wanted.instance_type} is on offer in {wanted.zone[:40]}")
    bought = ec2.purchase_capacity_block(CapacityBlockOfferingId=ids[0], InstancePlatform="Linux/UNIX")
    return str(bought["CapacityReservation"]["CapacityReservationId"])


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        raise ValueError(error.response["Error"]["Message"]) from None

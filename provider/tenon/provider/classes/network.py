"""Subnets and security groups, by selector."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from tenon.model.manifests import SecurityGroupTerm, SubnetTerm
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.errors import calling
from tenon.provider.aws.filters import has_keys, tag_filters, where

# Local and Wavelength Zones have longer names: us-east-1-bos-1a.
_ORDINARY_ZONE = re.compile(r"[a-z]+(-[a-z]+)+-[0-9]+[a-z]")


@dataclass(frozen=True, slots=True, order=True)
class Subnet:
    id: str
    zone: str
    zone_id: str
    free_addresses: int
    # In a Local Zone, a Wavelength Zone or an Outpost.
    at_edge: bool


def find_subnets(clients: Clients, terms: Iterable[SubnetTerm]) -> tuple[Subnet, ...]:
    found = {
        raw["SubnetId"]: raw
        for term in terms
        for raw in _subnets(clients, [where("subnet-id", term.id)] if term.id else tag_filters(term.tags))
        if has_keys(raw, term.tags)
    }
    return tuple(sorted(map(_to_subnet, found.values())))


def read_zone_ids(clients: Clients) -> dict[str, str]:
    """The id of each zone in which the account has a subnet. Names map to ids differently in each account."""
    subnets = map(_to_subnet, _subnets(clients, []))
    return dict(sorted((subnet.zone, subnet.zone_id) for subnet in subnets))


def _subnets(clients: Clients, filters: list[Any]) -> Iterator[Any]:
    with calling("ec2:DescribeSubnets"):
        for page in clients.ec2.get_paginator("describe_subnets").paginate(Filters=filters):
            yield from page["Subnets"]


def _to_subnet(raw: Any) -> Subnet:
    zone = raw["AvailabilityZone"]
    return Subnet(
        id=raw["SubnetId"],
        zone=zone,
        zone_id=raw.get("AvailabilityZoneId", ""),
        free_addresses=raw.get("AvailableIpAddressCount", 0),
        at_edge=bool(raw.get("OutpostArn")) or not _ORDINARY_ZONE.fullmatch(zone),
    )


def find_security_groups(clients: Clients, terms: Iterable[SecurityGroupTerm]) -> tuple[str, ...]:
    found: set[str] = set()
    for term in terms:
        named = {"group-id": term.id, "group-name": term.name}
        filters = [where(name, value) for name, value in named.items() if value] + tag_filters(term.tags)
        with calling("ec2:DescribeSecurityGroups"):
            for page in clients.ec2.get_paginator("describe_security_groups").paginate(Filters=filters):
                found.update(raw["GroupId"] for raw in page["SecurityGroups"] if has_keys(raw, term.tags))
    return tuple(sorted(found))

"""Subnets and security groups, by selector."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from tenon.model.manifests import SecurityGroupTerm, SubnetTerm
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.errors import calling
from tenon.provider.aws.filters import has_keys, tag_filters, where
from tenon.provider.classes.sharing import shared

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
    found = {subnet.id: subnet for term in terms for subnet in shared(_subnets_matching, clients, term)}
    return tuple(sorted(found.values()))


def _subnets_matching(clients: Clients, term: SubnetTerm) -> list[Subnet]:
    filters = [where("subnet-id", term.id)] if term.id else tag_filters(term.tags)
    return [_to_subnet(raw) for raw in _subnets(clients, filters) if has_keys(raw, term.tags)]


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
    return tuple(sorted({group for term in terms for group in shared(_groups_matching, clients, term)}))


def _groups_matching(clients: Clients, term: SecurityGroupTerm) -> list[str]:
    named = {"group-id": term.id, "group-name": term.name}
    filters = [where(name, value) for name, value in named.items() if value] + tag_filters(term.tags)
    with calling("ec2:DescribeSecurityGroups"):
        pages = clients.ec2.get_paginator("describe_security_groups").paginate(Filters=filters)
        return [
            raw["GroupId"] for page in pages for raw in page["SecurityGroups"] if has_keys(raw, term.tags)
        ]

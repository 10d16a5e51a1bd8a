"""The region's hardware, and which zones offer it."""

import sys
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from tenon.provider.aws.clients import Clients
from tenon.provider.aws.errors import calling
from tenon.provider.catalog.hardware import Hardware


@dataclass(frozen=True, eq=False)
class Region:
    """One reading of the region. It compares by identity, so a new reading is a new cache key."""

    hardware: Mapping[str, Hardware]
    zones_by_type: Mapping[str, frozenset[str]]


def read_region(clients: Clients) -> Region:
    return Region(_read_hardware(clients), _read_zones(clients))


def _read_hardware(clients: Clients) -> dict[str, Hardware]:
    with calling("ec2:DescribeInstanceTypes"):
        pages = clients.ec2.get_paginator("describe_instance_types").paginate(
            PaginationConfig={"PageSize": 100}
        )
        found = [Hardware.from_api(raw) for page in pages for raw in page["InstanceTypes"]]
    return {hardware.name: hardware for hardware in sorted(filter(None, found), key=lambda h: h.name)}


def _read_zones(clients: Clients) -> dict[str, frozenset[str]]:
    zones: defaultdict[str, set[str]] = defaultdict(set)
    with calling("ec2:DescribeInstanceTypeOfferings"):
        pages = clients.ec2.get_paginator("describe_instance_type_offerings").paginate(
            LocationType="availability-zone", PaginationConfig={"PageSize": 1000}
        )
        for page in pages:
            for raw in page["InstanceTypeOfferings"]:
                zones[raw["InstanceType"]].add(sys.intern(raw["Location"]))
    return {name: frozenset(found) for name, found in zones.items()}

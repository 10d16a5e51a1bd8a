"""Subnets, their addresses, and security groups."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Network

from tenon.sandbox import seed
from tenon.sandbox.ec2 import tags
from tenon.sandbox.ec2.filters import Fields, matcher, pick
from tenon.sandbox.geography import Geography
from tenon.sandbox.service import AwsError, Record, action, page_size, paged, stable_id

_RESERVED_FIRST = 4  # EC2 keeps a subnet's first four addresses, and its last.
_NO_SUBNET = "InvalidSubnetID.NotFound"
_NO_GROUP = "InvalidGroup.NotFound"


@dataclass(slots=True)
class Ec2Subnet:
    id: str
    vpc: str
    zone: str
    zone_id: str
    block: IPv4Network
    tags: Mapping[str, str]
    _taken: set[str] = field(default_factory=set)
    _turn: int = 0

    @property
    def free_addresses(self) -> int:
        return self._size - len(self._taken)

    @property
    def _size(self) -> int:
        return self.block.num_addresses - _RESERVED_FIRST - 1

    def take_address(self) -> str:
        """Takes the next free address in turn, so that Node names are not reused soon. One must be free."""
        while True:
            address = str(self.block[_RESERVED_FIRST + self._turn % self._size])
            self._turn += 1
            if address not in self._taken:
                self._taken.add(address)
                return address

    def release_address(self, address: str) -> None:
        self._taken.discard(address)

    def record(self) -> Record:
        return {
            "SubnetId": self.id,
            "VpcId": self.vpc,
            "OwnerId": seed.ACCOUNT,
            "State": "available",
            "AvailabilityZone": self.zone,
            "AvailabilityZoneId": self.zone_id,
            "CidrBlock": str(self.block),
            "AvailableIpAddressCount": self.free_addresses,
            "MapPublicIpOnLaunch": False,
            "Ipv6Native": False,
            "Tags": tags.to_list(self.tags),
        }


@dataclass(slots=True)
class SecurityGroup:
    id: str
    vpc: str
    name: str
    tags: Mapping[str, str]

    def record(self) -> Record:
        return {
            "GroupId": self.id,
            "GroupName": self.name,
            "VpcId": self.vpc,
            "OwnerId": seed.ACCOUNT,
            "Tags": tags.to_list(self.tags),
        }


_SUBNET_FIELDS: Fields[Ec2Subnet] = {
    "subnet-id": lambda subnet: subnet.id,
    "vpc-id": lambda subnet: subnet.vpc,
    "availability-zone": lambda subnet: subnet.zone,
    "availability-zone-id": lambda subnet: subnet.zone_id,
    "state": lambda _: "available",
}
_GROUP_FIELDS: Fields[SecurityGroup] = {
    "group-id": lambda group: group.id,
    "group-name": lambda group: group.name,
    "vpc-id": lambda group: group.vpc,
}


class Vpc:
    def __init__(self, geography: Geography) -> None:
        self._geography = geography
        self._subnets: dict[str, Ec2Subnet] = {}
        self._groups: dict[str, SecurityGroup] = {}
        self._serial = itertools.count()
        for index, zone in enumerate(geography.with_subnets):
            labels = {**seed.DISCOVERY_TAGS, "Name": f"sandbox-{zone}"}
            self._add_subnet(seed.VPC, zone, IPv4Network(f"10.{100 + index}.0.0/16"), labels)
        self._add_group(seed.VPC, "sandbox", {**seed.DISCOVERY_TAGS, "Name": "sandbox"})

    def subnet(self, subnet_id: str) -> Ec2Subnet:
        return pick(self._subnets, [subnet_id], _NO_SUBNET)[0]

    def first_subnet(self) -> Ec2Subnet:
        return self.subnet(stable_id("subnet", "0"))

    def group(self, group_id: str) -> SecurityGroup:
        return pick(self._groups, [group_id], _NO_GROUP)[0]

    @action
    def describe_subnets(self, params: Record) -> Record:
        named = pick(self._subnets, params.get("SubnetIds"), _NO_SUBNET)
        found = list(filter(matcher(params, _SUBNET_FIELDS, tags.tags_of), named))
        return paged("Subnets", found, params, page_size(params, 1000), Ec2Subnet.record)

    @action
    def describe_security_groups(self, params: Record) -> Record:
        named = pick(self._groups, params.get("GroupIds"), _NO_GROUP)
        found = list(filter(matcher(params, _GROUP_FIELDS, tags.tags_of), named))
        return paged("SecurityGroups", found, params, page_size(params, 1000), SecurityGroup.record)

    @action
    def create_subnet(self, params: Record) -> Record:
        zone = params.get("AvailabilityZone", self._geography.with_subnets[0])
        if zone not in self._geography.zone_ids:
            raise AwsError("InvalidParameterValue", f"The zone '{zone}' does not exist.")
        try:
            block = IPv4Network(params.get("CidrBlock", ""))
        except ValueError as error:
            raise AwsError("InvalidParameterValue", "The CIDR block is not valid.") from error
        if not 16 <= block.prefixlen <= 28:
            raise AwsError("InvalidSubnet.Range", f"The CIDR '{block}' is invalid.")
        labels = tags.specified(params, "subnet")["subnet"]
        return {"Subnet": self._add_subnet(params["VpcId"], zone, block, labels).record()}

    @action
    def delete_subnet(self, params: Record) -> Record:
        del self._subnets[self.subnet(params["SubnetId"]).id]
        return {}

    @action
    def create_security_group(self, params: Record) -> Record:
        labels = tags.specified(params, "security-group")["security-group"]
        return self._add_group(params.get("VpcId", seed.VPC), params["GroupName"], labels).record()

    @action
    def delete_security_group(self, params: Record) -> Record:
        del self._groups[self.group(params.get("GroupId", "")).id]
        return {}

    def _add_subnet(self, vpc: str, zone: str, block: IPv4Network, labels: Mapping[str, str]) -> Ec2Subnet:
        subnet_id = stable_id("subnet", str(next(self._serial)))
        subnet = Ec2Subnet(subnet_id, vpc, zone, self._geography.zone_ids[zone], block, labels)
        self._subnets[subnet.id] = subnet
        return subnet

    def _add_group(self, vpc: str, name: str, labels: Mapping[str, str]) -> SecurityGroup:
        group = SecurityGroup(stable_id("sg", str(next(self._serial))), vpc, name, labels)
        self._groups[group.id] = group
        return group

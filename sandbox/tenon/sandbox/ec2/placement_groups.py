"""Placement groups, and where in one an instance goes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from tenon.sandbox import seed
from tenon.sandbox.ec2 import hardware, tags
from tenon.sandbox.ec2.filters import Fields, matcher, pick
from tenon.sandbox.ec2.instances import Ec2Instances
from tenon.sandbox.service import AwsError, Record, action, stable_id

_UNKNOWN = "InvalidPlacementGroup.Unknown"
_STRATEGIES = ("cluster", "partition", "spread")
_MOST_PARTITIONS = _MOST_SPREAD = 7
_MOST_DEDICATED_PARTITIONS = 2


@dataclass(slots=True)
class Ec2PlacementGroup:
    id: str
    name: str
    strategy: str
    partitions: int
    tags: Mapping[str, str]

    def record(self) -> Record:
        return {
            "GroupId": self.id,
            "GroupName": self.name,
            "GroupArn": f"arn:aws:ec2:{seed.REGION}:{seed.ACCOUNT}:placement-group/{self.name}",
            "State": "available",
            "Strategy": self.strategy,
            "Tags": tags.to_list(self.tags),
            **({"PartitionCount": self.partitions} if self.partitions else {}),
            **({"SpreadLevel": "rack"} if self.strategy == "spread" else {}),
        }


_FIELDS: Fields[Ec2PlacementGroup] = {
    "group-name": lambda group: group.name,
    "strategy": lambda group: group.strategy,
    "state": lambda _: "available",
}


class Ec2PlacementGroups:
    def __init__(self, instances: Ec2Instances) -> None:
        self._instances = instances
        self._by_name: dict[str, Ec2PlacementGroup] = {}
        for strategy in _STRATEGIES:
            partitions = {"PartitionCount": 3} if strategy == "partition" else {}
            self.create_placement_group(
                {"GroupName": f"sandbox-{strategy}", "Strategy": strategy, **partitions}
            )

    @action
    def create_placement_group(self, params: Record) -> Record:
        name, strategy = params.get("GroupName", ""), params.get("Strategy", "cluster")
        partitions = params.get("PartitionCount", 2 if strategy == "partition" else 0)
        if not 0 < len(name) <= 255 or strategy not in _STRATEGIES:
            raise AwsError("InvalidParameterValue", "A placement group needs a name and a known strategy.")
        if name in self._by_name:
            raise AwsError("InvalidPlacementGroup.Duplicate", f"The placement group '{name}' already exists.")
        if not (0 < partitions <= _MOST_PARTITIONS if strategy == "partition" else not partitions):
            raise AwsError(
                "InvalidParameterValue", "PartitionCount is from 1 to 7, for partition groups alone."
            )
        given = tags.specified(params, "placement-group")["placement-group"]
        group = self._by_name[name] = Ec2PlacementGroup(
            stable_id("pg", name), name, strategy, partitions, given
        )
        return {"PlacementGroup": group.record()}

    @action
    def delete_placement_group(self, params: Record) -> Record:
        (group,) = pick(self._by_name, [params["GroupName"]], _UNKNOWN)
        if self._members(group):
            raise AwsError("InvalidPlacementGroup.InUse", f"The placement group '{group.name}' is in use.")
        del self._by_name[group.name]
        return {}

    @action
    def describe_placement_groups(self, params: Record) -> Record:
        named = self._named(params.get("GroupIds"), params.get("GroupNames"))
        return {
            "PlacementGroups": [own.record() for own in filter(matcher(params, _FIELDS, tags.tags_of), named)]
        }

    def placement_for(self, asked: Record, instance_type: str, zone: str) -> Record:
        """The new instance's Placement. Refuses as EC2 would."""
        group_id, name = asked.get("GroupId"), asked.get("GroupName")
        if not (group_id or name):
            return asked
        if group_id and name:
            raise AwsError(
                "InvalidParameterCombination", "Give a placement group's id or its name, not both."
            )
        (group,) = self._named([group_id] if group_id else None, [name] if name else None)
        _check(group, asked, instance_type)
        members = self._members(group)
        here = [placement for own_zone, placement in members if own_zone == zone]
        if group.strategy == "cluster" and len(here) < len(members):
            problem = f"The placement group '{group.name}' is in use in another Availability Zone."
            raise AwsError("InsufficientInstanceCapacity", problem)
        if group.strategy == "spread" and len(here) >= _MOST_SPREAD:
            problem = "You've reached the limit of instances in this spread placement group."
            raise AwsError("UnfulfillableCapacity", problem)
        placement = asked | {"GroupId": group.id, "GroupName": group.name}
        if group.partitions and "PartitionNumber" not in asked:
            sizes = Counter(own["PartitionNumber"] for own in here)
            placement["PartitionNumber"] = min(range(1, group.partitions + 1), key=sizes.__getitem__)
        return placement

    def _named(self, ids: list[str] | None, names: list[str] | None) -> list[Ec2PlacementGroup]:
        if ids:
            return pick({group.id: group for group in self._by_name.values()}, ids, _UNKNOWN)
        return pick(self._by_name, names, _UNKNOWN)

    def _members(self, group: Ec2PlacementGroup) -> list[tuple[str, Record]]:
        found = self._instances.matching(lambda own: own.placement.get("GroupId") == group.id)
        return [(own.zone, own.placement) for own in found if own.state == "running"]


def _check(group: Ec2PlacementGroup, asked: Record, instance_type: str) -> None:
    supported = hardware.instance_types()[instance_type].get("PlacementGroupInfo", {})
    if group.strategy not in supported.get("SupportedStrategies", ()):
        problem = (
            f"{group.strategy} placement groups are not supported by the '{instance_type}' instance type."
        )
        raise AwsError("InvalidParameterCombination", problem)
    if "PartitionNumber" in asked and not 0 < asked["PartitionNumber"] <= group.partitions:
        raise AwsError(
            "InvalidParameterValue", f"'{group.name}' has no partition {asked['PartitionNumber']}."
        )
    is_beyond = asked.get("PartitionNumber", 1) > _MOST_DEDICATED_PARTITIONS or group.strategy == "spread"
    if is_beyond and asked.get("Tenancy") == "dedicated":
        raise AwsError(
            "InvalidParameterCombination", f"Dedicated Instances cannot go there in '{group.name}'."
        )

"""One instant fleet: the request, and what its answer means."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tenon.model import labels
from tenon.model.errors import InvalidInput
from tenon.model.instance_types import CapacityPool
from tenon.provider.aws import errors
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.filters import tag_list
from tenon.provider.catalog.unavailable import UnavailableOfferings
from tenon.provider.classes.network import Subnet
from tenon.provider.instances.tags import LaunchTags
from tenon.provider.launch.template_data import common_tags
from tenon.provider.launch.template_specs import LaunchTemplateSpec, Override, SharedTemplateSpec
from tenon.provider.launch.templates import template_name

_MOST_TAGS = 50
# Marks that are written later, such as a deadline, must still fit.
_SPARE_TAGS = 4


@dataclass(frozen=True, slots=True)
class FleetRequest:
    """One CreateFleet call, apart from its client token."""

    shared: SharedTemplateSpec
    capacity_type: str
    strategy: str
    overrides: Mapping[LaunchTemplateSpec, list[Override]]
    # By zone.
    subnets: Mapping[str, Subnet]
    launch_tags: LaunchTags

    def tags(self) -> dict[str, str]:
        title = f"{self.shared.cluster.name}/{self.launch_tags.node_pool}"[:256]
        found = {"Name": title} | common_tags(self.shared) | self.launch_tags.to_tags()
        if (excess := len(found) + _SPARE_TAGS - _MOST_TAGS) > 0:
            problem = f"with what Tenon stores about this pool, these are {excess} too many for EC2"
            raise InvalidInput(problem, obj=f"EC2NodeClass/{self.launch_tags.node_class}", field="spec.tags")
        return found


class Launched(NamedTuple):
    instance_id: str
    pool: CapacityPool
    subnet_id: str
    image_id: str


class Failure(NamedTuple):
    code: str
    message: str
    # None if EC2 does not say which override failed.
    pool: CapacityPool | None


@dataclass(frozen=True, slots=True)
class Outcome:
    launched: tuple[Launched, ...]
    failures: tuple[Failure, ...]


def send(clients: Clients, fleet_request: FleetRequest, token: str) -> Outcome:
    request: dict[str, Any] = request_for(fleet_request) | {"ClientToken": token}
    with errors.calling("ec2:CreateFleet"):
        answer: Any = clients.ec2.create_fleet(**request)
    failures = (
        Failure(
            raw.get("ErrorCode", ""), errors.scrub(raw.get("ErrorMessage", "")), _pool_of(fleet_request, raw)
        )
        for raw in answer.get("Errors", ())
    )
    return Outcome(tuple(sorted(_launched(fleet_request, answer))), tuple(failures))


def request_for(fleet_request: FleetRequest) -> dict[str, Any]:
    tags, context = tag_list(fleet_request.tags()), fleet_request.shared.node_class.context
    options = "SpotOptions" if fleet_request.capacity_type == labels.SPOT else "OnDemandOptions"
    return {
        "Type": "instant",
        "TargetCapacitySpecification": {
            "TotalTargetCapacity": fleet_request.launch_tags.count,
            "DefaultTargetCapacityType": fleet_request.capacity_type,
        },
        options: {"AllocationStrategy": fleet_request.strategy},
        "LaunchTemplateConfigs": [
            {
                # Version 1 is the content that the name stands for; anyone could add a later one.
                "LaunchTemplateSpecification": {
                    "LaunchTemplateName": template_name(template_spec),
                    "Version": "1",
                },
                "Overrides": [_override(fleet_request, override) for override in overrides],
            }
            for template_spec, overrides in fleet_request.overrides.items()
        ],
        "TagSpecifications": [
            {"ResourceType": kind, "Tags": tags} for kind in ("instance", "volume", "fleet")
        ],
    } | ({"Context": context} if context else {})


def _override(fleet_request: FleetRequest, override: Override) -> dict[str, Any]:
    instance_type, offering = override
    fields: dict[str, Any] = {
        "InstanceType": instance_type.name,
        "SubnetId": fleet_request.subnets[offering.zone].id,
        "AvailabilityZone": offering.zone,
    }
    # Priorities make EC2 go by Tenon's prices, which may be the user's own.
    return (
        fields | {"Priority": offering.price_per_hour}
        if fleet_request.strategy.endswith("prioritized")
        else fields
    )


def _pool_of(fleet_request: FleetRequest, raw: Any) -> CapacityPool | None:
    override = raw.get("LaunchTemplateAndOverrides", {}).get("Overrides", {})
    by_subnet = (
        subnet.zone for subnet in fleet_request.subnets.values() if subnet.id == override.get("SubnetId")
    )
    zone = next(by_subnet, override.get("AvailabilityZone"))
    instance_type = raw.get("InstanceType") or override.get("InstanceType")
    return CapacityPool(instance_type, zone, fleet_request.capacity_type) if instance_type and zone else None


def _launched(fleet_request: FleetRequest, answer: Any) -> Iterator[Launched]:
    images = {
        t.name: template_spec.image_id
        for template_spec, overrides in fleet_request.overrides.items()
        for t, _ in overrides
    }
    for raw in answer.get("Instances", ()):
        pool = _pool_of(fleet_request, raw) or CapacityPool(
            raw.get("InstanceType", ""), "", fleet_request.capacity_type
        )
        subnet = fleet_request.subnets.get(pool.zone)
        for instance_id in raw.get("InstanceIds", ()):
            yield Launched(instance_id, pool, subnet.id if subnet else "", images.get(pool.instance_type, ""))


def remember_shortages(
    fleet_request: FleetRequest, outcome: Outcome, unavailable: UnavailableOfferings
) -> None:
    for failure in outcome.failures:
        if failure.code == errors.NO_SPOT_ROLE:
            unavailable.mark_capacity_type(labels.SPOT)
        elif (
            failure.pool and failure.code == errors.SUBNET_FULL and failure.pool.zone in fleet_request.subnets
        ):
            unavailable.mark_subnet_full(fleet_request.subnets[failure.pool.zone].id)
        elif failure.pool and failure.code in errors.NO_CAPACITY:
            unavailable.mark(failure.pool)

"""CreateFleet for instant fleets: the order in which pools are tried, and the errors reported."""

import math
import uuid
from collections import deque
from collections.abc import Iterator

from tenon.sandbox.ec2 import tags
from tenon.sandbox.ec2.catalog import Ec2Catalog
from tenon.sandbox.ec2.launcher import Ec2CapacityPool, Ec2Launcher
from tenon.sandbox.ec2.network import Vpc
from tenon.sandbox.ec2.reservations import BLOCK, INTERRUPTIBLE
from tenon.sandbox.ec2.templates import Ec2LaunchTemplates
from tenon.sandbox.ec2.tokens import Tokens
from tenon.sandbox.faults import Faults
from tenon.sandbox.service import AwsError, Record, TimeSource, action
from tenon.sandbox.wire.messages import ReplyLost

_MOST_CONFIGS = 50
_MOST_INSTANCES = 10_000
# The market type that the templates of such a fleet must name.
_MARKETS = {BLOCK: BLOCK, "reserved-capacity": INTERRUPTIBLE}
_STRATEGIES = {
    "on-demand": ("OnDemandOptions", {"lowest-price", "prioritized"}),
    "spot": (
        "SpotOptions",
        {
            "lowest-price",
            "diversified",
            "capacity-optimized",
            "capacity-optimized-prioritized",
            "price-capacity-optimized",
        },
    ),
}


class Fleets:
    def __init__(
        self,
        templates: Ec2LaunchTemplates,
        network: Vpc,
        catalog: Ec2Catalog,
        launcher: Ec2Launcher,
        faults: Faults,
        clock: TimeSource,
    ) -> None:
        self._templates = templates
        self._network = network
        self._catalog = catalog
        self._launcher = launcher
        self._faults = faults
        self._tokens = Tokens(longest=64)
        self._clock = clock
        # When each slow fleet is done, by its token.
        self._done_at: dict[str, float] = {}

    @action
    def create_fleet(self, params: Record) -> Record:
        now, token = self._clock.monotonic(), params.get("ClientToken", "")
        self._done_at = {key: at for key, at in self._done_at.items() if at > now}
        if token in self._done_at:
            raise AwsError("IdempotentCallInProgress", "A request with this client token is in progress.")
        is_new = token not in self._tokens
        fleet = self._tokens.once(params, self._create)
        if token and is_new and (seconds := self._faults.fleet_seconds()):
            self._done_at[token] = now + seconds
            raise ReplyLost("ec2:CreateFleet")
        return fleet

    def _create(self, params: Record) -> Record:
        if params.get("Type") != "instant":
            raise AwsError("UnsupportedOperation", "The sandbox has only fleets of type instant.")
        instance_tags = tags.specified(params, "fleet", "instance", "volume", "network-interface")["instance"]
        # The whole request is checked before anything is launched.
        orders = [
            (count, _strategy(params, capacity_type), self._pools(params, capacity_type))
            for capacity_type, count in _counts(params["TargetCapacitySpecification"]).items()
            if count
        ]
        fleet: Record = {"FleetId": f"fleet-{uuid.uuid4()}", "Instances": [], "Errors": []}
        instance_tags["aws:ec2:fleet-id"] = fleet["FleetId"]
        for count, strategy, pools in orders:
            waiting = deque(sorted(pools, key=lambda pool: self._rank(pool, strategy)))
            launched: dict[tuple[str, str, str], Record] = {}
            while count and waiting:
                pool = waiting[0]
                try:
                    instance_id = self._launcher.launch(pool, instance_tags, params.get("ClientToken", "")).id
                except AwsError as error:
                    failure = {"ErrorCode": error.code, "ErrorMessage": error.message}
                    fleet["Errors"].append(_entry(waiting.popleft()) | failure)
                    continue
                count -= 1
                entry = _entry(pool) | {"InstanceType": pool.instance_type, "InstanceIds": []}
                launched.setdefault(pool.key, entry)["InstanceIds"].append(instance_id)
                if strategy == "diversified":
                    waiting.rotate(-1)
            fleet["Instances"] += launched.values()
        return fleet

    def _rank(self, pool: Ec2CapacityPool, strategy: str) -> tuple[float, float]:
        """Capacity is unlimited until a fault limits it, so most strategies choose by price."""
        first = 0.0
        if strategy.endswith("prioritized"):
            first = pool.override.get("Priority", math.inf)
        elif strategy == "capacity-optimized":
            first = -self._faults.capacity_left(*pool.key)
        return first, self._catalog.price(pool.instance_type, pool.capacity_type)

    def _pools(self, params: Record, capacity_type: str) -> list[Ec2CapacityPool]:
        configs = params["LaunchTemplateConfigs"]
        if len(configs) > _MOST_CONFIGS:
            raise AwsError(
                "InvalidFleetConfig", f"A fleet takes at most {_MOST_CONFIGS} launch template configs."
            )
        pools = [pool for config in configs for pool in self._pools_of(config, capacity_type)]
        if len({pool.key for pool in pools}) < len(pools):
            raise AwsError("InvalidFleetConfig", "The fleet configuration contains duplicate instance pools.")
        _check_market(params, capacity_type, pools)
        return pools

    def _pools_of(self, config: Record, capacity_type: str) -> Iterator[Ec2CapacityPool]:
        specification = config.get("LaunchTemplateSpecification", {})
        template = self._templates.referred_to(specification)
        if "Version" not in specification:
            raise AwsError("MissingParameter", "The request must contain the launch template's Version.")
        template.check_version(specification["Version"])
        for override in config.get("Overrides") or [{}]:
            instance_type = override.get("InstanceType") or template.data.get("InstanceType")
            if not instance_type:
                raise AwsError("InvalidFleetConfig", "Neither the override nor its template has a type.")
            if "SubnetId" not in override:
                raise AwsError("VPCIdNotSpecified", "There is no default VPC, so an override needs a subnet.")
            subnet = self._network.subnet(override["SubnetId"])
            if override.get("AvailabilityZone", subnet.zone) != subnet.zone:
                raise AwsError("InvalidParameterValue", f"The subnet {subnet.id} is in {subnet.zone}.")
            yield Ec2CapacityPool(template, override, instance_type, subnet, capacity_type)


def _counts(target: Record) -> dict[str, int]:
    total = target.get("TotalTargetCapacity", 0)
    counts = {
        "on-demand": target.get("OnDemandTargetCapacity", 0),
        "spot": target.get("SpotTargetCapacity", 0),
    }
    default = target.get("DefaultTargetCapacityType")
    rest = total - sum(counts.values())
    if default in _MARKETS:
        counts[default] = 0
    if not 0 < total <= _MOST_INSTANCES or min(rest, *counts.values()) < 0 or default not in counts:
        raise AwsError("InvalidTargetCapacitySpecification", "The target capacity is not valid.")
    counts[default] += rest
    return counts


def _check_market(params: Record, capacity_type: str, pools: list[Ec2CapacityPool]) -> None:
    data = [pool.template.data for pool in pools]
    markets = {own.get("InstanceMarketOptions", {}).get("MarketType") for own in data} - {"spot", "on-demand"}
    targets = {str(own.get("CapacityReservationSpecification")) for own in data}
    kinds = params.get("ReservedCapacityOptions", {}).get("ReservationTypes", ())
    problems = {
        "The templates' market type does not suit the fleet": markets - {_MARKETS.get(capacity_type)},
        "A fleet takes one Capacity Block": capacity_type == BLOCK and len(targets) > 1,
        "A Capacity Block takes no on-demand options": capacity_type == BLOCK and "OnDemandOptions" in params,
        "ReservedCapacityOptions go with reserved capacity": (capacity_type == "reserved-capacity")
        != bool(kinds),
    }
    if problem := next((problem for problem, is_so in problems.items() if is_so), None):
        raise AwsError("InvalidFleetConfig", f"{problem}.")


def _strategy(params: Record, capacity_type: str) -> str:
    if capacity_type in _MARKETS:
        return "lowest-price"
    options, known = _STRATEGIES[capacity_type]
    strategy: str = params.get(options, {}).get("AllocationStrategy", "lowest-price")
    if strategy not in known:
        raise AwsError("InvalidParameterValue", f"'{strategy}' is no {capacity_type} allocation strategy.")
    return strategy


def _entry(pool: Ec2CapacityPool) -> Record:
    """EC2 echoes the override as it was given, and names the template by id alone."""
    specification = {"LaunchTemplateId": pool.template.id, "Version": "1"}
    return {
        "LaunchTemplateAndOverrides": {
            "LaunchTemplateSpecification": specification,
            "Overrides": pool.override,
        },
        "Lifecycle": _MARKETS.get(pool.capacity_type, pool.capacity_type),
    }

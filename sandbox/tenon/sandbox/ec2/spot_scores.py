"""Spot placement scores, which follow from the faults in force."""

import re

from tenon.sandbox import seed
from tenon.sandbox.ec2 import hardware
from tenon.sandbox.faults import Faults
from tenon.sandbox.service import AwsError, Record, TimeSource, action

# EC2 does not publish its own.
MOST_CONFIGURATIONS = 10
_DAY = 86_400
_LEAST_TYPES = 3
# Local disks and faster networking make a variant of a type, and no other type.
_VARIANT = re.compile(r"[dn]+(?=\.)")


class SpotScores:
    def __init__(self, clock: TimeSource, faults: Faults) -> None:
        self._clock, self._faults = clock, faults
        self._used_at: dict[object, float] = {}

    @action
    def get_spot_placement_scores(self, params: Record) -> Record:
        types, wanted = frozenset(params.get("InstanceTypes", ())), params["TargetCapacity"]
        if not types:
            raise AwsError("InvalidParameterCombination", "The sandbox scores only lists of InstanceTypes.")
        if unknown := types - hardware.instance_types().keys():
            raise AwsError("InvalidParameterValue", f"The instance type {min(unknown)} is not valid.")
        by_zone, regions = (
            params.get("SingleAvailabilityZone", False),
            params.get("RegionNames", [seed.REGION]),
        )
        self._count((types, wanted, params.get("TargetCapacityUnitType"), by_zone, frozenset(regions)))
        scores = {zone_id: self._score(types, zone, wanted) for zone, zone_id in seed.ZONE_IDS.items()}
        if by_zone:
            found = [{"AvailabilityZoneId": zone_id, "Score": score} for zone_id, score in scores.items()]
        else:
            found = [{"Score": max(scores.values())}]
        return {
            "SpotPlacementScores": [own | {"Region": seed.REGION} for own in found if seed.REGION in regions]
        }

    def _count(self, configuration: object) -> None:
        now = self._clock.monotonic()
        self._used_at = {own: at for own, at in self._used_at.items() if now - at < _DAY}
        if configuration not in self._used_at and len(self._used_at) >= MOST_CONFIGURATIONS:
            raise AwsError(
                "MaxConfigLimitExceeded", "Only the configurations of the last 24 hours can be used."
            )
        self._used_at[configuration] = now

    def _score(self, types: frozenset[str], zone: str, wanted: int) -> int:
        if len({_VARIANT.sub("", name) for name in types}) < _LEAST_TYPES:
            return 1
        ample = sum(
            self._faults.capacity_left(name, zone, "spot") >= wanted
            and not self._faults.is_scarce(name, zone)
            for name in types
        )
        return 1 + round(8 * ample / len(types))

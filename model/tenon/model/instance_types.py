"""Instance types as one node class sees them, and the ways to buy each."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from tenon.model import labels
from tenon.model.frozen import Labels
from tenon.model.quantity import Resources


class CapacityPool(NamedTuple):
    """What EC2 runs out of, and warns about."""

    instance_type: str
    zone: str
    capacity_type: str


@dataclass(frozen=True, slots=True)
class Offering:
    zone: str
    zone_id: str
    capacity_type: str
    price_per_hour: float
    price_is_estimate: bool = False
    # EC2 recently had none, or warned about it. This passes; `InstanceType.unsuitable` does not.
    exhausted: bool = False
    available: bool = True

    @property
    def labels(self) -> dict[str, str]:
        return {
            labels.ZONE: self.zone,
            labels.ZONE_ID: self.zone_id,
            labels.CAPACITY_TYPE: self.capacity_type,
        }


@dataclass(frozen=True, slots=True)
class InstanceType:
    name: str
    # Those that hold in every zone and capacity type; an offering adds its own.
    labels: Labels
    capacity: Resources
    allocatable: Resources
    offerings: tuple[Offering, ...]
    # Why this class can never launch the type, as a clause: "it has no Nitro Enclaves". Else empty.
    unsuitable: str = ""

    def with_offerings(self, offerings: tuple[Offering, ...]) -> "InstanceType":
        return self if offerings == self.offerings else replace(self, offerings=offerings)

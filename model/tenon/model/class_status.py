"""Whether an EC2NodeClass can launch, and what it resolved to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from tenon.model.reservations import CapacityReservation


class Concern(StrEnum):
    """Each is the type of a status condition."""

    VALIDATION = "ValidationSucceeded"
    INSTANCE_PROFILE = "InstanceProfileReady"
    SUBNETS = "SubnetsReady"
    SECURITY_GROUPS = "SecurityGroupsReady"
    IMAGES = "AMIsReady"
    RESERVATIONS = "CapacityReservationsReady"
    PLACEMENT_GROUP = "PlacementGroupReady"
    LAUNCH = "LaunchReady"


READY = "Ready"


class Condition(NamedTuple):
    type: str
    # True, False or Unknown, as Kubernetes spells them.
    status: str
    reason: str
    message: str = ""


class ResolvedSubnet(NamedTuple):
    id: str
    zone: str
    zone_id: str


class ResolvedImage(NamedTuple):
    id: str
    arch: str


@dataclass(frozen=True, slots=True)
class ClassStatus:
    # Of each concern that was checked, what is wrong, or nothing.
    findings: Mapping[Concern, str] = field(default_factory=dict)
    subnets: tuple[ResolvedSubnet, ...] = ()
    security_groups: tuple[str, ...] = ()
    images: tuple[ResolvedImage, ...] = ()
    instance_profile: str = ""
    reservations: tuple[CapacityReservation, ...] = ()

    @property
    def is_ready(self) -> bool:
        return all(self.findings.get(concern) == "" for concern in Concern)

    def conditions(self) -> list[Condition]:
        """One for each concern, and then Ready."""
        own = [self._condition(concern) for concern in Concern]
        if self.is_ready:
            return [*own, Condition(READY, "True", READY)]
        failed = [condition for condition in own if condition.status == "False"]
        return [*own, Condition(READY, "False", failed[0].reason, "; ".join(c.message for c in failed))]

    def _condition(self, concern: Concern) -> Condition:
        fault = self.findings.get(concern)
        if fault is None:
            return Condition(concern.value, "Unknown", "NotChecked", "another condition must hold first")
        if fault:
            reason = concern.value.replace("Ready", "NotReady").replace("Succeeded", "Failed")
            return Condition(concern.value, "False", reason, fault)
        return Condition(concern.value, "True", concern.value)

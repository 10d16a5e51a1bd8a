"""The instances that exist: listing, stopping and terminating them."""

import itertools
import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from tenon.sandbox import seed
from tenon.sandbox.consistency import Consistency
from tenon.sandbox.ec2.filters import Fields, matcher
from tenon.sandbox.ec2.instance import Ec2Instance, state_record
from tenon.sandbox.ec2.network import Ec2Subnet
from tenon.sandbox.service import AwsError, Record, TimeSource, action, page_size, page_start
from tenon.sandbox.services.iam import profile_arn

TERMINATED_SHOWN_SECONDS = 3600
_MOST_TERMINATED_SHOWN = 20_000
_MOST_IDS = 1000
_ID = re.compile(r"i-[0-9a-f]{8}(?:[0-9a-f]{9})?")
_ON_THE_WAY = {"stopped": "stopping", "terminated": "shutting-down"}
_FIELDS: Fields[Ec2Instance] = {
    "instance-id": lambda instance: instance.id,
    "instance-state-name": lambda instance: instance.state,
    "instance-type": lambda instance: instance.instance_type,
    "instance-lifecycle": lambda instance: instance.market or None,
    "availability-zone": lambda instance: instance.zone,
    "client-token": lambda instance: instance.client_token,
    "iam-instance-profile.arn": lambda instance: (
        profile_arn(instance.instance_profile) if instance.instance_profile else None
    ),
    "image-id": lambda instance: instance.image_id,
    "placement-group-name": lambda instance: instance.placement.get("GroupName"),
    "private-dns-name": lambda instance: instance.private_dns_name,
    "subnet-id": lambda instance: instance.subnet_id,
}


@dataclass(slots=True)
class _Slot:
    serial: int
    instance: Ec2Instance
    subnet: Ec2Subnet
    visible_from: float
    terminated_at: float = math.inf

    @property
    def tags(self) -> Mapping[str, str]:
        return self.instance.tags

    @tags.setter
    def tags(self, tags: Mapping[str, str]) -> None:
        self.instance = replace(self.instance, tags=tags)


class Ec2Instances:
    def __init__(
        self, clock: TimeSource, consistency: Consistency, announce: Callable[[str, str], object]
    ) -> None:
        """`announce` is called with an instance's id and each state that it enters after running."""
        self._clock = clock
        self._consistency = consistency
        self._announce = announce
        self._slots: dict[str, _Slot] = {}
        self._serial = itertools.count()
        self._terminated = deque[_Slot]()
        # Each catches up with the clock, so that nothing needs a timer.
        self.before_reads: list[Callable[[], None]] = []

    def add(self, instance: Ec2Instance, subnet: Ec2Subnet) -> None:
        self._forget_old()
        self._slots[instance.id] = _Slot(
            next(self._serial), instance, subnet, self._consistency.visible_from()
        )

    def all(self) -> list[Ec2Instance]:
        self._forget_old()
        return [slot.instance for slot in self._slots.values()]

    def shown(self, ids: list[str]) -> list[Ec2Instance]:
        """Those named, or else all, that EC2's reads have caught up with."""
        if ids:
            return [slot.instance for slot in self._named(ids)]
        return [instance for instance in self.all() if self._shows(instance.id)]

    def matching(self, test: Callable[[Ec2Instance], bool]) -> list[Ec2Instance]:
        return [slot.instance for slot in self._slots.values() if test(slot.instance)]

    def update(self, instance: Ec2Instance) -> None:
        self._slots[instance.id].instance = instance

    def taggable(self, instance_id: str) -> _Slot:
        return self._named([instance_id])[0]

    def halt(self, instance_id: str, state: str, reason: str) -> bool:
        """Stops or terminates an instance, visible or not. False if there was nothing to do."""
        slot = self._slots.get(instance_id)
        if slot is None or slot.instance.state in (state, "terminated"):
            return False
        slot.instance = replace(slot.instance, state=state, state_reason=reason)
        if state == "terminated":
            slot.subnet.release_address(slot.instance.private_ip)
            slot.terminated_at = self._clock.monotonic()
            self._terminated.append(slot)
        return True

    def end(self, instance_id: str, reason: str) -> None:
        """As EC2 does of its own accord."""
        if self.halt(instance_id, "terminated", reason):
            self._announce(instance_id, "shutting-down")
            self._announce(instance_id, "terminated")

    @action
    def describe_instances(self, params: Record) -> Record:
        self._forget_old()
        slots: Iterable[_Slot] = self._slots.values()
        if ids := params.get("InstanceIds"):
            if "MaxResults" in params:
                raise AwsError("InvalidParameterCombination", "MaxResults cannot be used with instance ids.")
            slots = self._named(ids)
        matches = matcher(params, _FIELDS, lambda instance: instance.tags)
        # The token is a serial and not an offset, so that no instance is skipped when others go.
        start, size = page_start(params), page_size(params, 1000)
        found = (
            slot
            for slot in slots
            if slot.serial >= start and matches(slot.instance)
            if self._consistency.shows(slot.visible_from)
        )
        result: Record = {"Reservations": [_reservation(slot) for slot in itertools.islice(found, size)]}
        if following := next(found, None):
            result["NextToken"] = str(following.serial)
        return result

    @action
    def terminate_instances(self, params: Record) -> Record:
        return {"TerminatingInstances": self._change(params["InstanceIds"], "terminated")}

    @action
    def stop_instances(self, params: Record) -> Record:
        return {"StoppingInstances": self._change(params["InstanceIds"], "stopped")}

    def _change(self, ids: list[str], state: str) -> list[Record]:
        changes = []
        for slot in self._named(ids):
            before = current = slot.instance.state
            if self.halt(slot.instance.id, state, "Client.UserInitiatedShutdown"):
                current = _ON_THE_WAY[state]
                self._announce(slot.instance.id, current)
                self._announce(slot.instance.id, state)
            changes.append(
                {
                    "InstanceId": slot.instance.id,
                    "PreviousState": state_record(before),
                    "CurrentState": state_record(current),
                }
            )
        return changes

    def _named(self, ids: list[str]) -> list[_Slot]:
        if len(ids) > _MOST_IDS:
            raise AwsError("InvalidParameterValue", f"A call takes at most {_MOST_IDS} instance ids.")
        if malformed := [instance_id for instance_id in ids if not _ID.fullmatch(instance_id)]:
            raise AwsError("InvalidInstanceID.Malformed", f'Invalid id: "{malformed[0]}"')
        if missing := [instance_id for instance_id in ids if not self._shows(instance_id)]:
            subject = f"IDs '{', '.join(missing)}' do" if missing[1:] else f"ID '{missing[0]}' does"
            raise AwsError("InvalidInstanceID.NotFound", f"The instance {subject} not exist")
        return [self._slots[instance_id] for instance_id in dict.fromkeys(ids)]

    def _shows(self, instance_id: str) -> bool:
        slot = self._slots.get(instance_id)
        return slot is not None and self._consistency.shows(slot.visible_from)

    def _forget_old(self) -> None:
        for catch_up in self.before_reads:
            catch_up()
        cutoff = self._clock.monotonic() - TERMINATED_SHOWN_SECONDS
        gone = self._terminated
        while gone and (gone[0].terminated_at < cutoff or len(gone) > _MOST_TERMINATED_SHOWN):
            del self._slots[gone.popleft().instance.id]


def _reservation(slot: _Slot) -> Record:
    instance = slot.instance
    return {"ReservationId": f"r{instance.id[1:]}", "OwnerId": seed.ACCOUNT, "Instances": [instance.record()]}

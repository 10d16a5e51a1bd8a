"""Instances' status checks and scheduled events."""

import uuid
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from tenon.sandbox import seed
from tenon.sandbox.ec2.filters import Fields, matcher
from tenon.sandbox.ec2.instance import Ec2Instance, state_record
from tenon.sandbox.ec2.instances import Ec2Instances
from tenon.sandbox.service import AwsError, Record, action, page_size, paged

_MOST_IDS = 100
_WINDOW = timedelta(hours=2)


@dataclass(frozen=True, slots=True)
class ScheduledEvent:
    id: str
    start: datetime
    is_cancelled: bool = False

    def record(self) -> Record:
        return {
            "InstanceEventId": f"instance-event-0{self.id[:16]}",
            "Code": "instance-retirement",
            "Description": "[Canceled] " * self.is_cancelled + "The instance is running on degraded hardware",
            "NotBefore": self.start,
            "NotAfter": self.start + _WINDOW,
        }


class Ec2Statuses:
    def __init__(self, instances: Ec2Instances) -> None:
        self._instances = instances
        self._impaired_since: dict[str, datetime] = {}
        self._events: dict[str, list[ScheduledEvent]] = {}
        self._fields: Fields[Ec2Instance] = {
            "availability-zone": lambda instance: instance.zone,
            "event.code": lambda instance: [event["Code"] for event in self._event_records(instance)],
            "instance-state-name": lambda instance: instance.state,
            "instance-status.status": self._status,
            "system-status.status": self._status,
        }

    def fail(self, instance_id: str, since: datetime) -> None:
        """The host is dead, which fails the instance's own check too."""
        self._impaired_since.setdefault(instance_id, since.replace(microsecond=0))

    def schedule(self, instance_id: str, start: datetime) -> ScheduledEvent:
        event = ScheduledEvent(uuid.uuid4().hex, start.replace(microsecond=0))
        self._events.setdefault(instance_id, []).append(event)
        return event

    def recover(self, instance_id: str) -> list[ScheduledEvent]:
        """Return the events that this cancels. They stay listed."""
        self._impaired_since.pop(instance_id, None)
        events = self._events.get(instance_id, [])
        cancelled = [event for event in events if not event.is_cancelled]
        events[:] = [replace(event, is_cancelled=True) for event in events]
        return cancelled

    @action
    def describe_instance_status(self, params: Record) -> Record:
        ids = params.get("InstanceIds", [])
        if ids and "MaxResults" in params:
            raise AwsError("InvalidParameterCombination", "MaxResults cannot be used with instance ids.")
        if len(ids) > _MOST_IDS:
            raise AwsError("InvalidParameterValue", f"A call takes at most {_MOST_IDS} instance ids.")
        matches, takes_all = matcher(params, self._fields), params.get("IncludeAllInstances")
        found = [
            instance
            for instance in self._instances.shown(ids)
            if (takes_all or instance.state == "running") and matches(instance)
        ]
        return paged("InstanceStatuses", found, params, page_size(params, 1000), self._record)

    def _status(self, instance: Ec2Instance) -> str:
        if instance.state != "running":
            return "not-applicable"
        return "impaired" if instance.id in self._impaired_since else "ok"

    def _event_records(self, instance: Ec2Instance) -> list[Record]:
        return [event.record() for event in self._events.get(instance.id, ())]

    def _record(self, instance: Ec2Instance) -> Record:
        check: Record = {"Status": self._status(instance)}
        if check["Status"] == "impaired":
            since = self._impaired_since[instance.id]
            check["Details"] = [{"Name": "reachability", "Status": "failed", "ImpairedSince": since}]
        elif check["Status"] == "ok":
            check["Details"] = [{"Name": "reachability", "Status": "passed"}]
        events = self._event_records(instance)
        return {
            "InstanceId": instance.id,
            "AvailabilityZone": instance.zone,
            "AvailabilityZoneId": seed.ZONE_IDS[instance.zone],
            "InstanceState": state_record(instance.state),
            "InstanceStatus": check,
            "SystemStatus": check,
        } | ({"Events": events} if events else {})

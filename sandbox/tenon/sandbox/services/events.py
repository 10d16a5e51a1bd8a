"""The events that EventBridge would put on the interruption queue."""

import uuid
from collections.abc import Callable
from datetime import UTC, timedelta
from email.utils import format_datetime

import orjson

from tenon.sandbox import seed
from tenon.sandbox.ec2.statuses import ScheduledEvent
from tenon.sandbox.service import Record, TimeSource


class EventBridge:
    def __init__(self, clock: TimeSource, deliver: Callable[[str], None]) -> None:
        self._clock = clock
        self._deliver = deliver

    def spot_warning(self, instance_id: str, sns: bool) -> str:
        detail = {"instance-action": "terminate"}
        return self._from_ec2("EC2 Spot Instance Interruption Warning", instance_id, detail, sns)

    def reservation_warning(self, instance_id: str, sns: bool) -> str:
        due = self._clock.now() + timedelta(minutes=2)
        detail = {"instance-action": "terminate", "instance-termination-time": f"{due:%Y-%m-%dT%H:%M:%SZ}"}
        return self._from_ec2(
            "EC2 Capacity Reservation Instance Interruption Warning", instance_id, detail, sns
        )

    def rebalance(self, instance_id: str, sns: bool) -> str:
        return self._from_ec2("EC2 Instance Rebalance Recommendation", instance_id, {}, sns)

    def state_change(self, instance_id: str, state: str, sns: bool = False) -> str:
        return self._from_ec2("EC2 Instance State-change Notification", instance_id, {"state": state}, sns)

    def scheduled_change(
        self, instance_id: str, event: ScheduledEvent, sns: bool, status: str = "upcoming"
    ) -> str:
        code = "AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED"
        detail = {
            "eventArn": f"arn:aws:health:{seed.REGION}::event/EC2/{code}/{code}_{uuid.UUID(event.id)}",
            "service": "EC2",
            "eventTypeCode": code,
            "eventTypeCategory": "scheduledChange",
            "eventRegion": seed.REGION,
            "statusCode": status,
            "startTime": format_datetime(event.start.astimezone(UTC), usegmt=True),
            "affectedEntities": [{"entityValue": instance_id}],
            "page": "1",
            "totalPages": "1",
        }
        return self._put("aws.health", "AWS Health Event", instance_id, detail, sns)

    def _from_ec2(self, detail_type: str, instance_id: str, detail: Record, sns: bool) -> str:
        arn = f"arn:aws:ec2:{seed.REGION}:{seed.ACCOUNT}:instance/{instance_id}"
        return self._put("aws.ec2", detail_type, arn, {"instance-id": instance_id} | detail, sns)

    def _put(self, source: str, detail_type: str, resource: str, detail: Record, sns: bool) -> str:
        event_id = str(uuid.uuid4())
        event = {
            "version": "0",
            "id": event_id,
            "source": source,
            "detail-type": detail_type,
            "account": seed.ACCOUNT,
            "time": f"{self._clock.now():%Y-%m-%dT%H:%M:%SZ}",
            "region": seed.REGION,
            "resources": [resource],
            "detail": detail,
        }
        body = orjson.dumps(event).decode()
        if sns:
            topic = f"arn:aws:sns:{seed.REGION}:{seed.ACCOUNT}:{seed.QUEUE}"
            body = orjson.dumps({"Type": "Notification", "TopicArn": topic, "Message": body}).decode()
        self._deliver(body)
        return event_id

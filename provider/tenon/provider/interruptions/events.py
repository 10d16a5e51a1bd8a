"""Reads EventBridge's events, bare or wrapped by SNS."""

import re
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any

import orjson

from tenon.model.errors import InvalidInput
from tenon.model.interruptions import InterruptionKind, Notice
from tenon.provider.interruptions import keys

SPOT_NOTICE = timedelta(minutes=2)

_INSTANCE_ID = re.compile(r"i-[0-9a-f]{8,32}")
_WORD = re.compile(r"[\w-]{1,100}", re.ASCII)
_YEARS = range(1970, 9000)
_STATES = {
    "stopping": keys.STOP,
    "stopped": keys.STOP,
    "shutting-down": keys.TERMINATION,
    "terminated": keys.TERMINATION,
}

Fields = dict[str, Any]


def read_notices(body: str, sent_at: datetime) -> list[Notice]:
    """Empty for an event that needs no action. `sent_at` stands in for a time that cannot be read."""
    event = _decoded(body, "body")
    if event.get("Type") == "Notification":
        event = _decoded(event.get("Message"), "Message")
    source, title, detail = event.get("source"), event.get("detail-type"), event.get("detail")
    if not (isinstance(source, str) and isinstance(title, str) and isinstance(detail, dict)):
        raise InvalidInput("is not an event with a source, a detail-type and a detail", field="body")
    raised_at = _time(event.get("time")) or sent_at
    match source, title:
        case "aws.ec2", "EC2 Spot Instance Interruption Warning":
            kind, action = InterruptionKind.SPOT_INTERRUPTION, _word(detail.get("instance-action"))
            return [Notice(_instance(detail), kind, kind.value, raised_at, raised_at + SPOT_NOTICE, action)]
        case "aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning":
            kind, deadline = (
                InterruptionKind.RESERVATION_ENDING,
                _time(detail.get("instance-termination-time")),
            )
            deadline, action = deadline or raised_at + SPOT_NOTICE, _word(detail.get("instance-action"))
            return [Notice(_instance(detail), kind, keys.RECLAIM, raised_at, deadline, action)]
        case "aws.ec2", "EC2 Instance Rebalance Recommendation":
            kind = InterruptionKind.REBALANCE_RECOMMENDATION
            return [Notice(_instance(detail), kind, kind.value, raised_at)]
        case "aws.ec2", "EC2 Instance State-change Notification":
            if key := _STATES.get(state := _word(detail.get("state"))):
                return [
                    Notice(_instance(detail), InterruptionKind.STATE_CHANGE, key, raised_at, raised_at, state)
                ]
        case "aws.health", "AWS Health Event":
            if (detail.get("service"), detail.get("eventTypeCategory")) == ("EC2", "scheduledChange"):
                return _scheduled(detail, raised_at)
    return []


def _scheduled(detail: Fields, raised_at: datetime) -> list[Notice]:
    entities = detail.get("affectedEntities") or []
    if not isinstance(entities, list):
        raise InvalidInput("must be a list", field="detail.affectedEntities")
    # An entity may be a volume or a host, and may be given by its ARN.
    resolved = {
        name: entity.get("status") == "RESOLVED"
        for entity in entities
        if isinstance(entity, dict) and isinstance(value := entity.get("entityValue"), str)
        if _INSTANCE_ID.fullmatch(name := value.rpartition("/")[2])
    }
    if not resolved:
        return []
    if not (start := _time(detail.get("startTime"))):
        raise InvalidInput("is not a time", field="detail.startTime")
    code, arn = _word(detail.get("eventTypeCode")), detail.get("eventArn")
    key, closed = (
        keys.scheduled(arn if isinstance(arn, str) else code, start),
        detail.get("statusCode") == "closed",
    )
    return [
        Notice(name, InterruptionKind.SCHEDULED_CHANGE, key, raised_at, start, code, closed or done)
        for name, done in resolved.items()
    ]


def _decoded(text: object, field: str) -> Fields:
    try:
        value = orjson.loads(text) if isinstance(text, str) else None
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise InvalidInput("is not a JSON object", field=field)
    return value


def _instance(detail: Fields) -> str:
    value = detail.get("instance-id")
    if not (isinstance(value, str) and _INSTANCE_ID.fullmatch(value)):
        raise InvalidInput("is not an instance id", field="detail.instance-id")
    return value


def _word(value: object) -> str:
    return value if isinstance(value, str) and _WORD.fullmatch(value) else ""


def _time(value: object) -> datetime | None:
    """The envelope writes RFC 3339, and Health `Sat, 05 Jun 2016 15:10:09 GMT`."""
    if isinstance(value, str):
        for parse in (datetime.fromisoformat, parsedate_to_datetime):
            try:
                moment = parse(value[:64])
            except (ValueError, OverflowError, IndexError):
                continue
            if moment.year in _YEARS:
                return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None

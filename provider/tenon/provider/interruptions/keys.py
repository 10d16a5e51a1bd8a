"""The part of an interruption's id that follows the instance's. Callers and marks store it."""

import hashlib
import re
from datetime import UTC, datetime

from tenon.model.interruptions import InterruptionKind

STOP = f"{InterruptionKind.STATE_CHANGE}:stop"
TERMINATION = f"{InterruptionKind.STATE_CHANGE}:termination"
STATUS_CHECK = InterruptionKind.STATUS_CHECK_FAILED.value
RECLAIM = f"{InterruptionKind.RESERVATION_ENDING}:reclaim"
BLOCK_END = f"{InterruptionKind.RESERVATION_ENDING}:block"
# How the keys of the scheduled events that EC2 lists begin.
LISTED_EVENT = f"{InterruptionKind.SCHEDULED_CHANGE}:00000000:"

_SCHEDULED = re.compile(rf"{InterruptionKind.SCHEDULED_CHANGE}:[0-9a-f]{{8}}:([0-9]{{8}}T[0-9]{{6}}Z)")


def scheduled(event_arn: str, start: datetime) -> str:
    digest = hashlib.sha256(event_arn.encode(errors="replace")).hexdigest()[:8]
    return f"{InterruptionKind.SCHEDULED_CHANGE}:{digest}:{start.astimezone(UTC):%Y%m%dT%H%M%SZ}"


def listed_event(start: datetime) -> str:
    return f"{LISTED_EVENT}{start.astimezone(UTC):%Y%m%dT%H%M%SZ}"


def shown(key_or_id: str) -> str:
    """As callers see it. EC2 and Health share no name for an event, so its start alone tells it apart."""
    return _SCHEDULED.sub(rf"{LISTED_EVENT}\1", key_or_id)


def start_of(key: str) -> datetime | None:
    """None unless the key is a scheduled change's."""
    match = _SCHEDULED.fullmatch(key)
    try:
        return datetime.fromisoformat(match[1]) if match else None
    except ValueError:
        return None


def same_event(key: str, other: str) -> bool:
    """Whether two scheduled changes are one Health event, whose start may have moved."""
    return key.rpartition(":")[0] == other.rpartition(":")[0]

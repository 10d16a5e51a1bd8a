"""Writes acknowledgements onto their instances, so that they outlive the messages and the server."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import structlog

from tenon.model.errors import AwsRefused, TenonError
from tenon.model.interruptions import InterruptionKind
from tenon.provider.cloud import Cloud
from tenon.provider.interruptions import metrics
from tenon.provider.interruptions.history import History

log = structlog.get_logger()

_IDS_A_CALL = 500


def save(cloud: Cloud, histories: Mapping[str, History]) -> dict[str, History]:
    """Return those whose messages may now go. Instances with equal marks share a call."""
    groups = defaultdict(list)
    for instance_id, history in histories.items():
        groups[tuple(history.to_marks().items())].append(instance_id)
    failed: dict[str, TenonError] = {}
    for marks, ids in groups.items():
        for start in range(0, len(ids), _IDS_A_CALL):
            failed |= _write(cloud, ids[start : start + _IDS_A_CALL], dict(marks))
    if failed:
        metrics.FAILURES.labels("mark").inc()
        error = next(iter(failed.values()))
        log.warning("cannot mark acknowledgements on instances", count=len(failed), error=str(error))
    return {
        instance_id: history
        for instance_id, history in histories.items()
        if instance_id not in failed or not _must_last(cloud, instance_id, history)
    }


def _write(cloud: Cloud, ids: Sequence[str], marks: Mapping[str, str]) -> dict[str, TenonError]:
    try:
        cloud.terminator.mark(ids, marks)
    except TenonError as error:
        if not isinstance(error, AwsRefused) or len(ids) == 1:
            return dict.fromkeys(ids, error)
        # One instance that EC2 does not show fails the whole call.
        half = len(ids) // 2
        return _write(cloud, ids[:half], marks) | _write(cloud, ids[half:], marks)
    return {}


def _must_last(cloud: Cloud, instance_id: str, history: History) -> bool:
    """Whether the mark will be the only record of work still to do, and not just a guard against repeats."""
    instance = cloud.inventory.known(instance_id)
    is_ahead = bool(history.scheduled) or InterruptionKind.REBALANCE_RECOMMENDATION in history.settled
    return is_ahead and instance is not None and not instance.is_terminating

"""Writes acknowledgements onto their instances, so that they outlive the messages and the server."""

from collections import defaultdict
from collections.abc import Mapping

import structlog

from tenon.model.errors import TenonError
from tenon.model.instances import Instance
from tenon.model.interruptions import InterruptionKind
from tenon.provider.instances.inventory import Inventory
from tenon.provider.instances.termination import Terminator
from tenon.provider.interruptions import metrics
from tenon.provider.interruptions.history import History

log = structlog.get_logger()

Histories = dict[str, History]


def save(
    inventory: Inventory, terminator: Terminator, histories: Mapping[str, History]
) -> tuple[Histories, Histories]:
    """Return those that were written, and those that were not and whose messages may go all the same."""
    # Instances with equal marks share a call.
    groups = defaultdict(list)
    for instance_id, history in histories.items():
        groups[tuple(history.to_marks().items())].append(instance_id)
    failed: dict[str, TenonError] = {}
    for marks, ids in groups.items():
        failed |= terminator.try_marking(ids, dict(marks))
    if failed:
        metrics.FAILURES.labels("mark").inc()
        error = next(iter(failed.values()))
        log.warning("cannot mark acknowledgements on instances", count=len(failed), error=str(error))
    marked = {key: history for key, history in histories.items() if key not in failed}
    given_up = {key: histories[key] for key in failed if not _must_last(inventory.known(key), histories[key])}
    return marked, given_up


def _must_last(instance: Instance | None, history: History) -> bool:
    """Whether the mark will be the only record of something, and not just a guard against repeats."""
    if instance is None:
        return False
    is_ahead = bool(history.scheduled) or InterruptionKind.REBALANCE_RECOMMENDATION in history.settled
    return history.hides_any or (is_ahead and not instance.is_terminating)

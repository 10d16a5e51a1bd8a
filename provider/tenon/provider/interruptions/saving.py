"""Writes acknowledgements onto their instances, so that they outlive the messages and the server."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import structlog

from tenon.model.errors import TenonError
from tenon.model.instances import Instance
from tenon.model.interruptions import InterruptionKind
from tenon.provider.instances.inventory import Inventory
from tenon.provider.instances.termination import Terminator
from tenon.provider.interruptions import keys, metrics
from tenon.provider.interruptions.history import History
from tenon.provider.interruptions.ledger import Ledger

log = structlog.get_logger()

Histories = dict[str, History]

# EC2 allows ten CreateTags calls a second, and launches need some of them.
_SECONDS_BETWEEN_SAVES = 0.15
# With the message deleted, nothing tells of these again, and a mark only guards against a duplicate.
_SAID_ONCE = (
    InterruptionKind.SPOT_INTERRUPTION,
    InterruptionKind.SCHEDULED_CHANGE,
    keys.RECLAIM,
    keys.STOP,
    keys.TERMINATION,
)


@dataclass(frozen=True)
class Saver:
    ledger: Ledger
    inventory: Inventory
    terminator: Terminator

    def save(self, wait_seconds: float = 0.5) -> float:
        """Return the seconds until the next step."""
        if not (unsaved := self.ledger.unsaved(wait_seconds)):
            return 0
        marked, given_up = _write(self.inventory, self.terminator, unsaved)
        self.ledger.saved(marked, given_up)
        return _SECONDS_BETWEEN_SAVES if len(marked) + len(given_up) == len(unsaved) else 2


def _write(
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
    is_ahead = bool(history.scheduled) or not all(key.startswith(_SAID_ONCE) for key in history.standing)
    return history.hides_any or (is_ahead and not instance.is_terminating)

"""Tells the instances that a name's launch returned from those that an earlier attempt left."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tenon.provider.instances.records import Record


def rightful(records: Sequence[Record]) -> list[Record]:
    """The instances of the name's last fleet, and of the fleets that it added to.

    A fleet that asks for the same instances as an earlier one is sent only when that seemed empty, so the
    later one's are those that the caller was told about.
    """
    kept, missing = set(), math.inf
    for attempt, had in sorted({(record.attempt, record.had) for record in records}, reverse=True):
        if had < missing:
            kept.add(attempt)
            missing = had
    return [record for record in records if record.attempt in kept]


def surplus(records: Iterable[Record]) -> list[str]:
    """The ids of running instances that an earlier fleet launched unseen."""
    by_name = defaultdict(list)
    for record in records:
        if record.instance.name and record.count:
            by_name[record.instance.name].append(record)
    found = []
    for sharing in (namesakes for namesakes in by_name.values() if len(namesakes) > 1):
        kept = {record.instance.id for record in rightful(sharing)}
        found += [
            r.instance.id for r in sharing if r.instance.id not in kept and not r.instance.is_terminating
        ]
    return found

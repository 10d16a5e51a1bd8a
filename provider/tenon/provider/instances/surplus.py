"""Tells the instances that a name's launch returned from those that an earlier attempt left."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from tenon.provider.instances.records import Record


def rightful(records: Sequence[Record]) -> list[Record]:
    """The instances of the name's last fleet.

    A later fleet is sent only when the earlier ones seemed empty, so its instances are the ones that the
    caller was told about.
    """
    last = max((record.attempt for record in records), default=0)
    return [record for record in records if record.attempt == last]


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

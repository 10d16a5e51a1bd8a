"""This cluster's instances: EC2's listing, corrected by what Tenon knows that the listing lags behind."""

import math
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from tenon.model import deadlines
from tenon.model.clock import Clock
from tenon.model.frozen import FrozenMap
from tenon.model.instances import GROUP_MARK, NODE_CLAIM_MARK, Instance
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.filters import literal, where
from tenon.provider.instances import tags
from tenon.provider.instances.listing import Lister
from tenon.provider.instances.records import Record, Records

# EC2 lists even a terminated instance for about an hour, so one that is missing is more likely new than
# gone. Reporting it gone would make the caller launch a replacement and leak this one.
MISSING_GRACE_SECONDS = 300
_DELETED_GRACE_SECONDS = 30

# EC2 takes 200 filter values in a call, and the cluster's name is one.
_IDS_A_CALL = 199
_ORDER_OF_ENDING = {"shutting-down": 1, "terminated": 2}


@dataclass(slots=True)
class _Entry:
    record: Record
    # When EC2 last vouched for the instance.
    seen_at: float
    # When the request was sent that gave this record. An answer to an earlier one is old news.
    read_at: float
    has_run: bool


class _PinnedMark(NamedTuple):
    value: str
    # EC2's reads can go back and forth for a while. A mark that could not be written is pinned for ever.
    until: float


def _grace_seconds(instance: Instance, missing_grace: float) -> float:
    # The news of an end that Tenon did not ask for may still be on the queue, and must be known as ours.
    is_done_with = instance.state == "terminated" and instance.is_deleted
    return _DELETED_GRACE_SECONDS if is_done_with else missing_grace


class Inventory:
    """Holds terminated instances too, for as long as EC2 lists them. Reads never call AWS."""

    def __init__(
        self, clients: Clients, clock: Clock, cluster_name: str, records: Records, settle_seconds: float
    ) -> None:
        self.grace_seconds = max(MISSING_GRACE_SECONDS, 2 * settle_seconds)
        self._clock, self._lister = clock, Lister(clients, cluster_name, records)
        self._entries: dict[str, _Entry] = {}
        self._ids_by_name: dict[str, tuple[str, ...]] = {}
        # Marks that win over what EC2 lists, by instance id and key.
        self._pinned_marks: dict[str, dict[str, _PinnedMark]] = {}
        # The instances that a TerminateInstances is in flight for, if they have no mark to say so.
        self._terminating: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._listing = threading.Lock()
        # The monotonic time at which the last complete listing began.
        self.listed_since = float("-inf")
        # Rises with every change, so that readers can keep what they derive.
        self.version = 0

    def record(self, instance_id: str) -> Record | None:
        entry = self._entries.get(instance_id)
        return entry.record if entry else None

    def known(self, instance_id: str) -> Instance | None:
        record = self.record(instance_id)
        return record.instance if record else None

    def records(self) -> list[Record]:
        with self._lock:
            return [entry.record for entry in self._entries.values()]

    def live(self) -> list[Instance]:
        return [record.instance for record in self.records() if not record.instance.is_terminating]

    def named(self, name: str) -> list[Record]:
        with self._lock:
            return [self._entries[key].record for key in sorted(self._ids_by_name.get(name, ()))]

    def refresh(self, begun_after: float | None = None) -> None:
        """List every instance. Callers that give `begun_after` share any listing begun since that time."""
        with deadlines.holding(self._listing):
            if begun_after is not None and self.listed_since >= begun_after:
                return
            began = self._clock.monotonic()
            self._read()
            with self._lock:
                for entry in list(self._entries.values()):
                    if began - entry.seen_at > _grace_seconds(entry.record.instance, self.grace_seconds):
                        self._drop(entry.record.instance)
            self.listed_since = began

    def refresh_ids(self, instance_ids: list[str]) -> None:
        # By filter, since one unknown id in InstanceIds fails the whole call.
        for start in range(0, len(instance_ids), _IDS_A_CALL):
            self._read(where("instance-id", *instance_ids[start : start + _IDS_A_CALL]))

    def refresh_name(self, name: str) -> None:
        # A filter value has at most 255 characters, escapes included. Reading other names too does no harm.
        pattern = literal(name) if len(literal(name)) <= 255 else literal(name[:127]) + "*"
        self._read(where(f"tag:{tags.NAME}", pattern))

    def refresh_changing(self) -> None:
        """Follow the instances that are between two states more closely than the listing does."""
        instances = (record.instance for record in self.records())
        self.refresh_ids([found.id for found in instances if found.state in ("pending", "shutting-down")])

    def _read(self, *filters: Any) -> None:
        began = self._clock.monotonic()
        for page in self._lister.pages(*filters):
            self.add(page, read_at=began)

    def add(self, records: Iterable[Record], read_at: float = -math.inf) -> None:
        """Take in EC2's answer to a request sent at `read_at`, unless something later is already known."""
        records = list(records)
        with self._lock:
            now = self._clock.monotonic()
            for record in records:
                entry = self._entries.get(record.instance.id)
                if entry and entry.read_at > read_at:
                    entry.seen_at = now
                else:
                    self._put(self._reconciled(record, now), now, read_at)

    def _reconciled(self, record: Record, now: float) -> Record:
        """Even a later request can reach a replica of EC2's that is further behind."""
        new = record.instance
        if not (old := self.known(new.id)):
            return record
        if _ORDER_OF_ENDING.get(old.state, 0) > _ORDER_OF_ENDING.get(new.state, 0):
            record = record.changed(state=old.state)
        failure = old.launch_failure or new.launch_failure
        if self._entries[new.id].has_run:
            failure = None  # Server.InternalError also ends instances whose host has failed.
        if failure != new.launch_failure:
            record = record.changed(launch_failure=failure)
        pinned = self._pinned_marks.pop(new.id, {})
        for key in old.marks.keys() - new.marks.keys():
            pinned.setdefault(key, _PinnedMark(old.marks[key], now + self.grace_seconds))
        if NODE_CLAIM_MARK in new.marks:
            pinned.pop(GROUP_MARK, None)  # `tenon adopt` has taken it off, so its absence is no lag.
        if not (pinned := {key: mark for key, mark in pinned.items() if mark.until > now}):
            return record
        self._pinned_marks[new.id] = pinned
        marks = {**new.marks, **{key: mark.value for key, mark in pinned.items()}}
        return record if marks == new.marks else record.changed(marks=FrozenMap(marks))

    def set_state(self, instance_id: str, state: str) -> None:
        with self._lock:
            if not (entry := self._entries.get(instance_id)):
                return
            if _ORDER_OF_ENDING.get(state, 0) >= _ORDER_OF_ENDING.get(entry.record.instance.state, 0):
                self._put(entry.record.changed(state=state), entry.seen_at, entry.read_at)

    def set_marks(self, instance_id: str, marks: Mapping[str, str], *, is_written: bool = True) -> None:
        with self._lock:
            if entry := self._entries.get(instance_id):
                until = self._clock.monotonic() + self.grace_seconds if is_written else math.inf
                pinned = self._pinned_marks.setdefault(instance_id, {})
                pinned.update((key, _PinnedMark(value, until)) for key, value in marks.items())
                merged = FrozenMap({**entry.record.instance.marks, **marks})
                self._put(entry.record.changed(marks=merged), entry.seen_at, entry.read_at)

    def is_marked(self, instance_id: str, key: str) -> bool:
        """Whether the instance has the mark in EC2, and not just in memory."""
        with self._lock:
            instance, pinned = self.known(instance_id), self._pinned_marks.get(instance_id, {}).get(key)
            return bool(instance and key in instance.marks) and not (pinned and pinned.until == math.inf)

    @contextmanager
    def terminating(self, instance_ids: Collection[str]) -> Iterator[None]:
        """The event of a termination can arrive before the answer to the request."""
        with self._lock:
            self._terminating += Counter(instance_ids)
        try:
            yield
        finally:
            with self._lock:
                self._terminating -= Counter(instance_ids)

    def was_ended_by_tenon(self, instance_id: str) -> bool:
        with self._lock:
            instance = self.known(instance_id)
            return instance_id in self._terminating or bool(instance and instance.is_deleted)

    def _put(self, record: Record, seen_at: float, read_at: float) -> None:
        instance, entry = record.instance, self._entries.get(record.instance.id)
        if entry and (entry.record is record or entry.record == record):
            # The lister keeps the new one for the next listing, so the old one would be a second copy.
            entry.record, entry.seen_at, entry.read_at = record, seen_at, read_at
            return
        if entry and entry.record.instance.name != instance.name:
            self._drop(entry.record.instance)
        if instance.id not in self._entries:
            self._ids_by_name[instance.name] = (*self._ids_by_name.get(instance.name, ()), instance.id)
        has_run = instance.state == "running" or bool(entry and entry.has_run)
        self._entries[instance.id] = _Entry(record, seen_at, read_at, has_run)
        self.version += 1

    def _drop(self, instance: Instance) -> None:
        del self._entries[instance.id]
        self._pinned_marks.pop(instance.id, None)
        if others := tuple(key for key in self._ids_by_name.pop(instance.name) if key != instance.id):
            self._ids_by_name[instance.name] = others
        self.version += 1

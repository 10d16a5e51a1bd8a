"""This cluster's instances: EC2's listing, corrected by what Tenon knows that the listing lags behind."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tenon.model.clock import Clock
from tenon.model.frozen import FrozenMap
from tenon.model.instances import DELETED_MARK, Instance
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.errors import calling
from tenon.provider.aws.filters import literal, tag_map, where
from tenon.provider.instances import tags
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


def _grace_seconds(instance: Instance) -> int:
    # The news of an end that Tenon did not ask for may still be on the queue, and must be known as ours.
    is_done_with = instance.state == "terminated" and DELETED_MARK in instance.marks
    return _DELETED_GRACE_SECONDS if is_done_with else MISSING_GRACE_SECONDS


class Inventory:
    """Holds terminated instances too, for as long as EC2 lists them. Reads never call AWS."""

    def __init__(self, clients: Clients, clock: Clock, cluster_name: str, records: Records) -> None:
        self._clients, self._clock, self._cluster_name, self._records = clients, clock, cluster_name, records
        self._entries: dict[str, _Entry] = {}
        self._ids_by_name: dict[str, tuple[str, ...]] = {}
        # Marks that Tenon has written and EC2 has not yet shown, by instance id.
        self._unshown_marks: dict[str, dict[str, str]] = {}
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
            return [self._entries[each].record for each in sorted(self._ids_by_name.get(name, ()))]

    def refresh(self, begun_after: float | None = None) -> None:
        """List every instance. Callers that give `begun_after` share any listing begun since that time."""
        with self._listing:
            if begun_after is not None and self.listed_since >= begun_after:
                return
            began = self._clock.monotonic()
            self._read()
            with self._lock:
                for entry in list(self._entries.values()):
                    if began - entry.seen_at > _grace_seconds(entry.record.instance):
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
        self.refresh_ids([each.id for each in instances if each.state in ("pending", "shutting-down")])

    def _read(self, *filters: Any) -> None:
        with calling("ec2:DescribeInstances"):
            pages = self._clients.ec2.get_paginator("describe_instances").paginate(
                Filters=[where(f"tag:{tags.CLUSTER}", self._cluster_name), *filters],
                # Parsed pages are large, so small ones keep the process small.
                PaginationConfig={"PageSize": 100},
            )
            for page in pages:
                self.add(
                    self._records.from_api(raw)
                    for reservation in page["Reservations"]
                    for raw in reservation["Instances"]
                    if tags.is_owned(tag_map(raw.get("Tags", ())), self._cluster_name)
                )

    def add(self, records: Iterable[Record]) -> None:
        """Take in what EC2 has said, unless something later is already known."""
        records = list(records)
        with self._lock:
            now = self._clock.monotonic()
            for record in records:
                self._put(self._reconciled(record), now)

    def _reconciled(self, record: Record) -> Record:
        new, old = record.instance, self.known(record.instance.id)
        if old and _ORDER_OF_ENDING.get(old.state, 0) > _ORDER_OF_ENDING.get(new.state, 0):
            record = record.changed(state=old.state)
        unshown = self._unshown_marks.get(new.id, {})
        if unshown.items() <= new.marks.items():
            self._unshown_marks.pop(new.id, None)
            return record
        return record.changed(marks=FrozenMap({**new.marks, **unshown}))

    def set_state(self, instance_id: str, state: str) -> None:
        with self._lock:
            entry = self._entries.get(instance_id)
            if entry and _ORDER_OF_ENDING.get(state, 0) >= _ORDER_OF_ENDING.get(
                entry.record.instance.state, 0
            ):
                self._put(entry.record.changed(state=state), entry.seen_at)

    def set_marks(self, instance_id: str, marks: Mapping[str, str]) -> None:
        with self._lock:
            if entry := self._entries.get(instance_id):
                self._unshown_marks.setdefault(instance_id, {}).update(marks)
                merged = FrozenMap({**entry.record.instance.marks, **marks})
                self._put(entry.record.changed(marks=merged), entry.seen_at)

    def _put(self, record: Record, seen_at: float) -> None:
        instance, old = record.instance, self.record(record.instance.id)
        if record == old:
            # Keeping the old objects lets a listing's pages be freed whole.
            self._entries[instance.id].seen_at = seen_at
            return
        if old and old.instance.name != instance.name:
            self._drop(old.instance)
        if instance.id not in self._entries:
            self._ids_by_name[instance.name] = (*self._ids_by_name.get(instance.name, ()), instance.id)
        self._entries[instance.id] = _Entry(record, seen_at)
        self.version += 1

    def _drop(self, instance: Instance) -> None:
        del self._entries[instance.id]
        self._unshown_marks.pop(instance.id, None)
        if others := tuple(each for each in self._ids_by_name.pop(instance.name) if each != instance.id):
            self._ids_by_name[instance.name] = others
        self.version += 1

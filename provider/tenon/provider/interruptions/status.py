"""Failed status checks and scheduled events, from DescribeInstanceStatus."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

import structlog

from tenon.model.clock import Clock
from tenon.model.interruptions import InterruptionKind, Notice
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.filters import where
from tenon.provider.aws.optional import OptionalRead
from tenon.provider.instances.inventory import Inventory
from tenon.provider.interruptions import keys
from tenon.provider.interruptions.ledger import Ledger
from tenon.provider.zonal_shifts import ZonalShifts

log = structlog.get_logger()

ACTION, LOSS = "ec2:DescribeInstanceStatus", "failed status checks go unnoticed"

# A reboot fails the checks too, for less long.
_TOLERATED = timedelta(seconds=120)
# One bad host can take this many of a small cluster's instances.
_NEVER_MANY = 2
_CHECKS = {"instance-status": "InstanceStatus", "system-status": "SystemStatus"}
_EVENT_CODES = (
    "instance-reboot",
    "system-reboot",
    "system-maintenance",
    "instance-retirement",
    "instance-stop",
)
# EC2 lists such an event for up to a week more.
_OVER = ("[completed]", "[canceled]", "[cancelled]")

# By the name of each check that fails, since when.
_Failures = dict[str, datetime]


class StatusChecks:
    """EC2 does the filtering, so a poll is three calls however many instances are healthy."""

    def __init__(
        self,
        clients: Clients,
        clock: Clock,
        inventory: Inventory,
        ledger: Ledger,
        shifts: ZonalShifts,
        most_percent: float,
    ) -> None:
        self._clients, self._clock, self._inventory, self._ledger = clients, clock, inventory, ledger
        self._shifts, self._most_percent = shifts, most_percent
        self._read = OptionalRead(clock, ACTION, LOSS)
        self._failing: Mapping[str, _Failures] = {}
        self._is_holding = False

    @property
    def is_denied(self) -> bool:
        return self._read.is_denied

    def poll(self) -> None:
        """A poll that fails changes nothing."""
        if (answer := self._read(lambda: (self._failures(), list(self._events())))) is None:
            return
        self._failing, events = answer
        self._ledger.reconcile(keys.STATUS_CHECK, list(self._failed()))
        self._ledger.reconcile(keys.LISTED_EVENT, events)

    def _failures(self) -> dict[str, _Failures]:
        found: dict[str, _Failures] = defaultdict(dict)
        # Filters of different names must all hold, so each check needs a call of its own.
        for check, field in _CHECKS.items():
            for raw in self._statuses(f"{check}.status", "impaired"):
                instance_id, status = raw["InstanceId"], raw.get(field, {})
                if status.get("Status") == "impaired":
                    first_seen = self._failing.get(instance_id, {}).get(check) or self._clock.now()
                    times = (detail.get("ImpairedSince") for detail in status.get("Details", ()))
                    found[instance_id][check] = min(filter(None, times), default=first_seen)
        return found

    def _events(self) -> Iterator[Notice]:
        now = self._clock.now()
        for raw in self._statuses("event.code", *_EVENT_CODES):
            for event in raw.get("Events", ()):
                if start := event.get("NotBefore"):
                    is_over = event.get("Description", "").lower().startswith(_OVER)
                    kind, key = InterruptionKind.SCHEDULED_CHANGE, keys.listed_event(start)
                    yield Notice(raw["InstanceId"], kind, key, now, start, event.get("Code", ""), is_over)

    def _statuses(self, name: str, *values: str) -> Iterator[Any]:
        pages = self._clients.ec2.get_paginator("describe_instance_status").paginate(
            Filters=[where(name, *values)], PaginationConfig={"PageSize": 1000}
        )
        return (raw for page in pages for raw in page.get("InstanceStatuses", ()))

    def _failed(self) -> Iterator[Notice]:
        live = [instance for instance in self._inventory.live() if not instance.is_deleted]
        failing = [instance for instance in live if instance.id in self._failing]
        # Those in a shifted zone are held whatever their number, and do not hold the other zones' up.
        shifted = self._shifts.zones
        too_many = self._objection(
            sum(own.zone not in shifted for own in failing), sum(own.zone not in shifted for own in live)
        )
        for instance in failing:
            checks = self._failing[instance.id]
            since = min(checks.values())
            if self._clock.now() >= since + _TOLERATED:
                yield Notice(
                    instance.id,
                    InterruptionKind.STATUS_CHECK_FAILED,
                    keys.STATUS_CHECK,
                    raised_at=since,
                    deadline=since + _TOLERATED,
                    detail=",".join(checks),
                    held_because=f"a zonal shift has closed {instance.zone}"
                    if instance.zone in shifted
                    else too_many,
                )

    def _objection(self, failing: int, total: int) -> str:
        """So many point to a zone, an image or the checks themselves, and replacing them all would harm.

        Failures that are too young to report count too, or the first of a wave would get through.
        """
        most = max(_NEVER_MANY, math.ceil(total * self._most_percent / 100))
        is_many = failing > most
        if is_many and not self._is_holding:
            log.warning("holding back: too many instances fail status checks", failing=failing, of=total)
        elif self._is_holding and not is_many:
            log.info("no longer holding failed status checks back", failing=failing, of=total)
        self._is_holding = is_many
        return f"{failing} of {total} instances fail status checks, which is over {most}" if is_many else ""

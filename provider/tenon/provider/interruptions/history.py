"""What has been acknowledged on one instance, in the form that its marks keep it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from tenon.model.interruptions import InterruptionKind, Notice
from tenon.provider.interruptions import keys

ACKNOWLEDGED = "acknowledged"
SCHEDULED_CHANGE = "scheduled-change"

# `stopped` follows `stopping`, and clocks differ, so an event this soon after is still the same one.
_ECHO_SECONDS = 300
_LONGEST_VALUE = 256
# Before a key: a caller has acknowledged it, while the disruption controller has yet to.
_HIDDEN = "seen:"
_MOST_SCHEDULED = 5
_ENTRY = re.compile(r"([\w:-]+)@([0-9]{1,12})", re.ASCII)


@dataclass(frozen=True, slots=True)
class History:
    # By key, in Unix time: events raised before then are dealt with.
    settled: Mapping[str, int] = field(default_factory=dict)
    # The keys of the acknowledged scheduled changes that AWS has not closed.
    scheduled: frozenset[str] = frozenset()

    @classmethod
    def from_marks(cls, marks: Mapping[str, str]) -> "History":
        """Whatever cannot be read is left out."""
        if ACKNOWLEDGED not in marks and SCHEDULED_CHANGE not in marks:
            return NO_HISTORY
        entries = map(_ENTRY.fullmatch, marks.get(ACKNOWLEDGED, "").split())
        return cls(
            {entry[1]: int(entry[2]) for entry in entries if entry},
            frozenset(filter(keys.start_of, marks.get(SCHEDULED_CHANGE, "").split())),
        )

    def to_marks(self) -> dict[str, str]:
        latest_first = sorted(self.settled.items(), key=lambda entry: (-entry[1], entry[0]))
        entries = [f"{key}@{until}" for key, until in latest_first]
        # Scheduled changes give way first: the other kinds are few, and say that the pool was warned about.
        entries.sort(key=lambda entry: InterruptionKind.SCHEDULED_CHANGE in entry)
        while len(" ".join(entries)) > _LONGEST_VALUE:
            entries.pop()
        marks = {ACKNOWLEDGED: " ".join(entries)}
        if self.scheduled or any(map(keys.start_of, self.settled)):
            soonest = sorted(self.scheduled, key=lambda key: key.rpartition(":")[::-1])[:_MOST_SCHEDULED]
            marks[SCHEDULED_CHANGE] = " ".join(soonest)
        return marks

    def covers(self, notice: Notice) -> bool:
        if notice.key in self.scheduled:
            return True  # Health sends reminders.
        return notice.raised_at.timestamp() < self.settled.get(notice.key, 0)

    def acknowledging(self, notice: Notice, now: datetime) -> "History":
        until = int(max(now, notice.raised_at).timestamp()) + _ECHO_SECONDS
        is_scheduled = notice.kind is InterruptionKind.SCHEDULED_CHANGE
        scheduled = self.scheduled | {notice.key} if is_scheduled else self.scheduled
        settled = {key: time for key, time in self.settled.items() if key != _HIDDEN + notice.key}
        return History(settled | {notice.key: until}, scheduled)

    def hiding(self, notice: Notice, now: datetime) -> "History":
        until = int(max(now, notice.raised_at).timestamp()) + _ECHO_SECONDS
        return History({**self.settled, _HIDDEN + notice.key: until}, self.scheduled)

    def hides(self, notice: Notice) -> bool:
        wanted, raised_at = _HIDDEN + keys.shown(notice.key), notice.raised_at.timestamp()
        return any(raised_at < until for key, until in self.settled.items() if keys.shown(key) == wanted)

    @property
    def hides_any(self) -> bool:
        return any(key.startswith(_HIDDEN) for key in self.settled)

    def withdrawing(self, key: str, moment: datetime) -> "History":
        until = max(int(moment.timestamp()), self.settled.get(key, 0))
        return History({**self.settled, key: until}, self.scheduled - {key})

    @property
    def standing(self) -> frozenset[str]:
        """The keys of all that has been acknowledged, by anyone, and not forgotten."""
        return self.scheduled.union(key.removeprefix(_HIDDEN) for key, until in self.settled.items() if until)

    def forgetting(self, key: str) -> "History":
        """The same news would then be new. The entry stays, so that the marks that held it are rewritten."""
        settled = {own: until for own, until in self.settled.items() if own != _HIDDEN + key}
        return History(settled | {key: 0}, self.scheduled - {key})

    def acknowledged_at(self, key: str) -> float | None:
        return self.settled[key] - _ECHO_SECONDS if key in self.settled else None


NO_HISTORY = History()

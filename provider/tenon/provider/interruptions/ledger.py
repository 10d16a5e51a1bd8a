"""Which interruptions are outstanding. It makes no request; the poller and the polled sources do."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import structlog

from tenon.model import deadlines
from tenon.model.clock import Clock
from tenon.model.errors import InvalidInput
from tenon.model.instances import Instance
from tenon.model.interruptions import Interruption, InterruptionKind, Notice
from tenon.provider.catalog.unavailable import UnavailableOfferings
from tenon.provider.instances.inventory import Inventory
from tenon.provider.interruptions import keys, metrics
from tenon.provider.interruptions.events import read_notices
from tenon.provider.interruptions.history import History
from tenon.provider.interruptions.holds import Holds
from tenon.provider.interruptions.queue import Message
from tenon.provider.interruptions.summary import InterruptionSummary, summarize

log = structlog.get_logger()

Listener = Callable[[Sequence[Interruption]], None]

_OUTCOMES = ("reported", "duplicate", "closed", "own_termination", "foreign", "ignored", "malformed")
_COUNTS = {outcome: metrics.EVENTS.labels(outcome) for outcome in _OUTCOMES}
_REPORTED = {kind: metrics.REPORTED.labels(kind.value) for kind in InterruptionKind}


class Ledger:
    def __init__(
        self, clock: Clock, inventory: Inventory, unavailable: UnavailableOfferings, settle_seconds: float
    ) -> None:
        self._clock, self._inventory, self._unavailable = clock, inventory, unavailable
        self.settle_seconds, self.holds = settle_seconds, Holds(clock)
        # By id, oldest first, and again by instance and key.
        self._pending: dict[str, Interruption] = {}
        self._pending_of: dict[str, dict[str, Notice]] = {}
        # What polled sources hold back, by instance and key.
        self._held: dict[str, dict[str, Interruption]] = {}
        # Instances that are not in the inventory: when a listing may begin that would show each, and why.
        self._unknown: dict[str, tuple[float, list[Notice]]] = {}
        # These are later than the instances' marks.
        self._histories: dict[str, History] = {}
        # By instance, the ids whose messages wait for its history to be written.
        self._unsaved: dict[str, set[str]] = {}
        # Acknowledged without a mark, so that only the deletion of their messages records it.
        self._unmarked: set[str] = set()
        self._listeners: list[Listener] = []
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return len(self._pending)

    def pending(self) -> list[Interruption]:
        """Oldest first, and each once, however many sources have told of it."""
        with self._changed:
            first: dict[str, Interruption] = {}
            for interruption_id, interruption in self._pending.items():
                is_scheduled = interruption.notice.kind is InterruptionKind.SCHEDULED_CHANGE
                first.setdefault(
                    keys.shown(interruption_id) if is_scheduled else interruption_id, interruption
                )
            return list(first.values())

    def held(self) -> list[Interruption]:
        with self._changed:
            return [interruption for own in self._held.values() for interruption in own.values()]

    def is_hidden(self, interruption: Interruption) -> bool:
        with self._changed:
            return self._history(interruption.instance).hides(interruption.notice)

    def summary(self, instance: Instance) -> InterruptionSummary:
        with self._changed:
            pending, history = list(self._pending_of.get(instance.id, {}).values()), self._history(instance)
            held = [interruption.notice for interruption in self._held.get(instance.id, {}).values()]
        return summarize(instance, pending, history, held)

    def subscribe(self, listener: Listener) -> None:
        """Tell `listener`, which must not block, of each new interruption."""
        with self._changed:
            self._listeners.append(listener)

    @contextmanager
    def following(self, listener: Listener) -> Iterator[None]:
        """Tells `listener`, which must not block, of all that is pending and then of each new one."""
        with self._changed:
            self._listeners.append(listener)
            listener(self.pending())
        try:
            yield
        finally:
            with self._changed:
                self._listeners.remove(listener)

    def take(self, messages: Sequence[Message]) -> None:
        read = [(message, _notices_in(message)) for message in messages]
        with self._changed:
            now, monotonic, ours = self._clock.now(), self._clock.monotonic(), []
            for message, notices in read:
                self.holds.add(message, [notice.id for notice in notices])
                for notice in notices:
                    if instance := self._inventory.known(notice.instance_id):
                        ours.append(Interruption(notice, instance))
                    else:
                        age = min(max(0, (now - message.sent_at).total_seconds()), self.settle_seconds)
                        _, earlier = self._unknown.get(notice.instance_id, (0, []))
                        due = monotonic + self.settle_seconds - age
                        self._unknown[notice.instance_id] = (due, [*earlier, notice])
            self._admit(ours)

    def reconcile(self, prefix: str, notices: Iterable[Notice]) -> None:
        """Take a polled source's whole answer: all the notices that now hold whose keys start with `prefix`.

        One that is left out is withdrawn, acknowledged or not, and is new if it comes back. A notice's
        `raised_at` must be the same in each answer. Those about other clusters' instances are ignored.
        """
        instances = {instance.id: instance for instance in self._inventory.live()}
        ours = [Interruption(n, instances[n.instance_id]) for n in notices if n.instance_id in instances]
        with self._changed:
            current = {found.notice.id: found for found in ours if not found.notice.closed}
            for instance_id, pending in list(self._pending_of.items()):
                for key in [key for key in pending if key.startswith(prefix)]:
                    found = current.get(f"{instance_id}:{key}")
                    if found is None or found.notice.held_because:
                        self._drop(instance_id, key)
            for instance in instances.values():
                for key in self._history(instance).standing:
                    if key.startswith(prefix) and f"{instance.id}:{key}" not in current:
                        self._settle(instance.id, key, self._history(instance).forgetting(key))
            for found in ours:
                if found.notice.id not in current:
                    self._close_twins(found.notice, found.instance)
            news = [
                found
                for found in current.values()
                if found.notice.id not in self._pending
                and not self._history(found.instance).covers(found.notice)
            ]
            self._hold(prefix, [found for found in news if found.notice.held_because])
            self._admit([found for found in news if not found.notice.held_because], is_polled=True)

    def _hold(self, prefix: str, interruptions: Iterable[Interruption]) -> None:
        others = [found for found in self.held() if not found.notice.key.startswith(prefix)]
        self._held = {}
        for found in (*others, *interruptions):
            self._held.setdefault(found.instance.id, {})[found.notice.key] = found

    def _close_twins(self, notice: Notice, instance: Instance) -> None:
        """EC2 lists the event as over, so what Health said of it no longer counts either."""
        for key in {*self._pending_of.get(instance.id, ()), *self._history(instance).scheduled}:
            if keys.shown(key) == notice.key:
                _COUNTS["closed"].inc()
                self._settle(instance.id, key, self._history(instance).withdrawing(key, notice.raised_at))

    def unknown_spot_instances(self) -> list[str]:
        """The instances outside the inventory that EC2 is about to take back. Newest last."""
        with self._changed:
            unknown = self._unknown.items()
            return [
                key for key, (_, notices) in unknown if any(notice.kind.warns_of_pool for notice in notices)
            ]

    def sort_unknown(self) -> bool:
        """Report those that have turned out to be ours, and drop the others. True if one awaits a listing."""
        with self._changed:
            listed_since, ours = self._inventory.listed_since, []
            for instance_id, (due, notices) in list(self._unknown.items()):
                if instance := self._inventory.known(instance_id):
                    ours += [Interruption(notice, instance) for notice in notices]
                elif listed_since < due:
                    continue
                else:
                    _COUNTS["foreign"].inc(len(notices))
                    for notice in notices:
                        self._release_if_done(notice.instance_id, notice.id)
                del self._unknown[instance_id]
            self._admit(ours)
            now = self._clock.monotonic()
            return any(due <= now for due, _ in self._unknown.values())

    def _admit(self, candidates: Iterable[Interruption], *, is_polled: bool = False) -> None:
        fresh, now = [], self._clock.now()
        for interruption in candidates:
            notice = interruption.notice
            outcome = self._judge(notice, interruption.instance)
            if outcome == "reported" and not self._enter(interruption):
                outcome = "duplicate"
            _COUNTS[outcome].inc()
            if outcome != "reported":
                self._release_if_done(notice.instance_id, notice.id)
                continue
            _REPORTED[notice.kind].inc()
            if not is_polled:
                metrics.LAG.observe(max(0, (now - notice.raised_at).total_seconds()))
            fresh.append(interruption)
        for pool in {new.instance.capacity_pool for new in fresh if new.notice.kind.warns_of_pool}:
            self._unavailable.mark(pool)
        for listener in self._listeners if fresh else ():
            listener(fresh)

    def _enter(self, interruption: Interruption) -> bool:
        """False if another source has told of it. It then shares that one's state, but closes alone."""
        notice, history = interruption.notice, self._history(interruption.instance)
        shown = keys.shown(notice.key)
        if shown in map(keys.shown, history.scheduled):
            self._save_later(notice.instance_id, notice.id, history.acknowledging(notice, self._clock.now()))
            return False
        pending = self._pending_of.setdefault(notice.instance_id, {})
        is_new = shown not in map(keys.shown, pending)
        self._pending[notice.id], pending[notice.key] = interruption, notice
        return is_new

    def _judge(self, notice: Notice, instance: Instance) -> str:
        if notice.closed:
            self._supersede(notice, instance)
            return "closed"
        if notice.id in self._pending or self._history(instance).covers(notice):
            return "duplicate"
        if notice.key == keys.TERMINATION and self._inventory.was_ended_by_tenon(instance.id):
            return "own_termination"
        if notice.kind is InterruptionKind.SCHEDULED_CHANGE and not notice.key.startswith(keys.LISTED_EVENT):
            pending = self._pending_of.get(instance.id, {}).values()
            if any(
                keys.same_event(other.key, notice.key) and other.raised_at > notice.raised_at
                for other in pending
            ):
                return "duplicate"  # The news that it has moved came first.
            self._supersede(notice, instance)
        return "reported"

    def _supersede(self, notice: Notice, instance: Instance) -> None:
        """Withdraw what a Health event said before it was closed or moved. A doubt leaves it standing."""
        pending, history = self._pending_of.get(instance.id, {}), self._history(instance)
        outdated = {key for key, other in pending.items() if other.raised_at < notice.raised_at}
        for key in history.scheduled:
            if notice.closed or (history.acknowledged_at(key) or 0) < notice.raised_at.timestamp():
                outdated.add(key)
        if notice.closed and notice.key not in pending:
            outdated.add(notice.key)  # The news of it may be still to come.
        for key in outdated:
            if keys.same_event(key, notice.key):
                self._settle(instance.id, key, self._history(instance).withdrawing(key, notice.raised_at))

    def acknowledge(self, ids: Iterable[str]) -> None:
        with self._changed:
            now = self._clock.now()
            for interruption in self._named(ids):
                history = self._history(interruption.instance).acknowledging(interruption.notice, now)
                self._settle(interruption.instance.id, interruption.notice.key, history)

    def acknowledge_unlisted(self) -> None:
        """Acknowledge the interruptions of instances that EC2 no longer lists."""
        unlisted = [found for found in self.pending() if not self._inventory.known(found.instance.id)]
        self.acknowledge(interruption.notice.id for interruption in unlisted)

    def hide(self, ids: Iterable[str]) -> None:
        """Keep interruptions from callers, while they stay pending for the disruption controller."""
        with self._changed:
            now = self._clock.now()
            for interruption in self._named(ids):
                history = self._history(interruption.instance).hiding(interruption.notice, now)
                self._save_later(interruption.instance.id, interruption.notice.id, history)

    def _named(self, ids: Iterable[str]) -> list[Interruption]:
        """The pending ones with these ids, from every source."""
        return [
            self._pending[notice.id]
            for wanted in dict.fromkeys(map(keys.shown, ids))
            for notice in self._pending_of.get(wanted.partition(":")[0], {}).values()
            if keys.shown(notice.id) == wanted
        ]

    def _settle(self, instance_id: str, key: str, history: History) -> None:
        self._drop(instance_id, key)
        self._save_later(instance_id, f"{instance_id}:{key}", history)

    def _drop(self, instance_id: str, key: str) -> None:
        if self._pending.pop(f"{instance_id}:{key}", None):
            del self._pending_of[instance_id][key]
            if not self._pending_of[instance_id]:
                del self._pending_of[instance_id]

    def _save_later(self, instance_id: str, interruption_id: str, history: History) -> None:
        self._histories[instance_id] = history
        self._unsaved.setdefault(instance_id, set()).add(interruption_id)
        self._changed.notify_all()

    def _history(self, instance: Instance) -> History:
        return self._histories.get(instance.id) or History.from_marks(instance.marks)

    def _release_if_done(self, instance_id: str, interruption_id: str) -> None:
        if interruption_id not in self._pending and interruption_id not in self._unsaved.get(instance_id, ()):
            self.holds.release(interruption_id)

    def unsaved(self, wait_seconds: float) -> dict[str, History]:
        with self._changed:
            self._changed.wait_for(lambda: self._unsaved, wait_seconds)
            return {instance_id: self._histories[instance_id] for instance_id in self._unsaved}

    def saved(self, marked: Mapping[str, History], given_up: Mapping[str, History]) -> None:
        """Let the messages go, unless more has been acknowledged on their instance meanwhile."""
        with self._changed:
            for instance_id, history in {**marked, **given_up}.items():
                if self._histories[instance_id] is history:
                    ids = self._unsaved.pop(instance_id)
                    if instance_id in given_up:
                        self._unmarked |= ids
                    for interruption_id in ids:
                        self._release_if_done(instance_id, interruption_id)
            self._changed.notify_all()

    def deleted(self, receipts: Mapping[str, str]) -> None:
        self.holds.deleted(receipts)
        if self._unmarked:
            with self._changed:
                self._changed.notify_all()

    def wait_until_recorded(self, ids: Iterable[str], seconds: float) -> bool:
        """Whether the acknowledgements would now outlive a crash."""
        waiting = set(ids)

        def are_recorded() -> bool:
            waiting.difference_update([key for key in waiting if self._is_recorded(key)])
            return not waiting

        with self._changed:
            return deadlines.wait_for(self._changed, are_recorded, seconds)

    def _is_recorded(self, interruption_id: str) -> bool:
        unsaved = self._unsaved.get(interruption_id.partition(":")[0], ())
        if keys.shown(interruption_id) in map(keys.shown, unsaved):
            return False
        return not (interruption_id in self._unmarked and interruption_id in self.holds)

    def prune(self) -> None:
        """Drop what is kept of instances that are gone, and bring the gauges up to date."""
        with self._changed:
            metrics.PENDING.set(len(self.pending()))
            metrics.HELD_BACK.set(len(self.held()))
            self._unmarked = {key for key in self._unmarked if key in self.holds}
            for instance_id in self._histories.keys() - self._unsaved.keys():
                if not self._inventory.known(instance_id):
                    del self._histories[instance_id]


def _notices_in(message: Message) -> list[Notice]:
    try:
        notices = read_notices(message.body, message.sent_at)
    except InvalidInput as error:
        _COUNTS["malformed"].inc()
        log.warning("deleting a malformed message", message_id=message.id, error=str(error))
        return []
    if not notices:
        _COUNTS["ignored"].inc()
    return notices

"""Which interruptions are outstanding. It calls nothing; the poller does the talking to AWS."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import structlog

from tenon.model.clock import Clock
from tenon.model.errors import InvalidInput
from tenon.model.instances import DELETED_MARK, Instance
from tenon.model.interruptions import Interruption, InterruptionKind, Notice
from tenon.provider.catalog.unavailable import UnavailableOfferings
from tenon.provider.instances.inventory import Inventory
from tenon.provider.interruptions import keys, metrics
from tenon.provider.interruptions.events import read_notices
from tenon.provider.interruptions.history import History
from tenon.provider.interruptions.holds import Holds
from tenon.provider.interruptions.queue import Message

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
        # Instances that are not in the inventory: when a listing may begin that would show each, and why.
        self._strangers: dict[str, tuple[float, list[Notice]]] = {}
        # These are later than the instances' marks.
        self._histories: dict[str, History] = {}
        # By instance, the ids whose messages wait for its history to be written.
        self._unsaved: dict[str, set[str]] = {}
        self._listeners: list[Listener] = []
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return len(self._pending)

    def pending(self) -> list[Interruption]:
        with self._changed:
            return list(self._pending.values())

    def is_pending(self, interruption_id: str) -> bool:
        return interruption_id in self._pending

    def about(self, instance: Instance) -> tuple[list[Notice], History]:
        """What is pending on the instance, and what has been acknowledged."""
        with self._changed:
            return list(self._pending_of.get(instance.id, {}).values()), self._history(instance)

    @contextmanager
    def following(self, listener: Listener) -> Iterator[None]:
        """Tells `listener`, which must not block, of all that is pending and then of each new one."""
        with self._changed:
            self._listeners.append(listener)
            listener(list(self._pending.values()))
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
                        _, earlier = self._strangers.get(notice.instance_id, (0, []))
                        due = monotonic + self.settle_seconds - age
                        self._strangers[notice.instance_id] = (due, [*earlier, notice])
            self._admit(ours)

    def sort_strangers(self) -> bool:
        """Report those that have turned out to be ours, and drop the others. True if one awaits a listing."""
        with self._changed:
            listed_since, ours = self._inventory.listed_since, []
            for instance_id, (due, notices) in list(self._strangers.items()):
                if instance := self._inventory.known(instance_id):
                    ours += [Interruption(notice, instance) for notice in notices]
                elif listed_since < due:
                    continue
                else:
                    _COUNTS["foreign"].inc(len(notices))
                    for notice in notices:
                        self._release_if_done(notice.instance_id, notice.id)
                del self._strangers[instance_id]
            self._admit(ours)
            now = self._clock.monotonic()
            return any(due <= now for due, _ in self._strangers.values())

    def _admit(self, candidates: Iterable[Interruption]) -> None:
        fresh, now = [], self._clock.now()
        for each in candidates:
            notice = each.notice
            outcome = self._judge(notice, each.instance)
            _COUNTS[outcome].inc()
            if outcome != "reported":
                self._release_if_done(notice.instance_id, notice.id)
                continue
            self._pending[notice.id] = each
            self._pending_of.setdefault(notice.instance_id, {})[notice.key] = notice
            _REPORTED[notice.kind].inc()
            metrics.LAG.observe(max(0, (now - notice.raised_at).total_seconds()))
            fresh.append(each)
        for pool in {each.instance.capacity_pool for each in fresh if each.notice.kind.warns_of_pool}:
            self._unavailable.mark(pool)
        for listener in self._listeners if fresh else ():
            listener(fresh)

    def _judge(self, notice: Notice, instance: Instance) -> str:
        if notice.closed:
            self._supersede(notice, instance)
            return "closed"
        if notice.id in self._pending or self._history(instance).covers(notice):
            return "duplicate"
        if notice.key == keys.TERMINATION and DELETED_MARK in instance.marks:
            return "own_termination"
        if notice.kind is InterruptionKind.SCHEDULED_CHANGE:
            pending = self._pending_of.get(instance.id, {}).values()
            if any(
                keys.same_event(each.key, notice.key) and each.raised_at > notice.raised_at
                for each in pending
            ):
                return "duplicate"  # The news that it has moved came first.
            self._supersede(notice, instance)
        return "reported"

    def _supersede(self, notice: Notice, instance: Instance) -> None:
        """Withdraw what a Health event said before it was closed or moved. A doubt leaves it standing."""
        pending, history = self._pending_of.get(instance.id, {}), self._history(instance)
        outdated = {key for key, each in pending.items() if each.raised_at < notice.raised_at}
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
            for each in filter(None, map(self._pending.get, ids)):
                history = self._history(each.instance).acknowledging(each.notice, now)
                self._settle(each.instance.id, each.notice.key, history)

    def _settle(self, instance_id: str, key: str, history: History) -> None:
        interruption_id = f"{instance_id}:{key}"
        if self._pending.pop(interruption_id, None):
            del self._pending_of[instance_id][key]
            if not self._pending_of[instance_id]:
                del self._pending_of[instance_id]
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

    def saved(self, histories: dict[str, History]) -> None:
        """Lets the messages go, unless more has been acknowledged on their instance meanwhile."""
        with self._changed:
            for instance_id, history in histories.items():
                if self._histories[instance_id] is history:
                    for interruption_id in self._unsaved.pop(instance_id):
                        self._release_if_done(instance_id, interruption_id)
            self._changed.notify_all()

    def await_saved(self, ids: Iterable[str], seconds: float) -> None:
        instance_ids = {each.partition(":")[0] for each in ids}
        with self._changed:
            self._changed.wait_for(lambda: instance_ids.isdisjoint(self._unsaved), seconds)

    def prune(self) -> None:
        with self._changed:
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

"""Marks and terminates instances, and only ever those in the inventory."""

import math
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Protocol

import structlog

from tenon.model.clock import Clock
from tenon.model.errors import AccessDenied, AwsRefused, NotFound, TenonError, Unavailable
from tenon.model.instances import DELETED_MARK
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.errors import calling
from tenon.provider.aws.filters import tag_list
from tenon.provider.concurrency import Batcher
from tenon.provider.instances import tags
from tenon.provider.instances.inventory import Inventory
from tenon.provider.instances.surplus import surplus

log = structlog.get_logger()

_DELETED = {DELETED_MARK: "true"}
_NOT_FOUND = "InvalidInstanceID.NotFound"
_IDS_A_CALL = 200
_MOST_UNKNOWN = 10_000


class DeletionNotes(Protocol):
    """Keeps, across a crash, the deletion of an instance that is too new to be tagged."""

    noted_deletions: frozenset[str]

    def note_deletion(self, instance_id: str) -> bool: ...


class Terminator:
    def __init__(
        self,
        clients: Clients,
        clock: Clock,
        inventory: Inventory,
        notes: DeletionNotes,
        settle_seconds: float,
    ) -> None:
        self._clients, self._clock, self._inventory = clients, clock, inventory
        self._notes, self._settle_seconds = notes, settle_seconds
        # Until then, what an earlier leader launched may be still to show. The first `reap` sets it.
        self._settled_at = math.inf
        self._terminations: Batcher[str, str] = Batcher(self._mark_and_terminate, _IDS_A_CALL)
        self._recordings: Batcher[str, str] = Batcher(self._record_deletions, _IDS_A_CALL)
        # Ids that were to be deleted but did not show, and when: each may yet turn out to be a new instance.
        self._unknown: dict[str, float] = {}
        # Terminated while the mark could not be written, which would make a restart report them.
        self._unmarked: set[str] = set()
        self._lock = threading.Lock()

    def delete(self, instance_id: str) -> None:
        """Return once termination is under way. Raise NotFound if it is over, or the instance is not ours."""
        instance = self._inventory.known(instance_id)
        if instance is None or instance.state == "shutting-down":
            self._inventory.refresh_ids([instance_id])
            instance = self._inventory.known(instance_id)
        if instance is None:
            self._remember_unknown(instance_id)
            raise NotFound(f"{instance_id} is not an instance of this cluster")
        state = instance.state if instance.is_terminating else self._terminations.call([instance_id])[0]
        if state == "terminated":
            raise NotFound(f"{instance_id} has been terminated")

    def record_deletions(self, instance_ids: Collection[str]) -> None:
        """Return once EC2 holds each deletion, for `reap` to finish. One that fails is not retried."""
        self._recordings.call(
            [key for key in instance_ids if not self._inventory.is_marked(key, DELETED_MARK)]
        )

    def discard(self, instance_ids: Iterable[str]) -> None:
        """Count the instances as deleted at once, for `reap` to mark and terminate."""
        for instance_id in instance_ids:
            self._inventory.set_marks(instance_id, _DELETED, is_written=False)

    def mark(self, instance_ids: Sequence[str], marks: Mapping[str, str]) -> None:
        """Write marks onto instances in the inventory, to be read back after any restart."""
        for error in self.try_marking(instance_ids, marks).values():
            raise error

    def try_marking(self, instance_ids: Sequence[str], marks: Mapping[str, str]) -> dict[str, TenonError]:
        """Return the error of each instance that was not marked."""
        ours = list(filter(self._inventory.known, instance_ids))
        failures: dict[str, TenonError] = {}
        for start in range(0, len(ours), _IDS_A_CALL):
            failures |= self._write_marks(ours[start : start + _IDS_A_CALL], marks)
        return failures

    def reap(self) -> None:
        """Finish the deletions that are recorded or were cut short, and end the second instance of a name."""
        now = self._clock.monotonic()
        self._settled_at = min(self._settled_at, now + self._settle_seconds)
        with self._lock:
            self._unknown = {
                key: at for key, at in self._unknown.items() if now - at < self._inventory.grace_seconds
            }
            deleted_unseen, unmarked, self._unmarked = list(self._unknown), self._unmarked, set()
        # Only memory holds them, so they do not wait for the next listing.
        still_unseen = [
            instance_id for instance_id in deleted_unseen if not self._inventory.known(instance_id)
        ]
        with suppress(Unavailable):
            self._inventory.refresh_ids(still_unseen[-_IDS_A_CALL:])
        records, noted = self._inventory.records(), self._notes.noted_deletions.union(deleted_unseen)
        doomed = surplus(records)
        for instance_id in doomed:
            log.warning("terminating an instance", instance=instance_id, because="its name has another")
        for instance in (record.instance for record in records):
            if not instance.is_terminating and (instance.is_deleted or instance.id in noted):
                doomed.append(instance.id)
        try:
            self._terminations.call(doomed)
        finally:
            self._mark_deleted(sorted(unmarked))

    def _remember_unknown(self, instance_id: str) -> None:
        with self._lock:
            self._unknown[instance_id] = self._clock.monotonic()
            if len(self._unknown) > _MOST_UNKNOWN:
                del self._unknown[next(iter(self._unknown))]
        if self._clock.monotonic() < self._settled_at:
            # NOT_FOUND ends the caller's retries, so from here on the deletion rests on Tenon alone.
            try:
                self._notes.note_deletion(instance_id)
            except (AwsRefused, AccessDenied) as error:
                log.warning("a deletion is noted in memory only", instance=instance_id, error=str(error))

    def _write_marks(self, instance_ids: Sequence[str], marks: Mapping[str, str]) -> dict[str, TenonError]:
        written = tag_list({tags.MARK_PREFIX + key: value for key, value in marks.items()})
        try:
            with calling("ec2:CreateTags"):
                self._clients.ec2.create_tags(Resources=list(instance_ids), Tags=written)
        except TenonError as error:
            if not isinstance(error, AwsRefused) or len(instance_ids) == 1:
                return dict.fromkeys(instance_ids, error)
            # One bad id fails the whole call.
            first, second = _halves(instance_ids)
            return self._write_marks(first, marks) | self._write_marks(second, marks)
        for instance_id in instance_ids:
            self._inventory.set_marks(instance_id, marks)
        return {}

    def _record_deletions(self, instance_ids: Sequence[str]) -> dict[str, str | Exception]:
        """A deletion is held by the instance's mark, by a note, or by the termination itself."""
        failures = self.try_marking(instance_ids, _DELETED)
        results: dict[str, str | Exception] = dict.fromkeys(instance_ids, "")
        for instance_id, error in failures.items():
            if _is_not_found(error):
                results[instance_id] = self._note(instance_id)
        if visible := [instance_id for instance_id, error in failures.items() if not _is_not_found(error)]:
            with self._inventory.terminating(visible):
                results |= self._terminate(visible)
                ended = [key for key in visible if not isinstance(results[key], Exception)]
                self.discard(ended)
            with self._lock:
                self._unmarked.update(ended)
        return results

    def _note(self, instance_id: str) -> str | Exception:
        try:
            if not self._notes.note_deletion(instance_id):
                return Unavailable(f"EC2 does not show {instance_id} yet", reason="NOT_YET_VISIBLE")
        except TenonError as error:
            return error
        self.discard([instance_id])
        return ""

    def _mark_deleted(self, instance_ids: Sequence[str]) -> dict[str, TenonError]:
        """The mark tells Tenon's own terminations from others, and outlives a crash."""
        unwritten = [key for key in instance_ids if not self._inventory.is_marked(key, DELETED_MARK)]
        failures = self.try_marking(unwritten, _DELETED)
        self.discard(failures)
        with self._lock:
            self._unmarked.update(key for key, error in failures.items() if isinstance(error, Unavailable))
        return failures

    def _mark_and_terminate(self, instance_ids: Sequence[str]) -> dict[str, str | Exception]:
        # A mark that fails must not block a termination, unless that would fail alike.
        unseen = {key for key, error in self._mark_deleted(instance_ids).items() if _is_not_found(error)}
        visible = [instance_id for instance_id in instance_ids if instance_id not in unseen]
        results = self._terminate(visible) if visible else {}
        return results | {instance_id: _not_yet_visible(instance_id) for instance_id in unseen}

    def _terminate(self, instance_ids: Sequence[str]) -> dict[str, str | Exception]:
        """Return each instance's earlier state."""
        try:
            with calling("ec2:TerminateInstances"):
                changes = self._clients.ec2.terminate_instances(InstanceIds=list(instance_ids))
        except Unavailable as error:
            return dict.fromkeys(instance_ids, error)
        except TenonError as error:
            if len(instance_ids) == 1:
                return {instance_ids[0]: _not_yet_visible(instance_ids[0]) if _is_not_found(error) else error}
            first, second = _halves(instance_ids)
            return self._terminate(first) | self._terminate(second)
        earlier: dict[str, str | Exception] = dict.fromkeys(instance_ids, "running")
        for change in changes["TerminatingInstances"]:
            earlier[change["InstanceId"]] = change["PreviousState"]["Name"]
        self._read_why_ended([key for key in earlier if earlier[key] in ("shutting-down", "terminated")])
        for change in changes["TerminatingInstances"]:
            self._inventory.set_state(change["InstanceId"], change["CurrentState"]["Name"])
        return earlier

    def _read_why_ended(self, instance_ids: Sequence[str]) -> None:
        """One that EC2 ended while it was pending may have failed to launch, which only a listing tells."""
        known = filter(None, map(self._inventory.known, instance_ids))
        with suppress(TenonError):
            self._inventory.refresh_ids([instance.id for instance in known if instance.state == "pending"])


def _halves(ids: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    return ids[: len(ids) // 2], ids[len(ids) // 2 :]


def _is_not_found(error: TenonError) -> bool:
    return isinstance(error, AwsRefused) and error.code == _NOT_FOUND


def _not_yet_visible(instance_id: str) -> Unavailable:
    problem = f"EC2 does not show {instance_id} yet; Tenon terminates it once it does"
    return Unavailable(problem, reason="NOT_YET_VISIBLE")

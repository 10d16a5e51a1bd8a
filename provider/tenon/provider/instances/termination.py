"""Marks and terminates instances, and only ever those in the inventory."""

import math
import threading
from collections.abc import Mapping, Sequence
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
from tenon.provider.instances.inventory import MISSING_GRACE_SECONDS, Inventory
from tenon.provider.instances.surplus import surplus

log = structlog.get_logger()

_NOT_FOUND = "InvalidInstanceID.NotFound"
_MOST_SUSPECTS = 10_000
_LATEST_SUSPECTS = 200


class Notes(Protocol):
    """Where the wish to delete an instance that EC2 does not show yet outlives a crash."""

    noted_deletions: frozenset[str]

    def note_deletion(self, instance_id: str) -> None: ...


class Terminator:
    def __init__(
        self, clients: Clients, clock: Clock, inventory: Inventory, notes: Notes, settle_seconds: float
    ) -> None:
        self._clients, self._clock, self._inventory = clients, clock, inventory
        self._notes, self._settle_seconds = notes, settle_seconds
        # Until then, what an earlier leader launched may be still to show. The first `reap` sets it.
        self._settled_at = math.inf
        self._batcher: Batcher[str, str] = Batcher(self._terminate, most=200)
        # Ids that were to be deleted but did not show, and when: each may yet turn out to be a new instance.
        self._suspects: dict[str, float] = {}
        self._lock = threading.Lock()

    def delete(self, instance_id: str) -> None:
        """Return once termination is under way. Raise NotFound if it is over, or the instance is not ours."""
        instance = self._inventory.known(instance_id)
        if instance is None or instance.state == "shutting-down":
            self._inventory.refresh_ids([instance_id])
            instance = self._inventory.known(instance_id)
        if instance is None:
            self._suspect(instance_id)
            raise NotFound(f"{instance_id} is not an instance of this cluster")
        state = instance.state if instance.is_terminating else self._batcher.call(instance_id)
        if state == "terminated":
            raise NotFound(f"{instance_id} has been terminated")

    def mark(self, instance_ids: Sequence[str], marks: Mapping[str, str]) -> None:
        """Write marks onto instances in the inventory, to be read back after any restart."""
        if ours := [each for each in instance_ids if self._inventory.known(each)]:
            written = tag_list({tags.MARK_PREFIX + key: value for key, value in marks.items()})
            with calling("ec2:CreateTags"):
                self._clients.ec2.create_tags(Resources=ours, Tags=written)
            for each in ours:
                self._inventory.set_marks(each, marks)

    def reap(self) -> None:
        """Finish the deletions that were cut short, and end the second instance of any name."""
        now = self._clock.monotonic()
        self._settled_at = min(self._settled_at, now + self._settle_seconds)
        with self._lock:
            self._suspects = {k: at for k, at in self._suspects.items() if now - at < MISSING_GRACE_SECONDS}
            suspects = dict(self._suspects)
        # Only memory holds them, so they do not wait for the next listing.
        unseen = [each for each in suspects if not self._inventory.known(each)]
        with suppress(Unavailable):
            self._inventory.refresh_ids(unseen[-_LATEST_SUSPECTS:])
        records, wanted_gone = self._inventory.records(), suspects.keys() | self._notes.noted_deletions
        reasons = dict.fromkeys(surplus(records), "its name has another instance")
        for instance in (record.instance for record in records if not record.instance.is_terminating):
            if DELETED_MARK in instance.marks or instance.id in wanted_gone:
                reasons[instance.id] = "it was deleted earlier"
        failure = None
        for instance_id, reason in reasons.items():
            log.warning("terminating an instance", instance=instance_id, because=reason)
            try:
                self._batcher.call(instance_id)
            except TenonError as error:
                failure = error
        if failure:
            raise failure

    def _suspect(self, instance_id: str) -> None:
        with self._lock:
            self._suspects[instance_id] = self._clock.monotonic()
            if len(self._suspects) > _MOST_SUSPECTS:
                del self._suspects[next(iter(self._suspects))]
        if self._clock.monotonic() < self._settled_at:
            # NOT_FOUND ends the caller's retries, so from here on the deletion rests on Tenon alone.
            try:
                self._notes.note_deletion(instance_id)
            except (AwsRefused, AccessDenied) as error:
                log.warning("a deletion is noted in memory only", instance=instance_id, error=str(error))

    def _mark_deleted(self, instance_ids: Sequence[str]) -> None:
        """The mark tells Tenon's own terminations from others, and outlives a crash."""
        deleted = {DELETED_MARK: "true"}
        try:
            self.mark(instance_ids, deleted)
        except TenonError as error:
            for each in instance_ids:
                self._inventory.set_marks(each, deleted)
            # It must not block a termination, but one that would fail alike may as well wait for it.
            if _is_not_found(error):
                raise

    def _terminate(self, instance_ids: Sequence[str]) -> dict[str, str | Exception]:
        """Answer with each instance's earlier state."""
        try:
            self._mark_deleted(instance_ids)
            with calling("ec2:TerminateInstances"):
                changes = self._clients.ec2.terminate_instances(InstanceIds=list(instance_ids))
        except Unavailable as error:
            return dict.fromkeys(instance_ids, error)
        except TenonError as error:
            if len(instance_ids) > 1:
                # One bad id fails the whole call.
                half = len(instance_ids) // 2
                return self._terminate(instance_ids[:half]) | self._terminate(instance_ids[half:])
            if _is_not_found(error):
                problem = f"EC2 does not show {instance_ids[0]} yet; Tenon terminates it once it does"
                return {instance_ids[0]: Unavailable(problem, reason="NOT_YET_VISIBLE")}
            return {instance_ids[0]: error}
        earlier: dict[str, str | Exception] = dict.fromkeys(instance_ids, "running")
        for change in changes["TerminatingInstances"]:
            self._inventory.set_state(change["InstanceId"], change["CurrentState"]["Name"])
            earlier[change["InstanceId"]] = change["PreviousState"]["Name"]
        return earlier


def _is_not_found(error: TenonError) -> bool:
    return isinstance(error, AwsRefused) and error.code == _NOT_FOUND

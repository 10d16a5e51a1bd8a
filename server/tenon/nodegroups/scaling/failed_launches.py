"""The members that EC2 terminated at their launch, until Cluster Autoscaler has deleted them."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from tenon.model.clock import Clock
from tenon.model.instances import GROUP_MARK, Instance

_NEVER = datetime.max.replace(tzinfo=UTC)


class FailedLaunches:
    """Dismissals are in memory alone. After a restart Cluster Autoscaler deletes the instance again."""

    def __init__(self, clock: Clock, forget_seconds: float) -> None:
        self._clock, self._forget_seconds = clock, forget_seconds
        self._dismissed_at: dict[str, float] = {}
        self._launched_at: dict[str, float] = {}

    def watch(self, instance_ids: Iterable[str]) -> None:
        self._launched_at |= dict.fromkeys(instance_ids, self._clock.monotonic())

    def dismiss(self, instance_ids: Iterable[str]) -> None:
        """A living instance may be among these, since its failure could show later."""
        self._dismissed_at |= dict.fromkeys(instance_ids, self._clock.monotonic())

    def tidy(self) -> None:
        since = self._clock.monotonic() - self._forget_seconds
        self._dismissed_at = {key: at for key, at in self._dismissed_at.items() if at > since}
        self._launched_at = {key: at for key, at in self._launched_at.items() if at > since}

    def undecided(self) -> set[str]:
        """The ids of new members that count for as long as they are pending, even if marked as deleted.

        The event of a failure has the instance marked before its reason is read. If the target dipped in
        between, Cluster Autoscaler would take the scale-up as done.
        """
        return self._launched_at.keys() - self._dismissed_at.keys()

    def shown(self, instances: Iterable[Instance]) -> set[str]:
        """The ids of those that count as failed members of their groups."""
        recent = self._within(instances, self._forget_seconds)
        return {instance.id for instance in recent} - self._dismissed_at.keys()

    def dying_groups(self, instances: Sequence[Instance], seconds: float) -> set[str]:
        """The ids of the groups that have had a failure in the last `seconds`, and no instance since."""
        failed_at = {}
        for instance in sorted(self._within(instances, seconds), key=lambda found: found.launched_at):
            failed_at[instance.marks[GROUP_MARK]] = instance.launched_at
        for instance in instances if failed_at else ():
            group_id = instance.marks.get(GROUP_MARK, "")
            if instance.state == "running" and instance.launched_at >= failed_at.get(group_id, _NEVER):
                del failed_at[group_id]
        return set(failed_at)

    def _within(self, instances: Iterable[Instance], seconds: float) -> list[Instance]:
        since = self._clock.now() - timedelta(seconds=seconds)
        return [
            instance
            for instance in instances
            if instance.launch_failure and instance.launched_at > since and GROUP_MARK in instance.marks
        ]

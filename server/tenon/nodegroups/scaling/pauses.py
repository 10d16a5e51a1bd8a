"""Stops Cluster Autoscaler from trying a pool's groups one by one when all of them would fail.

It tries one group every loop or two, and forgives a failure after five minutes. With a hundred spot groups
and no spot to be had, it would start again from the first before it came to on-demand.
"""

from collections.abc import Collection

from tenon.model.clock import Clock
from tenon.model.frozen import Labels
from tenon.nodegroups.groups.group import Group

PAUSE_SECONDS = 300
_FAILED_GROUPS = 2


def _pause_key(group: Group) -> tuple[str, Labels]:
    return group.pool.name, group.offering_labels


class Pauses:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # When each group last failed, by pool and offering labels, until a launch with those is filled.
        self._failures: dict[tuple[str, Labels], dict[str, float]] = {}

    def note(self, group: Group, filled: bool) -> None:
        if filled:
            self._failures.pop(_pause_key(group), None)
        else:
            self._failures.setdefault(_pause_key(group), {})[group.id] = self._clock.monotonic()

    def among(self, groups: Collection[Group], dying: Collection[str]) -> set[str]:
        """The ids of the groups to pause. A zone that has nothing else to offer goes on trying.

        `dying` are the ids of groups whose last fleet was filled, but with instances that failed to launch.
        """
        since = self._clock.monotonic() - PAUSE_SECONDS
        self._failures = {
            key: recent
            for key, failures in self._failures.items()
            if (recent := {group_id: at for group_id, at in failures.items() if at > since})
        }
        failed = {key: set(failures) for key, failures in self._failures.items()}
        for group in groups if dying else ():
            if group.id in dying:
                failed.setdefault(_pause_key(group), set()).add(group.id)
        failing = {key for key, group_ids in failed.items() if len(group_ids) >= _FAILED_GROUPS}
        if not failing:
            return set()
        with_others = {group.zone for group in groups if group.in_stock and _pause_key(group) not in failing}
        return {group.id for group in groups if _pause_key(group) in failing and group.zone in with_others}

"""Every group's members and sizes at one moment, from the instances' tags and the increases under way."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from tenon.model.errors import NoCapacity, NotFound, TenonError
from tenon.model.instances import (
    GROUP_MARK,
    MOST_INSTANCES,
    REGISTERED_MARK,
    STATIC_GROUP,
    Instance,
    LaunchFailure,
)
from tenon.model.pools.limits import Headroom
from tenon.nodegroups.groups.group import Group, Template, id_prefix, template_like
from tenon.nodegroups.groups.layout import Layout
from tenon.nodegroups.scaling.increases import Increase, group_of_placeholder


class GroupState(StrEnum):
    OPEN = "open"
    AT_LIMIT = "at-limit"
    EXHAUSTED = "exhausted"
    PAUSED = "paused"
    RETIRED = "retired"
    STATIC = "static"


class Placeholder(NamedTuple):
    """A node that is counted and has no living instance: a part of an increase, or else a failed launch."""

    failure: TenonError | None
    increase: str = ""
    number: int = 0
    instance_id: str = ""


@dataclass(slots=True)
class GroupStatus:
    """One group's state, members and placeholders."""

    id: str
    # What its nodes look like: an instance, if the group is from before the last restart and is retired.
    like: Group | Instance
    state: GroupState = GroupState.RETIRED
    # How many more nodes the pool's limits allow, and its reservation or placement group.
    room: int = 0
    staying: list[Instance] = field(default_factory=list)
    leaving: list[Instance] = field(default_factory=list)
    placeholders: dict[str, Placeholder] = field(default_factory=dict)

    @property
    def node_pool(self) -> str:
        return self.like.pool.name if isinstance(self.like, Group) else self.like.node_pool

    @property
    def target(self) -> int:
        return len(self.staying) + len(self.placeholders)

    @property
    def coming(self) -> int:
        return sum(not placeholder.failure for placeholder in self.placeholders.values())

    @property
    def max_size(self) -> int:
        """Cluster Autoscaler passes over a group that is at its maximum, and still shrinks it."""
        return self.target + (self.room if self.state is GroupState.OPEN else 0)

    @property
    def template(self) -> Template:
        return self.like.template if isinstance(self.like, Group) else template_like(self.like)


class GroupSnapshot:
    """The status of every group.

    `former` groups were offered until lately, so Cluster Autoscaler may still ask about them.
    `failed` are the ids of the instances whose launch failure it is yet to deal with, and `undecided`
    those of the instances that may still turn out to have failed.
    """

    def __init__(
        self,
        layout: Layout,
        instances: Collection[Instance],
        increases: Iterable[Increase] = (),
        doomed: Collection[str] = (),
        paused: Collection[str] = (),
        former: Iterable[Group] = (),
        failed: Collection[str] = (),
        undecided: Collection[str] = (),
    ) -> None:
        self.layout = layout
        self._statuses = {
            group.id: GroupStatus(group.id, group) for group in (*layout.groups.values(), *former)
        }
        # Terminated ones too: Cluster Autoscaler can crash if a node that it is removing loses its group.
        self._instances: dict[str, Instance] = {}
        self._take_instances(instances, doomed, failed, undecided)
        self._take_increases(increases, Counter(instance.name for instance in instances))
        headroom, coming = self._headroom(instances), self._coming()
        for group in layout.groups.values():
            status = self._statuses[group.id]
            status.room = headroom[group.pool.name].nodes_that_fit(group.largest_capacity, MOST_INSTANCES)
            status.state = _state(group, status.room, group.id in paused)
            if (own := group.offering).count is not None:
                status.room = max(0, min(status.room, own.count - coming[own.count_of]))
        for status in self._statuses.values() if layout.static else ():
            if status.node_pool in layout.static:
                status.state = GroupState.STATIC
        self.listed = [
            status
            for status in self._statuses.values()
            if status.id in layout.groups or status.target or status.leaving
        ]

    def _take_instances(
        self,
        instances: Iterable[Instance],
        doomed: Collection[str],
        failed: Collection[str],
        undecided: Collection[str],
    ) -> None:
        for instance in instances:
            if (group_id := _group_of(instance)) and not self._is_hidden(instance):
                self._instances[instance.provider_id] = instance
                status = self._status_like(group_id, instance)
                is_undecided = instance.state == "pending" and instance.id in undecided
                is_leaving = instance.is_leaving and not is_undecided
                if instance.launch_failure and instance.id in failed:
                    # Cluster Autoscaler backs a group off only for a failure that its target still counts.
                    error = _error_of(instance.launch_failure)
                    status.placeholders[instance.provider_id] = Placeholder(error, instance_id=instance.id)
                elif not (is_leaving or instance.id in doomed):
                    status.staying.append(instance)
                elif instance.state != "terminated":
                    status.leaving.append(instance)

    def _is_hidden(self, instance: Instance) -> bool:
        """Cluster Autoscaler would take a static node that has yet to join for a scale-up of its own."""
        is_static = instance.marks[GROUP_MARK] == STATIC_GROUP and instance.node_pool in self.layout.static
        return is_static and REGISTERED_MARK not in instance.marks

    def _take_increases(self, increases: Iterable[Increase], launched: Mapping[str, int]) -> None:
        # Going by the inventory, an instance never counts beside the placeholder that it fills.
        for increase in increases:
            unfilled = increase.unfilled(0 if increase.failure else launched[increase.name])
            self._status_like(increase.group.id, increase.group).placeholders.update(
                (key, Placeholder(increase.failure, increase.name, number))
                for key, number in unfilled.items()
            )

    def _status_like(self, group_id: str, like: Group | Instance) -> GroupStatus:
        if group_id not in self._statuses:
            self._statuses[group_id] = GroupStatus(group_id, like)
        return self._statuses[group_id]

    def _headroom(self, instances: Iterable[Instance]) -> dict[str, Headroom]:
        """By pool name. All of a pool's instances count, in a group or not, and so do those on their way."""
        nodes = defaultdict(list)
        for instance in instances:
            if not instance.is_terminating:
                nodes[instance.node_pool].append(instance.capacity)
        limits = {group.pool.name: group.pool.limits for group in self.layout.groups.values()}
        headroom = {pool: Headroom.of(limits[pool], nodes[pool]) for pool in limits}
        for status in self._statuses.values():
            if status.coming and isinstance(group := status.like, Group) and group.pool.name in headroom:
                headroom[group.pool.name] = headroom[group.pool.name].after(
                    group.largest_capacity, status.coming
                )
        return headroom

    def _coming(self) -> Counter[str]:
        """The nodes on their way, by the count that they will draw on."""
        found = Counter[str]()
        for status in self._statuses.values():
            if status.placeholders and isinstance(status.like, Group):
                found[status.like.offering.count_of] += status.coming
        return found

    def named(self, group_id: str) -> GroupStatus:
        if group_id not in self._statuses:
            raise NotFound(f"no node group has the id {group_id[:200]!r}; see `tenon node-groups`")
        return self._statuses[group_id]

    def find(self, group_id: str) -> GroupStatus | None:
        return self._statuses.get(group_id)

    def instance(self, provider_id: str) -> Instance | None:
        return self._instances.get(provider_id)

    def holding(self, provider_id: str) -> GroupStatus | None:
        """The group of an instance or a placeholder."""
        instance = self._instances.get(provider_id)
        return self.find(_group_of(instance) if instance else group_of_placeholder(provider_id))


def _group_of(instance: Instance) -> str:
    """A static pool's nodes may be of any type, and a group's must be alike."""
    if (mark := instance.marks.get(GROUP_MARK, "")) != STATIC_GROUP:
        return mark
    return id_prefix(instance.node_pool, instance.capacity_type, instance.instance_type, instance.zone) + mark


def _error_of(failure: LaunchFailure) -> TenonError:
    message = f"EC2 terminated the instance at its launch: {failure.message}"
    return NoCapacity(message) if failure.is_shortage else TenonError(message, reason="LAUNCH_FAILED")


def _state(group: Group, room: int, is_paused: bool) -> GroupState:
    if not room:
        return GroupState.AT_LIMIT
    if not group.in_stock:
        return GroupState.EXHAUSTED
    return GroupState.PAUSED if is_paused else GroupState.OPEN

"""An instance together with its Node and with what the reasons want done to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from tenon.controllers.disruption.node_writer import DRAINING_SINCE
from tenon.controllers.disruption.reasons.base import Action, Disruption, Reason
from tenon.kube.nodes import Node, NodeIndex
from tenon.model.instances import Instance
from tenon.provider import Cloud


@dataclass(frozen=True, slots=True)
class Candidate:
    instance: Instance
    node: Node | None
    disruptions: Sequence[Disruption] = ()

    def wanting(self, action: Action) -> Disruption | None:
        """Of the disruptions that ask for `action`, the one that leaves the least time."""
        return min((found for found in self.disruptions if found.action is action), key=_due, default=None)

    @property
    def is_draining(self) -> bool:
        return self.node is not None and DRAINING_SINCE in self.node.annotations

    @property
    def drains_at_once(self) -> bool:
        """Its drain waits for no replacement."""
        return bool(self.wanting(Action.DRAIN) or self.wanting(Action.DELETE))

    @property
    def is_wanted_elsewhere(self) -> bool:
        """Something other than a step is taking it away."""
        return any(found.action >= Action.REPLACE for found in self.disruptions)

    def retirement(self, now: datetime) -> Disruption | None:
        """The part that a step has in its drain, unless something that cannot wait has taken over."""
        is_due = any(d.drain_from and d.drain_from <= now for d in self.disruptions if not d.pace)
        return None if is_due or self.drains_at_once else self.wanting(Action.RETIRE)

    @property
    def is_being_lost(self) -> bool:
        """It is going whatever Tenon does, and not because someone deleted it."""
        return bool(self.wanting(Action.DRAIN) or self.wanting(Action.CLEAN_UP))

    def must_launch(self, now: datetime) -> bool:
        return any(found.launch_from and found.launch_from <= now for found in self.disruptions)

    def must_drain(self, now: datetime) -> bool:
        return any(found.drain_from and found.drain_from <= now for found in self.disruptions)

    def evict_by(self, now: datetime) -> datetime | None:
        times = (found.evict_by for found in self.disruptions if found.evict_by)
        return min((time for time in times if time > now), default=None)


def _due(disruption: Disruption) -> float:
    due = disruption.deadline or disruption.drain_from
    return due.timestamp() if due else float("inf")


class Candidates:
    """Makes candidates from what is in memory."""

    def __init__(self, cloud: Cloud, nodes: NodeIndex, reasons: Sequence[Reason]) -> None:
        self._cloud, self._nodes, self._reasons = cloud, nodes, reasons

    def of(self, instance: Instance) -> Candidate:
        node = self._nodes.of(instance.provider_id)
        disruptions = [found for reason in self._reasons for found in reason.disruptions(instance, node)]
        return Candidate(instance, node, disruptions)

    def in_scope(self) -> list[Instance]:
        """The instances that some reason may speak of. The controller leaves the others alone."""
        if (ids := self._scope()) is None:
            return self._cloud.all_instances()
        return [instance for instance in map(self._cloud.known, ids) if instance]

    def is_in_scope(self, instance_id: str) -> bool:
        ids = self._scope()
        return ids is None or instance_id in ids

    def with_id(self, instance_id: str) -> Candidate | None:
        instance = self._cloud.known(instance_id)
        return self.of(instance) if instance else None

    def is_at_risk(self, instance: Instance) -> bool:
        return any(reason.avoids_offering_of(instance) for reason in self._reasons)

    def _scope(self) -> set[str] | None:
        ids: set[str] = set()
        for reason in self._reasons:
            if (scope := reason.scope()) is None:
                return None
            ids.update(scope)
        return ids

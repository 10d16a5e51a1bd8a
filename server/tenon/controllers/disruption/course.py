"""The next step for one instance, worked out afresh each time from the queue, its marks and its Node."""

from collections.abc import Callable
from datetime import datetime, timedelta

from tenon.controllers.disruption import nodes
from tenon.controllers.disruption.drain import Drainer
from tenon.controllers.disruption.nodes import spelled, time_on
from tenon.controllers.disruption.parts import Parts
from tenon.controllers.disruption.pods import DO_NOT_DISRUPT, pods_on, protects
from tenon.controllers.disruption.recorder import Step
from tenon.controllers.disruption.replacements import REPLACES, Replacements, is_gone
from tenon.controllers.disruption.threats import Threats
from tenon.controllers.disruption.trials import Trials, is_on_trial
from tenon.kube.nodes import Node
from tenon.model.instances import Instance
from tenon.model.interruptions import ON_REBALANCE, REPLACE_INTERRUPTED, InterruptionKind

# A replacement that is warned about this early is not replaced in turn, or a squeezed region would loop.
_YOUNG_SECONDS = 1800
# Before a scheduled change, the drain gets this long whatever else is waiting.
_LAST_DRAIN_SECONDS = 300
_SECONDS_BETWEEN_LOOKS = 10


class Course:
    def __init__(
        self, parts: Parts, replacements: Replacements, trials: Trials, end: Callable[[str], None]
    ) -> None:
        self._parts, self._replacements, self._trials, self._end = parts, replacements, trials, end
        self._clock, self._options = parts.app.clock, parts.app.options.interruptions
        self._drainer = Drainer(parts.kube, self._clock, parts.recorder)
        self._started_at = self._clock.now().replace(microsecond=0)

    def forget(self, instance_id: str) -> None:
        self._drainer.forget(instance_id)
        self._replacements.forget(instance_id)

    def step(self, instance: Instance) -> float | None:
        """The seconds until the next step, or None if only news can bring one."""
        parts = self._parts
        is_synced, node, threats = parts.nodes.synced.is_set(), parts.node(instance), parts.threats(instance)
        if node is None and not is_synced:
            return 0.25
        self._announce(instance, threats)
        is_draining = node is not None and nodes.DRAINING_SINCE in node.annotations
        if node is None:
            if threats.urgent or (not is_gone(instance) and self._trials.successor_of(instance)):
                self._end(instance.id)
                return None
        elif is_gone(instance) and not threats.urgent and not is_draining:
            if threats.was_urgent or is_on_trial(instance):
                self._end(instance.id)  # The Node registered too late.
        elif threats.urgent or is_draining:
            return self._drain(instance, node, threats)
        else:
            node = self._note(instance, node, threats)
        # From here on the instance's marks are the record.
        parts.ledger.acknowledge(each.id for each in threats.pending)
        return self._replace_first(instance, node, threats) if node and not is_gone(instance) else None

    def _announce(self, instance: Instance, threats: Threats) -> None:
        for each in threats.pending:
            detail = f" ({each.detail})" if each.detail else ""
            due = f", due at {spelled(each.deadline)}" if each.deadline else ""
            message = f"AWS raised a {each.kind.replace('-', ' ')}{detail} for {instance.id}{due}"
            self._parts.record(instance, Step[each.kind.name], message, each.key)

    def _note(self, instance: Instance, node: Node, threats: Threats) -> Node:
        parts, noted = self._parts, node.annotations.get(nodes.SCHEDULED_CHANGE)
        start = spelled(threats.start) if threats.start else None
        node = parts.writer.annotate(node, {nodes.SCHEDULED_CHANGE: start})
        if noted and not start:
            parts.record(instance, Step.CALLED_OFF, f"AWS has closed the change due at {noted}", noted)
        if self._on_rebalance(instance, threats) == "cordon" and nodes.INTERRUPTION not in node.annotations:
            node = parts.writer.cordon(node, InterruptionKind.REBALANCE_RECOMMENDATION)
            parts.record(instance, Step.CORDONED, "Tainted and cordoned; the pods stay", "only")
        return node

    def _on_rebalance(self, instance: Instance, threats: Threats) -> str:
        if threats.rebalance_at is None:
            return "ignore"
        choice = self._parts.choice(instance, ON_REBALANCE, self._options.on_rebalance)
        is_young = threats.rebalance_at - instance.launched_at.timestamp() < _YOUNG_SECONDS
        if choice == "replace" and is_young and REPLACES in instance.marks:
            self._parts.record(instance, Step.SKIPPED, "This node is itself a new replacement", "young")
            return "ignore"
        return choice

    def _is_within(self, threats: Threats, seconds: float, share_of_lead: float = 1) -> bool:
        """Of the scheduled change. A short lead time shrinks each stage, so that they keep their order."""
        seconds = min(seconds, share_of_lead * self._options.scheduled_change_lead_seconds)
        return threats.start is not None and self._clock.now() >= threats.start - timedelta(seconds=seconds)

    def _must_drain(self, threats: Threats) -> bool:
        return self._is_within(threats, _LAST_DRAIN_SECONDS, 1 / 4)

    def _replace_first(self, instance: Instance, node: Node, threats: Threats) -> float | None:
        parts, now = self._parts, self._clock.now()
        is_due = self._is_within(threats, self._options.scheduled_change_lead_seconds)
        if not is_due and self._on_rebalance(instance, threats) != "replace":
            return None
        pods = pods_on(parts.kube, node)
        holders = ["the Node"] if protects(node.annotations, now - node.created_at) else []
        holders += [pod.title for pod in pods if pod.is_protected(now)]
        must_launch = self._is_within(
            threats, self._options.replacement_timeout_seconds + _LAST_DRAIN_SECONDS, 1 / 2
        )
        if must_launch or not holders:
            self._replacements.want(instance, node, pods)
        successor = self._trials.successor_of(instance)
        if not self._must_drain(threats) and (holders or not successor):
            if holders:
                parts.record(instance, Step.PROTECTED, f"Waiting, since {holders[0]} has {DO_NOT_DISRUPT}")
            return 1 if self._is_within(threats, 60) else _SECONDS_BETWEEN_LOOKS
        kind = InterruptionKind.SCHEDULED_CHANGE if is_due else InterruptionKind.REBALANCE_RECOMMENDATION
        node = parts.writer.begin_drain(node, kind, now, None, successor.provider_id if successor else "")
        return self._drain(instance, node, threats)

    def cordon(self, instance: Instance, node: Node, threats: Threats) -> Node:
        kind = threats.urgent or _kind_on(node)
        node = self._parts.writer.begin_drain(node, kind, self._clock.now(), threats.deadline)
        self._parts.record(instance, Step.CORDONED, "Tainted, cordoned and excluded from load balancers")
        return node

    def _drain(self, instance: Instance, node: Node, threats: Threats) -> float | None:
        parts = self._parts
        if is_gone(instance) and not threats.urgent:
            self._end(instance.id)
            return None
        node = self.cordon(instance, node, threats)
        if not threats.urgent:
            parts.ledger.acknowledge(each.id for each in threats.pending)
        now, deadline, pods = self._clock.now(), time_on(node, nodes.DEADLINE), pods_on(parts.kube, node)
        since = time_on(node, nodes.DRAINING_SINCE) or now
        if deadline and self._replaces_at_once(instance, node):
            self._replacements.want_now(instance, node, pods, pods_are_all=since >= self._started_at)
        must_drain = self._must_drain(threats)
        start = threats.start if threats.start and threats.start > now else None
        limit = min(filter(None, (deadline, start)), default=None)
        is_done = self._drainer.drain(instance, node, pods, limit, patient=not (deadline or must_drain))
        # Only a spot warning or a state change ends a node that still has pods: it is lost either way.
        is_late = deadline is not None and (now >= deadline or instance.state in ("stopped", "terminated"))
        if not (is_done or is_late):
            return _pause(now, since, limit)
        if self._replacements.is_launching(instance.id) and deadline and now < deadline:
            return 0.25  # Once the Node is gone, a restart could not size its replacement.
        if not is_done:
            parts.record(instance, Step.OUT_OF_TIME, "The instance is going before its drain is complete")
        self._end(instance.id)
        return None

    def _replaces_at_once(self, instance: Instance, node: Node) -> bool:
        default = "true" if self._options.replace_interrupted else "false"
        is_asked = self._parts.choice(instance, REPLACE_INTERRUPTED, default) == "true"
        return is_asked and not is_on_trial(instance) and nodes.REPLACEMENT not in node.annotations


def _kind_on(node: Node) -> InterruptionKind:
    written = node.annotations.get(nodes.INTERRUPTION)
    return next(
        (kind for kind in InterruptionKind if kind == written), InterruptionKind.REBALANCE_RECOMMENDATION
    )


def _pause(now: datetime, since: datetime, limit: datetime | None) -> float:
    """The longer a drain has been blocked the less often it asks, unless time is running out."""
    pause = min(_SECONDS_BETWEEN_LOOKS, (now - since).total_seconds() / 5)
    return max(0.5, min(pause, (limit - now).total_seconds() / 30) if limit else pause)

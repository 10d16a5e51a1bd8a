"""AWS is about to take the instance, has taken it, or advises leaving it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from tenon.controllers.disruption.node_writer import SCHEDULED_CHANGE, NodeWriter
from tenon.controllers.disruption.reasons.base import Action, Disruption, Reason
from tenon.controllers.disruption.steps import Step, StepRecorder
from tenon.kube.client import rfc3339
from tenon.kube.nodes import Node
from tenon.model.clock import Clock
from tenon.model.instances import REPLACES_MARK, Instance
from tenon.model.interruptions import (
    ON_REBALANCE,
    REPLACE_INTERRUPTED,
    Interruption,
    InterruptionKind,
    Notice,
)
from tenon.model.manifests import Manifests
from tenon.provider import InterruptionSummary, Ledger, shown_id

# A replacement that is warned about this early is not replaced in turn, or a squeezed region would loop.
_YOUNG_SECONDS = 1800
# Before a scheduled change, the drain gets this long whatever else is waiting.
_LAST_DRAIN_SECONDS = 300
# An instance that fails its checks may have no kubelet left to stop its pods, so this is all that they get.
_UNREACHABLE_DRAIN = timedelta(seconds=30)

_REBALANCE_ACTIONS = {"ignore": None, "cordon": Action.CORDON, "replace": Action.REPLACE}


@dataclass(frozen=True, slots=True)
class InterruptionSettings:
    on_rebalance: str
    replace_interrupted: bool
    scheduled_change_lead_seconds: int
    replacement_timeout_seconds: int


@dataclass(frozen=True)
class InterruptionReason(Reason):
    ledger: Ledger
    settings: InterruptionSettings
    manifests: Callable[[], Manifests]
    clock: Clock
    writer: NodeWriter
    steps: StepRecorder

    def disruptions(self, instance: Instance, node: Node | None) -> Iterator[Disruption]:
        summary = self.ledger.summary(instance)
        if summary.urgent:
            default = "true" if self.settings.replace_interrupted else "false"
            replaces = self._pool_choice(instance, REPLACE_INTERRUPTED, default) == "true"
            # A static pool makes up for the loss by itself.
            replaces = replaces and not self.manifests().is_static(instance.node_pool)
            is_unreachable = summary.urgent is InterruptionKind.STATUS_CHECK_FAILED
            # The Node keeps the first deadline that it is given.
            deadline = self.clock.now() + _UNREACHABLE_DRAIN if is_unreachable else summary.deadline
            yield Disruption(summary.urgent.value, Action.DRAIN, deadline, wants_replacement=replaces)
        elif summary.was_urgent and instance.is_leaving:
            yield Disruption(InterruptionKind.STATE_CHANGE.value, Action.CLEAN_UP)
        if summary.scheduled_start:
            yield self._scheduled_change(summary.scheduled_start)
        action = self._on_rebalance(instance, summary)
        if action and not self._is_young_replacement(instance, summary):
            yield Disruption(InterruptionKind.REBALANCE_RECOMMENDATION.value, action)

    def subscribe(self, wake: Callable[[str], None]) -> None:
        def wake_all(fresh: Sequence[Interruption]) -> None:
            for interruption in fresh:
                wake(interruption.instance.id)

        self.ledger.subscribe(wake_all)

    def has_news(self, instance: Instance, node: Node | None) -> bool:
        is_annotated = node is not None and SCHEDULED_CHANGE in node.annotations
        summary = self.ledger.summary(instance)
        return is_annotated or bool(summary.pending or summary.held)

    def observe(self, instance: Instance, node: Node | None) -> None:
        summary = self.ledger.summary(instance)
        for notice in summary.pending:
            self.steps.record(instance, Step[notice.kind.name], _said(notice), shown_id(notice.key))
        for notice in summary.held:
            message = f"{_said(notice)}. Nothing is done, since {notice.held_because}"
            self.steps.record(instance, Step.HELD_BACK, message, rfc3339(notice.raised_at))
        if summary.urgent:
            return  # Its message stays on the queue until the node is gone.
        if node and not instance.is_leaving:
            self._annotate(instance, node, summary.scheduled_start)
            if self._is_young_replacement(instance, summary):
                self.steps.record(instance, Step.SKIPPED, "This node is itself a new replacement", "young")
        # From here on the instance's marks are the record.
        self.ledger.acknowledge(notice.id for notice in summary.pending)

    def finish(self, instance: Instance) -> None:
        self.ledger.acknowledge(notice.id for notice in self.ledger.summary(instance).pending)

    def sweep(self) -> None:
        self.ledger.acknowledge_unlisted()

    def avoids_offering_of(self, instance: Instance) -> bool:
        return self.ledger.summary(instance).warns_of_pool

    def _scheduled_change(self, start: datetime) -> Disruption:
        lead = self.settings.scheduled_change_lead_seconds

        def before(seconds: float, share_of_lead: float) -> datetime:
            # A short lead time shrinks each stage, so that they keep their order.
            return start - timedelta(seconds=min(seconds, share_of_lead * lead))

        return Disruption(
            InterruptionKind.SCHEDULED_CHANGE.value,
            Action.REPLACE if self.clock.now() >= before(lead, 1) else Action.WAIT,
            evict_by=start,
            launch_from=before(self.settings.replacement_timeout_seconds + _LAST_DRAIN_SECONDS, 1 / 2),
            drain_from=before(_LAST_DRAIN_SECONDS, 1 / 4),
        )

    def _on_rebalance(self, instance: Instance, summary: InterruptionSummary) -> Action | None:
        if summary.rebalance_at is None:
            return None
        return _REBALANCE_ACTIONS[self._pool_choice(instance, ON_REBALANCE, self.settings.on_rebalance)]

    def _is_young_replacement(self, instance: Instance, summary: InterruptionSummary) -> bool:
        if REPLACES_MARK not in instance.marks or self._on_rebalance(instance, summary) is not Action.REPLACE:
            return False
        return (summary.rebalance_at or 0) - instance.launched_at.timestamp() < _YOUNG_SECONDS

    def _annotate(self, instance: Instance, node: Node, start: datetime | None) -> None:
        noted = node.annotations.get(SCHEDULED_CHANGE)
        self.writer.annotate(node, {SCHEDULED_CHANGE: rfc3339(start) if start else None})
        if noted and not start:
            self.steps.record(instance, Step.CALLED_OFF, f"AWS has closed the change due at {noted}", noted)

    def _pool_choice(self, instance: Instance, annotation: str, default: str) -> str:
        pool = self.manifests().pools.get(instance.node_pool)
        return pool.object_annotations.get(annotation, default) if pool else default


def _said(notice: Notice) -> str:
    detail = f" ({notice.detail})" if notice.detail else ""
    if notice.kind is InterruptionKind.STATUS_CHECK_FAILED:
        return f"{notice.instance_id} has failed status checks{detail} since {rfc3339(notice.raised_at)}"
    due = f", due at {rfc3339(notice.deadline)}" if notice.deadline else ""
    if notice.kind is InterruptionKind.RESERVATION_ENDING:
        return f"EC2 takes back the capacity reservation{detail} that {notice.instance_id} runs in{due}"
    return f"AWS raised a {notice.kind.replace('-', ' ')}{detail} for {notice.instance_id}{due}"

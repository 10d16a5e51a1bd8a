"""The step that each state takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import NamedTuple

from tenon.controllers.disruption import node_writer
from tenon.controllers.disruption.candidates import Candidate
from tenon.controllers.disruption.drain import Drainer
from tenon.controllers.disruption.node_writer import NodeWriter, time_on
from tenon.controllers.disruption.pods import Pod, pods_on
from tenon.controllers.disruption.readiness import Readiness
from tenon.controllers.disruption.reasons.base import Action
from tenon.controllers.disruption.replacements import Replacements
from tenon.controllers.disruption.states import State, state_of
from tenon.controllers.disruption.steps import Step, StepRecorder
from tenon.kube.client import KubeClient
from tenon.kube.nodes import Node
from tenon.model import labels
from tenon.model.clock import Clock
from tenon.model.disruption.holds import DO_NOT_DISRUPT, protects

_LONGEST_PAUSE = 10


class StepResult(NamedTuple):
    state: State
    # The seconds until the next step. None if only news can bring one.
    pause: float | None = None


@dataclass(frozen=True)
class StateMachine:
    kube: KubeClient
    clock: Clock
    writer: NodeWriter
    steps: StepRecorder
    drainer: Drainer
    replacements: Replacements
    readiness: Readiness
    # Of a drain that began before this, only some of the pods may be left.
    started_at: datetime

    def step(self, candidate: Candidate) -> StepResult:
        """Take the next step. Terminating is left to the caller."""
        instance, node, now = candidate.instance, candidate.node, self.clock.now()
        pods = cache(lambda: pods_on(self.kube, node) if node else [])
        needs_successor = not candidate.is_draining and not candidate.drains_at_once
        successor = self.readiness.successor_of(instance) if needs_successor else None
        state = state_of(
            candidate,
            now,
            is_replaced=successor is not None,
            is_protected=lambda: bool(node and _protected_by(node, pods(), now)),
        )
        if node is None or state in (State.IDLE, State.TERMINATING):
            return StepResult(state)
        if state is State.CALLING_OFF:
            self.writer.leave_step(node, keeps_draining=candidate.drains_at_once or candidate.must_drain(now))
            return StepResult(state)
        if state is State.DRAINING:
            if needs_successor and not candidate.wanting(Action.RETIRE):
                self.replacements.want(instance, node, pods())
            return self._drain(candidate, node, successor.provider_id if successor else "")
        self._cordon_only(candidate, node)
        return StepResult(state) if state is State.CORDONED else self._replace(candidate, node, pods, state)

    def begin_drain(self, candidate: Candidate, node: Node, replacement: str = "") -> Node:
        urgent = candidate.wanting(Action.DRAIN)
        deadline = urgent.deadline if urgent else None
        node = self.writer.begin_drain(node, _cause(candidate, node), self.clock.now(), deadline, replacement)
        message = "Tainted, cordoned and excluded from load balancers"
        self.steps.record(candidate.instance, Step.CORDONED, message)
        return node

    def _cordon_only(self, candidate: Candidate, node: Node) -> None:
        disruption = candidate.wanting(Action.CORDON)
        if disruption and node_writer.CAUSE not in node.annotations:
            self.writer.cordon(node, disruption.cause)
            self.steps.record(
                candidate.instance, Step.CORDONED, "Tainted and cordoned; the pods stay", "only"
            )

    def _replace(
        self, candidate: Candidate, node: Node, pods: Callable[[], list[Pod]], state: State
    ) -> StepResult:
        now = self.clock.now()
        if state is State.REPLACING or candidate.must_launch(now):
            self.replacements.want(candidate.instance, node, pods())
        if state is State.BLOCKED:
            message = f"Waiting, since {_protected_by(node, pods(), now)} has {DO_NOT_DISRUPT}"
            self.steps.record(candidate.instance, Step.PROTECTED, message)
        times = (time for found in candidate.disruptions for time in (found.launch_from, found.drain_from))
        ahead = [(time - now).total_seconds() for time in times if time and time > now]
        return StepResult(state, min([_LONGEST_PAUSE, *ahead]))

    def _drain(self, candidate: Candidate, node: Node, replacement: str) -> StepResult:
        instance, urgent = candidate.instance, candidate.wanting(Action.DRAIN)
        node = self.begin_drain(candidate, node, replacement)
        # Read after the cordon, so that no pod arrives unseen.
        now, pods = self.clock.now(), pods_on(self.kube, node)
        deadline, since = (
            time_on(node, node_writer.DEADLINE),
            time_on(node, node_writer.DRAINING_SINCE) or now,
        )
        is_replaced = instance.is_on_trial or node_writer.REPLACEMENT in node.annotations
        if urgent and urgent.wants_replacement and not is_replaced:
            self.replacements.want_now(instance, node, pods, has_all_pods=since >= self.started_at)
        is_forced = bool(deadline) or candidate.must_drain(now)
        retirement = None if deadline else candidate.retirement(now)
        evict_by = min(filter(None, (deadline, candidate.evict_by(now))), default=None)
        pace = retirement.pace if retirement else None
        is_drained = self.drainer.drain(instance, node, pods, evict_by, is_forced=is_forced, pace=pace)
        deadline = retirement.deadline if retirement else deadline
        # Only a deadline ends a node that still has pods: it is lost either way.
        is_late = deadline is not None and (now >= deadline or instance.state in ("stopped", "terminated"))
        if not (is_drained or is_late):
            return StepResult(State.DRAINING, _pause(now, since, evict_by))
        if self.replacements.is_launching(instance.id) and deadline and now < deadline:
            return StepResult(State.DRAINING, 0.25)  # With the Node gone, a restart could not size it.
        if not is_drained:
            self.steps.record(
                instance, Step.OUT_OF_TIME, "The instance is going before its drain is complete"
            )
        return StepResult(State.TERMINATING)


def _protected_by(node: Node, pods: Sequence[Pod], now: datetime) -> str:
    """The first thing on the node that has do-not-disrupt. Empty if there is none."""
    if protects(node.annotations, now - node.created_at):
        return "the Node"
    return next((pod.title for pod in pods if pod.is_protected(now)), "")


def _cause(candidate: Candidate, node: Node) -> str:
    """A drain keeps the cause that it began with, unless an urgent one comes."""
    if urgent := candidate.wanting(Action.DRAIN):
        return urgent.cause
    written = node.annotations.get(node_writer.CAUSE, "")
    if candidate.is_draining and written and labels.is_value(written):
        return written
    disruption = next(
        filter(None, map(candidate.wanting, (Action.DELETE, Action.RETIRE, Action.REPLACE))), None
    )
    return disruption.cause if disruption else "unknown"


def _pause(now: datetime, since: datetime, limit: datetime | None) -> float:
    """The longer a drain has been blocked the less often it asks, unless time is running out."""
    pause = min(_LONGEST_PAUSE, (now - since).total_seconds() / 5)
    return max(0.5, min(pause, (limit - now).total_seconds() / 30) if limit else pause)

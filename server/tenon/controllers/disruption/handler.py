"""Runs each kind of step in a lane of its own, so that no slow drain or launch delays a cordon."""

from collections.abc import Sequence
from contextlib import suppress

from tenon.controllers.disruption.course import Course
from tenon.controllers.disruption.lanes import Lane
from tenon.controllers.disruption.nodes import DRAINING_SINCE, SCHEDULED_CHANGE, NodeWriter
from tenon.controllers.disruption.parts import Parts
from tenon.controllers.disruption.recorder import Recorder, Step
from tenon.controllers.disruption.replacements import REPLACES, Replacements, is_gone
from tenon.controllers.disruption.trials import Trials, is_on_trial
from tenon.kube.client import KubeClient
from tenon.kube.nodes import Node, NodeWatcher
from tenon.model.errors import InvalidInput, NotFound
from tenon.model.instances import Instance, instance_id_of
from tenon.model.interruptions import Interruption
from tenon.provider.interruptions.ledger import Ledger
from tenon.server.app import App

_SECONDS_BETWEEN_SWEEPS = 2


class Handler:
    def __init__(self, app: App, kube: KubeClient, nodes: NodeWatcher, ledger: Ledger) -> None:
        self._app = app
        self._cordons = Lane("cordon", 8, self._cordon, app.stopping)
        self._steps = Lane("drain", 8, self._step, app.stopping)
        # Concurrent terminations share a call, so more threads mean fewer calls.
        self._endings = Lane("terminate", 16, self._end, app.stopping)
        recorder = Recorder(kube, app.clock, app.stopping, behind=self._cordons)
        self._parts = parts = Parts(app, kube, nodes, ledger, NodeWriter(kube), recorder)
        self._replacements = Replacements(parts)
        self._trials = Trials(parts, self._replacements, passed=self._steps.wake, failed=self._endings.offer)
        self._course = Course(parts, self._replacements, self._trials, self._endings.offer)
        # Those that the course may remember something of.
        self._stepped: set[str] = set()

    def install(self) -> None:
        parts, jobs = self._parts, self._app.leader_jobs
        parts.nodes.listeners.append(self._saw)
        lanes = (self._replacements.lane, self._trials.lane, parts.recorder.lane)
        for lane in (self._cordons, self._steps, self._endings, *lanes):
            for _ in range(lane.threads):
                jobs.thread(f"interruptions-{lane.name}", lane.run)
        jobs.thread("interruptions-handler", self._follow)
        jobs.every("interrupted-nodes", _SECONDS_BETWEEN_SWEEPS, self._sweep, at_once=True)

    def _follow(self) -> None:
        with self._parts.ledger.following(self._heard):
            self._app.stopping.wait()

    def _heard(self, fresh: Sequence[Interruption]) -> None:
        for each in fresh:
            if each.notice.kind.is_urgent:
                self._cordons.wake(each.instance.id)
            self._wake(each.instance)

    def _saw(self, node: Node) -> None:
        with suppress(InvalidInput):
            instance = self._parts.instance(instance_id_of(node.provider_id))
            if instance and self._has_work(instance):
                self._wake(instance)

    def _wake(self, instance: Instance) -> None:
        self._steps.wake(instance.id)
        if is_on_trial(instance):
            self._trials.lane.wake(instance.id)

    def _has_work(self, instance: Instance) -> bool:
        node, threats = self._parts.node(instance), self._parts.threats(instance)
        if node is None and is_gone(instance):
            return bool(threats.pending)
        is_marked = node is not None and not {DRAINING_SINCE, SCHEDULED_CHANGE}.isdisjoint(node.annotations)
        return bool(threats) or is_marked or is_on_trial(instance)

    def _sweep(self) -> None:
        """Finds what a restart left unfinished, and what the passing of time has made due."""
        ledger, watched = self._parts.ledger, set()
        for record in self._app.cloud.inventory.records():
            if self._has_work(instance := record.instance):
                watched.add(instance.id)
                self._steps.offer(instance.id)
                if is_on_trial(instance):
                    self._trials.lane.offer(instance.id)
        for instance_id in self._stepped - watched:
            if not (self._replacements.is_launching(instance_id) and self._parts.instance(instance_id)):
                self._stepped.discard(instance_id)
                self._course.forget(instance_id)
        ledger.acknowledge(e.notice.id for e in ledger.pending() if not self._parts.instance(e.instance.id))

    def _cordon(self, instance_id: str) -> None:
        parts = self._parts
        instance = parts.instance(instance_id)
        if instance and (node := parts.node(instance)) and (threats := parts.threats(instance)).urgent:
            self._course.cordon(instance, node, threats)

    def _step(self, instance_id: str) -> float | None:
        # Pods that are evicted first would otherwise land on nodes that are warned and not yet cordoned.
        self._cordons.await_quiet(5)
        self._stepped.add(instance_id)
        instance = self._parts.instance(instance_id)
        return self._course.step(instance) if instance else None

    def _end(self, instance_id: str) -> None:
        parts = self._parts
        if not (instance := parts.instance(instance_id)):
            return
        node, pending = parts.node(instance), parts.threats(instance).pending
        if not instance.is_terminating:
            with suppress(NotFound):
                self._app.cloud.delete(instance.provider_id)
            parts.recorder.record(instance, node, Step.TERMINATED, f"Terminated {instance.id}")
        if node:
            parts.writer.remove(node)
            parts.recorder.record(instance, node, Step.REMOVED, f"Removed the Node of {instance.id}")
        parts.ledger.acknowledge(each.id for each in pending)
        if REPLACES in instance.marks:
            self._steps.wake(instance.marks[REPLACES])

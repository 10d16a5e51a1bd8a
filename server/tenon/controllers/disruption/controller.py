"""The disruption controller: its queues, and the sources that feed them.

Cordons, steps and terminations each have a queue, so that no slow drain or launch delays a cordon.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import structlog
from prometheus_client import Gauge

from tenon.controllers.disruption.candidates import Candidate, Candidates
from tenon.controllers.disruption.drain import Drainer
from tenon.controllers.disruption.machine import StateMachine
from tenon.controllers.disruption.node_writer import NodeWriter
from tenon.controllers.disruption.readiness import Readiness, TrialResult
from tenon.controllers.disruption.reasons.base import Reason
from tenon.controllers.disruption.replacements import ClaimsFor, Replacements
from tenon.controllers.disruption.states import State
from tenon.controllers.disruption.steps import FAILURES, Step, StepRecorder
from tenon.kube.cache import ClusterCache
from tenon.kube.events import EventRecorder
from tenon.kube.nodes import Node
from tenon.model.clock import Clock
from tenon.model.errors import NotFound
from tenon.model.instances import REPLACES_MARK
from tenon.model.manifests import Manifests
from tenon.provider import Cloud
from tenon.runtime.manager import Manager
from tenon.runtime.queue import WorkQueue

log = structlog.get_logger()

NODES_BY_STATE = Gauge("tenon_disruption_nodes", "Nodes that are being disrupted", ["state"])

_SECONDS_BETWEEN_SWEEPS = 2
_LONGEST_WAIT_FOR_CORDONS = 5


class DisruptionController:
    def __init__(
        self,
        manager: Manager,
        cloud: Cloud,
        cluster: ClusterCache,
        clock: Clock,
        *,
        manifests: Callable[[], Manifests],
        claims_for: ClaimsFor,
        replacement_timeout: float,
        reasons: Callable[[NodeWriter, StepRecorder], Sequence[Reason]],
        spread_keys: Collection[str],
    ) -> None:
        def queue(name: str, reconcile: Callable[[str], float | None], workers: int) -> WorkQueue[str]:
            return manager.queue(name, reconcile, workers=workers, failures=FAILURES.labels(name))

        self._cloud, self._nodes = cloud, cluster.nodes
        self._cordon_queue = queue("cordon", self._cordon, 8)
        self._step_queue = queue("drain", self._step, 8)
        # Concurrent terminations share a call, so more workers mean fewer calls.
        self._termination_queue = queue("terminate", self._terminate, 16)
        self._trial_queue = queue("trial", self._check_replacement, 2)
        events = EventRecorder(cluster.kube, clock, manager, FAILURES.labels("event"), self._wait_for_cordons)
        self._writer, self.steps = NodeWriter(cluster.kube), StepRecorder(events, cluster.nodes)
        self._reasons = reasons(self._writer, self.steps)
        self.candidates = Candidates(cloud, cluster.nodes, self._reasons)
        self._drainer = Drainer(cluster, clock, self.steps)
        self._replacements = Replacements(
            manager,
            cloud,
            clock,
            manifests,
            claims_for,
            self.candidates,
            self._writer,
            self.steps,
            spread_keys,
        )
        self._readiness = Readiness(
            cluster, clock, manifests, replacement_timeout, self.candidates, self._replacements
        )
        self._machine = StateMachine(
            cluster.kube,
            clock,
            self._writer,
            self.steps,
            self._drainer,
            self._replacements,
            self._readiness,
            started_at=clock.now().replace(microsecond=0),
        )
        # By instance id, for each that has had a step and may get another.
        self._states: dict[str, State] = {}
        for reason in self._reasons:
            reason.subscribe(self._wake)
        cluster.nodes.informer.subscribe(self._on_node)
        manager.every("interrupted-nodes", _SECONDS_BETWEEN_SWEEPS, self._sweep, at_once=True)

    def is_replacing(self, instance_id: str) -> bool:
        """Whether a launch of the instance's replacement is under way."""
        return self._replacements.is_launching(instance_id)

    def _on_node(self, _old: Node | None, node: Node | None) -> None:
        if not (node and self.candidates.is_in_scope(node.instance_id)):
            return
        candidate = self.candidates.with_id(node.instance_id)
        if candidate and self._has_work(candidate):
            self._wake(candidate.instance.id)

    def _wake(self, instance_id: str) -> None:
        if not (candidate := self.candidates.with_id(instance_id)):
            return
        if candidate.drains_at_once and not candidate.is_draining:
            self._cordon_queue.add(instance_id)
        self._step_queue.add(instance_id)
        if candidate.instance.is_on_trial:
            self._trial_queue.add(instance_id)

    def _has_work(self, candidate: Candidate) -> bool:
        instance, node = candidate.instance, candidate.node
        if any(reason.has_news(instance, node) for reason in self._reasons):
            return True
        if node is None and instance.is_leaving:
            return False
        return bool(candidate.disruptions) or candidate.is_draining or instance.is_on_trial

    def _sweep(self) -> None:
        """Find what a restart left unfinished, and what the passing of time has made due."""
        candidates = map(self.candidates.of, self.candidates.in_scope())
        active = {found.instance.id: found.instance for found in candidates if self._has_work(found)}
        for instance in active.values():
            self._step_queue.add_if_absent(instance.id)
            if instance.is_on_trial:
                self._trial_queue.add_if_absent(instance.id)
        for instance_id in set(self._states) - active.keys():
            self._states[instance_id] = State.IDLE
            if not (self._replacements.is_launching(instance_id) and self._cloud.known(instance_id)):
                del self._states[instance_id]
                self._drainer.forget(instance_id)
                self.steps.forget(instance_id)
                self._replacements.forget(instance_id)
        for reason in self._reasons:
            reason.sweep()
        counts = Counter(list(self._states.values()))
        for state in set(State) - {State.IDLE}:
            NODES_BY_STATE.labels(state.value).set(counts[state])

    def _wait_for_cordons(self) -> None:
        self._cordon_queue.wait_until_idle(_LONGEST_WAIT_FOR_CORDONS)

    def _cordon(self, instance_id: str) -> None:
        candidate = self.candidates.with_id(instance_id)
        if candidate and candidate.node and candidate.drains_at_once:
            self._machine.begin_drain(candidate, candidate.node)

    def _step(self, instance_id: str) -> float | None:
        # Pods that are evicted first would otherwise land on nodes that are warned and not yet cordoned.
        self._wait_for_cordons()
        is_synced = self._nodes.informer.is_synced
        if not (instance := self._cloud.known(instance_id)):
            return None
        if (node := self._nodes.of(instance.provider_id)) is None and not is_synced:
            return 0.25
        earlier = self._states.setdefault(instance_id, State.IDLE)
        for reason in self._reasons:
            reason.observe(instance, node)
        state, pause = self._machine.step(self.candidates.of(instance))
        self._states[instance_id] = state
        if state is not earlier:
            log.info("a disruption changed state", instance=instance_id, state=state.value)
        if state is State.TERMINATING:
            self._termination_queue.add_if_absent(instance_id)
        return pause

    def _check_replacement(self, instance_id: str) -> None:
        if not (new := self._cloud.known(instance_id)):
            return
        result, fault = self._readiness.judge(new)
        old = self._cloud.known(new.marks.get(REPLACES_MARK, "")) or new
        if result in (TrialResult.READY, TrialResult.IN_USE):
            self._replacements.end_trial(new)
        if result is TrialResult.READY:
            self.steps.record(old, Step.READY, f"The replacement {new.id} is Ready", new.id)
            self._step_queue.add(old.id)
        elif result is TrialResult.FAILED:
            self.steps.record(old, Step.NOT_REPLACED, f"Terminating {new.id}, which {fault}", new.id)
            self._termination_queue.add_if_absent(new.id)

    def _terminate(self, instance_id: str) -> None:
        if not (instance := self._cloud.known(instance_id)):
            return
        node = self._nodes.of(instance.provider_id)
        if not instance.is_terminating:
            with suppress(NotFound):
                self._cloud.delete(instance.provider_id)
            self.steps.record(instance, Step.TERMINATED, f"Terminated {instance.id}", node=node)
        if node:
            self._writer.remove(node)
            self.steps.record(instance, Step.REMOVED, f"Removed the Node of {instance.id}", node=node)
        for reason in self._reasons:
            reason.finish(instance)
        if REPLACES_MARK in instance.marks:
            self._step_queue.add(instance.marks[REPLACES_MARK])

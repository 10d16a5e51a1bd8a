"""Each step as a Kubernetes Event and a log line, once, and without holding the step up."""

import hashlib
import threading
from collections import OrderedDict
from enum import StrEnum

import structlog
from prometheus_client import Counter

from tenon.controllers.disruption.lanes import Lane
from tenon.controllers.disruption.nodes import is_refusal, spelled
from tenon.kube.client import KubeClient, KubeRefused, Object
from tenon.kube.nodes import Node
from tenon.model.clock import Clock
from tenon.model.errors import AccessDenied, Unavailable
from tenon.model.instances import Instance

log = structlog.get_logger()

STEPS = Counter("tenon_interruption_steps", "Steps of the handler, by their Event's reason", ["reason"])

_EVENTS = "/api/v1/namespaces/default/events"
_MOST_REMEMBERED = 20_000


class Step(StrEnum):
    SPOT_INTERRUPTION = "SpotInterruption"
    REBALANCE_RECOMMENDATION = "RebalanceRecommendation"
    SCHEDULED_CHANGE = "ScheduledChange"
    STATE_CHANGE = "StateChange"
    CALLED_OFF = "ScheduledChangeClosed"
    CORDONED = "Cordoned"
    DRAINING = "Draining"
    PROTECTED = "DisruptionBlocked"
    EVICTION_BLOCKED = "EvictionBlocked"
    AWAITING_VOLUMES = "AwaitingVolumeDetach"
    DRAINED = "Drained"
    OUT_OF_TIME = "DrainIncomplete"
    TERMINATED = "InstanceTerminated"
    REMOVED = "NodeRemoved"
    LAUNCHED = "ReplacementLaunched"
    READY = "ReplacementReady"
    NOT_REPLACED = "ReplacementFailed"
    SKIPPED = "ReplacementSkipped"


_WARNINGS = {
    *(Step.SPOT_INTERRUPTION, Step.SCHEDULED_CHANGE, Step.STATE_CHANGE),
    *(Step.EVICTION_BLOCKED, Step.OUT_OF_TIME, Step.NOT_REPLACED),
}


class Recorder:
    def __init__(self, kube: KubeClient, clock: Clock, stopping: threading.Event, behind: Lane) -> None:
        """Events wait for `behind` to fall quiet."""
        self._kube, self._clock, self._behind = kube, clock, behind
        # By name. None once it is sent.
        self._events: OrderedDict[str, Object | None] = OrderedDict()
        self._lock = threading.Lock()
        self.lane = Lane("event", 2, self._send, stopping)

    def record(self, instance: Instance, node: Node | None, step: Step, message: str, case: str = "") -> None:
        """`case` tells apart two of one step on one node. The name is the same after a restart."""
        subject = {"name": node.name, "uid": node.uid} if node else {"name": instance.id}
        digest = hashlib.sha256(f"{instance.id}\n{step}\n{case}".encode()).hexdigest()[:16]
        name, now = f"{subject['name'][:200].rstrip('.-')}.{digest}", spelled(self._clock.now())
        with self._lock:
            if name in self._events:
                return
            self._events[name] = {
                "metadata": {"name": name},
                "involvedObject": {"apiVersion": "v1", "kind": "Node", **subject},
                "type": "Warning" if step in _WARNINGS else "Normal",
                "reason": step.value,
                "message": message[:1000],
                "source": {"component": "tenon"},
                "firstTimestamp": now,
                "lastTimestamp": now,
                "count": 1,
            }
            if len(self._events) > _MOST_REMEMBERED:
                self._events.popitem(last=False)
        STEPS.labels(step.value).inc()
        log.info("handling an interruption", step=step.value, instance=instance.id, detail=message)
        self.lane.wake(name)

    def _send(self, name: str) -> None:
        self._behind.await_quiet(5)
        if not (event := self._events.get(name)):
            return
        try:
            self._kube.call("POST", _EVENTS, event)
        except (KubeRefused, AccessDenied) as error:
            if is_refusal(error, 429):
                raise Unavailable(str(error)) from error
            if not is_refusal(error, 409):
                log.warning("cannot record an Event", error=str(error))
        with self._lock:
            if name in self._events:
                self._events[name] = None

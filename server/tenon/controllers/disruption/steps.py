"""The steps of a disruption, each recorded once as an Event, a log line and a count."""

import hashlib
from enum import StrEnum

import structlog
from prometheus_client import Counter

from tenon.kube.events import EventRecorder, NodeEvent
from tenon.kube.nodes import Node, NodeIndex
from tenon.model.instances import Instance

log = structlog.get_logger()

STEPS = Counter("tenon_interruption_steps", "Steps of disruptions, by their Event's reason", ["reason"])
FAILURES = Counter("tenon_interruption_step_failures", "Steps of disruptions that failed", ["step"])


class Step(StrEnum):
    SPOT_INTERRUPTION = "SpotInterruption"
    REBALANCE_RECOMMENDATION = "RebalanceRecommendation"
    SCHEDULED_CHANGE = "ScheduledChange"
    STATE_CHANGE = "StateChange"
    STATUS_CHECK_FAILED = "StatusCheckFailed"
    RESERVATION_ENDING = "ReservationEnding"
    HELD_BACK = "InterruptionHeldBack"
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
    CLAIM_DELETED = "NodeClaimDeleted"
    CLAIM_DRIFTED = "NodeClaimDrifted"
    CLAIM_LOST = "NodeClaimLost"
    CHOSEN = "DisruptionStarted"
    ADVISED = "DisruptionAdvised"
    GIVEN_UP = "DisruptionCalledOff"


_WARNINGS = {
    *(
        Step.SPOT_INTERRUPTION,
        Step.SCHEDULED_CHANGE,
        Step.STATE_CHANGE,
        Step.STATUS_CHECK_FAILED,
        Step.RESERVATION_ENDING,
        Step.HELD_BACK,
    ),
    *(Step.EVICTION_BLOCKED, Step.OUT_OF_TIME, Step.NOT_REPLACED, Step.GIVEN_UP),
}
_HOLDUPS = {Step.EVICTION_BLOCKED, Step.AWAITING_VOLUMES}


class StepRecorder:
    def __init__(self, events: EventRecorder, nodes: NodeIndex) -> None:
        self._events, self._nodes = events, nodes
        # By instance id, the latest message of each step that holds its drain up.
        self._holdups: dict[str, dict[tuple[Step, str], str]] = {}

    def record(
        self, instance: Instance, step: Step, message: str, case: str = "", *, node: Node | None = None
    ) -> None:
        """`case` tells apart two of one step on one node. `node` is for one that the cache may have lost."""
        if step in _HOLDUPS:
            self._holdups.setdefault(instance.id, {})[step, case] = message
        node = node or self._nodes.of(instance.provider_id)
        digest = hashlib.sha256(f"{instance.id}\n{step}\n{case}".encode()).hexdigest()[:16]
        name, uid = (node.name, node.uid) if node else (instance.id, "")
        if self._events.record(NodeEvent(digest, name, uid, step.value, message, step in _WARNINGS)):
            STEPS.labels(step.value).inc()
            log.info("a disruption took a step", step=step.value, instance=instance.id, detail=message)

    def last_said(self, instance: Instance, step: Step, case: str = "") -> str:
        """Of a step that holds a drain up. Empty if it has not been taken."""
        return self._holdups.get(instance.id, {}).get((step, case), "")

    def forget(self, instance_id: str) -> None:
        self._holdups.pop(instance_id, None)

"""The states of a disruption.

No state is stored. Each is worked out afresh from the reasons, the instance's marks and its Node's
annotations, so a restart resumes wherever the last process stopped.

    IDLE -> BLOCKED <-> REPLACING -> DRAINING -> TERMINATING
      '---> CORDONED         or at once ---^  '---> CALLING_OFF -> IDLE, in a step alone
"""

from collections.abc import Callable
from datetime import datetime
from enum import StrEnum

from tenon.controllers.disruption.candidates import Candidate
from tenon.controllers.disruption.reasons.base import Action


class State(StrEnum):
    # Nothing is due.
    IDLE = "idle"
    # It takes no new pods, and keeps those that it has.
    CORDONED = "cordoned"
    # It should be replaced, but the Node or a pod has do-not-disrupt.
    BLOCKED = "blocked"
    # It is waiting for a replacement to launch and become Ready.
    REPLACING = "replacing"
    # Its pods are being evicted. Outside a step, a drain is finished whatever becomes of its reason.
    DRAINING = "draining"
    # Its step has been given up, and it is being put back in service.
    CALLING_OFF = "calling-off"
    # The instance is being terminated, and its Node removed.
    TERMINATING = "terminating"


def state_of(
    candidate: Candidate, now: datetime, *, is_replaced: bool, is_protected: Callable[[], bool]
) -> State:
    """`is_protected` reads the node's pods, so it is called only where the state depends on it."""
    instance, is_urgent = candidate.instance, bool(candidate.wanting(Action.DRAIN))
    if candidate.node is None:
        return State.TERMINATING if is_urgent or (is_replaced and not instance.is_leaving) else State.IDLE
    if is_urgent:
        return State.DRAINING
    is_to_drain = candidate.is_draining or candidate.drains_at_once
    if instance.is_leaving:
        # Any other Node is removed by whoever deleted its instance, or by the cloud controller.
        is_ours = is_to_drain or candidate.is_being_lost or instance.is_on_trial
        return State.TERMINATING if is_ours else State.IDLE
    if candidate.wanting(Action.CALL_OFF):
        return State.CALLING_OFF
    if is_to_drain or candidate.wanting(Action.RETIRE):
        return State.DRAINING
    if not candidate.wanting(Action.REPLACE):
        return State.CORDONED if candidate.wanting(Action.CORDON) else State.IDLE
    if candidate.must_drain(now):
        return State.DRAINING
    if is_protected():
        return State.BLOCKED
    return State.DRAINING if is_replaced else State.REPLACING

"""What a drain is waiting for, in words for whoever asked for it."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from tenon.controllers.disruption.node_writer import DRAINING_SINCE, time_on
from tenon.controllers.disruption.pods import Pod
from tenon.controllers.disruption.steps import Step, StepRecorder
from tenon.kube.nodes import Node
from tenon.model.disruption.holds import DO_NOT_DISRUPT, protects
from tenon.model.instances import Instance

_MOST_PODS = 10


class Progress(NamedTuple):
    provider_id: str
    is_terminating: bool
    waiting_for: Sequence[str] = ()


def progress_of(
    instance: Instance, node: Node, pods: Sequence[Pod], steps: StepRecorder, now: datetime
) -> Progress:
    def describe(pod: Pod) -> str:
        if pod.exits_by:
            return f"{pod.title} is exiting"
        if pod.is_protected(now):
            return f"{pod.title} has {DO_NOT_DISRUPT}"
        return (
            steps.last_said(instance, Step.EVICTION_BLOCKED, pod.title)
            or f"{pod.title} is still to be evicted"
        )

    since = time_on(node, DRAINING_SINCE) or now
    # Those that are exiting come last, since they need nobody's help.
    leaving = sorted(
        (pod for pod in pods if pod.must_leave(node, since, now)), key=lambda pod: pod.exits_by is not None
    )
    waits = [f"the Node has {DO_NOT_DISRUPT}"] if protects(node.annotations, now - node.created_at) else []
    waits += map(describe, leaving[:_MOST_PODS])
    if len(leaving) > _MOST_PODS:
        waits.append(f"{len(leaving) - _MOST_PODS} more pods are still to leave")
    if not waits and steps.last_said(instance, Step.AWAITING_VOLUMES):
        waits.append("its volumes are still attached")
    return Progress(instance.provider_id, False, waits)

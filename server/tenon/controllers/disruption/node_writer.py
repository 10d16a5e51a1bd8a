"""What a disruption writes on a Node. It is read back after a restart, so it is part of the stored format."""

from collections.abc import Callable, Mapping
from datetime import datetime

from tenacity import Retrying, retry_if_exception, stop_after_attempt

from tenon.kube.client import KubeClient, KubeRefused, Object, is_refusal, rfc3339
from tenon.kube.nodes import NODES, Node
from tenon.model.errors import Unavailable
from tenon.model.taints import NO_SCHEDULE

TAINT = "tenon.sh/interrupted"
NO_LOAD_BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers"

# What the Node was cordoned for.
CAUSE = "tenon.sh/interruption"
# A drain that has begun is finished, whatever becomes of its cause.
DRAINING_SINCE = "tenon.sh/draining-since"
# When the instance is terminated, empty or not.
DEADLINE = "tenon.sh/interruption-deadline"
# When a caller asked for the Node to be drained and its instance terminated.
DELETION_REQUESTED = "tenon.sh/deletion-requested"
SCHEDULED_CHANGE = "tenon.sh/scheduled-change"
REPLACEMENT = "tenon.sh/replacement"
FAILED_REPLACEMENTS = "tenon.sh/failed-replacements"

Annotations = Mapping[str, str | None]


def time_on(node: Node, annotation: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(node.annotations.get(annotation, ""))
    except ValueError:
        return None
    return moment if moment.tzinfo else None


class NodeWriter:
    """Each method returns the Node as it now is, and makes no request if there is nothing to change."""

    def __init__(self, kube: KubeClient) -> None:
        self._kube = kube

    def annotate(self, node: Node, annotations: Annotations) -> Node:
        return self._change(node, lambda _: annotations)

    def cordon(self, node: Node, cause: str) -> Node:
        """Once only, so that whoever uncordons the Node has the last word."""
        if CAUSE in node.annotations:
            return node
        return self._change(node, lambda now: {CAUSE: now.annotations.get(CAUSE, cause)})

    def begin_drain(
        self,
        node: Node,
        cause: str,
        now: datetime,
        deadline: datetime | None,
        replacement: str = "",
    ) -> Node:
        def annotations(current: Node) -> Annotations:
            wanted = {DRAINING_SINCE: rfc3339(time_on(current, DRAINING_SINCE) or now)}
            earlier = time_on(current, DEADLINE)
            if earlier and not (deadline and rfc3339(deadline) < rfc3339(earlier)):
                return wanted | {CAUSE: current.annotations.get(CAUSE, cause)}
            more = {DEADLINE: rfc3339(deadline) if deadline else "", REPLACEMENT: replacement}
            return wanted | {CAUSE: cause} | {key: value for key, value in more.items() if value}

        return self._change(node, annotations)

    def remove(self, node: Node) -> None:
        try:
            self._kube.call("DELETE", f"{NODES}/{node.name}", {"preconditions": {"uid": node.uid}})
        except KubeRefused as error:
            if not is_refusal(error, 404, 409):
                raise

    def _change(self, node: Node, annotations: Callable[[Node], Annotations]) -> Node:
        if _has(node, annotations(node)):
            return node
        retrying = Retrying(
            retry=retry_if_exception(lambda error: is_refusal(error, 409)),
            stop=stop_after_attempt(5),
            reraise=True,
        )
        return retrying(self._change_once, node, annotations)

    def _change_once(self, node: Node, annotations: Callable[[Node], Annotations]) -> Node:
        # A patch replaces the whole list of taints, so it must start from the latest.
        raw = self._kube.call("GET", f"{NODES}/{node.name}")
        current = Node.from_object(raw)
        if current.provider_id != node.provider_id:
            raise Unavailable(f"the Node {node.name} has become another instance's")
        if _has(current, wanted := annotations(current)):
            return current
        return Node.from_object(self._kube.call("PATCH", f"{NODES}/{node.name}", _patch(raw, wanted)))


def _has(node: Node, annotations: Annotations) -> bool:
    if any(node.annotations.get(key) != value for key, value in annotations.items()):
        return False
    is_closed = node.cordoned and any(taint.key == TAINT for taint in node.taints)
    return DRAINING_SINCE not in annotations or (is_closed and NO_LOAD_BALANCERS in node.labels)


def _patch(raw: Object, annotations: Annotations) -> Object:
    metadata = {"resourceVersion": raw["metadata"]["resourceVersion"], "annotations": annotations}
    if DRAINING_SINCE in annotations:
        metadata["labels"] = {NO_LOAD_BALANCERS: "true"}
    if CAUSE not in annotations:
        return {"metadata": metadata}
    others = [taint for taint in raw["spec"].get("taints", ()) if taint["key"] != TAINT]
    taint = {"key": TAINT, "value": annotations[CAUSE], "effect": NO_SCHEDULE}
    return {"metadata": metadata, "spec": {"unschedulable": True, "taints": [*others, taint]}}

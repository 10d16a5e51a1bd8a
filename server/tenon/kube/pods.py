"""The cluster's pods as the cache keeps them: what placement needs, with what replicas share held once."""

import sys
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from tenon.kube.client import Object
from tenon.kube.resources import Resource
from tenon.model.disruption.holds import DO_NOT_DISRUPT, POD_ANNOTATIONS

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"

_METADATA = ("namespace", "labels", "ownerReferences", "deletionTimestamp")
_CONTAINER = ("name", "resources", "ports", "restartPolicy")
_VOLUME_KINDS = {"persistentVolumeClaim", "ephemeral", "hostPath", "emptyDir"}
_PENDING_STATUS = ("phase", "nominatedNodeName", "resourceClaimStatuses")
_CONTAINER_STATUS = ("name", "resources", "allocatedResources")


class CachedPod(NamedTuple):
    name: str
    node_name: str
    # JSON, without the two names.
    metadata: str
    spec: str
    status: str
    # kube-scheduler has tried it, and found no node.
    is_unschedulable: bool = False

    @classmethod
    def from_object(cls, raw: Object) -> "CachedPod":
        spec, status = dict(raw["spec"]), raw.get("status", {})
        node_name = sys.intern(spec.pop("nodeName", ""))
        for key in ("containers", "initContainers"):
            spec[key] = [_only(container, _CONTAINER) for container in spec.get(key, ())]
        spec["volumes"] = [v for v in spec.get("volumes", ()) if not _VOLUME_KINDS.isdisjoint(v)]
        resizing = {
            key: [_only(container, _CONTAINER_STATUS) for container in status.get(key, ())]
            for key in ("containerStatuses", "initContainerStatuses")
        }
        resizing["conditions"] = [
            condition for condition in status.get("conditions", ()) if condition["type"] == "PodResizePending"
        ]
        waiting = {} if node_name else _only(status, _PENDING_STATUS)
        kept = _only(raw["metadata"], _METADATA)
        if annotations := _only(raw["metadata"].get("annotations", {}), POD_ANNOTATIONS):
            kept["annotations"] = annotations
        # Its start is kept only where it matters, since replicas would no longer be equal.
        if annotations.get(DO_NOT_DISRUPT, "true") != "true":
            kept["creationTimestamp"] = status.get("startTime") or raw["metadata"]["creationTimestamp"]
        parts = (kept, {k: v for k, v in spec.items() if v}, resizing | waiting)
        texts = (_first_equal(orjson.dumps(part).decode()) for part in parts)
        is_unschedulable = not node_name and any(
            condition["type"] == "PodScheduled" and condition.get("reason") == "Unschedulable"
            for condition in status.get("conditions", ())
        )
        metadata, spec_text, status_text = texts
        return cls(raw["metadata"]["name"], node_name, metadata, spec_text, status_text, is_unschedulable)

    def to_object(self) -> Object:
        """Replicas share the values inside, so they must not be changed."""
        return {
            "kind": "Pod",
            "metadata": _parsed(self.metadata) | {"name": self.name},
            "spec": _parsed(self.spec) | ({"nodeName": self.node_name} if self.node_name else {}),
            "status": _parsed(self.status),
        }


POD_RESOURCE = Resource("v1", "pods", "Pod", CachedPod.from_object, UNFINISHED)


@lru_cache(maxsize=8192)
def _first_equal(text: str) -> str:
    return text


@lru_cache(maxsize=8192)
def _parsed(text: str) -> Any:
    return orjson.loads(text)


def _only(mapping: Object, keys: tuple[str, ...]) -> Object:
    return {key: mapping[key] for key in keys if key in mapping}

"""The live cluster's objects, read with paged list calls and cut down to what placement needs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson

from tenon.kube.client import KubeClient, KubeRefused, Object
from tenon.model.documents import Document
from tenon.model.errors import AccessDenied, InvalidInput, Unavailable
from tenon.model.manifests import Manifests

FILE = "cluster"
# Owners come before their pods, so that a pod made meanwhile is not counted as missing.
_LISTS = (
    ("v1", "namespaces", "Namespace"),
    ("node.k8s.io/v1", "runtimeclasses", "RuntimeClass"),
    ("scheduling.k8s.io/v1", "priorityclasses", "PriorityClass"),
    ("storage.k8s.io/v1", "storageclasses", "StorageClass"),
    ("apps/v1", "daemonsets", "DaemonSet"),
    ("apps/v1", "deployments", "Deployment"),
    ("apps/v1", "replicasets", "ReplicaSet"),
    ("apps/v1", "statefulsets", "StatefulSet"),
    ("batch/v1", "jobs", "Job"),
    ("v1", "pods", "Pod"),
    ("v1", "nodes", "Node"),
    ("v1", "persistentvolumeclaims", "PersistentVolumeClaim"),
    ("v1", "persistentvolumes", "PersistentVolume"),
)
_KARPENTER = (
    ("karpenter.sh", "nodepools", "NodePool"),
    ("karpenter.k8s.aws", "ec2nodeclasses", "EC2NodeClass"),
)
_QUERIES = {"Pod": {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}}
_POD_METADATA = ("name", "namespace", "labels", "ownerReferences", "deletionTimestamp")
_CONTAINER = ("name", "resources", "ports", "restartPolicy")
_CONTAINER_STATUS = ("name", "resources", "allocatedResources")


@dataclass
class Snapshot:
    documents: list[Document] = field(default_factory=list)
    manifests: Manifests = field(default_factory=Manifests)
    warnings: list[str] = field(default_factory=list)


def read_cluster(kube: KubeClient, on_kind: Callable[[str], None]) -> Snapshot:
    snapshot, shared = Snapshot(), _Shared()
    for version, plural, kind in _LISTS:
        on_kind(plural)
        try:
            for item in _listed(kube, version, plural, kind):
                if kept := _cut_down(item, shared):
                    snapshot.documents.append(Document(kept, FILE))
        except KubeRefused as error:
            # The list's snapshot has expired, or the API server is shedding load.
            raise Unavailable(str(error)) from error
    for group, plural, kind in _KARPENTER:
        _add_manifests(snapshot, kube, group, plural, kind)
    return snapshot


def _listed(kube: KubeClient, version: str, plural: str, kind: str) -> Iterator[Object]:
    path = f"/{'apis' if '/' in version else 'api'}/{version}/{plural}"
    return ({"apiVersion": version, "kind": kind} | item for item in kube.items(path, _QUERIES.get(kind)))


def _add_manifests(snapshot: Snapshot, kube: KubeClient, group: str, plural: str, kind: str) -> None:
    """One that Tenon cannot read must not stop a simulation of the rest."""
    try:
        items = _custom_objects(kube, group, plural, kind)
    except AccessDenied:
        snapshot.warnings.append(f"Tenon may not list {plural}.{group}, so the cluster's own are left out")
        return
    for item in (each for each in items if not each["metadata"].get("deletionTimestamp")):
        try:
            snapshot.manifests = snapshot.manifests.overlaid(Manifests.from_documents([Document(item, FILE)]))
        except InvalidInput as error:
            snapshot.warnings.append(f"{error}; this {kind} is left out")


def _custom_objects(kube: KubeClient, group: str, plural: str, kind: str) -> list[Object]:
    for version in ("v1", "v1beta1"):
        try:
            return list(_listed(kube, f"{group}/{version}", plural, kind))
        except KubeRefused as error:
            if error.status != 404:
                raise Unavailable(str(error)) from error
    return []


class _Shared:
    """The replicas of a workload repeat most of their text, which is then held once."""

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}

    def __call__(self, value: Any) -> Any:
        return self._values.setdefault(orjson.dumps(value).decode(), value)


def _cut_down(item: Object, shared: _Shared) -> Object | None:
    item["metadata"].pop("managedFields", None)
    match item["kind"]:
        case "Pod":
            return _cut_down_pod(item, shared)
        case "Node":
            item["status"] = _only(item.get("status", {}), ("capacity", "allocatable"))
        case "ReplicaSet" if not item["spec"].get("replicas") and not item.get("status", {}).get("replicas"):
            return None  # A past revision.
    return item


def _cut_down_pod(pod: Object, shared: _Shared) -> Object:
    spec, status = pod["spec"], pod.get("status", {})
    for key in ("containers", "initContainers"):
        spec[key] = [_only(each, _CONTAINER) for each in spec.get(key, ())]
    spec["volumes"] = [v for v in spec.get("volumes", ()) if "persistentVolumeClaim" in v or "ephemeral" in v]
    resizing = {
        key: [_only(each, _CONTAINER_STATUS) for each in status.get(key, ())]
        for key in ("containerStatuses", "initContainerStatuses")
    }
    resizing["conditions"] = [c for c in status.get("conditions", ()) if c["type"] == "PodResizePending"]
    metadata = _only(pod["metadata"], _POD_METADATA)
    return {
        "kind": "Pod",
        "metadata": metadata | {key: shared(metadata[key]) for key in metadata if key != "name"},
        "spec": {key: shared(value) for key, value in spec.items() if value},
        "status": shared(resizing),
    }


def _only(mapping: Object, keys: tuple[str, ...]) -> Object:
    return {key: mapping[key] for key in keys if key in mapping}

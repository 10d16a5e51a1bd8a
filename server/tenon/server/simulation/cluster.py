"""The live cluster's objects, as a simulation reads them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from tenon.kube.client import KubeRefused, Object
from tenon.kube.nodes import NODE_RESOURCE
from tenon.kube.pods import POD_RESOURCE
from tenon.kube.resources import Resource, as_json
from tenon.model.documents import Document
from tenon.model.errors import AccessDenied, InvalidInput, NotConfigured, Unavailable
from tenon.model.manifests import Manifests

FILE = "cluster"

# Gives the current objects of one kind: from the cluster cache, or straight from the API server.
Read = Callable[[Resource[Any]], Sequence[Any]]


def _unless_past_revision(raw: Object) -> bytes | None:
    return as_json(raw) if raw["spec"].get("replicas") or raw.get("status", {}).get("replicas") else None


def _unless_deleted(raw: Object) -> bytes | None:
    return None if raw["metadata"].get("deletionTimestamp") else as_json(raw)


# Owners come before their pods, so that a pod made meanwhile is not counted as missing.
RESOURCES: tuple[Resource[Any], ...] = (
    Resource("v1", "namespaces", "Namespace", as_json),
    Resource("node.k8s.io/v1", "runtimeclasses", "RuntimeClass", as_json),
    Resource("scheduling.k8s.io/v1", "priorityclasses", "PriorityClass", as_json),
    Resource("storage.k8s.io/v1", "storageclasses", "StorageClass", as_json),
    Resource("apps/v1", "daemonsets", "DaemonSet", as_json),
    Resource("apps/v1", "deployments", "Deployment", as_json),
    Resource("apps/v1", "replicasets", "ReplicaSet", _unless_past_revision),
    Resource("apps/v1", "statefulsets", "StatefulSet", as_json),
    Resource("batch/v1", "jobs", "Job", as_json),
    POD_RESOURCE,
    NODE_RESOURCE,
    Resource("v1", "persistentvolumeclaims", "PersistentVolumeClaim", as_json),
    Resource("v1", "persistentvolumes", "PersistentVolume", as_json),
)
_KARPENTER = (
    ("karpenter.sh", "nodepools", "NodePool"),
    ("karpenter.k8s.aws", "ec2nodeclasses", "EC2NodeClass"),
)
# Pickling a batch holds the interpreter, and the server's other calls with it.
_OBJECTS_A_BATCH = 2000


class Batch(NamedTuple):
    """Some objects in the form that the cache keeps them."""

    objects: Sequence[Any] = ()
    are_manifests: bool = False
    warning: str = ""


@dataclass
class LiveCluster:
    documents: list[Document] = field(default_factory=list)
    manifests: Manifests = field(default_factory=Manifests)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, batches: Iterable[Batch]) -> "LiveCluster":
        live = cls()
        for batch in batches:
            objects = (
                orjson.loads(kept) if isinstance(kept, bytes) else kept.to_object() for kept in batch.objects
            )
            for document in (Document(raw, FILE) for raw in objects):
                if batch.are_manifests:
                    live._add_manifest(document)
                else:
                    live.documents.append(document)
            if batch.warning:
                live.warnings.append(batch.warning)
        return live

    def _add_manifest(self, document: Document) -> None:
        """One that Tenon cannot read must not stop a simulation of the rest."""
        try:
            self.manifests = self.manifests.overlaid(Manifests.from_documents([document]))
        except InvalidInput as error:
            self.warnings.append(f"{error}; this {document.kind} is left out")


def read_cluster(read: Read | None) -> Iterator[Batch]:
    if read is None:
        raise NotConfigured("reading the cluster needs --kubeconfig PATH or --in-cluster")
    try:
        # All are read before any is sent, so that they are of one moment.
        for objects in [read(resource) for resource in RESOURCES]:
            for start in range(0, len(objects), _OBJECTS_A_BATCH):
                yield Batch(objects[start : start + _OBJECTS_A_BATCH])
        for group, plural, kind in _KARPENTER:
            yield _custom_objects(read, group, plural, kind)
    except KubeRefused as error:
        # The list's snapshot has expired, or the API server is shedding load.
        raise Unavailable(str(error)) from error


def _custom_objects(read: Read, group: str, plural: str, kind: str) -> Batch:
    for version in ("v1", "v1beta1"):
        try:
            return Batch(read(Resource(f"{group}/{version}", plural, kind, _unless_deleted)), True)
        except AccessDenied:
            return Batch(warning=f"Tenon may not list {plural}.{group}, so the cluster's own are left out")
        except KubeRefused as error:
            if error.status != 404:
                raise
    return Batch()

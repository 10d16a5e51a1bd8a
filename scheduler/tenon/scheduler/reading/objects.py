"""The objects that placement depends on, by kind and name."""

from collections.abc import Iterable
from typing import NamedTuple

from tenon.model.documents import Document
from tenon.model.labels import is_subdomain
from tenon.scheduler.reading.fields import Fields
from tenon.scheduler.reading.notes import Notes

_APPS = ("apps", "extensions")
# Other projects have a Node or a Job too, so the API group counts.
_CLUSTER_WIDE = {
    "Node": ("",),
    "Namespace": ("",),
    "PersistentVolume": ("",),
    "RuntimeClass": ("node.k8s.io",),
    "PriorityClass": ("scheduling.k8s.io",),
    **dict.fromkeys(("StorageClass", "CSINode", "CSIDriver"), ("storage.k8s.io",)),
    **dict.fromkeys(("DeviceClass", "ResourceSlice"), ("resource.k8s.io",)),
}
_GROUPS = _CLUSTER_WIDE | {
    "Pod": ("",),
    "PersistentVolumeClaim": ("",),
    "Deployment": _APPS,
    "ReplicaSet": _APPS,
    "StatefulSet": _APPS,
    "DaemonSet": _APPS,
    "Job": ("batch",),
    "LimitRange": ("",),
    "CSIStorageCapacity": ("storage.k8s.io",),
    **dict.fromkeys(("ResourceClaim", "ResourceClaimTemplate"), ("resource.k8s.io",)),
}
_MAKES_PODS = "this kind is skipped, so the pods that it would make are not in the plan"
_SKIPPED = {
    "CronJob": _MAKES_PODS,
    "ReplicationController": _MAKES_PODS,
    "Rollout": _MAKES_PODS,
    "HorizontalPodAutoscaler": "this kind is skipped, so its workload's replicas are taken as written",
}
_BY_LOWER_CASE = {kind.lower(): kind for kind in _GROUPS}
_MAX_NAME = 253


class Object(NamedTuple):
    kind: str
    namespace: str
    name: str
    # `namespace/name`, or the name alone for a kind that has no namespace.
    key: str
    root: Fields
    metadata: Fields

    @property
    def title(self) -> str:
        return f"{self.kind} {self.key}"

    @property
    def spec(self) -> Fields:
        return self.root.child("spec")

    @property
    def status(self) -> Fields:
        return self.root.child("status")

    @property
    def is_deleted(self) -> bool:
        return self.metadata.has("deletionTimestamp")


class Objects:
    def __init__(
        self, given: Iterable[Document], live: Iterable[Document], namespace: str, notes: Notes
    ) -> None:
        self._namespace, self._notes = namespace, notes
        self._by_kind: dict[str, dict[str, Object]] = {kind: {} for kind in _GROUPS}
        # Each given object that stands in for a live one, with the live one.
        self.replaced: list[tuple[Object, Object]] = []
        for new in filter(None, map(self._read, given)):
            first = self._by_kind[new.kind].setdefault(new.key, new)
            if first is not new and first.root.data != new.root.data:
                raise new.metadata.error(f"already defined, differently, at {first.root.place()}", "name")
        for old in filter(None, map(self._read, live)):
            new = self._by_kind[old.kind].setdefault(old.key, old)
            if new is not old:
                self.replaced.append((new, old))

    def of(self, kind: str) -> dict[str, Object]:
        return self._by_kind[kind]

    def _read(self, document: Document) -> Object | None:
        kind = document.kind
        if kind not in _GROUPS:
            self._skip(document)
            return None
        root = Fields(document.data, (), document, self._notes)
        group = root.text("apiVersion").rpartition("/")[0]
        if group and group not in _GROUPS[kind]:
            if "." not in group:
                raise root.error(f"a {kind} is not of the API group {group[:63]!r}", "apiVersion")
            self._notes.add(f"{kind}/{document.name}", f"the API group {group} is skipped")
            return None
        metadata = root.child("metadata")
        name = self._name(kind, metadata, "name") or self._generated_name(kind, metadata)
        if kind in _CLUSTER_WIDE:
            return Object(kind, "", name, name, root, metadata)
        namespace = self._name(kind, metadata, "namespace") or self._namespace
        return Object(kind, namespace, name, f"{namespace}/{name}", root, metadata)

    def _generated_name(self, kind: str, metadata: Fields) -> str:
        prefix = self._name(kind, metadata, "generateName")
        if not prefix:
            raise metadata.error("required", "name")
        return f"{prefix}{len(self._by_kind[kind]):05}"

    def _skip(self, document: Document) -> None:
        kind = document.kind
        if meant := _BY_LOWER_CASE.get(kind.lower()):
            raise document.error(["kind"], f"did you mean {meant}?")
        if kind in _SKIPPED:
            self._notes.add(f"{kind}/{document.name}", _SKIPPED[kind])

    def _name(self, kind: str, metadata: Fields, key: str) -> str:
        name = metadata.text(key)
        if not name or is_subdomain(name.removesuffix("-") if key == "generateName" else name):
            return name
        if len(name) > _MAX_NAME or not name.isprintable():
            raise metadata.error(f"must be at most {_MAX_NAME} printable characters", key)
        self._notes.add(f"{kind} {name!r}", f"Kubernetes would refuse this metadata.{key}")
        return name

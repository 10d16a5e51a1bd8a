"""The cluster's Nodes, in memory and by provider id."""

import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

import structlog

from tenon.kube.client import KubeClient, KubeRefused, Object
from tenon.model.errors import TenonError
from tenon.model.taints import Taint

log = structlog.get_logger()

NODES = "/api/v1/nodes"
_LONGEST_PAUSE = 15


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    uid: str
    provider_id: str
    created_at: datetime
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    taints: tuple[Taint, ...]
    cordoned: bool
    ready: bool
    # As quantities.
    capacity: Mapping[str, str]

    @classmethod
    def from_object(cls, raw: Object) -> "Node":
        metadata, spec, status = raw["metadata"], raw.get("spec", {}), raw.get("status", {})
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            provider_id=spec.get("providerID", ""),
            created_at=datetime.fromisoformat(metadata["creationTimestamp"]),
            labels={sys.intern(key): sys.intern(value) for key, value in metadata.get("labels", {}).items()},
            annotations=metadata.get("annotations", {}),
            taints=tuple(Taint(t["key"], t.get("value", ""), t["effect"]) for t in spec.get("taints", ())),
            cordoned=spec.get("unschedulable", False),
            ready=any(c["type"] == "Ready" and c["status"] == "True" for c in status.get("conditions", ())),
            capacity=status.get("capacity", {}),
        )


class NodeWatcher:
    def __init__(self, kube: KubeClient, stopping: threading.Event) -> None:
        self._kube, self._stopping = kube, stopping
        self._by_name: dict[str, Node] = {}
        self._by_provider_id: dict[str, Node] = {}
        # Set while what is here is current. Until then, a Node that is missing may well exist.
        self.synced = threading.Event()
        # How often the Nodes were listed. A Node may have come and gone unseen before each listing.
        self.listings = 0
        # Each is told of every Node that is new or has changed, on the watcher's thread, and must be quick.
        self.listeners: list[Callable[[Node], None]] = []

    def of(self, provider_id: str) -> Node | None:
        return self._by_provider_id.get(provider_id)

    def all(self) -> list[Node]:
        return list(self._by_name.values())

    def run(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            try:
                version = self._list()
                self.listings += 1
                self.synced.set()
                pause = 0
                while not self._stopping.is_set():
                    version = self._watch(version)
            except Exception as error:
                self.synced.clear()
                pause = min(_LONGEST_PAUSE, 2 * pause + 0.25)
                if not isinstance(error, TenonError):
                    log.exception("cannot follow the Nodes")
                elif not (
                    self._stopping.is_set() or (isinstance(error, KubeRefused) and error.status == 410)
                ):
                    log.warning("cannot follow the Nodes", error=str(error))

    def _list(self) -> str:
        version, gone = "", set(self._by_name)
        for page in self._kube.pages(NODES):
            version = page["metadata"]["resourceVersion"]
            for node in map(Node.from_object, page["items"]):
                gone.discard(node.name)
                self._put(node)
        for name in gone:
            self._drop(name)
        return version

    def _watch(self, version: str) -> str:
        with self._kube.watch(NODES, version) as events:
            return self._apply(events, version)

    def _apply(self, events: Iterable[Object], version: str) -> str:
        for event in events:
            if self._stopping.is_set():
                break
            metadata = event["object"]["metadata"]
            version = metadata["resourceVersion"]
            if event["type"] == "DELETED":
                self._drop(metadata["name"])
            elif event["type"] != "BOOKMARK":
                self._put(Node.from_object(event["object"]))
        return version

    def _put(self, node: Node) -> None:
        old = self._by_name.get(node.name)
        if old == node:
            return
        if old and old.provider_id != node.provider_id:
            self._drop(old.name)
        self._by_name[node.name] = node
        if node.provider_id:
            self._by_provider_id[node.provider_id] = node
        for listener in self.listeners:
            listener(node)

    def _drop(self, name: str) -> None:
        node = self._by_name.pop(name, None)
        if node and self._by_provider_id.get(node.provider_id) is node:
            del self._by_provider_id[node.provider_id]

"""Simulates the kubelet for pods: a bound pod runs at once, and a deleted one stops at once."""

import threading
from collections import defaultdict

from tenon.sandbox.nodes.api import NodeApi, NodeApiError
from tenon.sandbox.nodes.node import condition, timestamp
from tenon.sandbox.service import Record

_BOUND = {"fieldSelector": "spec.nodeName!="}
_OVERTAKEN = (404, 409, 422)  # The pod has gone, or another has taken its name.


class PodRunner:
    def __init__(self, api: NodeApi) -> None:
        self._api = api
        self._lock = threading.Lock()
        self._by_node = defaultdict[str, dict[str, Record]](dict)
        self._changed: set[str] = set()

    def follow(self) -> None:
        """Keeps the bound pods in memory for as long as one watch lasts."""
        for count, event in enumerate(self._api.watch("/api/v1/pods", _BOUND)):
            pod = event["object"]
            node, uid = pod["spec"]["nodeName"], pod["metadata"]["uid"]
            with self._lock:
                if not count:
                    self._by_node.clear()
                if event["type"] == "DELETED":
                    self._by_node[node].pop(uid, None)
                    if not self._by_node[node]:
                        del self._by_node[node]
                else:
                    self._by_node[node][uid] = pod
                    self._changed.add(node)

    def take_changed(self) -> set[str]:
        """The nodes whose pods have changed since the last call."""
        with self._lock:
            changed, self._changed = self._changed, set()
            return changed

    def tend(self, node: str, *, ready: bool) -> None:
        for pod in self._on(node):
            if "deletionTimestamp" in pod["metadata"]:
                self._remove(pod)
            elif ready and pod["status"].get("phase") == "Pending":
                self._start(pod)

    def remove_all(self, node: str) -> None:
        for pod in self._on(node):
            self._remove(pod)

    def _on(self, node: str) -> list[Record]:
        with self._lock:
            return list(self._by_node.get(node, {}).values())

    def _start(self, pod: Record) -> None:
        running = {"ready": True, "started": True, "state": {"running": {"startedAt": timestamp()}}}
        status = {
            "phase": "Running",
            "startTime": timestamp(),
            "conditions": [condition(name, "True") for name in ("Initialized", "ContainersReady", "Ready")],
            "containerStatuses": [
                {"name": container["name"], "image": container["image"], **running}
                for container in pod["spec"]["containers"]
            ],
        }
        self._write("PATCH", pod, "/status", {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status})

    def _remove(self, pod: Record) -> None:
        # With no grace left, only a finalizer holds it, and that is its owner's business.
        if pod["metadata"].get("deletionGracePeriodSeconds") != 0:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
            self._write("DELETE", pod, "", options)

    def _write(self, method: str, pod: Record, subresource: str, body: Record) -> None:
        path = "/api/v1/namespaces/{namespace}/pods/{name}".format_map(pod["metadata"])
        try:
            self._api.call(method, path + subresource, body)
        except NodeApiError as error:
            if error.status not in _OVERTAKEN:
                raise

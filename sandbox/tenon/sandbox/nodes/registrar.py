"""Keeps a Node for each running instance, standing in for kubelets and the cloud controller."""

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Self

import structlog

from tenon.sandbox.ec2.instance import Ec2Instance
from tenon.sandbox.nodes.api import NodeApi, NodeApiError
from tenon.sandbox.nodes.kubelet import BootFailure
from tenon.sandbox.nodes.node import NOT_READY, RUNTIME, condition, node_for
from tenon.sandbox.nodes.pods import PodRunner
from tenon.sandbox.service import Record

_NODES = "/api/v1/nodes"
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/{}/leases"
_SHUTDOWN = {"key": "node.cloudprovider.kubernetes.io/shutdown", "effect": "NoSchedule"}
_TICK_SECONDS = 0.1
_RETRY_SECONDS = 1
_HEARTBEAT_SECONDS = 10

log = structlog.get_logger()


class Registrar:
    """A context manager whose threads keep the Nodes and their pods up to date."""

    def __init__(self, instances: Callable[[], list[Ec2Instance]], api: NodeApi) -> None:
        self._instances = instances
        self._api = api
        self._pods = PodRunner(self._api)
        self._stop = threading.Event()
        self._threads = [
            threading.Thread(target=self._repeat, args=(step,), name="sandbox-nodes", daemon=True)
            for step in (self._pods.follow, self._reconcile)
        ]
        self._names: dict[str, str | None] = {}  # By instance id. None for one that never joins.
        self._kubelets: dict[str, bool] = {}  # Whether each running one is ready, by Node name.
        self._untended: set[str] = set()
        self._removed: set[str] = set()  # News of a pod may come after its Node has gone.
        self._swept = False
        self._next_heartbeat = 0.0

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._api.close_watches()
        for thread in self._threads:
            thread.join()

    def _repeat(self, step: Callable[[], None]) -> None:
        failing = False
        while not self._stop.wait(_RETRY_SECONDS if failing else _TICK_SECONDS):
            try:
                step()
                failing = False
            except NodeApiError as error:
                if not failing and not self._stop.is_set():
                    log.warning("the sandbox cannot keep its Nodes, and will go on trying", error=str(error))
                failing = True

    def _reconcile(self) -> None:
        if not self._swept:
            self._sweep()
        alive = {instance.id: instance for instance in self._instances() if instance.state != "terminated"}
        for instance_id in self._names.keys() - alive.keys():
            if name := self._names[instance_id]:
                self._remove(name)
            del self._names[instance_id]
        for instance in alive.values():
            if self._stop.is_set():
                return
            if instance.state == "running" and instance.id not in self._names:
                self._names[instance.id] = self._register(instance)
            elif instance.state != "running" and (name := self._names.get(instance.id)) in self._kubelets:
                self._shut_down(str(name))
        self._untended |= self._pods.take_changed()
        for name in list(self._untended):
            if name in self._kubelets:
                self._pods.tend(name, ready=self._kubelets[name])
            elif name in self._removed:
                self._pods.remove_all(name)
            self._untended.remove(name)
        if time.monotonic() >= self._next_heartbeat:
            self._heartbeat()
            self._next_heartbeat = time.monotonic() + _HEARTBEAT_SECONDS

    def _sweep(self) -> None:
        """Deletes an earlier sandbox's Nodes, whose instances are gone and whose names will be reused."""
        for node in self._api.call("GET", _NODES)["items"]:
            if node["status"]["nodeInfo"]["containerRuntimeVersion"] == RUNTIME:
                self._remove(node["metadata"]["name"])
        self._swept = True

    def _register(self, instance: Ec2Instance) -> str | None:
        if instance.node_fault and instance.node_fault.kind == "never-registers":
            return None
        try:
            node = self._create(node_for(instance))
        except BootFailure as error:
            log.warning("an instance will never become a Node", instance=instance.id, error=str(error))
            return None
        name: str = node["metadata"]["name"]
        ready = instance.node_fault is None
        taints = node["spec"].get("taints", [])
        # Admission adds this taint, and there may be no controller to take it off.
        if ready and any(taint["key"] == NOT_READY for taint in taints):
            self._retaint(node, [taint for taint in taints if taint["key"] != NOT_READY])
        self._kubelets[name] = ready
        self._removed.discard(name)
        self._untended.add(name)
        return name

    def _create(self, node: Record) -> Record:
        try:
            return self._api.call("POST", _NODES, node)
        except NodeApiError as error:
            if error.status == 409:
                # An earlier attempt may have got this far.
                found = self._api.call("GET", f"{_NODES}/{node['metadata']['name']}")
                if found["spec"].get("providerID") == node["spec"]["providerID"]:
                    return found
            if error.status in (400, 409, 422):
                raise BootFailure(str(error)) from error
            raise

    def _shut_down(self, name: str) -> None:
        """A stopped instance keeps its Node, as the cloud controller would leave it."""
        status = {"conditions": [condition("Ready", "Unknown") | {"reason": "NodeStatusUnknown"}]}
        if node := self._if_there("PATCH", f"{_NODES}/{name}/status", {"status": status}):
            others = [taint for taint in node["spec"].get("taints", ()) if taint["key"] != _SHUTDOWN["key"]]
            self._retaint(node, [*others, _SHUTDOWN])
        del self._kubelets[name]

    def _retaint(self, node: Record, taints: list[Record]) -> None:
        metadata = {"resourceVersion": node["metadata"]["resourceVersion"]}
        patch = {"metadata": metadata, "spec": {"taints": taints}}
        self._if_there("PATCH", f"{_NODES}/{node['metadata']['name']}", patch)

    def _remove(self, name: str) -> None:
        self._kubelets.pop(name, None)
        self._if_there("DELETE", f"{_NODES}/{name}")
        self._if_there("DELETE", f"{_LEASES.format('kube-node-lease')}/{name}")
        self._removed.add(name)
        self._untended.add(name)

    def _heartbeat(self) -> None:
        """Renews the Nodes' Leases if a controller manager runs. Nothing else reads them."""
        if not self._if_there("GET", f"{_LEASES.format('kube-system')}/kube-controller-manager"):
            return
        leases = _LEASES.format("kube-node-lease")
        for name in self._kubelets:
            renewed = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
            lease = {
                "metadata": {"name": name},
                "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": renewed},
            }
            if not self._if_there("PATCH", f"{leases}/{name}", lease):
                self._api.call("POST", leases, lease)

    def _if_there(self, method: str, path: str, body: Record | None = None) -> Record | None:
        try:
            return self._api.call(method, path, body)
        except NodeApiError as error:
            if error.status == 404:
                return None
            raise

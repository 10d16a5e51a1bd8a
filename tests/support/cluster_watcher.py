"""Records what happens to a cluster's pods and Nodes. It watches, so no moment falls between two looks."""

import threading
from collections import Counter
from contextlib import contextmanager

from tenon.model.errors import Unavailable
from tenon.server.sandbox_nodes import connect_on_loopback
from tests.support.programs import eventually

_LEAVING_TAINTS = {
    "tenon.sh/interrupted",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "node.cloudprovider.kubernetes.io/shutdown",
}


def workload_of(pod):
    return pod["metadata"].get("labels", {}).get("app", pod["metadata"]["name"])


def is_daemon(pod):
    return any(owner["kind"] == "DaemonSet" for owner in pod["metadata"].get("ownerReferences", ()))


def is_ready(pod):
    return "deletionTimestamp" not in pod["metadata"] and _condition(pod, "Ready").get("status") == "True"


def is_disrupted(node):
    """Cordoned, draining or shutting down."""
    return (
        node["spec"].get("unschedulable", False)
        or "deletionTimestamp" in node["metadata"]
        or any(taint["key"] in _LEAVING_TAINTS for taint in node["spec"].get("taints", ()))
    )


def _condition(pod, kind):
    return next((found for found in pod["status"].get("conditions", ()) if found["type"] == kind), {})


class Watcher:
    """A workload is named by its pods' `app` label. All is counted from the start of the watch.

    evictions       by workload, the pods that went through the Eviction API
    deletions       by workload, the pods that went any other way, such as with their node
    fewest_ready    by workload that had ready pods at the start; a pod being deleted is not ready
    unschedulable   the names of the pods that kube-scheduler found no node for
    disrupted       the names of the Nodes that were cordoned, draining or shutting down, in order
    most_disrupted  the most of those at one moment
    """

    def __init__(self, pods, nodes):
        self.evictions, self.deletions = Counter(), Counter()
        self.unschedulable, self.disrupted, self.most_disrupted = set(), [], 0
        self.fewest_ready = {}
        self._pods, self._nodes, self._ready, self._evicted = {}, {}, Counter(), set()
        self._lock = threading.Lock()
        for pod in pods:
            self.see_pod("ADDED", pod)
        for node in nodes:
            self.see_node("ADDED", node)
        self.fewest_ready = dict(+self._ready)

    def pods(self):
        with self._lock:
            return list(self._pods.values())

    def nodes(self):
        with self._lock:
            return dict(self._nodes)

    def see_pod(self, change, pod):
        uid, workload = pod["metadata"]["uid"], workload_of(pod)
        with self._lock:
            if (before := self._pods.get(uid)) and is_ready(before):
                self._ready[workload_of(before)] -= 1
            is_evicted = _condition(pod, "DisruptionTarget").get("reason") == "EvictionByEvictionAPI"
            if is_evicted and uid not in self._evicted:
                self._evicted.add(uid)
                self.evictions[workload] += 1
            if change == "DELETED":
                self._pods.pop(uid, None)
                if uid not in self._evicted:
                    self.deletions[workload] += 1
            else:
                self._pods[uid] = pod
                self._ready[workload] += is_ready(pod)
            if workload in self.fewest_ready:
                self.fewest_ready[workload] = min(self.fewest_ready[workload], self._ready[workload])
            if _condition(pod, "PodScheduled").get("reason") == "Unschedulable" and not is_daemon(pod):
                self.unschedulable.add(pod["metadata"]["name"])

    def see_node(self, change, node):
        name = node["metadata"]["name"]
        with self._lock:
            self._nodes[name] = node
            if change == "DELETED":
                del self._nodes[name]
            if is_disrupted(node) and name not in self.disrupted:
                self.disrupted.append(name)
            self.most_disrupted = max(self.most_disrupted, sum(map(is_disrupted, self._nodes.values())))


class _Watch(threading.Thread):
    def __init__(self, kube, path, version, see):
        super().__init__(daemon=True)
        self._kube, self._path, self._see = kube, path, see
        self.version, self.is_over, self.failure = int(version), False, None

    def run(self):
        try:
            while not self.is_over:
                with self._kube.watch(self._path, str(self.version)) as events:
                    for event in events:
                        if event["type"] != "BOOKMARK":
                            self._see(event["type"], event["object"])
                        self.version = int(event["object"]["metadata"]["resourceVersion"])
        except Exception as error:
            if not (self.is_over and isinstance(error, Unavailable)):
                self.failure = error

    def catch_up(self):
        """Waits for the last change to any object that still exists."""
        items = self._kube.items(self._path)
        newest = max((int(item["metadata"]["resourceVersion"]) for item in items), default=0)
        eventually(lambda: self.version >= newest or self.failure, f"the watch of {self._path}")


@contextmanager
def watching(cluster):
    """Yield a `Watcher`, whose figures are final once the block ends. A broken watch is raised then."""
    kube = connect_on_loopback(cluster.kubeconfig)
    paths = "/api/v1/pods", "/api/v1/nodes"
    lists = [kube.call("GET", path, seconds=120) for path in paths]
    watcher = Watcher(*(listed["items"] for listed in lists))
    watches = [
        _Watch(kube, path, listed["metadata"]["resourceVersion"], see)
        for path, listed, see in zip(paths, lists, (watcher.see_pod, watcher.see_node), strict=True)
    ]
    for watch in watches:
        watch.start()
    try:
        yield watcher
        for watch in watches:
            watch.catch_up()
    finally:
        for watch in watches:
            watch.is_over = True
        kube.close_watches()
        for watch in watches:
            watch.join()
    for watch in watches:
        if watch.failure:
            raise watch.failure

"""Has the real kube-scheduler judge plans.

The input's nodes and the planned ones are created, and then the pending pods in the plan's order, followed by
those that it calls unschedulable. An extender, which kube-scheduler asks only about the nodes that pass all
its own filters, keeps just the planned node. So a pod binds only if kube-scheduler accepts it there, in turn.
"""

import copy
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from tests.support.claims import volume
from tests.support.control_plane import control_plane
from tests.support.oracle_objects import (
    namespace,
    node_object,
    pending_pods,
    planned_objects,
    pod_key,
    pods_sharing_a_node,
    settled_objects,
)
from tests.support.programs import eventually

# In the order of creation.
_PATHS = {
    "Namespace": "/api/v1/namespaces",
    "PriorityClass": "/apis/scheduling.k8s.io/v1/priorityclasses",
    "RuntimeClass": "/apis/node.k8s.io/v1/runtimeclasses",
    "LimitRange": "/api/v1/namespaces/{}/limitranges",
    "StorageClass": "/apis/storage.k8s.io/v1/storageclasses",
    "CSIDriver": "/apis/storage.k8s.io/v1/csidrivers",
    "CSINode": "/apis/storage.k8s.io/v1/csinodes",
    "CSIStorageCapacity": "/apis/storage.k8s.io/v1/namespaces/{}/csistoragecapacities",
    "DeviceClass": "/apis/resource.k8s.io/v1/deviceclasses",
    "ResourceSlice": "/apis/resource.k8s.io/v1/resourceslices",
    "ResourceClaim": "/apis/resource.k8s.io/v1/namespaces/{}/resourceclaims",
    "PersistentVolume": "/api/v1/persistentvolumes",
    "PersistentVolumeClaim": "/api/v1/namespaces/{}/persistentvolumeclaims",
    "Service": "/api/v1/namespaces/{}/services",
    "ReplicationController": "/api/v1/namespaces/{}/replicationcontrollers",
    "ReplicaSet": "/apis/apps/v1/namespaces/{}/replicasets",
    "StatefulSet": "/apis/apps/v1/namespaces/{}/statefulsets",
    "Node": "/api/v1/nodes",
    "Pod": "/api/v1/namespaces/{}/pods",
}
_OF_NODES = ("CSINode", "ResourceSlice")
_BOUND = {"pv.kubernetes.io/bind-completed": "yes"}
# A node and its pods, which tell when kube-scheduler has dealt with everything that came before them.
_MARKER = "marker"
_NOWHERE = object()


class _Extender:
    def __init__(self):
        self.marked = threading.Event()
        self.expect([])

    def expect(self, turns):
        """`turns` pairs each pod with the node that it may have."""
        self.turns = {pod: (turn, node) for turn, (pod, node) in enumerate(turns)}
        self.now, self.offered = 0, {}

    def filter(self, pod, nodes):
        if namespace(pod) == _MARKER:
            self.marked.set()
            return nodes
        turn, wanted = self.turns.get(pod_key(pod), (-1, _NOWHERE))
        if turn < self.now:
            return []  # kube-scheduler is trying a refused pod again, but its turn has passed.
        self.now = turn
        nodes = self.offered[pod_key(pod)] = [name for name in nodes if name != _MARKER]
        return [name for name in nodes if name == wanted]


class Oracle:
    """Only nodes and what is on them are removed between plans, so other names must keep their meaning."""

    def __init__(self, cluster, extender):
        self._cluster, self._extender = cluster, extender
        self._kept, self._namespaces, self._serials = set(), set(), count()
        self._create({"kind": "Namespace", "metadata": {"name": _MARKER}})
        self._create(node_object(_MARKER, {_MARKER: ""}, [], {"pods": "100"}))

    def faults(self, objects, plan):
        pending = pending_pods(objects)
        if sorted(each.pod for each in (*plan.placements, *plan.unschedulable)) != sorted(pending):
            return ["the plan does not name each pending pod exactly once"]
        # Nothing binds between the unschedulable pods, so one stands for all its replicas.
        sharing = pods_sharing_a_node(objects)
        distinct = {
            _without_name(pending[each.pod]): each.pod
            for each in plan.unschedulable
            if each.pod not in sharing
        }
        turns = [*plan.placements, *((pod, _NOWHERE) for pod in distinct.values())]
        unbound = self._schedule(objects, plan, turns)
        refused = [
            f"{pod} is refused on {node}: {unbound[pod]}" for pod, node in plan.placements if pod in unbound
        ]
        return refused or [
            f"{each.pod} is called unschedulable, but could bind to {nodes[0]}"
            for each in plan.unschedulable
            if (nodes := self._extender.offered.get(each.pod))
        ]

    def _schedule(self, objects, plan, turns):
        """Return the pods that did not bind, with kube-scheduler's reasons."""
        self._build([*settled_objects(objects), *planned_objects(objects, plan)])
        extender, pending = self._extender, pending_pods(objects)
        extender.expect(turns)
        for pod, _ in turns:
            # The queue must keep the plan's order. No filter reads a priority.
            spec = {key: value for key, value in pending[pod]["spec"].items() if key != "priorityClassName"}
            self._create(pending[pod] | {"spec": spec})
        self._mark()
        extender.now = len(turns)
        allowed = {pod for pod, node in turns if node in extender.offered.get(pod, ())}

        claiming = {
            namespace(obj)
            for obj in objects
            if obj["kind"] == "PersistentVolumeClaim" and "volumeName" not in obj["spec"]
        }

        free = [
            obj["metadata"]["name"]
            for obj in objects
            if obj["kind"] == "PersistentVolume" and "claimRef" not in obj["spec"]
        ]

        def settled():
            for name in claiming:
                self._bind_claims(name, free)
            items = self._cluster.must("GET", "/api/v1/pods?fieldSelector=spec.nodeName%3D")["items"]
            unbound = {pod_key(each): _reason(each) for each in items}
            return not any(pod in allowed or pod.startswith(f"{_MARKER}/") for pod in unbound) and [unbound]

        return eventually(settled, "the accepted pods to bind", seconds=240, pause=0.02)[0]

    def _bind_claims(self, name, free):
        """Do the volume controller's and the provisioners' part, which kube-scheduler waits for."""
        path = _PATHS["PersistentVolumeClaim"].format(name)
        specs = {
            own: self._cluster.must("GET", f"{_PATHS['PersistentVolume']}/{own}")["spec"] for own in free
        }
        chosen = {spec["claimRef"]["name"]: own for own, spec in specs.items() if "claimRef" in spec}
        for claim in self._cluster.must("GET", path)["items"]:
            own = claim["metadata"]["name"]
            if "volumeName" in claim["spec"]:
                continue
            if "volume.kubernetes.io/selected-node" in claim["metadata"].get("annotations", {}):
                reference = {"namespace": name, "name": own}
                chosen[own] = f"{name}-{own}"
                self._create(volume(chosen[own], driver="made.example.com", claimRef=reference))
            if own in chosen:
                patch = {"metadata": {"annotations": _BOUND}, "spec": {"volumeName": chosen[own]}}
                self._cluster.must("PATCH", f"{path}/{own}", patch)

    def _build(self, objects):
        for name in sorted(self._namespaces):
            self._cluster.must("DELETE", _PATHS["Pod"].format(name) + "?gracePeriodSeconds=0")
        self._namespaces.clear()
        self._cluster.must("DELETE", f"{_PATHS['Node']}?labelSelector=%21{_MARKER}")
        for kind in _OF_NODES:
            self._cluster.must("DELETE", _PATHS[kind])
        for kind in _PATHS:
            for each in objects:
                if each["kind"] == kind and (kind != "Pod" or each["spec"].get("nodeName")):
                    self._create(each)
        # Nodes reach kube-scheduler in order, so once it has seen this label it has seen them all.
        self._label = {_MARKER: str(next(self._serials))}
        self._cluster.must("PATCH", f"{_PATHS['Node']}/{_MARKER}", {"metadata": {"labels": self._label}})
        self._mark()

    def _mark(self):
        self._extender.marked.clear()
        metadata = {"name": f"{_MARKER}-{next(self._serials)}", "namespace": _MARKER}
        spec = {"containers": [{"name": "main", "image": "app"}], "nodeSelector": self._label}
        self._create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        assert self._extender.marked.wait(240), "kube-scheduler does not answer"

    def _create(self, obj):
        obj, kind = copy.deepcopy(obj), obj["kind"]
        collection = _PATHS[kind].format(namespace(obj))
        path = f"{collection}/{obj['metadata']['name']}"
        if path in self._kept:
            return
        if kind == "Pod":
            self._namespaces.add(namespace(obj))
        elif kind not in ("Node", *_OF_NODES):
            self._kept.add(path)
        if path == f"{_PATHS['Namespace']}/default":
            return
        if kind == "PersistentVolumeClaim" and "volumeName" in obj["spec"]:
            obj["metadata"]["annotations"] = _BOUND
        terminating = obj["metadata"].pop("deletionTimestamp", None)
        self._cluster.must("POST", f"{collection}?fieldValidation=Ignore", obj)
        is_free = kind == "PersistentVolume" and "claimRef" not in obj["spec"]
        if phase := "Available" if is_free else obj.get("status", {}).get("phase"):
            self._cluster.must("PATCH", f"{path}/status", {"status": {"phase": phase}})
        if terminating:
            self._cluster.must("DELETE", f"{path}?gracePeriodSeconds=3600")


def _without_name(pod):
    return json.dumps([pod["metadata"] | {"name": ""}, pod["spec"]])


def _reason(pod):
    return "; ".join(each.get("message", "") for each in pod["status"].get("conditions", []))


@contextmanager
def running_oracle(default_constraints=()):
    extender = _Extender()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True
        wbufsize = -1

        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps({"NodeNames": extender.filter(asked["Pod"], asked["NodeNames"])}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        scheduler = {
            "percentageOfNodesToScore": 100,
            "parallelism": 1,
            "profiles": [{"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
            "extenders": [
                {"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True, "httpTimeout": "200s"}
            ],
        }
        if default_constraints:
            arguments = {"defaultingType": "List", "defaultConstraints": default_constraints}
            scheduler["profiles"][0]["pluginConfig"] = [{"name": "PodTopologySpread", "args": arguments}]
        try:
            with control_plane(scheduler=scheduler) as cluster:
                yield Oracle(cluster, extender)
        finally:
            server.shutdown()

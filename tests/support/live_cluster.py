"""Tenon as a process, between a real control plane and a sandbox whose Nodes run pods.

    def test_drift(live):  # The fixture of tests/e2e/conftest.py.
        live.start(small_pool(), class_manifest(), flags=["--disruption=act"])
        old = live.grow(2)
        live.deploy("web", 4, min_available=3)
        with live.watching() as seen:
            live.change_image()
            live.wait_until_gone(*old)
        assert seen.fewest_ready["web"] >= 3

Nodes go by their names throughout. No Cluster Autoscaler runs: `grow` and `autoscaler` make its calls.
"""

import itertools
from contextlib import ExitStack, contextmanager

from benchmarks.workloads import controller, manifest, pod_spec
from tenon.model import labels
from tenon.v1 import cloud_provider_pb2 as pb
from tests.server.autoscaler.client import Client
from tests.support.cluster_watcher import is_daemon, is_ready, watching, workload_of
from tests.support.control_plane import control_plane
from tests.support.manifests import as_text, pool_manifest, requirement
from tests.support.metrics import metric, metrics_address
from tests.support.programs import eventually
from tests.support.sandbox_process import sandbox_process
from tests.support.server import server_process

# What a test may leave behind, owners first.
_COLLECTIONS = {
    "apis/apps/v1": ("deployments", "statefulsets", "daemonsets", "replicasets"),
    "apis/policy/v1": ("poddisruptionbudgets",),
    "api/v1": ("pods", "events"),
}


def small_pool(name="default", *, types=("m5.large",), zones=("us-east-1a",), **fields):
    """An on-demand pool with a group for each type and zone. The rest is `pool_manifest`'s."""
    requirements = [
        requirement(labels.INSTANCE_TYPE, *types),
        requirement(labels.ZONE, *zones),
        requirement(labels.CAPACITY_TYPE, "on-demand"),
    ]
    return pool_manifest(name, **{"requirements": requirements} | fields)


class LiveCluster:
    """`cluster` is the ControlPlane and `aws` the sandbox.

    Once started, `tenon` is the `server_process` and `autoscaler` makes Cluster Autoscaler's calls.
    """

    def __init__(self, cluster, aws):
        self.cluster, self.aws = cluster, aws
        self._file = cluster.home / "pools.yaml"
        self._process = ExitStack()
        self._logs, self._earlier = [], set()
        self._images = itertools.count(20250101)

    # Tenon

    def start(self, *manifests, flags=()):
        self._manifests, self._flags = {}, flags
        self.edit(*manifests)
        self.restart()

    def restart(self, flags=None):
        """After a SIGKILL, if Tenon still runs. The flags stay unless others are given."""
        self.kill()
        self._flags = self._flags if flags is None else flags
        fixed = ["-f", self._file, "--kubeconfig", self.cluster.kubeconfig, "--metrics-listen=127.0.0.1:0"]
        started = server_process(*fixed, *self._flags, environment=self.aws.environment)
        self.tenon = self._process.enter_context(started)
        self._process.callback(lambda: self._logs.append(self.tenon.log()))
        self.autoscaler = Client(self.tenon.channel)
        eventually(self.tenon.is_serving, "Tenon to serve")

    def kill(self):
        self._process.close()

    def edit(self, *manifests, without=()):
        """Adds or replaces manifests, and drops those named as `Kind/name`. Tenon reads them in a moment."""
        self._manifests |= {f"{item['kind']}/{item['metadata']['name']}": item for item in manifests}
        for key in without:
            del self._manifests[key]
        draft = self._file.with_suffix(".next")
        draft.write_text(as_text(*self._manifests.values()))
        draft.replace(self._file)

    def change_image(self, node_class="default"):
        """Pins the class to an image that no instance has yet."""
        old = self._manifests[f"EC2NodeClass/{node_class}"]
        terms = [{"alias": f"al2023@v{next(self._images)}"}]
        self.edit(old | {"spec": old["spec"] | {"amiSelectorTerms": terms}})

    def metric(self, name, **labels):
        return metric(metrics_address(self.tenon), name, **labels)

    # Nodes and instances

    def grow(self, count=1, group=""):
        """Grows the one group whose id holds `group`, such as `2c-8g`. Returns the new Nodes."""
        matching = [name for name in self.autoscaler.groups() if group in name]
        assert len(matching) == 1, f"{group!r} matches the groups {matching}"
        before = {instance.id for instance in self.instances()}
        _, failed = self.autoscaler.grow(matching[0], count)
        assert not failed, failed
        names = [instance.private_dns_name for instance in self.instances() if instance.id not in before]
        eventually(lambda: self.nodes().keys() >= set(names), "the Nodes to register")
        return names

    def nodes(self):
        return {node["metadata"]["name"]: node for node in self.cluster.kube.items("/api/v1/nodes")}

    def patch_node(self, name, **fields):
        """A merge patch of `metadata`, `spec` or `status`."""
        self.cluster.must("PATCH", f"/api/v1/nodes/{name}{'/status' if 'status' in fields else ''}", fields)

    def instances(self):
        """All that were launched since `clean`, in any state."""
        return [instance for instance in self.aws.instances() if instance.id not in self._earlier]

    def living(self):
        """The instances that are not terminating, by the name of their Node."""
        ended = ("shutting-down", "terminated")
        return {found.private_dns_name: found for found in self.instances() if found.state not in ended}

    def wait_until_gone(self, *nodes, seconds=90):
        eventually(lambda: self.nodes().keys().isdisjoint(nodes), f"{nodes} to go", seconds, pause=0.2)

    def bill(self):
        """Dollars an hour for the living instances, at Tenon's prices."""
        living, prices = self.living().values(), {}
        for pool in {instance.tags["tenon:node-pool"] for instance in living}:
            request = pb.GetInstanceTypesRequest(node_pool=pool, include_unsuitable=True)
            for kind in self.tenon.provider.GetInstanceTypes(request).instance_types:
                prices |= {(kind.name, o.zone, o.capacity_type): o.price_per_hour for o in kind.offerings}
        return sum(prices[found.instance_type, found.zone, found.capacity_type] for found in living)

    def events(self, reason=None, node=None):
        """Tenon's Events, oldest first."""
        found = [
            event
            for event in self.cluster.kube.items("/api/v1/events", {"fieldSelector": "source=tenon"})
            if reason in (None, event["reason"]) and node in (None, event["involvedObject"]["name"])
        ]
        return sorted(found, key=lambda event: int(event["metadata"]["resourceVersion"]))

    def watching(self):
        return watching(self.cluster)

    # Workloads. Each has its name as the label `app`, and takes pod spec fields as keywords.

    def deploy(self, name, replicas, *, min_available=None, wait=True, namespace="default", **pod):
        """A Deployment, with a disruption budget if `min_available` is given."""
        deployment = controller("Deployment", name, {}, replicas=replicas)
        deployment["spec"]["template"] = _template(name, **pod)
        self.cluster.must("POST", f"/apis/apps/v1/namespaces/{namespace}/deployments", deployment)
        if wait:
            self.wait_until_ready(name, replicas)
        if min_available is not None:
            self.budget(name, namespace, minAvailable=min_available)

    def scale(self, name, replicas, *, wait=True, namespace="default"):
        path = f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}"
        self.cluster.must("PATCH", path, {"spec": {"replicas": replicas}})
        if wait:
            self.wait_until_ready(name, replicas)

    def daemon_set(self, name, **pod):
        daemons = controller("DaemonSet", name, {})
        daemons["spec"]["template"] = _template(name, **pod)
        self.cluster.must("POST", "/apis/apps/v1/namespaces/default/daemonsets", daemons)

    def bare_pod(self, name, *, wait=True, namespace="default", **pod):
        body = _template(name, **pod)
        body["metadata"]["name"] = name
        self.cluster.must("POST", f"/api/v1/namespaces/{namespace}/pods", body)
        if wait:
            self.wait_until_ready(name, 1)

    def budget(self, name, namespace="default", **spec):
        """A PodDisruptionBudget for the workload, once its controller has given it a status."""
        path = f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"
        spec["selector"] = {"matchLabels": {"app": name}}
        self.cluster.must("POST", path, manifest("policy/v1", "PodDisruptionBudget", name, spec))
        eventually(
            lambda: self.cluster.must("GET", f"{path}/{name}")["status"].get("observedGeneration"),
            f"the status of the budget {name}",
        )

    def placement(self, workload=None):
        """The Node of each ready pod, by the pod's name. With no workload, of all but DaemonSets."""
        return {
            pod["metadata"]["name"]: pod["spec"]["nodeName"]
            for pod in self.cluster.kube.items("/api/v1/pods")
            if is_ready(pod) and (workload_of(pod) == workload if workload else not is_daemon(pod))
        }

    def wait_until_ready(self, workload, count):
        eventually(lambda: len(self.placement(workload)) == count, f"{count} pods of {workload}", pause=0.1)

    def clean(self):
        """Back to no Tenon, Nodes, workloads or faults. Returns the log of each Tenon that ran."""
        self.kill()
        self.aws.faults.clear()
        if left := [instance.id for instance in self.living().values()]:
            self.aws.session().client("ec2").terminate_instances(InstanceIds=left)
        eventually(self._is_swept, "the cluster to empty")
        self._earlier = {instance.id for instance in self.aws.instances()}
        logs, self._logs = self._logs, []
        return logs

    def _is_swept(self):
        """Deletes what it finds. A controller may make more before it hears that the owner has gone."""
        paths = ["/api/v1/nodes"] if self.nodes() else []
        for api, kinds in _COLLECTIONS.items():
            for kind in kinds:
                used = {item["metadata"]["namespace"] for item in self.cluster.kube.items(f"/{api}/{kind}")}
                paths += [f"/{api}/namespaces/{namespace}/{kind}" for namespace in used]
        for path in paths:
            self.cluster.call("DELETE", f"{path}?gracePeriodSeconds=0")
        return not paths


def _template(name, *, millicores=100, mebibytes=128, annotations=None, **spec):
    metadata = {"labels": {"app": name}, "annotations": annotations or {}}
    return {"metadata": metadata, "spec": pod_spec(millicores, mebibytes, **spec)}


@contextmanager
def live_cluster(prices=None):
    """Yield a `LiveCluster` in which Tenon is yet to be started."""
    with (
        control_plane(scheduler=True, controllers=True) as cluster,
        sandbox_process(prices=prices, kubeconfig=cluster.kubeconfig) as aws,
    ):
        live = LiveCluster(cluster, aws)
        try:
            yield live
        finally:
            live.kill()

"""Karpenter's real core and Tenon as processes, between a real control plane and a sandbox with Nodes.

    with karpenter_cluster() as live:
        live.start(class_manifest(), small_pool("web"))
        live.deploy("web", 2, nodeSelector=on("web"))
        live.kill_core()
        live.restart_core()
        live.empty()

All else is `LiveCluster`'s, but manifests are objects in the cluster, and `restart` and `kill` are of Tenon.
"""

import os
import subprocess
from contextlib import ExitStack, contextmanager

import yaml

from tenon.model import labels
from tenon.sandbox import seed
from tests.support.control_plane import control_plane, start_program
from tests.support.live_cluster import LiveCluster
from tests.support.programs import eventually, free_port, require
from tests.support.sandbox_process import sandbox_process
from tests.support.server import server_process, tenon

CORE = "tenon-karpenter"
# In seconds. The core works in rounds of ten, and a step can take several.
PATIENCE = 180
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
FOLDERS = {
    "EC2NodeClass": "/apis/karpenter.k8s.aws/v1/ec2nodeclasses",
    "NodeOverlay": "/apis/karpenter.sh/v1alpha1/nodeoverlays",
    "NodePool": "/apis/karpenter.sh/v1/nodepools",
    "NodeClaim": "/apis/karpenter.sh/v1/nodeclaims",
}


def on(pool, **more):
    """A node selector."""
    return {labels.NODE_POOL: pool} | more


def define(cluster, text):
    """Makes the CustomResourceDefinitions of a YAML text, and waits until they are served."""
    for definition in filter(None, yaml.load_all(text, yaml.CSafeLoader)):
        spec = cluster.must("POST", DEFINITIONS, definition)["spec"]
        path = f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"
        eventually(lambda path=path: "items" in cluster.call("GET", path), path)


def core_definitions():
    require(CORE)
    return subprocess.run([CORE, "crds"], capture_output=True, text=True, check=True).stdout


def core_settings(kubeconfig):
    """Its two ports listen on every interface, and no setting changes that."""
    ports = {"METRICS_PORT": str(free_port()), "HEALTH_PROBE_PORT": str(free_port())}
    return ports | {"KUBECONFIG": str(kubeconfig)}


class KarpenterCluster(LiveCluster):
    """Once started, `core` is the core's process. Both processes run with `kubeconfig`."""

    def __init__(self, cluster, aws):
        super().__init__(cluster, aws)
        self.kubeconfig, self._flags = cluster.kubeconfig, ()
        self.core_environment = {"DISABLE_LEADER_ELECTION": "true", "FEATURE_GATES": "StaticCapacity=true"}
        # The core finds a restarted Tenon where it was.
        self._address, self._core = f"127.0.0.1:{free_port()}", ExitStack()

    def start(self, *manifests, flags=()):
        self.edit(*manifests)
        self.restart_core()
        self.restart(flags)

    def restart(self, flags=None):
        self.kill()
        self._flags = self._flags if flags is None else flags
        fixed = ["--karpenter", "--kubeconfig", self.kubeconfig, "--metrics-listen=127.0.0.1:0"]
        fixed += ["--interruption-queue", seed.QUEUE]
        started = server_process(*fixed, *self._flags, environment=self.aws.environment, listen=self._address)
        self.tenon = self._process.enter_context(started)
        self._process.callback(lambda: self._logs.append(self.tenon.log()))
        eventually(self.tenon.is_serving, "Tenon to serve")

    @property
    def is_running(self):
        """Of Tenon."""
        return self.tenon.process.poll() is None

    def restart_core(self):
        """After a SIGKILL, if it still runs. It waits for Tenon by itself."""
        self.kill_core()
        self.core_settings = core_settings(self.kubeconfig) | {"TENON_ADDRESS": self._address}
        environment = os.environ | self.core_environment | self.core_settings
        self.core = start_program(self._core, self.cluster.home, CORE, environment=environment)

    def kill_core(self):
        self._core.close()

    def instances_of(self, pool):
        """The ids of the living ones."""
        return [found.id for found in self.living().values() if found.tags.get("tenon:node-pool") == pool]

    def core_log(self):
        """Since its last start."""
        return (self.cluster.home / f"{CORE}.log").read_text()

    def edit(self, *manifests, without=()):
        """Makes objects or replaces their specs, and deletes those named as `Kind/name`."""
        for manifest in manifests:
            folder = FOLDERS[manifest["kind"]]
            eventually(lambda folder=folder, manifest=manifest: self._put(folder, manifest), "an edit")
        for kind, name in (key.split("/") for key in without):
            self.cluster.must("DELETE", f"{FOLDERS[kind]}/{name}")

    def _put(self, folder, manifest):
        """False if a controller wrote to the object meanwhile."""
        path = f"{folder}/{manifest['metadata']['name']}"
        if (old := self.cluster.call("GET", path)).get("code") == 404:
            return self.cluster.must("POST", folder, manifest)
        reply = self.cluster.call("PUT", path, old | {"spec": manifest["spec"]})
        assert reply.get("code") in (None, 409), reply["message"]
        return "code" not in reply

    def change_image(self, node_class="default"):
        terms = [{"alias": f"al2023@v{next(self._images)}"}]
        path = f"{FOLDERS['EC2NodeClass']}/{node_class}"
        self.cluster.must("PATCH", path, {"spec": {"amiSelectorTerms": terms}})

    def objects(self, kind):
        return {found["metadata"]["name"]: found for found in self.cluster.kube.items(FOLDERS[kind])}

    def claims(self, pool=None):
        """NodeClaims by name."""
        return {
            name: claim
            for name, claim in self.objects("NodeClaim").items()
            if pool in (None, claim["metadata"].get("labels", {}).get(labels.NODE_POOL))
        }

    def wait_until_ready(self, workload, count):
        eventually(
            lambda: len(self.placement(workload)) == count, f"{count} pods of {workload}", PATIENCE, 0.5
        )

    def wait_until_gone(self, *nodes, seconds=PATIENCE):
        super().wait_until_gone(*nodes, seconds=seconds)

    def empty(self):
        """Deletes workloads, pools and classes as a user would, and waits for the two to clear up."""
        self.aws.faults.clear()
        for path in ("apis/apps/v1", "deployments"), ("apis/policy/v1", "poddisruptionbudgets"):
            self.cluster.must("DELETE", "/{}/namespaces/default/{}".format(*path))
        for folder in FOLDERS.values():
            self.cluster.must("DELETE", folder)
        eventually(
            lambda: not any(map(self.objects, FOLDERS)), "claims and classes to go", PATIENCE, pause=0.5
        )


@contextmanager
def karpenter_cluster(prices=None, *, defines_class=True, **plane):
    """Yield a `KarpenterCluster` that has the CRDs, and in which neither process has started.

    `plane` is for `control_plane`.
    """
    core = core_definitions()
    with (
        control_plane(scheduler=True, controllers=True, **plane) as cluster,
        sandbox_process(prices=prices, kubeconfig=cluster.kubeconfig) as aws,
    ):
        define(cluster, core)
        if defines_class:
            define(cluster, tenon("crds", "EC2NodeClass").stdout)
        live = KarpenterCluster(cluster, aws)
        try:
            yield live
        finally:
            live.kill_core()
            live.kill()

"""A real Cluster Autoscaler, control plane and scheduler around Tenon and the sandbox.

The sandbox registers a Node for each instance. No controller runs, so `run` recreates pods that are evicted.
"""

import json
import subprocess
from contextlib import ExitStack, contextmanager

import yaml

from tests.server.autoscaler.client import Client
from tests.support.control_plane import control_plane
from tests.support.manifests import as_text
from tests.support.programs import eventually, free_port
from tests.support.sandbox_process import sandbox_process
from tests.support.server import server_process, tenon

PODS = "/api/v1/namespaces/default/pods"

# The flags that the manual advises, with every wait cut short.
_FLAGS = """
    --cloud-provider=externalgrpc --expander=priority,grpc,least-waste --node-info-cache-expire-time=10m
    --balance-similar-node-groups --balancing-label=tenon.sh/node-shape
    --balancing-label=karpenter.sh/nodepool --balancing-label=karpenter.sh/capacity-type
    --address=127.0.0.1:0 --leader-elect=false --kube-client-qps=500 --kube-client-burst=500 --v=1
    --scan-interval=1s --scale-down-delay-after-add=0s --scale-down-delay-after-delete=0s
    --scale-down-delay-after-failure=1s --scale-down-unneeded-time=5s --node-delete-delay-after-taint=0s
    --unremovable-node-recheck-timeout=1s
""".split()  # noqa: SIM905


def pod(name, requests, **spec):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app", "uid": "app", "controller": True}
    container = {"name": "app", "image": "app", "resources": {"limits": requests}}
    return {
        "metadata": {"name": name, "ownerReferences": [owner]},
        "spec": {"containers": [container]} | spec,
    }


class Stack:
    def __init__(self, cluster, aws, files):
        self.cluster, self.aws = cluster, aws
        self.address = f"127.0.0.1:{free_port()}"
        self._files = [argument for file in files for argument in ("-f", file)]
        self.expander, self.certificate = f"127.0.0.1:{free_port()}", cluster.home / "expander.crt"
        self._tenon = ExitStack()

    def start_tenon(self, *arguments):
        """Kills the one that runs."""
        self.kill_tenon()
        expander = [f"--expander-listen={self.expander}", f"--expander-cert={self.certificate}"]
        started = server_process(
            *self._files, *expander, *arguments, environment=self.aws.environment, listen=self.address
        )
        self.tenon = self._tenon.enter_context(started)
        self.client = Client(self.tenon.channel)

    def write(self, *manifests):
        file = self.cluster.home / "more.yaml"
        file.write_text(as_text(*manifests))
        return file

    def kill_tenon(self):
        self._tenon.close()

    def living(self):
        return [each for each in self.aws.instances() if each.state not in ("shutting-down", "terminated")]

    def nodes(self):
        return {each["metadata"]["name"]: each for each in self.cluster.must("GET", "/api/v1/nodes")["items"]}

    def create_missing(self, pods):
        """Returns the names of the nodes that pods run on, by pod."""
        found = {each["metadata"]["name"]: each for each in self.cluster.must("GET", PODS)["items"]}
        for each in pods:
            if each["metadata"]["name"] not in found:
                self.cluster.must("POST", PODS, each)
        return {name: p["spec"]["nodeName"] for name, p in found.items() if p["status"]["phase"] == "Running"}

    def run(self, pods, off=None):
        """The instances that the pods run on, once all do and none is on the instance `off`."""

        def placed():
            names = self.create_missing(pods)
            hosts = [each for each in self.aws.instances() if each.private_dns_name in names.values()]
            return len(names) == len(pods) and all(each.id != off for each in hosts) and hosts

        return eventually(placed, "the pods to run", seconds=200, pause=0.3)

    def empty(self):
        """Deletes the pods, and waits for the autoscaler to give up every instance."""
        self.cluster.must("DELETE", f"{PODS}?gracePeriodSeconds=0")
        eventually(lambda: not self.living() and not self.nodes(), "the scale-down", seconds=200, pause=0.3)


@contextmanager
def autoscaled_cluster(*files):
    with ExitStack() as exits:
        cluster = exits.enter_context(control_plane(scheduler=True))
        stack = Stack(cluster, exits.enter_context(sandbox_process(kubeconfig=cluster.kubeconfig)), files)
        exits.callback(stack.kill_tenon)
        stack.start_tenon()
        printed = tenon("node-groups", "--server", stack.address, "-o", "priorities")
        cluster.must("POST", "/api/v1/namespaces/kube-system/configmaps", yaml.safe_load(printed.stdout))
        config, stack.log = cluster.home / "cloud.yaml", cluster.home / "cluster-autoscaler.log"
        config.write_text(json.dumps({"address": stack.address}))
        command = ["cluster-autoscaler", f"--kubeconfig={cluster.kubeconfig}", f"--cloud-config={config}"]
        command += [f"--grpc-expander-url={stack.expander}", f"--grpc-expander-cert={stack.certificate}"]
        log = exits.enter_context(stack.log.open("w"))
        stack.autoscaler = subprocess.Popen([*command, *_FLAGS], stdout=log, stderr=log)
        exits.callback(stack.autoscaler.wait)
        exits.callback(stack.autoscaler.kill)
        yield stack

"""Each shape of the chart in a real kube-apiserver, with Tenon run as its pods would run it.

The API server's audit log shows both a permission that is missing and one that nothing uses.
"""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from tenon.model import labels as well_known
from tenon.v1 import cloud_provider_pb2 as pb
from tenon.v1.cloud_provider_pb2_grpc import CloudProviderServiceStub
from tenon.v1.scheduler_pb2 import SavingsRequest, SimulateRequest
from tenon.v1.scheduler_pb2_grpc import SchedulerServiceStub
from tests.server.autoscaler.client import Client
from tests.support.audit import assert_rights_are_exact, audit_flags, granted, requests_of
from tests.support.certificates import Authority, Identity
from tests.support.chart import Release
from tests.support.control_plane import control_plane
from tests.support.live_cluster import small_pool
from tests.support.manifests import as_text, class_manifest, pool_manifest, requirement
from tests.support.metrics import get, logged, metric
from tests.support.programs import eventually, free_port, require
from tests.support.sandbox_process import sandbox_process
from tests.support.server import refusal, tenon

POOL = pool_manifest(requirements=[requirement("karpenter.sh/capacity-type", "spot", "on-demand")])
VALUES = {
    "clusterName": "sandbox",
    "nodePools": {"default": {"spec": POOL["spec"]}},
    "nodeClasses": {"default": {"spec": class_manifest()["spec"]}},
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    require("helm", "kubectl", "grpcurl")
    with control_plane(rbac=True, flags=audit_flags(tmp_path_factory.mktemp("audit"))) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def aws(cluster):
    with sandbox_process(kubeconfig=cluster.kubeconfig) as aws:
        yield aws


def join(cluster, provider, name, **fields):
    """Launch an instance, and wait for its Node to get the labels that only Tenon can give it."""
    instance = provider.Create(pb.CreateRequest(name=name, **fields)).instance

    def labelled():
        nodes = cluster.must("GET", "/api/v1/nodes")["items"]
        mine = [node["metadata"] for node in nodes if node["spec"]["providerID"] == instance.provider_id]
        return mine and dict(instance.labels).items() <= mine[0]["labels"].items() and mine[0]["name"]

    return instance, eventually(labelled, "the Node's promised labels")


def follow_notes(release, server, folder):
    """Run the notes' commands, with the server's own address in place of a port-forward."""
    lines = [line.strip() for line in release.notes.splitlines() if line.startswith(("  for ", "  grpcurl "))]
    script = "\n".join(lines).replace("127.0.0.1:50051", server.address)
    environment = os.environ | {"KUBECONFIG": str(release.cluster.kubeconfig)}
    result = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert [each["name"] for each in json.loads(result.stdout)["instanceTypes"]] == ["m7g.large"]


def assert_probes_pass(pod, server):
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert get(server.metrics, pod.containers["tenon"][probe]["httpGet"]["path"])[0] == 200


def test_standalone(cluster, aws, tmp_path):
    values = VALUES | {"simulateCluster": True, "terminateUnregistered": True}
    # Only a kind that exists is watched.
    define(cluster, "karpenter.sh", "NodePool")
    define(cluster, "karpenter.k8s.aws", "EC2NodeClass")
    define(cluster, "karpenter.sh", "NodeOverlay", "v1alpha1")
    define(cluster, "keda.sh", "ScaledObject", "v1alpha1")
    define(cluster, "autoscaling.x-k8s.io", "CapacityBuffer", "v1beta1")
    release = Release(cluster, tmp_path, "standalone", **values)
    assert release.get("deployments/tenon", "apis/apps/v1")["spec"]["replicas"] == 2
    assert release.get("poddisruptionbudgets/tenon", "apis/policy/v1")["spec"]["maxUnavailable"] == 1
    assert release.get("networkpolicies/tenon", "apis/networking.k8s.io/v1")["spec"]["ingress"]
    files = release.files("secrets/tenon-client-tls")
    client, pods = (
        Identity(files["tls.crt"], files["tls.key"], files["ca.crt"]),
        [release.new_pod() for _ in "ab"],
    )
    with ExitStack() as stack:
        servers = [stack.enter_context(pod.running(aws.environment)) for pod in pods]
        channels = [
            stack.enter_context(client.channel(each.address, "tenon.standalone.svc")) for each in servers
        ]
        leader, standby = map(CloudProviderServiceStub, channels)
        for pod, server in zip(pods, servers, strict=True):
            assert_probes_pass(pod, server)
        assert not servers[0].is_serving(), "it answers plaintext"
        eventually(lambda: release.behind("tenon") == [pods[0].name], "the Service to select the leader")
        assert set(release.behind("tenon-metrics")) == {pod.name for pod in pods}
        follow_notes(release, servers[0], tmp_path)

        instance, _ = join(cluster, leader, "standalone")
        drained, node = join(cluster, leader, "drained")
        victim = add_pod(cluster, "drained", nodeName=node)
        request = pb.DrainRequest(provider_ids=[drained.provider_id])
        eventually(lambda: leader.Drain(request).instances[0].terminating, "the drain", pause=0.5)
        assert cluster.call("GET", victim)["code"] == 404
        assert (
            refusal(leader.Create, pb.CreateRequest(name="a", manifests=as_text(POOL))).reason == "FORBIDDEN"
        )
        plan = SchedulerServiceStub(channels[0]).Simulate(SimulateRequest(use_cluster=True))
        # Its own pods are pending here, and stay off the nodes that it launches.
        assert {each.pod for each in plan.unschedulable} >= {f"standalone/{pod.name}" for pod in pods}
        savings = SchedulerServiceStub(channels[0]).Savings(SavingsRequest(use_cluster=True))
        assert savings.current_per_hour > 0

        release.upgrade(**values, manifests=as_text(pool_manifest("added")))
        assert release.files("secrets/tenon-client-tls") == files
        pods[1].update_volumes()
        eventually(lambda: "reloaded the manifests" in servers[1].log(), "the standby to reload")

        assert_rights_are_exact(release)
        servers[0].process.send_signal(signal.SIGTERM)
        eventually(lambda: release.behind("tenon") == [pods[1].name], "the Service to select the successor")
        assert standby.Get(pb.GetRequest(provider_id=instance.provider_id)).instance.name == "standalone"
        assert standby.Create(pb.CreateRequest(name="added", node_pool="added")).instance.node_pool == "added"


def expander_address(server):
    return next(line["address"] for line in logged(server.log()) if "the expander listens" in line.values())


def add_pod(cluster, name, **spec):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": True}
    containers = [{"name": "a", "image": "a", "resources": {"requests": {"cpu": "1"}}}]
    pod = {"metadata": {"name": name, "ownerReferences": [owner]}, "spec": {"containers": containers, **spec}}
    cluster.must("POST", "/api/v1/namespaces/default/pods", pod)
    return f"/api/v1/namespaces/default/pods/{name}"


def test_beside_cluster_autoscaler(cluster, aws, tmp_path):
    values = VALUES | {"mode": "cluster-autoscaler", "interruptions": {"queue": "sandbox"}}
    values |= {"disruption": {"mode": "off"}}
    release = Release(cluster, tmp_path, "scaling", **values)
    pod = release.new_pod()
    with pod.running(aws.environment) as server:
        assert_probes_pass(pod, server)
        follow_notes(release, server, tmp_path)

        text = release.files("configmaps/cluster-autoscaler-priority-expander")["priorities"]
        groups = json.loads(tenon("node-groups", "--server", server.address, "-o", "json").stdout)[
            "nodeGroups"
        ]
        for priority, capacity_type in ((10002, "spot"), (10001, "on-demand")):
            [pattern] = yaml.safe_load(text)[priority]
            plain = [each for each in groups if well_known.GPU_COUNT not in each["labels"]]
            expected = [each for each in plain if each["capacityType"] == capacity_type]
            assert [each for each in groups if re.search(pattern, each["id"])] == expected

        Client(server.channel).groups()
        instance, node = join(cluster, server.provider, "interrupted")
        victim = add_pod(cluster, "victim", nodeName=node)
        aws.interrupt("spot-interruption", instance.provider_id.rpartition("/")[2])
        eventually(lambda: cluster.call("GET", victim).get("code") == 404, "the pod to be evicted")
        assert_rights_are_exact(release)


def test_a_drifted_node_is_replaced_with_the_default_rights_beside_cluster_autoscaler(cluster, aws, tmp_path):
    def values(**labels):
        pool = small_pool("rolled", labels=labels, disruption={"consolidateAfter": "Never"})
        return VALUES | {"mode": "cluster-autoscaler", "nodePools": {"rolled": {"spec": pool["spec"]}}}

    release = Release(cluster, tmp_path, "drift", **values(edition="old"))
    pod = release.new_pod()
    with pod.running(aws.environment) as server:
        eventually(server.is_serving, "Tenon to serve")
        autoscaler = Client(server.channel)
        autoscaler.grow(autoscaler.group("rolled_"), 1)

        def nodes(edition):
            found = cluster.must("GET", f"/api/v1/nodes?labelSelector=edition={edition}")["items"]
            return [node["metadata"]["name"] for node in found]

        [old] = eventually(lambda: nodes("old"), "the Node")
        moved = add_pod(cluster, "moved", nodeName=old, nodeSelector={"karpenter.sh/nodepool": "rolled"})
        release.upgrade(**values(edition="new"))
        pod.update_volumes()
        eventually(lambda: requests_of(release)[1] or not nodes("old"), "the old Node to go", pause=0.5)
        assert requests_of(release)[1] == set()
        assert (len(nodes("new")), cluster.call("GET", moved)["code"]) == (1, 404)
        assert metric(server.metrics, "tenon_disruption_steps_total", reason="drift", result="started") == 1
        eventually(
            lambda: metric(server.metrics, "tenon_cost_dollars_per_hour", node_pool="rolled"), "a cost"
        )


@pytest.mark.skipif(not shutil.which("cluster-autoscaler"), reason="not on PATH: cluster-autoscaler")
def test_the_real_cluster_autoscaler_scales_up_with_the_rendered_flags_and_rights(cluster, aws, tmp_path):
    tainted = pool_manifest("tainted", weight=9, startupTaints=[{"key": "a.test/b", "effect": "NoSchedule"}])
    values = VALUES | {"mode": "cluster-autoscaler", "manifests": as_text(tainted)}
    release = Release(cluster, tmp_path, "real", **values)
    pod, log = release.new_pod(), tmp_path / "log"
    pending = add_pod(
        cluster, "pending", tolerations=[{"key": "unique"}], nodeSelector={"kubernetes.io/arch": "arm64"}
    )
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    cluster.must("PATCH", f"{pending}/status", {"status": {"conditions": [condition]}})
    for node in cluster.must("GET", "/api/v1/nodes")["items"]:
        cluster.call("PATCH", f"/api/v1/nodes/{node['metadata']['name']}", {"spec": {"unschedulable": True}})
    with pod.running(aws.environment) as server, log.open("w") as stream:
        config = pod.root / "cloud-config" / "cloud-config.yaml"
        config.write_text(config.read_text().replace("127.0.0.1:50051", server.address))
        command = [
            "cluster-autoscaler",
            *(pod.local("cluster-autoscaler", each) for each in pod.containers["cluster-autoscaler"]["args"]),
            f"--kubeconfig={cluster.kubeconfig_for('autoscaler', pod.token)}",
            f"--address=127.0.0.1:{free_port()}",
            f"--grpc-expander-url={expander_address(server)}",
            "--scan-interval=1s",
        ]
        process = subprocess.Popen(command, stdout=stream, stderr=stream)

        def scaled_up():
            assert process.poll() is None, log.read_text()[-2000:]
            return server.provider.List(pb.ListRequest(node_pool="tainted")).instances

        try:
            eventually(scaled_up, "a scale-up of the heavier pool", seconds=120, pause=0.5)
            eventually(lambda: ("create", "events") in requests_of(release)[0], "its event")
            assert "chose a node group" in server.log()
        finally:
            process.kill()
            process.wait()
    assert requests_of(release)[1] == set()


def test_beside_another_core_on_the_sandbox(cluster, tmp_path):
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}
    core = {"containers": [{"name": "core", "image": "core"}], "rules": [rule]}
    release = Release(cluster, tmp_path, "sidecar", sandbox=True, mode="sidecar", sidecar=core)
    pod = release.new_pod()
    assert list(pod.containers) == ["tenon", "core"]
    as_core = ["kubectl", "--kubeconfig", cluster.kubeconfig_for("core", pod.token)]
    assert subprocess.run([*as_core, "auth", "can-i", "list", "pods", "-A", "-q"]).returncode == 0
    with pod.running() as server:
        follow_notes(release, server, tmp_path)
        assert server.provider.Create(pb.CreateRequest(name="a")).instance.node_pool == "default"
    _, *doctor = shlex.split(re.search(r"-- (tenon doctor .*)", release.notes)[1])
    result = tenon(*(pod.local("tenon", each) for each in doctor), environment=pod.environment())
    assert result.returncode == 0, result.stdout + result.stderr


def define(cluster, group, kind, version="v1"):
    """A CRD that accepts anything, in place of an operator's own."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    plural, versions = (
        kind.lower() + ("es" if kind.endswith("s") else "s"),
        [{"name": version, "served": True, "storage": True, "schema": schema}],
    )
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": versions,
    }
    definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
    cluster.must("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    eventually(
        lambda: f'"{plural}"' in json.dumps(cluster.call("GET", f"/apis/{group}/{version}")),
        f"{kind} to be served",
    )
    # The API server starts a kind's cache at the first request, and refuses others until it is full.
    path = f"/apis/{group}/{version}/{plural}?resourceVersion=0"
    eventually(lambda: "items" in cluster.call("GET", path), f"{kind} to be cached")


def issue_certificates(release):
    """As cert-manager would, for those whose issuer is the release's own CA."""
    api, authority = "apis/cert-manager.io/v1", Authority()
    certificates = [each["spec"] for each in release.get("certificates", api)["items"]]
    [ca] = [each for each in certificates if each.get("isCA")]
    assert "selfSigned" in release.get(f"issuers/{ca['issuerRef']['name']}", api)["spec"]
    for spec in (each for each in certificates if each is not ca):
        issuer = release.get(f"issuers/{spec['issuerRef']['name']}", api)["spec"]
        assert issuer == {"ca": {"secretName": ca["secretName"]}}
        files = zip(
            ("tls.crt", "tls.key", "ca.crt"), authority.issue(*spec.get("dnsNames", ["client"])), strict=True
        )
        secret = {"metadata": {"name": spec["secretName"]}, "stringData": {k: v.decode() for k, v in files}}
        release.cluster.call("DELETE", release.path(f"secrets/{spec['secretName']}"))
        release.cluster.must("POST", release.path("secrets"), secret)


def test_read_only_with_cert_manager_and_a_service_monitor(cluster, aws, tmp_path):
    earlier = Release(cluster, tmp_path, "earlier", clusterName="sandbox")
    secret = earlier.files("secrets/tenon-tls")
    define(cluster, "cert-manager.io", "Issuer")
    define(cluster, "cert-manager.io", "Certificate")
    define(cluster, "monitoring.coreos.com", "ServiceMonitor")
    earlier.upgrade(clusterName="sandbox")
    assert earlier.files("secrets/tenon-tls") == secret, "cert-manager's arrival changes no release's CA"

    release = Release(
        cluster, tmp_path, "read-only", **VALUES, readOnly=True, serviceMonitor={"enabled": True}
    )
    assert granted(release) == set()
    monitor = release.get("servicemonitors/tenon", "apis/monitoring.coreos.com/v1")["spec"]
    selector = ",".join(map("=".join, monitor["selector"]["matchLabels"].items()))
    [service] = release.get(f"services?labelSelector={selector}")["items"]
    assert [each["port"] for each in monitor["endpoints"]] == [
        each["name"] for each in service["spec"]["ports"]
    ]
    issue_certificates(release)
    pod = release.new_pod()
    assert release.behind("tenon") == [pod.name]
    with pod.running(aws.environment) as server:
        follow_notes(release, server, tmp_path)
        issue_certificates(release)
        pod.update_volumes()
        follow_notes(release, server, tmp_path)

"""Simulations of a real API server's objects, with no right but to list them."""

import json
import subprocess
from collections import Counter

import pytest

from tenon.model import labels
from tenon.server.simulation.cluster import RESOURCES
from tenon.v1 import scheduler_pb2 as pb
from tenon.v1.scheduler_pb2_grpc import SchedulerServiceStub
from tests.scheduler.reading.objects import as_yaml, container, node, owned_by, pod, workload
from tests.support.control_plane import control_plane
from tests.support.manifests import class_manifest, pool_manifest, requirement
from tests.support.programs import eventually, require
from tests.support.server import running_server, tenon

LISTED = {
    "": [
        *("namespaces", "nodes", "pods", "persistentvolumes", "persistentvolumeclaims"),
        *("limitranges", "podtemplates", "resourcequotas"),
    ],
    "autoscaling": ["horizontalpodautoscalers"],
    "autoscaling.x-k8s.io": ["capacitybuffers"],
    "keda.sh": ["scaledobjects"],
    "resource.k8s.io": ["deviceclasses", "resourceclaims", "resourceclaimtemplates", "resourceslices"],
    "apps": ["daemonsets", "deployments", "replicasets", "statefulsets"],
    "batch": ["cronjobs", "jobs"],
    "node.k8s.io": ["runtimeclasses"],
    "scheduling.k8s.io": ["priorityclasses"],
    "karpenter.sh": ["nodeoverlays", "nodepools"],
    "storage.k8s.io": ["csidrivers", "csinodes", "csistoragecapacities", "storageclasses"],
    "karpenter.k8s.aws": ["ec2nodeclasses"],
}
RBAC = "rbac.authorization.k8s.io"
APPS, PODS = "/apis/apps/v1/namespaces/default", "/api/v1/namespaces/default/pods"
ZONES = {"n1": "us-east-1a", "n2": "us-east-1b", "n3": "us-east-1c"}
SPREAD = {
    "maxSkew": 1,
    "topologyKey": labels.ZONE,
    "whenUnsatisfiable": "DoNotSchedule",
    "labelSelector": {"matchLabels": {"app": "web"}},
    "matchLabelKeys": ["pod-template-hash"],
}


def web_pods(image="app"):
    """Full of fields that the API server fills in or spells anew."""
    main = container(
        requests={"cpu": 1.5, "memory": "1024Mi"},
        image=image,
        ports=[{"containerPort": 80}],
        env=[
            {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
            {"name": "CPUS", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
            {"name": "EMPTY", "value": ""},
        ],
        readinessProbe={"httpGet": {"port": 80}, "initialDelaySeconds": 0},
        livenessProbe={"grpc": {"port": 81}},
        volumeMounts=[{"name": "settings", "mountPath": "/etc/app", "readOnly": False}],
    )
    volumes = [
        {"name": "settings", "configMap": {"name": "web"}},
        {"name": "scratch", "emptyDir": {"sizeLimit": "1024Mi"}},
        {"name": "host", "hostPath": {"path": "/var/log"}},
        {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}},
    ]
    return {
        "containers": [main],
        "volumes": volumes,
        "serviceAccountName": "web",
        "topologySpreadConstraints": [SPREAD],
    }


@pytest.fixture(scope="module")
def cluster():
    with control_plane(rbac=True, users=["tenon", "nobody", "narrow"]) as api:
        rules = [
            {"apiGroups": [group], "resources": kinds, "verbs": ["list"]} for group, kinds in LISTED.items()
        ]
        api.must("POST", f"/apis/{RBAC}/v1/clusterroles", {"metadata": {"name": "tenon"}, "rules": rules})
        binding = {
            "roleRef": {"kind": "ClusterRole", "name": "tenon"},
            "subjects": [{"kind": "User", "name": "tenon"}],
        }
        api.must("POST", f"/apis/{RBAC}/v1/clusterrolebindings", {"metadata": {"name": "tenon"}, **binding})
        revision = {"pod-template-hash": "old"}
        api.must("POST", f"{APPS}/deployments", workload(replicas=3, pods=web_pods()))
        owner = owned_by("Deployment", "web")
        api.must(
            "POST",
            f"{APPS}/replicasets",
            workload("ReplicaSet", "web-old", owner, pods=web_pods(), labels=revision),
        )
        api.must(
            "POST",
            f"{APPS}/daemonsets",
            workload("DaemonSet", "logs", pods={"containers": [container(limits={"cpu": "100m"})]}),
        )
        # They come first in the list, so that the pods that matter are on its second page.
        for number in range(500):
            api.must("POST", PODS, pod(f"a-{number}", nodeName="crowded", containers=[container()]))
        api.must("POST", "/api/v1/nodes", node("crowded", unschedulable=True))
        for name, zone in ZONES.items():
            api.must("POST", "/api/v1/nodes", node(name, zone))
            metadata = owned_by("ReplicaSet", "web-old") | {"labels": {"app": "web", **revision}}
            api.must("POST", PODS, pod(f"web-old-{name}", metadata, nodeName=name, **web_pods()))
        yield api


@pytest.fixture(scope="module")
def server(cluster):
    with running_server(kubeconfig=str(cluster.kubeconfig_for("tenon")), read_only=True) as running:
        yield running


@pytest.fixture
def simulate(server):
    def call(*objects, **fields):
        request = pb.SimulateRequest(**{"manifests": as_yaml(*objects), "use_cluster": True} | fields)
        return SchedulerServiceStub(server.channel).Simulate(request)

    return call


def test_a_settled_cluster_needs_nothing(simulate):
    assert simulate() == pb.SimulateResponse()


def test_the_manifest_that_was_applied_is_no_rollout(simulate):
    assert simulate(workload(pods=web_pods())) == pb.SimulateResponse()


def test_given_pods_use_the_room_that_is_left_and_new_nodes_pay_for_daemons(simulate):
    # Of each node's spare 500m, the DaemonSet has yet to take 100m.
    plan = simulate(pod("small", containers=[container(requests={"cpu": "400m"})]), pod("large"))
    assert {each.pod: each.node in ZONES for each in plan.placements} == {
        "default/small": True,
        "default/large": False,
    }
    assert plan.nodes[0].reserved == {"cpu": "100m", "pods": "1"}


def test_a_new_image_is_a_rollout(simulate):
    plan = simulate(workload(pods=web_pods("app:2")))
    assert list(plan.rollout.deployments) == [
        pb.Rollout(kind="Deployment", deployment="default/web", replicas=3, max_surge=1)
    ]
    assert Counter(each.zone for each in plan.nodes) == Counter(ZONES.values())
    assert (len(plan.rollout.peak.placements), len(plan.rollout.peak.nodes)) == (1, 1)
    assert (sorted(each.node for each in plan.rollout.end.placements), len(plan.rollout.end.nodes)) == (
        [*ZONES],
        0,
    )


def test_the_pod_of_a_lost_node_comes_back_in_its_zone(simulate):
    plan = simulate(without_nodes=["n2"])
    assert [each.pod for each in plan.placements] == ["default/web-old-n2"]
    assert [(each.zone, each.pod_groups[0].name) for each in plan.nodes] == [("us-east-1b", "default/web")]


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_kubectls_output_gives_the_same_plan_as_the_cluster(cluster, simulate, form):
    require("kubectl")
    command = ["kubectl", "--kubeconfig", cluster.kubeconfig, "--cache-dir", cluster.home / "cache"]
    command += ["get", "nodes,all", "-A", "--show-managed-fields", "-o", form]
    dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    from_dump = simulate(manifests=dump, use_cluster=False, without_zones=["us-east-1b"])
    assert len(from_dump.placements) + len(from_dump.unschedulable) == 1
    assert from_dump == simulate(without_zones=["us-east-1b"])


def test_a_missing_permission_is_named(cluster):
    done = tenon("simulate", "--sandbox", "--cluster", "--kubeconfig", cluster.kubeconfig_for("nobody"))
    assert done.returncode == 3
    assert 'cannot list resource "namespaces"' in done.stderr


def test_kinds_beyond_the_essential_ones_are_left_out_with_one_warning(cluster):
    rules = [
        {"apiGroups": ["*"], "resources": [resource.plural for resource in RESOURCES], "verbs": ["list"]}
    ]
    cluster.must("POST", f"/apis/{RBAC}/v1/clusterroles", {"metadata": {"name": "narrow"}, "rules": rules})
    binding = {
        "metadata": {"name": "narrow"},
        "roleRef": {"kind": "ClusterRole", "name": "narrow"},
        "subjects": [{"kind": "User", "name": "narrow"}],
    }
    cluster.must("POST", f"/apis/{RBAC}/v1/clusterrolebindings", binding)
    access = "--sandbox", "--cluster", "--kubeconfig", cluster.kubeconfig_for("narrow")
    [warning] = json.loads(tenon("simulate", *access, "-o", "json").stdout)["warnings"]
    assert warning.startswith("Tenon may not list limitranges, resourcequotas, podtemplates, cronjobs.batch")


def define(cluster, group, plural, kind):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Cluster",
        "names": {"plural": plural, "kind": kind},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
    cluster.must("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    path = f"/apis/{group}/v1/{plural}"
    eventually(lambda: "items" in cluster.call("GET", path), f"{kind} to be served")
    return path


def test_karpenters_pools_are_used_and_one_that_cannot_be_read_is_left_out(cluster):
    pools = define(cluster, "karpenter.sh", "nodepools", "NodePool")
    classes = define(cluster, "karpenter.k8s.aws", "ec2nodeclasses", "EC2NodeClass")
    cluster.must("POST", classes, class_manifest("live"))
    cluster.must(
        "POST",
        pools,
        pool_manifest("live", node_class="live", requirements=[requirement(labels.FAMILY, "r6i")]),
    )
    cluster.must("POST", pools, pool_manifest("odd", novelty=True))
    access = "--sandbox", "--cluster", "--kubeconfig", cluster.kubeconfig_for("tenon")
    plan = json.loads(tenon("simulate", *access, "--without-node", "n1", "-o", "json").stdout)
    for name in ("live", "odd"):
        cluster.must("DELETE", f"{pools}/{name}")
    assert [(each["nodePool"], each["instanceType"]) for each in plan["nodes"]] == [("live", "r6i.large")]
    [warning] = plan["warnings"]
    assert warning.startswith("cluster: NodePool/odd: spec.template.spec.novelty")


def test_a_diff_of_the_live_cluster_counts_only_the_edit(server):
    def diff(**fields):
        request = pb.DiffRequest(manifests=as_yaml(workload(**fields)))
        return SchedulerServiceStub(server.channel).Diff(request)

    renewed, grown = diff(pods=web_pods("next")), diff(replicas=30, pods=web_pods())
    assert [own.name for own in renewed.nodes_after] == ["crowded", *ZONES]
    assert renewed.after_per_hour == renewed.current_per_hour
    assert grown.after_per_hour > grown.current_per_hour
    assert not [*renewed.stranded, *grown.stranded]


def test_diff_and_why_read_the_cluster_themselves_with_no_right_to_node_claims(cluster):
    access = ("--sandbox", "--kubeconfig", cluster.kubeconfig_for("tenon"))
    stranding = as_yaml(workload(pods=web_pods() | {"nodeSelector": {"disk": "fast"}}))
    checked = tenon("diff", "-f", "-", *access, input=stranding)
    assert (checked.returncode, "3 pods would have nowhere to run" in checked.stdout) == (1, True)
    assert "is already on the node n1" in tenon("why", "web-old-n1", *access).stdout

from types import SimpleNamespace

import pytest

from tenon.server.sandbox import connect_nodes
from tests.sandbox.account import Account
from tests.sandbox.user_data import al2023
from tests.support.control_plane import control_plane
from tests.support.programs import eventually
from tests.support.sandbox_process import sandbox_process

NODES, PODS = "/api/v1/nodes", "/api/v1/namespaces/default/pods"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/{}/leases"


@pytest.fixture(scope="module")
def cluster():
    with control_plane(admission=["TaintNodesByCondition"]) as running:
        yield running


@pytest.fixture
def aws(aws, cluster):
    aws.sandbox.register_nodes(connect_nodes(cluster.kubeconfig))
    return aws


def launch(aws, user_data=None):
    aws.launch(template=aws.template(user_data or al2023()))
    return aws.sandbox.instances()[-1]


def node_of(cluster, instance):
    nodes = cluster.must("GET", NODES)["items"]
    return next((node for node in nodes if node["spec"].get("providerID") == instance.provider_id), None)


def readiness(cluster, instance):
    """The Node's readiness and the keys of its taints."""
    if node := node_of(cluster, instance):
        ready = next(
            condition["status"] for condition in node["status"]["conditions"] if condition["type"] == "Ready"
        )
        return ready, [taint["key"] for taint in node["spec"].get("taints", ())]
    return None


def run_pod(cluster, name, instance):
    node = eventually(lambda: node_of(cluster, instance))["metadata"]["name"]
    spec = {
        "nodeName": node,
        "terminationGracePeriodSeconds": 3600,
        "containers": [{"name": "a", "image": "a"}],
    }
    cluster.must("POST", PODS, {"metadata": {"name": name}, "spec": spec})
    eventually(lambda: cluster.must("GET", f"{PODS}/{name}")["status"]["phase"] == "Running")
    return cluster.must("GET", f"{PODS}/{name}")


def is_gone(cluster, path):
    return cluster.call("GET", path).get("code") == 404


def test_a_node_lives_as_long_as_its_instance_and_runs_its_pods(cluster):
    with sandbox_process(kubeconfig=cluster.kubeconfig) as process:
        aws = Account(process)
        taint = {"key": "team", "effect": "NoSchedule"}
        instance = launch(aws, al2023(flags=["--node-labels=team=a"], registerWithTaints=[taint]))
        eventually(lambda: readiness(cluster, instance) == ("True", ["team"]), "a Ready Node")
        node = node_of(cluster, instance)
        assert (node["metadata"]["labels"]["team"], node["status"]["allocatable"]["cpu"]) == ("a", "1930m")

        evicted, _ = (run_pod(cluster, name, instance) for name in ("evicted", "stranded"))
        assert ("Ready", "True") in [
            (condition["type"], condition["status"]) for condition in evicted["status"]["conditions"]
        ]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "evicted"}}
        cluster.must("POST", f"{PODS}/evicted/eviction", eviction)
        eventually(lambda: is_gone(cluster, f"{PODS}/evicted"))

        aws.ec2.terminate_instances(InstanceIds=[instance.id])
        eventually(lambda: not node_of(cluster, instance) and is_gone(cluster, f"{PODS}/stranded"))


def test_faults_and_bad_user_data_cost_only_their_own_nodes(aws, cluster, monkeypatch):
    warnings = []
    log = SimpleNamespace(warning=lambda _, **details: warnings.append(details))
    monkeypatch.setattr("tenon.sandbox.nodes.registrar.log", log)
    aws.faults.never_register()
    absent = launch(aws)
    aws.faults.never_ready()
    unready = launch(aws)
    aws.faults.clear()
    invalid = launch(aws, al2023(flags=["--node-labels=team=-"]))
    healthy = launch(aws)

    eventually(lambda: readiness(cluster, healthy) == ("True", []))
    assert readiness(cluster, unready) == ("False", ["node.kubernetes.io/not-ready"])
    assert (readiness(cluster, absent), readiness(cluster, invalid)) == (None, None)
    assert [warning["instance"] for warning in warnings if "instance" in warning] == [invalid.id]


def test_a_stopped_instance_keeps_a_node_that_is_not_ready(aws, cluster):
    instance = launch(aws)
    eventually(lambda: node_of(cluster, instance))
    aws.sandbox.interrupt("state-change", instance.id, state="stopped")
    eventually(
        lambda: readiness(cluster, instance) == ("Unknown", ["node.cloudprovider.kubernetes.io/shutdown"])
    )


def test_a_deleted_node_does_not_come_back(aws, cluster):
    first = launch(aws)
    eventually(lambda: readiness(cluster, first) == ("True", []))
    cluster.must("DELETE", f"{NODES}/{first.private_dns_name}")
    second = launch(aws)
    eventually(lambda: node_of(cluster, second))
    assert node_of(cluster, first) is None


def test_a_new_sandbox_clears_away_the_nodes_of_the_last_and_no_others(aws, cluster):
    cluster.must("POST", NODES, {"metadata": {"name": "real"}})
    old = launch(aws)
    eventually(lambda: node_of(cluster, old))
    aws.sandbox.close()

    successor = Account()
    successor.sandbox.register_nodes(connect_nodes(cluster.kubeconfig))
    try:
        new = launch(successor)
        assert eventually(lambda: node_of(cluster, new))["metadata"]["name"] == old.private_dns_name
    finally:
        successor.sandbox.close()
    assert not is_gone(cluster, f"{NODES}/real")


def test_nodes_renew_leases_where_a_controller_manager_would_miss_them(aws, cluster, monkeypatch):
    monkeypatch.setattr("tenon.sandbox.nodes.registrar._HEARTBEAT_SECONDS", 0)
    cluster.must("POST", LEASES.format("kube-system"), {"metadata": {"name": "kube-controller-manager"}})
    lease = f"{LEASES.format('kube-node-lease')}/{launch(aws).private_dns_name}"

    def renewed():
        return cluster.call("GET", lease).get("spec", {}).get("renewTime")

    first = eventually(renewed)
    eventually(lambda: renewed() > first)

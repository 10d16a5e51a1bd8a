"""The sandbox works out its Nodes apart from the provider, so each checks the other."""

import pytest
from kubernetes.utils.quantity import parse_quantity

from tenon.model.errors import InvalidInput
from tenon.sandbox.nodes.node import node_for
from tenon.v1.cloud_provider_pb2 import CreateRequest
from tests.support.control_plane import control_plane
from tests.support.manifests import as_text, class_manifest, pool_manifest, requirement
from tests.support.programs import eventually
from tests.support.server import ROOT, running_server

EXAMPLES = (str(ROOT / "examples" / "pools"),)
TAINTS = [{"key": "team", "value": "a", "effect": "NoSchedule"}, {"key": "new", "effect": "NoExecute"}]
KUBELET = {
    "maxPods": 20,
    "kubeReserved": {"cpu": "100m"},
    "systemReserved": {"memory": "200Mi"},
    "evictionHard": {"memory.available": "5%"},
}
# The VPC resource controller adds the first, and the second needs an interface that no class asks for.
NOT_SIMULATED = ("vpc.amazonaws.com/pod-eni", "vpc.amazonaws.com/efa")


@pytest.fixture(scope="module")
def server():
    with running_server(filename=EXAMPLES, kubernetes_version="1.32") as running:
        yield running


def launch(server, **request):
    promised = server.provider.Create(CreateRequest(**request)).instance
    return promised, node_for(server.aws.instances()[-1])


def assert_kept(promised, node):
    labels, allocatable = node["metadata"]["labels"], node["status"]["allocatable"]
    assert {key: labels[key] for key in labels if key in promised.labels}.items() <= dict(
        promised.labels
    ).items()
    short = {
        name: (amount, allocatable.get(name))
        for name, amount in promised.allocatable.items()
        if name not in NOT_SIMULATED and parse_quantity(allocatable.get(name, 0)) < parse_quantity(amount)
    }
    assert short == {}


@pytest.mark.parametrize("alias", ["al2023", "al2", "bottlerocket", "windows2022"])
@pytest.mark.parametrize(
    ("instance_type", "spec"),
    [
        pytest.param("m6i.2xlarge", {}, id="defaults"),
        pytest.param(
            "m6id.large",
            {"instanceStorePolicy": "RAID0", "kubelet": KUBELET},
            id="local disks and reservations",
        ),
    ],
)
def test_a_node_of_each_family_has_what_create_promised(server, request, alias, instance_type, spec):
    pool = pool_manifest(
        labels={"team": "a"},
        taints=TAINTS,
        requirements=[requirement("node.kubernetes.io/instance-type", instance_type)],
    )
    manifests = as_text(pool, class_manifest(alias=f"{alias}@latest", **spec))
    promised, node = launch(server, name=request.node.name, node_pool="default", manifests=manifests)

    assert_kept(promised, node)
    assert node["metadata"]["labels"].items() >= {"team": "a", "karpenter.sh/nodepool": "default"}.items()
    taints = {(taint["key"], taint.get("value", ""), taint["effect"]) for taint in node["spec"]["taints"]}
    assert taints == {("team", "a", "NoSchedule"), ("new", "", "NoExecute")}


@pytest.mark.parametrize(
    ("pool", "resource"),
    [
        ("enclaves", "aws.ec2.nitro/nitro_enclaves"),
        ("enclaves", "hugepages-2Mi"),
        ("kvm", "example.com/kvm"),
        ("raid0", "ephemeral-storage"),
    ],
)
def test_a_node_of_each_example_pool_has_what_create_promised(server, pool, resource):
    promised, node = launch(server, name=f"{pool} {resource}", node_pool=pool)
    assert resource in promised.allocatable
    assert_kept(promised, node)


def test_the_server_registers_nodes_when_asked():
    with (
        control_plane() as cluster,
        running_server(sandbox_register_nodes=True, kubeconfig=str(cluster.kubeconfig)) as server,
    ):
        instance = server.provider.Create(CreateRequest(name="first")).instance
        [node] = eventually(lambda: cluster.must("GET", "/api/v1/nodes")["items"], "a Node")
    assert node["spec"]["providerID"] == instance.provider_id


def test_nodes_need_a_cluster():
    with (
        pytest.raises(InvalidInput, match="needs --sandbox and --kubeconfig"),
        running_server(sandbox_register_nodes=True),
    ):
        pass

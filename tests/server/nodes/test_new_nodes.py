"""What happens when an instance's Node appears: it gets its labels, and its memory is learnt."""

import json

import pytest

from tenon.model.quantity import MEMORY, MI, parse_amount
from tenon.v1 import cloud_provider_pb2 as pb
from tenon.v1 import scheduler_pb2, scheduler_pb2_grpc
from tests.server.nodes.joining import join, launch
from tests.support.manifests import class_manifest, pool_manifest
from tests.support.programs import eventually
from tests.support.server import running_server

# A stored format: Nodes that an earlier release labelled must not be labelled again.
LABELLED = "tenon.sh/labelled"
ROLE, TYPE = "node-role.kubernetes.io/worker", "node.kubernetes.io/instance-type"


@pytest.fixture(scope="module")
def server(cluster):
    pool = pool_manifest(labels={ROLE: "", "team": "web"})
    pool["spec"]["template"]["metadata"]["annotations"] = {"example.com/owner": "web team"}
    classes = {
        "other-image": {"alias": "bottlerocket@latest"},
        "same-image": {"kubelet": {"maxPods": 20}},
        "enclaves": {"enclaveOptions": {"enabled": True}},
        "hugepages": {"hugepages": {"2Mi": "1Gi"}},
    }
    others = [
        each
        for name, spec in classes.items()
        for each in (class_manifest(name, **spec), pool_manifest(name, node_class=name))
    ]
    kubeconfig = str(cluster.kubeconfig_for("tenon"))
    with running_server(pool, class_manifest(), *others, kubeconfig=kubeconfig) as running:
        yield running


def labelled(cluster, path):
    def probe():
        metadata = cluster.must("GET", path)["metadata"]
        return LABELLED in metadata.get("annotations", {}) and metadata

    return eventually(probe, "the Node to be labelled")


def catch_up(cluster, server):
    """Tenon has dealt with every earlier change once it has labelled a later Node."""
    labelled(cluster, join(cluster, launch(server).provider_id))


def test_a_node_gets_every_promised_label_and_its_pools_annotations(cluster, server):
    instance = launch(server)
    metadata = labelled(cluster, join(cluster, instance.provider_id))
    assert metadata["labels"] == dict(instance.labels)
    assert {ROLE, "topology.k8s.aws/zone-id"} <= metadata["labels"].keys()
    assert metadata["annotations"] == {"example.com/owner": "web team", LABELLED: "true"}


def test_what_a_node_came_with_is_kept(cluster, server):
    own = {"labels": {"team": "data"}, "annotations": {"example.com/owner": "data team"}}
    metadata = labelled(cluster, join(cluster, launch(server).provider_id, **own))
    assert (metadata["labels"]["team"], metadata["labels"][ROLE]) == ("data", "")
    assert metadata["annotations"]["example.com/owner"] == "data team"


def test_later_changes_stand_until_the_user_removes_the_annotation(cluster, server):
    path = join(cluster, launch(server).provider_id)
    labelled(cluster, path)
    change = {"labels": {ROLE: None, "team": "data"}, "annotations": {"example.com/owner": None}}
    changed = cluster.must("PATCH", path, {"metadata": change})
    catch_up(cluster, server)
    assert cluster.must("GET", path) == changed

    cluster.must("PATCH", path, {"metadata": {"annotations": {LABELLED: None}}})
    assert ROLE in labelled(cluster, path)["labels"]


def test_a_node_is_labelled_once_the_cloud_controller_gives_it_a_provider_id(cluster, server):
    path = join(cluster, "")
    cluster.must("PATCH", path, {"spec": {"providerID": launch(server).provider_id}})
    assert ROLE in labelled(cluster, path)["labels"]


def test_a_node_that_is_not_tenons_is_left_alone(cluster, server):
    path = join(cluster, "aws:///us-east-1a/i-0123456789abcdef0")
    before = cluster.must("GET", path)
    catch_up(cluster, server)
    assert cluster.must("GET", path) == before


def test_a_node_that_cannot_be_patched_holds_up_no_other(cluster, server):
    key = "example.com/filler"
    full = join(cluster, launch(server).provider_id, annotations={key: "x" * (256 * 1024 - len(key))})
    catch_up(cluster, server)
    assert LABELLED not in cluster.must("GET", full)["metadata"]["annotations"]
    cluster.must("DELETE", full)


def listed(server, pool, instance_type):
    only = {"key": TYPE, "operator": "In", "values": [instance_type]}
    request = pb.GetInstanceTypesRequest(node_pool=pool, requirements=[only])
    (found,) = server.provider.GetInstanceTypes(request).instance_types
    return found


def memory(resources):
    return parse_amount(MEMORY, resources[MEMORY])


def report(cluster, server, pool, instance_type, mebibytes):
    instance = launch(server, pool, instance_type)
    labelled(cluster, join(cluster, instance.provider_id, memory=f"{mebibytes}Mi"))


@pytest.mark.parametrize(
    ("instance_type", "source", "learners"),
    [
        pytest.param(
            "m5.xlarge",
            "default",
            {"default", "same-image", "enclaves", "hugepages"},
            id="a plain node speaks for every class with its image",
        ),
        pytest.param("m5a.xlarge", "enclaves", {"enclaves"}, id="an enclave node speaks for its own kind"),
        pytest.param("m6i.xlarge", "hugepages", {"hugepages"}, id="a hugepage node speaks for its own kind"),
    ],
)
def test_a_real_nodes_memory_replaces_the_estimate(cluster, server, instance_type, source, learners):
    report(cluster, server, source, instance_type, 12_000)
    pools = ("default", "same-image", "other-image", "enclaves", "hugepages")
    assert {p for p in pools if memory(listed(server, p, instance_type).capacity) == 12_000 * MI} == learners


@pytest.mark.parametrize(
    ("instance_type", "reports", "believed"),
    [
        pytest.param("c5.xlarge", [8000], 8000, id="more than the estimate"),
        pytest.param("c5a.xlarge", [7000, 7400], 7000, id="the least of several"),
        pytest.param("c6i.xlarge", [100, 7400], 7400, id="not an absurdly small one"),
        pytest.param("c6a.xlarge", [9000], 7577, id="not more than the machine has"),
    ],
)
def test_which_report_is_believed(cluster, server, instance_type, reports, believed):
    for mebibytes in reports:
        report(cluster, server, "default", instance_type, mebibytes)
    assert memory(listed(server, "default", instance_type).capacity) == believed * MI


def test_an_overestimate_cannot_cause_a_launch_loop(cluster, server):
    """A pod that fits only the estimate is given a larger type once one real Node has been seen."""
    wanted = {"memory": listed(server, "default", "r5.large").allocatable[MEMORY]}
    types = {"key": TYPE, "operator": "In", "values": ["r5.large", "r5.xlarge"]}
    spec = {
        "nodeSelector": {"team": "web"},
        "affinity": {
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {
                    "nodeSelectorTerms": [{"matchExpressions": [types]}]
                }
            }
        },
        "containers": [{"name": "app", "resources": {"requests": wanted}}],
    }
    pod = json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "tight"}, "spec": spec})
    scheduler = scheduler_pb2_grpc.SchedulerServiceStub(server.channel)

    def answers(name):
        request = pb.CreateRequest(name=name, node_pool="default", requirements=[types], resources=wanted)
        (planned,) = scheduler.Simulate(scheduler_pb2.SimulateRequest(manifests=pod)).nodes
        return server.provider.Create(request).instance.instance_type, planned.instance_type

    assert answers("before") == ("r5.large", "r5.large")
    report(cluster, server, "default", "r5.large", 15_000)
    assert answers("after") == ("r5.xlarge", "r5.xlarge")
    assert memory(launch(server, "default", "r5.large").capacity) == 15_000 * MI

"""Pools, classes and overlays as objects in a real API server, under Tenon's own definitions."""

import pytest
import yaml

from tenon.kube.manifests import PROVIDER_FINALIZER, TENON_FINALIZER
from tenon.model import labels
from tenon.v1 import cloud_provider_pb2 as pb
from tests.support.control_plane import control_plane
from tests.support.manifests import class_manifest, overlay_manifest, pool_manifest, requirement
from tests.support.programs import eventually
from tests.support.server import ROOT, refusal, running_server, tenon

FOLDERS = {
    "EC2NodeClass": "/apis/karpenter.k8s.aws/v1/ec2nodeclasses",
    "NodePool": "/apis/karpenter.sh/v1/nodepools",
    "NodeOverlay": "/apis/karpenter.sh/v1alpha1/nodeoverlays",
}
CLASSES, POOLS = FOLDERS["EC2NodeClass"], FOLDERS["NodePool"]
SMALL = [requirement(labels.INSTANCE_TYPE, "m5.large")]


@pytest.fixture(scope="module")
def world():
    """The server starts first, as it does where a GitOps tool installs everything at once."""
    with (
        control_plane() as cluster,
        running_server(
            class_manifest("filed"), watch_manifests=True, kubeconfig=str(cluster.kubeconfig)
        ) as server,
    ):
        for definition in yaml.safe_load_all(tenon("crds").stdout):
            cluster.must("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        eventually(lambda: all("items" in cluster.call("GET", folder) for folder in FOLDERS.values()))
        yield cluster, server


def add(cluster, *objects):
    for manifest in objects:
        cluster.must("POST", FOLDERS[manifest["kind"]], manifest)


def judged(cluster, name):
    """The class, and its conditions by type, once they are of its latest spec."""

    def probe():
        found = cluster.must("GET", f"{CLASSES}/{name}")
        conditions = {own["type"]: own for own in found.get("status", {}).get("conditions", ())}
        is_current = conditions.get("Ready", {}).get("observedGeneration") == found["metadata"]["generation"]
        return is_current and (found, conditions)

    return eventually(probe, f"the status of {name}")


def wait_for_pool(server, name):
    eventually(lambda: name in server.app.manifests.current.pools, f"the pool {name}")


def test_the_definitions_keep_every_field_of_every_example(world):
    cluster, _ = world
    texts = (path.read_text() for path in (ROOT / "examples").rglob("*.yaml"))
    objects = [
        own for text in texts for own in yaml.safe_load_all(text) if own and own.get("kind") in FOLDERS
    ]
    assert {own["kind"] for own in objects} == set(FOLDERS)
    for own in (own for own in objects if "beta" not in own["apiVersion"]):
        own["metadata"]["name"] = "example"
        stored = cluster.must("POST", f"{FOLDERS[own['kind']]}?dryRun=All&fieldValidation=Strict", own)
        if own["kind"] != "NodePool":
            assert stored["spec"] == own["spec"]


def test_a_pool_in_the_cluster_launches_and_its_class_is_held_until_the_instance_ends(world):
    cluster, server = world
    cheap = overlay_manifest("cheap", requirement(labels.NODE_POOL, "web"), price="0.001")
    add(cluster, class_manifest("web"), cheap, pool_manifest("web", node_class="web", requirements=SMALL))
    found, conditions = judged(cluster, "web")
    assert {own["status"] for own in conditions.values()} == {"True"}
    assert "finalizers" not in found["metadata"]
    wait_for_pool(server, "web")
    eventually(lambda: server.app.manifests.current.overlays)
    (kind,) = server.provider.GetInstanceTypes(pb.GetInstanceTypesRequest(node_pool="web")).instance_types
    assert {offering.price_per_hour for offering in kind.offerings} == {0.001}

    instance = server.provider.Create(pb.CreateRequest(name="one", node_pool="web")).instance
    assert instance.image_id in [image["id"] for image in found["status"]["amis"]]
    assert instance.zone in [subnet["zone"] for subnet in found["status"]["subnets"]]
    eventually(lambda: judged(cluster, "web")[0]["metadata"].get("finalizers") == [TENON_FINALIZER])
    cluster.must("DELETE", f"{CLASSES}/web")
    eventually(lambda: judged(cluster, "web")[1]["Ready"]["reason"] == "Terminating")
    assert refusal(server.provider.Create, pb.CreateRequest(name="two", node_pool="web")).reason == (
        "NODE_CLASS_NOT_READY"
    )
    server.provider.Delete(pb.DeleteRequest(provider_id=instance.provider_id))
    eventually(lambda: cluster.call("GET", f"{CLASSES}/web").get("code") == 404, "the class to go")


def test_a_faulty_edit_shows_in_the_status_and_the_last_good_version_goes_on(world):
    cluster, server = world
    add(cluster, class_manifest("edited"), pool_manifest("edited", node_class="edited", requirements=SMALL))
    since = judged(cluster, "edited")[1]["SubnetsReady"]["lastTransitionTime"]
    cluster.must("PATCH", f"{CLASSES}/edited", {"spec": {"userData": "#" * 15_000}})
    conditions = judged(cluster, "edited")[1]
    assert [name for name, own in conditions.items() if own["status"] != "True"] == ["LaunchReady", "Ready"]
    assert conditions["SubnetsReady"]["lastTransitionTime"] == since
    assert not server.provider.GetNodeClass(pb.GetNodeClassRequest(name="edited")).ready

    cluster.must("PATCH", f"{CLASSES}/edited", {"spec": {"userData": None}})
    assert judged(cluster, "edited")[1]["Ready"]["status"] == "True"
    cluster.must("PATCH", f"{CLASSES}/edited", {"spec": {"userDate": "echo"}})
    ready = judged(cluster, "edited")[1]["Ready"]
    assert (ready["reason"], ready["message"]) == (
        "ValidationFailed",
        "spec.userDate: unknown field; did you mean userData?",
    )
    wait_for_pool(server, "edited")
    assert server.provider.Create(pb.CreateRequest(name="three", node_pool="edited")).instance.provider_id


def test_a_class_that_the_stock_provider_holds_is_used_and_never_written_to(world):
    cluster, server = world
    held = class_manifest("held")
    held["metadata"]["finalizers"] = [PROVIDER_FINALIZER]
    add(cluster, held, pool_manifest("held", node_class="held", requirements=SMALL))
    before = cluster.must("GET", f"{CLASSES}/held")
    wait_for_pool(server, "held")
    server.provider.Create(pb.CreateRequest(name="four", node_pool="held"))
    # This one is written to, and later than the other would have been.
    add(cluster, class_manifest("later"), pool_manifest("later", node_class="later", requirements=SMALL))
    wait_for_pool(server, "later")
    server.provider.Create(pb.CreateRequest(name="five", node_pool="later"))
    eventually(lambda: judged(cluster, "later")[0]["metadata"].get("finalizers"))
    assert cluster.must("GET", f"{CLASSES}/held") == before


def test_a_file_stands_in_for_the_object_of_its_name_and_a_deleted_pool_goes(world):
    cluster, server = world
    add(cluster, class_manifest("filed", userData="live"), pool_manifest("brief", node_class="filed"))
    judged(cluster, "filed")
    wait_for_pool(server, "brief")
    assert server.app.manifests.current.classes["filed"].user_data == ""
    cluster.must("DELETE", f"{POOLS}/brief")
    eventually(lambda: "brief" not in server.app.manifests.current.pools)

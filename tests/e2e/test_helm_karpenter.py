"""The chart's karpenter mode and its watched manifests: what renders, and what Helm installs and keeps."""

import subprocess

import pytest
import yaml

from tenon.v1 import cloud_provider_pb2 as pb
from tests.e2e.test_helm_rendering import container, render
from tests.support.audit import audit_flags, granted, requests_of
from tests.support.chart import CHART, Release, helm
from tests.support.control_plane import control_plane
from tests.support.karpenter import DEFINITIONS, FOLDERS, define
from tests.support.live_cluster import small_pool
from tests.support.manifests import as_text, class_manifest, overlay_manifest
from tests.support.programs import eventually, require
from tests.support.server import tenon

KARPENTER = {"mode": "karpenter"}
CRD = "ec2nodeclasses.karpenter.k8s.aws"


def test_the_charts_definition_is_fresh():
    held = (CHART / "definitions/ec2nodeclass.yaml").read_text()
    assert held == tenon("crds", "EC2NodeClass").stdout, "run make crds"


@pytest.mark.parametrize(
    ("values", "is_installed"),
    [
        pytest.param(KARPENTER, True, id="under the core"),
        pytest.param(KARPENTER | {"installCRD": False}, False, id="unless declined"),
        pytest.param({"watchManifests": True}, False, id="not for watching alone"),
        pytest.param({"mode": "cluster-autoscaler", "installCRD": True}, True, id="unless asked"),
    ],
)
def test_which_shapes_install_the_definition(values, is_installed):
    assert (f"CustomResourceDefinition/{CRD}" in render("--include-crds", **values)) == is_installed


def test_manifests_become_objects_with_their_text_unchanged_and_no_file_stands_in_for_them():
    node_class = class_manifest(userData="#!/bin/sh\n---\necho '{{ .Values }}'\n\n\n")
    pool = small_pool(limits={"cpu": 100_000_000})
    other = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "stray"}}
    objects = render(
        manifests=as_text(node_class, other), nodePools={"default": {"spec": pool["spec"]}}, **KARPENTER
    )
    assert objects["EC2NodeClass/default"]["spec"] == node_class["spec"]
    assert objects["NodePool/default"]["spec"] == pool["spec"]
    assert "Secret/stray" not in objects
    assert [yaml.safe_load(text) for text in objects["ConfigMap/tenon"]["data"].values()] == [None]
    assert {"--karpenter", "--disruption=off"} <= set(container(objects)["args"])


def test_the_cores_gates_and_settings():
    def variables(**given):
        core = container(render(karpenter=given, **KARPENTER), "karpenter")
        found = {entry["name"]: entry["value"] for entry in core["env"]}
        return found, {gate for gate in found["FEATURE_GATES"].split(",") if gate.endswith("=true")}

    assert variables()[1] == {"ReservedCapacity=true", "StaticCapacity=true"}
    gates = {"staticCapacity": False, "spotToSpotConsolidation": True}
    found, on = variables(featureGates=gates, settings={"MEMORY_LIMIT": 2_000_000_000, "LOG_LEVEL": "debug"})
    assert on == {"ReservedCapacity=true", "SpotToSpotConsolidation=true"}
    assert (found["MEMORY_LIMIT"], found["LOG_LEVEL"]) == ("2000000000", "debug")


@pytest.mark.parametrize(
    ("values", "told"),
    [
        pytest.param({"disruption": {"mode": "act"}}, "rules out disruption.mode", id="two that disrupt"),
        pytest.param({"readOnly": True}, "readOnly rules out", id="read-only"),
        pytest.param({"interruptions": {"handle": False}}, "handles whatever", id="unhandled interruptions"),
        pytest.param(
            {"karpenter": {"settings": {"DISABLE_LEADER_ELECTION": True}}}, "LEADER", id="two leaders"
        ),
        pytest.param({"manifests": "a: ["}, "manifests is not YAML", id="broken manifests"),
    ],
)
def test_values_that_cannot_work_under_the_core_are_refused(values, told):
    result = helm("template", "tenon", values={"clusterName": "c"} | KARPENTER | values)
    assert (result.returncode, told in result.stderr) == (1, True), result.stderr


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    require("helm")
    with control_plane(rbac=True, flags=audit_flags(tmp_path_factory.mktemp("audit"))) as cluster:
        define(cluster, tenon("crds", "NodePool", "NodeOverlay").stdout)
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    yield shared_cluster
    for kind in ("NodePool", "NodeOverlay"):
        shared_cluster.must("DELETE", FOLDERS[kind])
    shared_cluster.call("DELETE", f"{DEFINITIONS}/{CRD}")
    eventually(lambda: shared_cluster.call("GET", f"{DEFINITIONS}/{CRD}").get("code") == 404, "the CRD to go")


def uninstall(release):
    where = ["--kubeconfig", release.cluster.kubeconfig, "-n", release.namespace]
    subprocess.run(["helm", "uninstall", *where, "tenon"], check=True, capture_output=True)


def test_a_first_install_works_and_no_upgrade_or_uninstall_deletes_a_pool_a_class_or_the_crd(
    cluster, tmp_path
):
    def values(**spec):
        manifests = as_text(class_manifest(**spec), small_pool(), overlay_manifest("default", price="1"))
        return KARPENTER | {"sandbox": True, "manifests": manifests}

    paths = [f"{FOLDERS[kind]}/default" for kind in ("EC2NodeClass", "NodePool", "NodeOverlay")]
    paths.append(f"{DEFINITIONS}/{CRD}")

    def uids():
        return [cluster.must("GET", path)["metadata"]["uid"] for path in paths]

    release = Release(cluster, tmp_path, "first", **values(userData="first", context="dropped"))
    before = uids()
    assert "tenon-karpenter crds" in release.notes
    assert release.get("deployments/tenon", "apis/apps/v1")["spec"]["replicas"] == 2
    assert list(release.new_pod().containers) == ["tenon", "karpenter"]
    release.upgrade(**values(userData="second"))
    assert cluster.must("GET", paths[0])["spec"] == class_manifest(userData="second")["spec"]
    release.upgrade(sandbox=True)
    release.upgrade(**values())
    uninstall(release)
    assert cluster.call("GET", release.path("deployments/tenon", "apis/apps/v1"))["code"] == 404
    assert uids() == before
    release.upgrade(**values())
    assert uids() == before


def test_anothers_definition_is_left_alone(cluster, tmp_path):
    define(cluster, tenon("crds", "EC2NodeClass").stdout)
    before = cluster.must("GET", f"{DEFINITIONS}/{CRD}")
    release = Release(
        cluster, tmp_path, "second", sandbox=True, manifests=as_text(class_manifest()), **KARPENTER
    )
    assert "is not this release's" in release.notes
    assert cluster.must("GET", f"{DEFINITIONS}/{CRD}") == before
    cluster.must("GET", f"{FOLDERS['EC2NodeClass']}/default")


def test_watching_manifests_in_another_mode_has_the_rights_that_it_uses(cluster, tmp_path):
    values = {"sandbox": True, "tls": {"insecure": True}}
    release = Release(cluster, tmp_path, "watching", **values)
    without = granted(release)
    release.upgrade(**values, watchManifests=True, installCRD=True)
    eventually(lambda: "items" in cluster.call("GET", FOLDERS["EC2NodeClass"]), "the CRD to be served")
    for manifest in (class_manifest("live"), small_pool("live", node_class="live")):
        cluster.must("POST", FOLDERS[manifest["kind"]], manifest)
    pod, added = release.new_pod(), granted(release) - without
    with pod.running() as server:
        eventually(server.is_serving, "Tenon to serve")
        instance = server.provider.Create(pb.CreateRequest(name="a", node_pool="live")).instance
        eventually(lambda: added <= requests_of(release)[0], "each added right to be used")
        server.provider.Delete(pb.DeleteRequest(provider_id=instance.provider_id))
        path = f"{FOLDERS['EC2NodeClass']}/live"
        eventually(lambda: not cluster.must("GET", path)["metadata"].get("finalizers"), "the finalizer to go")
    assert ("patch", "ec2nodeclasses/status") in added
    assert requests_of(release)[1] == set()

    doctor = ["doctor", "--sandbox", "--watch-manifests", "--in-cluster"]
    result = tenon(*doctor, environment=pod.environment())
    assert (result.returncode, "live" in result.stdout) == (0, True), result.stdout + result.stderr


def test_tenon_and_its_core_get_the_same_scheduling_settings():
    constraints = [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}]
    config = {"podTopologySpread": {"defaultConstraints": constraints}}
    given = {"scheduling": {"minValuesPolicy": "BestEffort", "schedulerConfig": config}}
    objects = render(karpenter={"settings": {"PREFERENCE_POLICY": "Ignore"}}, **given, **KARPENTER)
    core = {entry["name"]: entry.get("value") for entry in container(objects, "karpenter")["env"]}
    assert (core["MIN_VALUES_POLICY"], yaml.safe_load(core["SCHEDULER_CONFIG"])) == ("BestEffort", config)
    for name in ("MIN_VALUES_POLICY", "PREFERENCE_POLICY", "SCHEDULER_CONFIG"):
        assert f"--{name.lower().replace('_', '-')}={core[name]}" in container(objects)["args"]

    objects = render(mode="cluster-autoscaler", **given)
    (profile,) = yaml.safe_load(objects["ConfigMap/tenon-cloud-config"]["data"]["scheduler.yaml"])["profiles"]
    assert profile["pluginConfig"][0]["args"]["defaultConstraints"] == constraints
    assert any("scheduler.yaml" in own for own in container(objects, "cluster-autoscaler")["args"])

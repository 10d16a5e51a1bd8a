"""What keeps a node, from Tenon and from Cluster Autoscaler, and what `tenon instances` says and does."""

import json
import subprocess

import pytest

from tests.support.live_cluster import small_pool
from tests.support.manifests import class_manifest
from tests.support.programs import eventually, require
from tests.support.server import tenon

ACT = ["--disruption=act"]
DO_NOT_DISRUPT = {"karpenter.sh/do-not-disrupt": "true"}
SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
NEVER = {"consolidateAfter": "Never", "budgets": [{"nodes": "100%"}]}
SCRATCH = [{"name": "scratch", "emptyDir": {}}]


def instances(live, *arguments):
    return tenon("instances", *arguments, "--server", live.tenon.address)


def least(live):
    return [group.minSize for group in live.autoscaler.groups().values()]


def test_each_hold_keeps_its_drifted_node_and_is_named(live):
    live.start(small_pool(disruption=NEVER), class_manifest(), flags=ACT)
    marked, *nodes = live.grow(8)
    live.patch_node(
        marked, metadata={"annotations": {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}}
    )
    live.deploy("job", 1, nodeName=nodes[0], annotations=DO_NOT_DISRUPT)
    live.deploy("unsafe", 1, nodeName=nodes[1], annotations={SAFE: "false"})
    live.bare_pod("bare", nodeName=nodes[2])
    live.deploy("cache", 1, nodeName=nodes[3], volumes=SCRATCH)
    live.deploy("dns", 1, nodeName=nodes[4], namespace="kube-system")
    live.deploy("quorum", 1, nodeName=nodes[5], min_available=1)
    live.bare_pod("safe", nodeName=nodes[6], volumes=SCRATCH, annotations={SAFE: "true"})
    with live.watching() as seen:
        live.change_image()
        live.wait_until_gone(nodes[6])
    assert (seen.disrupted, seen.evictions) == ([nodes[6]], {"safe": 1})
    listed = json.loads(instances(live, "list", "-o", "json").stdout)["instances"]
    held = {instance["nodeName"]: " ".join(instance["heldBy"]) for instance in listed}
    words = (
        "scale-down-disabled",
        "do-not-disrupt",
        "safe-to-evict: false",
        "no controller",
        "scratch",
        "kube-system,",
        "quorum, which",
    )
    for node, word in zip((marked, *nodes), words, strict=False):
        assert word in held[node]
        assert word in live.events("DisruptionBlocked", node)[0]["message"]
    table = " ".join(instances(live, "list").stdout.split())
    assert f"{nodes[2]} held: pod default/bare has no controller" in table
    assert live.metric("tenon_disruption_held_nodes", node_pool="default", reason="drift") == 7
    assert least(live) == [7]


def test_a_grace_period_bounds_the_wait_for_a_pod_that_is_not_to_be_disrupted(live):
    live.start(small_pool(disruption=NEVER, terminationGracePeriod="6s"), class_manifest(), flags=ACT)
    (old,) = live.grow()
    live.deploy("job", 1, annotations=DO_NOT_DISRUPT, terminationGracePeriodSeconds=1)
    live.deploy("quorum", 1, min_available=1, terminationGracePeriodSeconds=1)
    with live.watching() as seen:
        live.change_image()
        live.wait_until_gone(old)
    assert seen.evictions == {"job": 1}
    said = [event["reason"] for event in live.events(node=old)]
    assert said.index("DisruptionBlocked") < said.index("DrainIncomplete")


def test_a_missing_pool_or_a_faulty_class_is_no_reason(live):
    pools = [small_pool(name, disruption=NEVER, node_class=name) for name in ("gone", "faulty", "default")]
    live.start(*pools, *(class_manifest(name) for name in ("gone", "faulty", "default")), flags=ACT)
    kept, (old,) = [*live.grow(1, "gone_"), *live.grow(1, "faulty_")], live.grow(1, "default_")
    live.edit(
        class_manifest("faulty", amiSelectorTerms=[{"id": "ami-00000000000000000"}], amiFamily="AL2023"),
        without=["NodePool/gone"],
    )
    live.change_image()
    live.wait_until_gone(old)
    assert live.living().keys() == set(kept)
    assert not any(live.events(node=node) for node in kept)
    (retired,) = live.autoscaler.groups("gone_")
    assert live.autoscaler.groups()[retired].minSize == 0
    live.deploy("web", 1, nodeName=kept[0])
    eventually(lambda: live.autoscaler.groups()[retired].minSize == 1, "the busy node to be kept")


def test_a_report_touches_nothing_and_keeps_only_protected_groups(live):
    live.start(
        small_pool(disruption={"budgets": [{"nodes": "100%"}]}),
        class_manifest(),
        flags=["--disruption=report"],
    )
    old = live.grow(2)
    live.deploy("web", 2)
    with live.watching() as seen:
        eventually(lambda: least(live) == [0], "the group to be left to Cluster Autoscaler")
        live.change_image()
        advised = eventually(lambda: live.metric("tenon_disruption_advised_dollars_per_hour"), "a saving")
        live.deploy("job", 1, annotations=DO_NOT_DISRUPT)
        eventually(lambda: least(live) == [2], "the group to be kept")
    said = " ".join(event["message"] for event in live.events("DisruptionAdvised"))
    assert "has drifted" in said
    assert "1 node goes" in said
    assert advised == live.bill() / 2
    assert (seen.disrupted, seen.evictions, len(live.instances())) == ([], {}, 2)
    assert not any(live.nodes()[node]["spec"].get("taints") for node in old)


def test_replace_rolls_the_named_and_then_the_drifted_with_disruption_off(live):
    live.start(small_pool(), class_manifest())
    (first,) = live.grow()
    live.deploy("web", 2, min_available=1)
    assert instances(live, "create", "own").returncode == 0
    (own,) = eventually(lambda: live.nodes().keys() - {first}, "its Node")
    with live.watching() as seen:
        done = instances(live, "replace", first)
        assert (done.returncode, done.stdout.count("has been replaced")) == (0, 1)
        assert live.living().keys() - {own} == {*live.nodes()} - {own, first} != set()
        live.change_image()
        eventually(lambda: instances(live, "list").stdout.count("Drift") == 2, "drift")
        done = instances(live, "replace", "--drifted")
    assert (done.returncode, done.stdout.count("has been replaced")) == (0, 2)
    assert (seen.fewest_ready["web"], seen.most_disrupted, seen.unschedulable) == (1, 1, set())
    groups = sorted("tenon:mark/node-group" in instance.tags for instance in live.living().values())
    assert groups == [False, True]
    assert "Nothing to replace" in instances(live, "replace", "--drifted").stderr


def test_replace_says_what_it_waits_for_and_stops_at_a_failure(live):
    live.start(small_pool(), class_manifest())
    (old,) = live.grow()
    live.deploy("job", 1, annotations=DO_NOT_DISRUPT)
    waited = instances(live, "replace", "--node-pool=default", "--timeout=1")
    assert (waited.returncode, "do-not-disrupt" in waited.stderr) == (3, True)
    assert instances(live, "replace", old, "--cancel").returncode == 0
    assert "tenon.sh/replacement-requested" not in live.nodes()[old]["metadata"]["annotations"]
    live.scale("job", 0)
    live.aws.faults.no_capacity()
    failed = instances(live, "replace", old)
    assert (failed.returncode, "could not be launched" in failed.stderr) == (3, True)
    assert live.living().keys() == {old}
    assert instances(live, "replace").returncode == 2


def test_savings_reads_the_live_cluster_by_a_server_by_itself_and_from_a_dump(live):
    live.start(small_pool(), class_manifest())
    nodes = live.grow(4)
    live.deploy("job", 1, nodeName=nodes[0], annotations=DO_NOT_DISRUPT)
    live.deploy("quorum", 1, nodeName=nodes[1], min_available=1)
    live.deploy("cache", 1, nodeName=nodes[2], volumes=SCRATCH)
    kubeconfig, dump = f"--kubeconfig={live.cluster.kubeconfig}", live.cluster.home / "dump.json"
    require("kubectl")
    kubectl = [
        "kubectl",
        kubeconfig,
        f"--cache-dir={dump.parent}/cache",
        "get",
        "nodes,pods,pdb",
        "-A",
        "-ojson",
    ]
    dump.write_bytes(subprocess.run(kubectl, check=True, capture_output=True).stdout)
    for source in (
        ["--server", live.tenon.address],
        ["--sandbox", kubeconfig],
        ["--sandbox", "--dump", dump],
    ):
        reply = json.loads(tenon("savings", "-o", "json", *source).stdout)
        assert [own["node"] for own in reply["blocked"]] == sorted(nodes[:3])
        assert [step["removeNodes"] for step in reply["steps"]] == [[nodes[3]]]
        assert reply["afterPerHour"] == pytest.approx(reply["currentPerHour"] * 3 / 4)
    assert len(live.living()) == 4


def test_a_zonal_shift_holds_its_zones_nodes(live):
    pool = small_pool(disruption={"budgets": [{"nodes": "0"}]})
    live.start(pool, class_manifest(), flags=["--disruption=off"])
    (node,) = live.grow()
    tenon("sandbox", "shift", "us-east-1a", "--sandbox-url", live.aws.url).check_returncode()
    try:
        live.restart()
        assert least(live) == [1]
        live.edit(small_pool(disruption={"budgets": [{"nodes": "100%"}]}))
        live.restart(ACT)
        eventually(
            lambda: "a zonal shift has closed us-east-1a" in instances(live, "list").stdout, "the hold"
        )
        assert node in live.living()
    finally:
        tenon("sandbox", "end-shift", "--sandbox-url", live.aws.url).check_returncode()
    live.restart()
    live.wait_until_gone(node)

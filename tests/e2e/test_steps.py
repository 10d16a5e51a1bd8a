"""Drift, expiry, emptiness, savings and repair, on a real control plane with its controllers."""

from datetime import UTC, datetime, timedelta

from tenon.kube.client import rfc3339
from tenon.v1 import cloud_provider_pb2 as pb
from tests.support.live_cluster import small_pool
from tests.support.manifests import class_manifest
from tests.support.programs import eventually

ACT = ["--disruption=act"]
ALL = [{"nodes": "100%"}]
NEVER = {"consolidateAfter": "Never"}
ALONE = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}
        ]
    }
}


def reasons(live, node):
    return list(dict.fromkeys(event["reason"] for event in live.events(node=node)))


def steps(live, reason, result):
    return live.metric("tenon_disruption_steps_total", node_pool="default", reason=reason, result=result)


def test_a_new_image_rolls_within_both_kinds_of_budget_though_tenon_is_killed(live):
    live.start(small_pool(disruption=NEVER | {"budgets": [{"nodes": "2"}]}), class_manifest(), flags=ACT)
    old = live.grow(4)
    live.daemon_set("logs")
    live.deploy("web", 4, min_available=3, affinity=ALONE)
    # A kill in the middle of an eviction would cost the budget a disruption for two minutes.
    slow = [f"/api/v1/namespaces/default/pods/{pod}" for pod in live.placement("web")]
    for pod in slow:
        live.cluster.must("PATCH", pod, {"metadata": {"finalizers": ["example.com/slow"]}})
    with live.watching() as seen:
        live.change_image()
        eventually(lambda: len(live.instances()) > 4, "a launch")
        live.restart()
        eventually(
            lambda: sum("deletionTimestamp" in pod["metadata"] for pod in seen.pods()) == 2, "two evictions"
        )
        live.restart()
        for pod in slow:
            live.cluster.must("PATCH", pod, {"metadata": {"finalizers": None}})
        live.wait_until_gone(*old)
        live.wait_until_ready("web", 4)
    assert seen.evictions == {"web": 4}
    assert (seen.fewest_ready["web"], seen.most_disrupted, seen.unschedulable) == (3, 2, set())
    assert len(live.instances()) == 8
    (group,) = live.autoscaler.groups()
    assert live.autoscaler.target(group) == len(live.living()) == 4
    for node in old:
        assert {"DisruptionStarted", "Cordoned", "Drained", "InstanceTerminated"} <= set(reasons(live, node))
    assert len(live.events("ReplacementReady")) == 4


def test_several_nodes_become_one_cheaper_in_turns_and_then_stay(live):
    pool = small_pool(types=("m5.xlarge", "c5.xlarge"), disruption={"budgets": [{"nodes": "0"}]})
    live.start(pool, class_manifest(), flags=ACT)
    old = live.grow(3, "4c-16g")
    live.deploy("web", 6, min_available=5, millicores=500)
    before = live.bill()
    with live.watching() as seen:
        live.edit(pool | {"spec": pool["spec"] | {"disruption": {"budgets": [{"nodes": "1"}]}}})
        live.wait_until_gone(*old)
        live.wait_until_ready("web", 6)
    assert [instance.instance_type for instance in live.living().values()] == ["c5.xlarge"]
    assert (seen.evictions, seen.most_disrupted, seen.unschedulable) == ({"web": 6}, 1, set())
    eventually(lambda: steps(live, "savings", "finished") == 1, "the step to be counted")
    saved = live.metric("tenon_disruption_saved_dollars_per_hour_total", node_pool="default")
    assert round(saved, 6) == round(before - live.bill(), 6)


def test_an_empty_node_goes_and_one_that_is_in_no_group_does_not(live):
    live.start(
        small_pool(disruption={"consolidationPolicy": "WhenEmpty", "budgets": ALL}),
        class_manifest(),
        flags=ACT,
    )
    live.tenon.provider.Create(pb.CreateRequest(name="own"))
    eventually(live.nodes, "the Node")
    busy = live.grow(2)
    live.daemon_set("logs")
    live.deploy("web", 2, affinity=ALONE, nodeSelector={"tenon.sh/node-shape": "amd64-2c-8g-29p"})
    (empty,) = live.grow()
    with live.watching() as seen:
        live.wait_until_gone(empty)
    assert (len(live.living()), seen.evictions, seen.disrupted) == (3, {}, [empty])
    assert live.living().keys() >= set(busy)


def test_an_expired_node_is_replaced_before_it_is_drained(live):
    live.start(small_pool(disruption=NEVER), class_manifest(), flags=ACT)
    (old,) = live.grow()
    live.deploy("web", 2)
    with live.watching() as seen:
        live.edit(small_pool(disruption=NEVER, expireAfter="1s"))
        eventually(lambda: seen.evictions, "an eviction")
        live.edit(small_pool(disruption=NEVER))
        live.wait_until_gone(old)
    assert (seen.evictions, seen.unschedulable) == ({"web": 2}, set())
    assert steps(live, "expiry", "started") == 1
    assert reasons(live, old).index("ReplacementReady") < reasons(live, old).index("Cordoned")


def test_a_node_that_stays_unhealthy_is_repaired_unless_many_are(live):
    def fail(node, minutes):
        since = rfc3339(datetime.now(UTC) - timedelta(minutes=minutes))
        failing = {
            "type": "KernelReady",
            "status": "False" if minutes else "True",
            "lastTransitionTime": since,
        }
        conditions = [
            own for own in live.nodes()[node]["status"]["conditions"] if own["type"] != "KernelReady"
        ]
        live.patch_node(node, status={"conditions": [*conditions, failing]})

    live.start(small_pool(disruption=NEVER), class_manifest(), flags=ACT)
    sick, lately, _ = live.grow(3)
    live.deploy("web", 3, affinity=ALONE)
    fail(lately, 29)
    fail(sick, 31)
    (blocked,) = eventually(lambda: live.events("DisruptionBlocked"), "the repair to be held back")
    assert "over 20%" in blocked["message"]
    fail(lately, 0)
    live.wait_until_gone(sick)
    live.wait_until_ready("web", 3)
    assert len(live.living()) == 3


def test_a_replacement_that_is_never_ready_is_ended_and_the_old_node_kept(live):
    live.start(
        small_pool(disruption=NEVER), class_manifest(), flags=[*ACT, "--replacement-timeout-seconds=3"]
    )
    (old,) = live.grow()
    live.deploy("web", 2)
    live.aws.faults.never_ready()
    with live.watching() as seen:
        live.change_image()
        (event,) = eventually(lambda: live.events("DisruptionCalledOff"), "the step to be called off")
        eventually(lambda: live.living().keys() == live.nodes().keys() == {old}, "the replacement to go")
        eventually(lambda: not live.nodes()[old]["spec"].get("taints"), "the taint to go")
    assert "to be Ready" in event["message"]
    assert (seen.evictions, len(live.instances()), steps(live, "drift", "called-off")) == ({}, 2, 1)
    assert old not in seen.disrupted


def test_with_no_capacity_nothing_is_drained(live):
    live.start(small_pool(disruption=NEVER), class_manifest(), flags=ACT)
    (old,) = live.grow()
    live.deploy("web", 1)
    live.aws.faults.no_capacity()
    with live.watching() as seen:
        live.change_image()
        (event,) = eventually(lambda: live.events("DisruptionCalledOff"), "the step to be called off")
    assert "could not be launched" in event["message"]
    assert (seen.disrupted, live.living().keys()) == ([], {old})


def test_when_a_pod_finds_no_node_the_old_one_is_put_back_as_it_was(live):
    live.start(small_pool(disruption=NEVER), class_manifest(), flags=ACT)
    (old,) = live.grow()
    live.deploy("web", 1, millicores=1000)
    live.deploy("small", 1)
    eventually(lambda: live.nodes()[old]["metadata"].get("annotations"), "the Node to be labelled")
    before = live.nodes()[old]
    # The planner knows only the pod that runs, and not what its ReplicaSet will make next.
    (replicas,) = (
        own
        for own in live.cluster.kube.items("/apis/apps/v1/replicasets")
        if "web" in own["metadata"]["name"]
    )
    live.cluster.must("PATCH", "/apis/apps/v1/namespaces/default/deployments/web", {"spec": {"paused": True}})
    pinned = {
        "spec": {
            "template": {
                "spec": {
                    "nodeSelector": {
                        "kubernetes.io/hostname": before["metadata"]["labels"]["kubernetes.io/hostname"]
                    }
                }
            }
        }
    }
    live.cluster.must(
        "PATCH", f"/apis/apps/v1/namespaces/default/replicasets/{replicas['metadata']['name']}", pinned
    )
    with live.watching() as seen:
        live.change_image()
        (event,) = eventually(lambda: live.events("DisruptionCalledOff"), "the step to be called off")
        live.wait_until_ready("web", 1)
    assert "has found no node" in event["message"]
    assert seen.evictions == {"web": 1}
    after = live.nodes()[old]
    assert [after["metadata"].get(key) for key in ("labels", "annotations")] == [
        before["metadata"].get(key) for key in ("labels", "annotations")
    ]
    assert after["spec"] == before["spec"]
    assert set(live.placement().values()) == {old}


def test_a_restart_that_no_longer_acts_undoes_the_step(live):
    live.start(small_pool(disruption=NEVER), class_manifest(), flags=ACT)
    (old,) = live.grow()
    live.deploy("web", 2)
    live.aws.faults.never_register()
    live.change_image()
    eventually(lambda: len(live.living()) == 2, "a launch")
    live.restart(flags=[])
    eventually(lambda: live.living().keys() == {old}, "the replacement to go")
    eventually(lambda: "tenon.sh/step" not in live.nodes()[old]["metadata"]["annotations"], "the step to go")
    assert not live.nodes()[old]["spec"].get("taints")


def test_load_moves_onto_an_unused_reservation_of_a_dearer_type(live, tmp_path):
    file = tmp_path / "commitments.yaml"
    file.write_text("reservedInstances: [{instanceType: m5.xlarge, count: 1, hourlyPrice: 0.12}]")
    pool = small_pool(types=("m5.xlarge", "c5.xlarge"), disruption={"budgets": [{"nodes": "0"}]})
    live.start(pool, class_manifest(), flags=[*ACT, f"--commitments={file}"])
    old = live.grow(1, "4c-8g")
    live.deploy("web", 2, millicores=500)
    before = live.bill()
    live.edit(pool | {"spec": pool["spec"] | {"disruption": {"budgets": ALL}}})
    live.wait_until_gone(*old)
    assert [instance.instance_type for instance in live.living().values()] == ["m5.xlarge"]
    eventually(lambda: steps(live, "savings", "finished") == 1, "the step to be counted")
    saved = live.metric("tenon_disruption_saved_dollars_per_hour_total", node_pool="default")
    assert round(saved, 6) == round(before, 6)

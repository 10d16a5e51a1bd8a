import pytest

from tests.scheduler.reading.objects import (
    container,
    node,
    obj,
    owned_by,
    pending,
    pod,
    problem,
    scenario,
    template,
    workload,
)

HASH = "pod-template-hash"
OLD_SET = workload("ReplicaSet", "web-old", owned_by("Deployment", "web"), labels={HASH: "old"}, replicas=9)
CHANGED = {"containers": [container(requests={"cpu": 1})]}


def member(name, kind="ReplicaSet", owner="web-old", metadata=None, **rest):
    metadata = owned_by(kind, owner) | {"labels": {"app": "web", HASH: "old"}} | (metadata or {})
    return pod(name, metadata, nodeName="n1", **rest)


@pytest.mark.parametrize(
    ("objects", "names"),
    [
        pytest.param([workload()], ["web-0"], id="one replica by default"),
        pytest.param([workload(replicas=0)], [], id="scaled to zero"),
        pytest.param([workload(replicas="2")], ["web-0", "web-1"], id="quoted number"),
        pytest.param(
            [workload(replicas=2), OLD_SET, member("a")], ["web-0"], id="owned through a ReplicaSet"
        ),
        pytest.param([workload(replicas=2), member("a")], ["web-0"], id="ReplicaSet left out of the input"),
        pytest.param([workload(), member("a"), member("b")], [], id="more pods than replicas"),
        pytest.param([workload(), member("a", status={"phase": "Failed"})], ["web-0"], id="failed pod"),
        pytest.param(
            [workload(), member("a", metadata={"deletionTimestamp": "x"})], ["web-0"], id="terminating"
        ),
        pytest.param([workload(), pod("web-0", nodeName="n1")], ["web-1"], id="name in use"),
        pytest.param([workload("ReplicaSet", replicas=2)], ["web-0", "web-1"], id="ReplicaSet on its own"),
        pytest.param(
            [workload("StatefulSet", replicas=3), member("web-1", "StatefulSet", "web")],
            ["web-0", "web-2"],
            id="StatefulSet with a gap",
        ),
        pytest.param([workload("StatefulSet", ordinals={"start": 5})], ["web-5"], id="first ordinal"),
        pytest.param([workload(), workload("Job")], ["web-0", "web-1"], id="two workloads of one name"),
        pytest.param([workload(), workload()], ["web-0"], id="the same object twice"),
        pytest.param([workload("Job", parallelism=2)], ["web-0", "web-1"], id="Job"),
        pytest.param(
            [workload("Job", parallelism=5, completions=3, status={"succeeded": 2})],
            ["web-0"],
            id="Job near its end",
        ),
        pytest.param([workload("Job", suspend=True)], [], id="suspended Job"),
        pytest.param(
            [workload("Job", status={"conditions": [{"type": "Failed", "status": "True"}]})],
            [],
            id="failed Job",
        ),
        pytest.param([workload(pods={"nodeName": "n1"})], [], id="template that names its node"),
        pytest.param([workload("DaemonSet"), obj("Service", "web")], [], id="other kinds"),
    ],
)
def test_a_workload_stands_for_its_missing_pods(objects, names):
    assert pending(problem(node(), *objects)) == names


def test_objects_without_a_namespace_get_the_one_asked_for():
    found = problem(workload(), pod("p", {"namespace": "own"}), workload("DaemonSet"), namespace="shop")
    assert pending(found) == ["own/p", "shop/web-0"]
    assert [daemon_set.name for daemon_set in found.daemon_sets] == ["shop/web"]


def test_objects_that_ask_for_a_generated_name_get_one_each():
    found = problem(*[pod(None, {"generateName": "try-"})] * 2)
    assert (pending(found), found.warnings) == (["try-00000", "try-00001"], ())


def test_each_deployment_has_a_hash_of_its_own():
    first, second = problem(workload(name="a"), workload(name="b")).pending
    assert first.template.labels[HASH] != second.template.labels[HASH]


def test_a_scale_up_joins_the_running_revision_and_a_change_does_not():
    assert template(workload(), OLD_SET).labels[HASH] == "old"
    assert template(workload(pods=CHANGED), OLD_SET).labels[HASH] != "old"


@pytest.mark.parametrize(
    ("kind", "key"), [("Job", "batch.kubernetes.io/job-name"), ("StatefulSet", "controller-revision-hash")]
)
def test_controllers_add_their_labels(kind, key):
    assert template(workload(kind)).labels[key].startswith("web")


def live(replicas=4):
    return [node(), workload(replicas=replicas), OLD_SET, *(member(f"old-{n}") for n in range(replicas))]


def census(found):
    """Old pods and new ones."""
    return len(found.nodes[0].pods), len(found.pending)


def rolling(surge, unavailable):
    return {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}


@pytest.mark.parametrize(
    ("spec", "overlap", "peak", "end"),
    [
        pytest.param({}, (4, 4), (3, 2), (0, 4), id="a quarter each way, and the live replica count"),
        pytest.param({"strategy": rolling(1, 0)}, (4, 4), (4, 1), (0, 4), id="surge alone"),
        pytest.param({"strategy": rolling("100%", 0)}, (4, 4), (4, 4), (0, 4), id="full surge"),
        pytest.param({"strategy": rolling(0, 1)}, (4, 4), (3, 1), (0, 4), id="no surge"),
        pytest.param({"strategy": rolling("30%", "30%")}, (4, 4), (3, 3), (0, 4), id="surge rounds up"),
        pytest.param({"strategy": rolling(0, "10%")}, (4, 4), (3, 1), (0, 4), id="both round to zero"),
        pytest.param({"strategy": rolling(1, 0), "replicas": 6}, (4, 6), (4, 3), (0, 6), id="scaled up too"),
        pytest.param({"strategy": {"type": "Recreate"}}, (0, 4), (0, 4), (0, 4), id="Recreate"),
    ],
)
def test_a_changed_deployment_is_a_rollout(spec, overlap, peak, end):
    found = scenario(workload(pods=CHANGED, **spec), live=live())
    assert (census(found.problem), census(found.peak), census(found.end)) == (overlap, peak, end)
    assert [rollout.deployment for rollout in found.rollouts] == ["default/web"]
    assert {pending.template.requests["cpu"] for pending in found.end.pending} == {1000}
    assert found.workloads["default/web-0"] == "default/web"


def test_more_replicas_of_the_same_template_are_no_rollout():
    found = scenario(workload(replicas=6), live=live())
    assert (found.rollouts, found.peak, census(found.problem)) == ((), None, (4, 2))


@pytest.mark.parametrize(
    ("pods", "is_rollout"),
    [
        pytest.param({"containers": [container(requests={"cpu": 0.5})]}, False, id="another spelling"),
        pytest.param({"dnsPolicy": "ClusterFirst", "hostNetwork": False}, False, id="defaults written out"),
        pytest.param({"terminationGracePeriodSeconds": 0}, True, id="zero in place of a default"),
        pytest.param({"containers": [container(requests={"cpu": 0.5}, image="app:2")]}, True, id="image"),
        pytest.param({"containers": [container()]}, True, id="a field taken away"),
    ],
)
def test_only_a_change_of_meaning_is_a_rollout(pods, is_rollout):
    assert bool(scenario(workload(pods=pods), live=live()).rollouts) == is_rollout


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
def test_a_change_that_waits_for_pods_to_be_deleted_is_warned_of(kind):
    found = scenario(workload(kind, pods=CHANGED, updateStrategy={"type": "OnDelete"}), live=[workload(kind)])
    assert found.rollouts == ()
    assert "its template has changed" in found.problem.warnings[0]


@pytest.mark.parametrize(
    ("pace", "replicas", "peak", "end", "old_at_end"),
    [
        pytest.param({}, 3, ["web-2"], ["web-2", "web-1", "web-0"], 0, id="one at a time, from the top"),
        pytest.param({"partition": 2}, 3, ["web-2"], ["web-2"], 2, id="down to the partition"),
        pytest.param({"maxUnavailable": 2}, 2, ["web-1", "web-0"], ["web-1", "web-0"], 0, id="scaled down"),
        pytest.param({"partition": 2}, 4, ["web-3", "web-2"], ["web-3", "web-2"], 2, id="scaled up"),
    ],
)
def test_a_changed_stateful_set_replaces_its_pods_under_their_names(pace, replicas, peak, end, old_at_end):
    running = [member(f"web-{n}", "StatefulSet", "web") for n in range(3)]
    changed = workload("StatefulSet", pods=CHANGED, replicas=replicas, updateStrategy={"rollingUpdate": pace})
    found = scenario(changed, live=[node(), workload("StatefulSet", replicas=3), *running])
    assert (pending(found.peak), pending(found.end), pending(found.problem)) == (peak, end, end)
    assert len(found.end.nodes[0].pods) == old_at_end
    assert {new.template.requests["cpu"] for new in found.end.pending} == {1000}


@pytest.mark.parametrize(
    ("pods", "pace", "overlap", "peak", "end"),
    [
        pytest.param({}, {}, (0, 2), (1, 1), (0, 2), id="one node at a time"),
        pytest.param({}, {"maxSurge": 1, "maxUnavailable": 0}, (2, 2), (2, 1), (0, 2), id="surge"),
        pytest.param(
            {"nodeSelector": {"kubernetes.io/hostname": "n2"}}, {}, (0, 1), (1, 1), (0, 1), id="narrowed"
        ),
    ],
)
def test_a_changed_daemon_set_replaces_its_pod_on_each_node(pods, pace, overlap, peak, end):
    running = [pod(f"on-{name}", owned_by("DaemonSet", "web"), nodeName=name) for name in ("n1", "n2")]
    changed = workload("DaemonSet", pods=CHANGED | pods, updateStrategy={"rollingUpdate": pace})
    found = scenario(changed, live=[node("n1"), node("n2"), workload("DaemonSet"), *running])
    counts = [
        (sum(len(existing.pods) for existing in moment.nodes), len(moment.pending))
        for moment in (found.problem, found.peak, found.end)
    ]
    assert counts == [overlap, peak, end]
    assert found.end.pending[-1].template.rules.node_affinity[0].fields[0].values == ("n2",)

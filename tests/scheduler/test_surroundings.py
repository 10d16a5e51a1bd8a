"""What admission, controllers and starting nodes change before kube-scheduler places a pod."""

import pytest

from tenon.model import labels
from tenon.model.errors import InvalidInput
from tests.scheduler.clusters import app, homes, node, planned, pool
from tests.scheduler.reading.objects import container, owned_by, pod, problem, template, workload
from tests.support.claims import claiming, limit_range

ADDRESS = "vpc.amazonaws.com/PrivateIPv4Address"
WARMING = {"key": "example.com/warming", "effect": "NoSchedule"}


@pytest.mark.parametrize(
    ("limits", "own", "cpu"),
    [
        pytest.param(
            {"defaultRequest": {"cpu": "300m"}, "default": {"cpu": 1}}, {}, 300, id="default request"
        ),
        pytest.param({"default": {"cpu": 1}}, {}, 1000, id="default limit"),
        pytest.param({"max": {"cpu": 2}, "min": {"cpu": "100m"}}, {}, 2000, id="maximum"),
        pytest.param({"min": {"cpu": "100m"}}, {}, 100, id="minimum"),
        pytest.param({"defaultRequest": {"cpu": "300m"}}, {"limits": {"cpu": 1}}, 1000, id="its own limit"),
    ],
)
def test_a_limit_range_fills_in_requests(limits, own, cpu):
    found = template(workload(pods={"containers": [container(**own)]}), limit_range(**limits))
    assert (found.requests["cpu"], found.blocked) == (cpu, "")


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        (limit_range(default={"cpu": "400m"}), "requests 500m cpu, above the limit of 400m cpu"),
        (limit_range(min={"cpu": 1}), "holds container `main` to at least 1 cpu"),
        (limit_range("Pod", max={"cpu": 1}), "holds the pod to a limit of at most 1 cpu"),
        (limit_range(default={"cpu": 2}, maxLimitRequestRatio={"cpu": 2}), "at most 2 times its request"),
    ],
)
def test_a_limit_range_refuses_only_pods_that_do_not_exist_yet(limits, words):
    assert words in template(workload(), limits).blocked
    assert template(pod(status={"phase": "Pending"}), limits).blocked == ""


def test_a_daemon_set_gets_the_defaults_or_no_pod():
    daemon = workload("DaemonSet", pods={"containers": [container()]})
    [defaulted] = problem(daemon, limit_range(defaultRequest={"cpu": "800m"})).daemon_sets
    assert defaulted.template.requests == {"cpu": 800}
    refused = problem(daemon, limit_range("Pod", min={"cpu": 1}))
    assert refused.daemon_sets == ()
    assert "gets no pod" in refused.warnings[0]


@pytest.mark.parametrize(
    ("system", "host_network", "addresses"),
    [("windows", False, 1), ("windows", True, 0), ("linux", False, 0)],
)
def test_a_windows_pod_requests_an_address(system, host_network, addresses):
    spec = {"nodeSelector": {labels.OS: system}, "hostNetwork": host_network}
    assert template(workload(pods=spec)).requests[ADDRESS] == addresses


@pytest.mark.parametrize(
    ("spec", "running", "pods"),
    [
        pytest.param({}, [], 1, id="yet to come"),
        pytest.param({}, [pod("own", owned_by("DaemonSet", "web"), nodeName="old")], 1, id="already there"),
        pytest.param({"nodeSelector": {"disk": "fast"}}, [], 0, id="for other nodes"),
    ],
)
def test_a_daemon_set_has_one_pod_on_each_node_that_it_selects(spec, running, pods):
    assert len(problem(node(), workload("DaemonSet", pods=spec), *running).nodes[0].pods) == pods


def joined(heard="2026-01-01T00:05:00Z", own=None, **spec):
    found = node(own={labels.NODE_POOL: "default", **(own or {})}, **spec)
    found["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"
    found["status"]["conditions"] = [{"type": "Ready", "lastHeartbeatTime": heard}]
    return found


@pytest.mark.parametrize(
    ("existing", "home"),
    [
        pytest.param(joined(taints=[WARMING]), "old", id="the pool's startup taint"),
        pytest.param(
            joined(taints=[WARMING | {"key": "node.kubernetes.io/not-ready"}]), "old", id="not ready"
        ),
        pytest.param(joined("2026-01-01T00:16:00Z", taints=[WARMING]), "default-1", id="stuck"),
        pytest.param(
            joined(own={"karpenter.sh/initialized": "true"}, taints=[WARMING]), "default-1", id="initialized"
        ),
    ],
)
def test_pods_wait_for_a_node_only_while_it_starts(existing, home):
    assert homes(planned(pool(startupTaints=[WARMING]), existing, app())) == {home: 1}


@pytest.mark.parametrize(
    ("heard", "home"), [("2026-01-01T00:05:00Z", "old"), ("2026-01-02T00:00:00Z", "default-1")]
)
def test_a_starting_node_will_have_the_devices_of_its_type(heard, home):
    existing = joined(heard, {labels.INSTANCE_TYPE: "g5.xlarge"})
    assert homes(planned(pool(), existing, app(more={"nvidia.com/gpu": "1"}))) == {home: 1}


def test_a_bad_time_is_reported_with_its_field():
    with pytest.raises(
        InvalidInput, match=r"Node/old: status.conditions\[0\].lastHeartbeatTime: expected a time"
    ):
        planned(pool(startupTaints=[WARMING]), joined("noon", taints=[WARMING]))


def test_a_nominated_pod_gets_the_room_that_it_has_cleared():
    victim = claiming("victim", cpu="4", nodeName="taken")
    victim["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    nominated = claiming("urgent", cpu="3") | {"status": {"nominatedNodeName": "taken"}}
    plan = planned(pool(), node("free"), node("taken"), victim, nominated, app(cpu="3500m"))
    assert dict(plan.placements) == {"default/urgent": "taken", "default/web-0": "free"}

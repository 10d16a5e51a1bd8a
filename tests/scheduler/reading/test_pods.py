import pytest

from tenon.model.quantity import GI, MI
from tenon.model.requirements import Operator, Requirement
from tenon.model.taints import Taint, Toleration
from tenon.scheduler.problem import NO_RULES, HostPort, NodeTerm, PodTerm, Spread
from tests.scheduler.reading.objects import (
    container,
    node,
    obj,
    owned_by,
    pending,
    pod,
    problem,
    template,
    workload,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
APP = Requirement.one_of("app", "web")


def cpu(amount, **rest):
    return container(requests={"cpu": amount}, **rest)


def sidecar(amount, **rest):
    return cpu(amount, restartPolicy="Always", **rest)


@pytest.mark.parametrize(
    ("spec", "requests"),
    [
        pytest.param(
            {"containers": [cpu(0.1), cpu("100m"), cpu("1e-1")]}, {"cpu": 300}, id="containers add up"
        ),
        pytest.param({"containers": [container()]}, {}, id="no requests"),
        pytest.param(
            {"containers": [container(requests={"cpu": 1}, limits={"cpu": 2, "nvidia.com/gpu": 1})]},
            {"cpu": 1000, "nvidia.com/gpu": 1},
            id="a limit stands in for a missing request",
        ),
        pytest.param({"containers": [cpu(0, limits={"cpu": 2})]}, {}, id="a request of zero is a request"),
        pytest.param({"initContainers": [cpu(2), cpu(1)]}, {"cpu": 2000}, id="the largest init container"),
        pytest.param({"initContainers": [sidecar(1), cpu(1.2)]}, {"cpu": 2200}, id="sidecar before init"),
        pytest.param({"initContainers": [cpu(1.2), sidecar(1)]}, {"cpu": 1500}, id="sidecar after init"),
        pytest.param({"overhead": {"cpu": "250m"}}, {"cpu": 750}, id="overhead"),
        pytest.param({"resources": {"requests": {"cpu": 3}}}, {"cpu": 3000}, id="pod-level request"),
        pytest.param(
            {"resources": {"limits": {"cpu": 3, "memory": "1Gi"}}},
            {"cpu": 500, "memory": GI},
            id="pod-level limit counts where containers are silent",
        ),
        pytest.param(
            {"containers": [container(requests={"memory": "500m"})] * 2},
            {"memory": 1},
            id="fractions of a byte add up before rounding",
        ),
    ],
)
def test_requests_are_summed_as_kubernetes_does(spec, requests):
    assert template(pod(**spec)).requests == requests


@pytest.mark.parametrize(
    ("held", "conditions", "counted"),
    [
        pytest.param("2", [], 2000, id="shrinking pod still holds the old size"),
        pytest.param("100m", [], 500, id="growing pod holds the new size"),
        pytest.param(
            "100m", [{"type": "PodResizePending", "reason": "Infeasible"}], 100, id="refused growth"
        ),
    ],
)
def test_a_pod_that_is_being_resized(held, conditions, counted):
    statuses = [{"name": "main", "resources": {"requests": {"cpu": held}}}]
    running = pod(nodeName="n1", status={"containerStatuses": statuses, "conditions": conditions})
    assert problem(node(), running).nodes[0].pods[0].requests == {"cpu": counted}


def test_a_runtime_class_adds_overhead_and_scheduling():
    scheduling = {"nodeSelector": {"kata": True}, "tolerations": [{"key": "kata", "operator": "Exists"}]}
    runtime = obj("RuntimeClass", "kata", overhead={"podFixed": {"memory": "64Mi"}}, scheduling=scheduling)
    found = template(pod(runtimeClassName="kata", nodeSelector={"tier": 1}), runtime)
    assert found.requests == {"cpu": 500, "memory": 64 * MI}
    assert found.rules.node_selector == {"kata": "true", "tier": "1"}
    assert found.rules.tolerations == (Toleration("kata", "Exists"),)
    admitted = pod(runtimeClassName="kata", overhead={"memory": "64Mi"})
    assert template(admitted, runtime).requests == found.requests
    assert (
        "contradicts" in template(pod(runtimeClassName="kata", nodeSelector={"kata": "no"}), runtime).blocked
    )


@pytest.mark.parametrize(
    ("spec", "priority"),
    [
        pytest.param({"priority": -5, "priorityClassName": "high"}, -5, id="as admitted"),
        pytest.param({"priorityClassName": "high"}, 100, id="from its class"),
        pytest.param({"priorityClassName": "system-node-critical"}, 2_000_001_000, id="built-in class"),
        pytest.param({}, 7, id="global default"),
    ],
)
def test_priority(spec, priority):
    classes = (
        obj("PriorityClass", "high", value=100),
        obj("PriorityClass", "usual", value=7, globalDefault=True),
    )
    assert template(pod(**spec), *classes).priority == priority


PORTS = [
    {"containerPort": 80},
    {"containerPort": 53, "hostPort": 53, "protocol": "UDP", "hostIP": "10.0.0.1"},
]
DNS = HostPort(53, "UDP", "10.0.0.1")


@pytest.mark.parametrize(
    ("spec", "ports"),
    [
        pytest.param({"containers": [container(ports=PORTS)]}, (DNS,), id="only those with a host port"),
        pytest.param(
            {"containers": [container(ports=PORTS)], "hostNetwork": True},
            (HostPort(80), DNS),
            id="host network",
        ),
        pytest.param({"initContainers": [sidecar(1, ports=PORTS)]}, (DNS,), id="sidecar"),
        pytest.param({"initContainers": [cpu(1, ports=PORTS)]}, (), id="plain init container"),
    ],
)
def test_host_ports(spec, ports):
    assert template(pod(**spec)).rules.host_ports == ports


def test_node_affinity_keeps_its_terms_and_weights():
    newer = {"matchExpressions": [{"key": "generation", "operator": "Gt", "values": [5]}]}
    named = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}
    affinity = {
        REQUIRED: {"nodeSelectorTerms": [newer, named]},
        PREFERRED: [{"weight": 9, "preference": newer}],
    }
    rules = template(pod(affinity={"nodeAffinity": affinity})).rules
    generation = (Requirement("generation", Operator.GT, ("5",)),)
    assert rules.node_affinity == (
        NodeTerm(generation),
        NodeTerm((), (Requirement.one_of("metadata.name", "n1"),)),
    )
    assert rules.preferred_nodes == (NodeTerm(generation, weight=9),)


@pytest.mark.parametrize(
    ("written", "term"),
    [
        pytest.param({}, PodTerm("z", (APP,), ("shop",)), id="own namespace by default"),
        pytest.param({"namespaces": ["b", "a"]}, PodTerm("z", (APP,), ("a", "b")), id="listed namespaces"),
        pytest.param({"namespaceSelector": {}}, PodTerm("z", (APP,), (), ()), id="all namespaces"),
        pytest.param({"labelSelector": None}, PodTerm("z", None, ("shop",)), id="no selector"),
        pytest.param(
            {"matchLabelKeys": ["rev", "absent"], "mismatchLabelKeys": ["tenant"]},
            PodTerm(
                "z",
                (APP, Requirement.one_of("rev", "2"), Requirement("tenant", Operator.NOT_IN, ("t",))),
                ("shop",),
            ),
            id="label keys",
        ),
    ],
)
def test_pod_affinity_terms(written, term):
    written = {"topologyKey": "z", "labelSelector": {"matchLabels": {"app": "web"}}} | written
    metadata = {"namespace": "shop", "labels": {"rev": 2, "tenant": "t"}}
    assert template(pod("p", metadata, affinity={"podAffinity": {REQUIRED: [written]}})).rules.affinity == (
        term,
    )


def test_spread_has_kubernetes_defaults_and_each_pods_own_label_keys():
    rule = {"maxSkew": 2, "topologyKey": "z", "whenUnsatisfiable": "DoNotSchedule", "matchLabelKeys": ["rev"]}
    rule["labelSelector"] = {"matchLabels": {"app": "web"}}
    other = rule | {"whenUnsatisfiable": "ScheduleAnyway", "minDomains": 3, "matchLabelKeys": None}
    other |= {"nodeAffinityPolicy": "Ignore", "nodeTaintsPolicy": "Honor"}
    pods = [pod(rev, {"labels": {"rev": rev}}, topologySpreadConstraints=[rule, other]) for rev in "ab"]
    assert [pending.template.rules.spread for pending in problem(*pods).pending] == [
        (
            Spread("z", (APP, Requirement.one_of("rev", rev)), 2, 1, True, True, False),
            Spread("z", (APP,), 2, 3, False, False, True),
        )
        for rev in "ab"
    ]


def test_equal_pods_share_one_template_however_they_are_spelled():
    pods = pod("a"), pod("b", containers=[cpu(0.5, name="other")], nodeSelector={}, affinity=None)
    first, second = (pending.template for pending in problem(*pods).pending)
    assert first is second
    assert first.rules is NO_RULES


DELETED = {"deletionTimestamp": "2026-01-01T00:00:00Z"}


def test_where_each_pod_stands():
    found = problem(
        node(),
        pod("waiting"),
        pod("running", nodeName="n1"),
        pod("leaving", DELETED, nodeName="n1", containers=[cpu(1)]),
        pod("done", status={"phase": "Succeeded"}, nodeName="n1"),
        pod("failed", status={"phase": "Failed"}),
        pod("withdrawn", DELETED),
    )
    assert pending(found) == ["waiting"]
    assert [template.requests for template in found.nodes[0].pods] == [{"cpu": 500}]
    assert [template.requests for template in found.nodes[0].terminating] == [{"cpu": 1000}]


def test_a_bound_pod_keeps_its_anti_affinity():
    term = {"topologyKey": "z", "labelSelector": {"matchLabels": {"app": "web"}}}
    found = problem(node(), pod(nodeName="n1", affinity={"podAntiAffinity": {REQUIRED: [term]}}))
    assert found.nodes[0].pods[0].rules.anti_affinity == (PodTerm("z", (APP,), ("default",)),)


def test_a_node_keeps_the_taints_that_pods_do_not_tolerate_by_default():
    taints = [
        {"key": "node.kubernetes.io/unreachable", "effect": effect} for effect in ("NoExecute", "NoSchedule")
    ]
    [found] = problem(node(taints=taints, unschedulable=True)).nodes
    assert (found.taints, found.cordoned) == ((Taint("node.kubernetes.io/unreachable"),), True)
    assert found.allocatable == {"cpu": 2000, "memory": 8 * GI, "pods": 20}


@pytest.mark.parametrize(
    ("question", "left"),
    [
        pytest.param({"without_nodes": ("n1",)}, ["n2", "n3"], id="node"),
        pytest.param({"without_zones": ("a",)}, ["n3", "n1", "n2"], id="zone"),
    ],
)
def test_the_pods_of_a_lost_node_are_pending_unless_they_go_down_with_it(question, left):
    found = problem(
        *(node("n1", "a"), node("n2", "a"), node("n3", "b")),
        pod("moves", owned_by("ReplicaSet", "web"), nodeName="n1", nodeSelector={"disk": "ssd"}),
        pod("bare", nodeName="n1"),
        pod("daemon", owned_by("DaemonSet", "logs"), nodeName="n1"),
        pod("mirror", owned_by("Node", "n1"), nodeName="n1"),
        pod("leaving", DELETED, nodeName="n1"),
        pod("stays", nodeName="n3"),
        **question,
    )
    assert [existing.name for existing in found.nodes] == left
    assert pending(found) == ["moves", "bare"]
    assert found.pending[0].template.rules.node_selector == {"disk": "ssd"}
    assert found.lost_zones == set(question.get("without_zones", ()))
    assert [warning.partition(",")[0] for warning in found.warnings] == [
        "Pod default/bare: has no controller"
    ]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        pytest.param(pod(schedulerName="volcano"), "scheduler `volcano`", id="another scheduler"),
        pytest.param(pod(runtimeClassName="kata"), "RuntimeClass `kata` is not in", id="unknown runtime"),
        pytest.param(pod(priorityClassName="high"), "PriorityClass `high` is not in", id="unknown priority"),
        pytest.param(pod(nodeselector={"a": "b"}), "did you mean nodeSelector?", id="mistyped field"),
        pytest.param(
            pod(containers=[{"name": "c", "resources": {"request": {"cpu": 1}}}]),
            "spec.containers[0].resources.request is not a field",
            id="mistyped requests",
        ),
        pytest.param(workload(tolerations=[]), "spec.tolerations is not a field", id="pod field too far out"),
        pytest.param(
            pod(containers=[container(nodeSelector={"a": "b"})]),
            "containers[0].nodeSelector is not a field, and is ignored; check its indentation",
            id="pod field too far in",
        ),
        pytest.param(
            pod(containers=[{"name": "c", "resources": None, "requests": {"cpu": 1}}]),
            "containers[0].requests is not a field",
            id="requests beside resources",
        ),
        pytest.param(pod(podAntiAffinity={}), "spec.podAntiAffinity is not a field", id="no affinity key"),
        pytest.param(
            pod(affinity={"nodeAffinity": {"podAffinity": {}}}),
            "nodeAffinity.podAffinity is not a field",
            id="one affinity inside another",
        ),
        pytest.param(pod("p", {"namespace": "Shop "}), "refuse this metadata.namespace", id="bad namespace"),
        pytest.param(pod(nodeName="gone"), "node that is not in the input", id="unknown node"),
        pytest.param(
            pod(
                topologySpreadConstraints=[
                    {
                        "maxSkew": 1,
                        "topologyKey": "zone",
                        "whenUnsatisfiable": "DoNotSchedule",
                        "labelSelector": {"matchLabels": {"apps.kubernetes.io/pod-index": "0"}},
                    }
                ]
            ),
            "selects pods by apps.kubernetes.io/pod-index",
            id="a label of one replica",
        ),
        pytest.param(obj("Job", "j") | {"apiVersion": "batch.volcano.sh/v1"}, "is skipped", id="foreign Job"),
    ],
)
def test_what_is_not_modelled_is_warned_of(given, words):
    [warning] = problem(given).warnings
    assert words in warning


def test_pods_with_the_same_trouble_share_a_warning():
    [warning] = problem(*(pod(name, schedulerName="volcano") for name in "abc")).warnings
    assert warning.startswith("Pod default/a and 2 more: ")


def test_a_gated_pod_is_blocked():
    assert "scheduling gates" in template(pod(schedulingGates=[{"name": "quota"}])).blocked

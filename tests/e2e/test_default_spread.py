"""The real kube-scheduler judges which pods get default spread constraints, and what those count."""

import json

import pytest

from tenon.model.scheduling import SchedulingPolicy
from tenon.scheduler.solve import solve
from tests.scheduler.clusters import HOST, ZONE, A, B, app, node, pool, spread
from tests.support.oracle import running_oracle
from tests.support.problems import problem_of

# The pods differ in `serial`, so if that key counted, none would be refused.
CONSTRAINTS = [
    {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "matchLabelKeys": ["serial"]}
]
POLICY = SchedulingPolicy.parse(
    "", "", json.dumps({"podTopologySpread": {"defaultConstraints": CONSTRAINTS}})
)
# The second zone counts, and takes no pod. So a pod that is spread is refused if it counts the running one.
NODES = [node("a", A), node("b", B, unschedulable=True)]
SPEC = app()["spec"]["template"]["spec"]
OWN = {"app": "web", "tier": "front"}


@pytest.fixture(scope="module")
def oracle():
    with running_oracle(CONSTRAINTS) as running:
        yield running


def version(kind):
    return {"ReplicationController": "v1", "Job": "batch/v1"}.get(kind, "apps/v1")


def controller(kind, **selector):
    selected = selector if kind == "ReplicationController" else {"matchLabels": selector}
    spec = {"replicas": 0, "selector": selected, "template": {"metadata": {"labels": OWN}, "spec": SPEC}}
    return {"apiVersion": version(kind), "kind": kind, "metadata": {"name": "web"}, "spec": spec}


def service(name="web", **selector):
    spec = {"clusterIP": "None", "selector": selector}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def pod(name, own=OWN, owner="", controls=True, **spec):
    reference = {
        "apiVersion": version(owner),
        "kind": owner,
        "name": "web",
        "uid": "u",
        "controller": controls,
    }
    metadata = {
        "name": name,
        "labels": own | {"serial": name},
        "ownerReferences": [reference] if owner else [],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": SPEC | spec}


def within(name, objects):
    placed = (own | {"metadata": own["metadata"] | {"namespace": name}} for own in objects)
    return [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}, *placed]


REPLICAS = controller("ReplicaSet", app="web")
CASES = {
    "bare": ([pod("new")], False),
    "replica-set": ([REPLICAS, pod("new", owner="ReplicaSet")], True),
    "stateful-set": ([controller("StatefulSet", app="web"), pod("new", owner="StatefulSet")], True),
    "replication": (
        [controller("ReplicationController", app="web"), pod("new", owner="ReplicationController")],
        True,
    ),
    "mere-owner": ([REPLICAS, pod("new", owner="ReplicaSet", controls=False)], False),
    "narrow-controller": ([controller("ReplicaSet", **OWN), pod("new", owner="ReplicaSet")], False),
    "job": ([pod("new", owner="Job")], False),
    "job-with-service": ([service(app="web"), pod("new", owner="Job")], True),
    "service-of-others": ([service(app="db"), pod("new")], False),
    "service-without-selector": ([service(), pod("new")], False),
    "two-services": ([service(app="web"), service("front", tier="front"), pod("new")], False),
    "service-narrows-controller": ([REPLICAS, service(tier="front"), pod("new", owner="ReplicaSet")], False),
    "own-soft-spread": (
        [REPLICAS, pod("new", owner="ReplicaSet", **spread(HOST, whenUnsatisfiable="ScheduleAnyway"))],
        False,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_which_pods_are_spread_and_among_which(oracle, case):
    given, is_refused = CASES[case]
    objects = [*NODES, *within(case, [*given, pod("old", {"app": "web", "tier": "back"}, nodeName="a")])]
    plan = solve(problem_of(objects, policy=POLICY))
    assert oracle.faults(objects, plan) == []
    assert bool(plan.unschedulable) == is_refused


def test_a_plan_holds_only_if_it_knows_the_constraints(oracle):
    pods = [pod(f"new-{number}", owner="ReplicaSet") for number in range(7)]
    objects = [pool(), node("a", A), node("b", B, cpu="500m"), *within("many", [REPLICAS, *pods])]
    plan = solve(problem_of(objects, policy=POLICY))
    assert (len(plan.placements), oracle.faults(objects, plan)) == (7, [])
    assert "topology spread" in oracle.faults(objects, solve(problem_of(objects)))[0]

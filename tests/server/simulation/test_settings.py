"""minValues as best effort, ignored preferences and default spread constraints, wherever they apply."""

import json

import pytest

from tenon.model import labels
from tenon.model.errors import InvalidInput
from tenon.model.scheduling import SchedulingPolicy
from tenon.nodegroups.groups.layout import Planner
from tenon.scheduler.problem import MinValuesMode
from tenon.scheduler.solve import solve
from tenon.server.simulation.savings import savings
from tenon.v1 import cloud_provider_pb2 as provider
from tenon.v1 import scheduler_pb2 as pb
from tenon.v1.common_pb2 import Requirement
from tenon.v1.scheduler_pb2_grpc import SchedulerServiceStub
from tests.scheduler.clusters import HOST, ZONE, A, apart, app, homes, pool, spread
from tests.server.simulation.test_diff import CLASS, POOL, ask, file_of, sources
from tests.server.simulation.test_why import why
from tests.support.cloud import World
from tests.support.manifests import requirement
from tests.support.occupancy import running_node, running_pods
from tests.support.problems import problem_of
from tests.support.server import ROOT, refusal, running_server

BEST_EFFORT = SchedulingPolicy(relaxes_min_values=True)
THREE = pool("default", requirement(labels.FAMILY, "c6i", "m6i", "r6i", minValues=3))
PICKY = app("picky", nodeSelector={labels.FAMILY: "r6i"})
BY_ZONE = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}


def config(*constraints):
    return json.dumps({"podTopologySpread": {"defaultConstraints": constraints}})


def plan_of(*objects, policy=BEST_EFFORT):
    return solve(problem_of(objects, policy=policy))


def test_best_effort_lowers_min_values_only_for_the_pod_that_needs_it():
    large = app("large", 5, "1", "10Gi")
    plan = plan_of(THREE, PICKY, large)
    assert (plan.unschedulable, len(plan_of(THREE, PICKY, policy=SchedulingPolicy()).unschedulable)) == (
        (),
        1,
    )
    assert any("minValues of 3" in warning for warning in plan.warnings)
    for node in (node for node in plan.nodes if node.name not in homes(plan, prefix="picky")):
        types = (node.instance_type, *(other.instance_type for other in node.alternatives))
        assert len({name.partition(".")[0] for name in types}) == 3
    waived = solve(problem_of([THREE, large], min_values=MinValuesMode.WAIVED))
    assert waived.price_per_hour < plan_of(THREE, large).price_per_hour
    assert plan_of(THREE, large) == plan_of(THREE, large, policy=SchedulingPolicy())


def test_best_effort_yields_to_a_spread_over_the_same_key():
    zones = pool("default", requirement(ZONE, operator="Exists", minValues=2))
    assert sorted(homes(plan_of(zones, app(replicas=3, **spread())), ZONE).values()) == [1, 1, 1]


def test_a_launch_offers_what_there_is_and_a_pool_keeps_its_groups():
    wanting = pool("default", requirement(labels.FAMILY, "m5", "m6i", "t3", minValues=3))
    strict, relaxed = World(wanting), World(wanting, relaxes_min_values=True)
    selector = f"{labels.FAMILY} in (m5,m6i)"
    with pytest.raises(InvalidInput, match="minValues 3"):
        strict.launch(selector=selector)
    relaxed.launch(selector=selector)
    assert {name.partition(".")[0] for name in relaxed.offered_types()} == {"m5", "m6i"}
    few, many = (Planner(own.cloud, 300, True).layout(own.manifests).groups for own in (strict, relaxed))
    assert len(few) < len(many)


def test_each_revision_of_a_deployment_is_spread_by_itself():
    policy = SchedulingPolicy.parse("", "", config(BY_ZONE))
    old = running_pods(app(), "a", "a", "a")
    plan = plan_of(pool(), running_node("a", zone=A), *old, app(replicas=3), policy=policy)
    assert sorted(homes(plan, ZONE).values()) == [1, 1, 1]
    assert "a" in homes(plan)


def test_savings_diff_and_why_follow_the_request():
    shy = app(replicas=2, cpu="100m", **apart(HOST, "web", weight=1))
    dump = file_of([POOL, CLASS, running_node("a"), running_node("b"), *running_pods(shy, "a", "b")])
    given = {key: own for key, own in sources().items() if key != "host"}

    def left(**settings):
        return len(savings(pb.SavingsRequest(dumps=dump, scheduling=settings), **given).nodes_after)

    assert (left(), left(preference_policy="Ignore")) == (2, 1)
    assert left(preference_policy="Ignore", scheduler_config=config(BY_ZONE | {"topologyKey": HOST})) == 2
    relaxed = {"min_values_policy": "BestEffort"}
    for settings, is_served in (({}, False), (relaxed, True)):
        assert bool(ask(PICKY, dump=[THREE, CLASS], scheduling=settings).stranded) != is_served
        reply = why(THREE, PICKY, pod="picky-0", core=pb.CORE_CLUSTER_AUTOSCALER, scheduling=settings)
        assert (reply.verdict == pb.VERDICT_LAUNCH) == is_served


def test_a_request_overrides_the_servers_settings_one_by_one():
    text = (ROOT / "examples/capacity/flexible.yaml").read_text()
    with running_server(min_values_policy="BestEffort", scheduler_config=config(BY_ZONE)) as server:
        call = SchedulerServiceStub(server.channel).Simulate

        def nodes(**settings):
            return call(pb.SimulateRequest(manifests=text, scheduling=settings)).nodes

        assert len(nodes()) == 6
        assert len({node.zone for node in nodes(preference_policy="Ignore")}) == 3
        assert not nodes(min_values_policy="Strict")
        (node,) = nodes(preference_policy="Ignore", scheduler_config="{}")
        asked = {"node_pool": "flexible", "requirements": node.requirements, "manifests": text}
        assert (
            server.provider.Create(provider.CreateRequest(name="a", **asked)).instance.labels[labels.FAMILY]
            == "r6i"
        )
        bad = pb.SimulateRequest(scheduling={"preference_policy": "ignore"})
        assert "Respect or Ignore" in str(refusal(call, bad))


def test_a_cores_claim_is_held_to_its_own_lowered_min_values_and_not_its_pools():
    lowered = Requirement(key=labels.FAMILY, operator="In", values=["r6i"], min_values=1)
    claim = provider.NodeClaim(uid="u", node_class="default", labels={labels.NODE_POOL: "default"})
    with running_server(THREE, CLASS) as server:
        request = provider.CreateRequest(name="a", requirements=[lowered], node_claim=claim)
        assert server.provider.Create(request).instance.labels[labels.FAMILY] == "r6i"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (
            config(BY_ZONE | {"labelSelector": {"matchLabels": {"a": "b"}}}),
            r"\[0\].labelSelector: not supported",
        ),
        (config(BY_ZONE, BY_ZONE), r"\[1\]: repeats"),
        (config(BY_ZONE | {"maxSkew": 0}), "maxSkew: must be at least 1"),
        ("podTopologySpreads: {}", "did you mean podTopologySpread"),
        ("scheduler.yaml", "not a path"),
        ("{", "scheduler-config"),
    ],
)
def test_a_faulty_scheduler_config_is_named(text, problem):
    with pytest.raises(InvalidInput, match=problem):
        SchedulingPolicy.parse("", "", text)

"""`planned` has checked that each plan binds. These tests say which of the valid plans is the right one."""

from dataclasses import replace

import pytest

from tenon.model import labels
from tenon.model.requirements import Requirement
from tenon.scheduler.problem import NodeTerm, Options, PendingPod, Volume
from tests.scheduler.clusters import (
    HOST,
    IMPORTANT,
    TAINT,
    ZONE,
    A,
    B,
    C,
    apart,
    app,
    homes,
    near,
    node,
    planned,
    pool,
    preferring,
    spread,
)
from tests.support.manifests import requirement
from tests.support.problems import catalog, problem_of

RACK = "example.com/rack"
SMALL = requirement(labels.INSTANCE_TYPE, "c6i.large")
TOLERANT = {"tolerations": [{"key": "team", "operator": "Exists"}]}
SOFT = TAINT | {"effect": "PreferNoSchedule"}


def case(name, objects, key, expected):
    return pytest.param(objects, key, expected, id=name)


@pytest.mark.parametrize(
    ("objects", "key", "expected"),
    [
        case("an existing node comes first", [pool(), node(), app(replicas=3)], HOST, {"old": 3}),
        case(
            "a cordoned node is passed over",
            [pool(), node(unschedulable=True), app()],
            HOST,
            {"default-1": 1},
        ),
        case(
            "a new node takes no name in use",
            [pool(), node("default-1", cpu="0"), app()],
            HOST,
            {"default-2": 1},
        ),
        case(
            "a pod that only an existing node suits gets it before a larger pod",
            [
                pool(),
                node(cpu="2", own={"disk": "ssd"}),
                app("big", cpu="2"),
                app(nodeSelector={"disk": "ssd"}),
            ],
            HOST,
            {"old": 1, "default-1": 1},
        ),
        case(
            "weight comes before price",
            [pool("cheap"), pool("dear", requirement(labels.FAMILY, "r6i"), weight=9), app()],
            labels.NODE_POOL,
            {"dear": 1},
        ),
        case(
            "equal weights go by price",
            [pool("a", requirement(labels.FAMILY, "r6i")), pool("b"), app()],
            labels.NODE_POOL,
            {"b": 1},
        ),
        case(
            "a heavy pool that is too small gives way",
            [pool("light"), pool("heavy", SMALL, weight=9), app(cpu="3")],
            labels.NODE_POOL,
            {"light": 1},
        ),
        case(
            "a heavy pool is filled to its limit exactly, and the rest overflows",
            [pool("light"), pool("heavy", SMALL, weight=9, limits={"cpu": 4}), app(replicas=5, cpu="1500m")],
            labels.NODE_POOL,
            {"heavy": 2, "light": 3},
        ),
        case(
            "a limit counts existing nodes",
            [
                pool("default", SMALL, limits={"cpu": 6}),
                node(own={labels.NODE_POOL: "default"}, unschedulable=True),
                app(replicas=3, cpu="1500m"),
            ],
            labels.NODE_POOL,
            {"default": 1},
        ),
        case(
            "a tight limit buys dearer types that make more of it",
            [pool(limits={"cpu": 4}), app(replicas=4, cpu="100m", memory="6Gi")],
            labels.FAMILY,
            {"r6i": 4},
        ),
        case(
            "one pool's limit holds no other pool back",
            [
                pool("a", limits={"nodes": 1}),
                pool("b", limits={"nodes": 3}),
                app("a", 3, port=80, nodeSelector={labels.NODE_POOL: "a"}),
                app("b", 3, port=80, nodeSelector={labels.NODE_POOL: "b"}),
            ],
            labels.NODE_POOL,
            {"a": 1, "b": 3},
        ),
        case(
            "a spread reaches zones that have no node yet",
            [pool(), node(), app(replicas=6, **spread())],
            ZONE,
            {"old": 2, B: 2, C: 2},
        ),
        case(
            "a spread stays even under a limit",
            [pool("default", SMALL, limits={"cpu": 6}), app(replicas=30, **spread())],
            ZONE,
            {A: 3, B: 3, C: 3},
        ),
        case(
            "a spread reaches into a lighter pool",
            [pool("light"), pool("heavy", requirement(ZONE, A), weight=9), app(replicas=3, **spread())],
            labels.NODE_POOL,
            {"heavy": 1, "light": 2},
        ),
        case(
            "a fresh hostname is a domain while a pool can grow",
            [pool(), node(), app(replicas=2, **spread(HOST))],
            HOST,
            {"old": 1, "default-1": 1},
        ),
        case(
            "a fresh hostname is no domain once the pool is full",
            [pool(limits={"nodes": 2}), app(replicas=4, **spread(HOST))],
            HOST,
            {"default-1": 2, "default-2": 2},
        ),
        case(
            "another pool's node is kept out of a zone that would stall a spread",
            [
                pool("default", requirement(ZONE, B, C)),
                pool("batch", taints=[TAINT]),
                app(replicas=4, **spread()),
                app("job", nodeSelector={labels.NODE_POOL: "batch"}, **TOLERANT),
            ],
            ZONE,
            {B: 3, C: 2},
        ),
        case(
            "a later node that must open an empty zone caps the spread",
            [
                pool("default", requirement(ZONE, B, C)),
                pool("batch", requirement(ZONE, A), taints=[TAINT]),
                app(replicas=6, **spread()),
                app("job", nodeSelector={labels.NODE_POOL: "batch"}, **TOLERANT),
            ],
            ZONE,
            {A: 1, B: 1, C: 1},
        ),
        case(
            "a spread goes over the values that a pool leaves open",
            [pool("default", requirement(RACK, "1", "2")), app(replicas=4, **spread(RACK))],
            RACK,
            {"1": 2, "2": 2},
        ),
        case(
            "pods choose the value of an open label",
            [
                pool("default", requirement(RACK, operator="Exists")),
                app("a", nodeSelector={RACK: "x"}),
                app("b", nodeSelector={RACK: "y"}),
            ],
            RACK,
            {"x": 1, "y": 1},
        ),
        case(
            "an old label key is put on the node that needs it",
            [pool(), app(nodeSelector={"beta.kubernetes.io/arch": "amd64"})],
            "beta.kubernetes.io/arch",
            {"amd64": 1},
        ),
        case(
            "a pod goes where its follower can follow",
            [pool(), app("db"), app(nodeSelector={ZONE: C}, **near(ZONE, "db"))],
            ZONE,
            {C: 2},
        ),
        case(
            "a node is sized for the pods that must share it",
            [pool(), app("db"), app(replicas=3, cpu="2", **near(HOST, "db"))],
            HOST,
            {"default-1": 4},
        ),
        case(
            "a group with affinity to itself stays together",
            [pool(), app(replicas=9, **near(HOST, "web"))],
            HOST,
            {"default-1": 9},
        ),
        case(
            "anti-affinity binds the pod that it selects",
            [pool(), app("db", nodeSelector={ZONE: A}, **apart(ZONE, "web")), app(replicas=2)],
            ZONE,
            {A: 1, B: 2},
        ),
        case(
            "a preference that can be met is met",
            [pool(), app(**preferring((1, requirement(ZONE, C))))],
            ZONE,
            {C: 1},
        ),
        case(
            "an impossible preference does not take a lighter one with it",
            [pool(), app(**preferring((90, requirement(ZONE, "mars")), (1, requirement(ZONE, B))))],
            ZONE,
            {B: 1},
        ),
        case(
            "of two preferences that clash the heavier wins",
            [pool(), app(**preferring((1, requirement(ZONE, B)), (90, requirement(ZONE, C))))],
            ZONE,
            {C: 1},
        ),
        case(
            "preferred anti-affinity is relaxed when the zones run out",
            [pool(), app(replicas=4, **apart(ZONE, "web", 5))],
            ZONE,
            {A: 2, B: 1, C: 1},
        ),
        case(
            "preferred affinity finds a pod that is itself pending",
            [pool(), app(cpu="1", **near(ZONE, "db", 5)), app("db", nodeSelector={ZONE: B})],
            ZONE,
            {B: 2},
        ),
        case(
            "ScheduleAnyway is even over the zones in reach",
            [
                pool("default", requirement(ZONE, A, B)),
                node(zone=C, cpu="0"),
                app(replicas=4, **spread(whenUnsatisfiable="ScheduleAnyway")),
            ],
            ZONE,
            {A: 2, B: 2},
        ),
        case(
            "a preference gives way before a pod does",
            [pool(limits={"cpu": 8}), app(replicas=7, cpu="1", **apart(HOST, "web", 5))],
            labels.NODE_POOL,
            {"default": 7},
        ),
        case(
            "PreferNoSchedule sends a pod to another pool",
            [pool("a", taints=[SOFT]), pool("b"), app()],
            labels.NODE_POOL,
            {"b": 1},
        ),
        case("PreferNoSchedule never blocks", [pool("a", taints=[SOFT]), app()], labels.NODE_POOL, {"a": 1}),
    ],
)
def test_pods_go_where_the_rules_and_the_order_of_choice_send_them(objects, key, expected):
    assert homes(planned(*objects), key) == expected


@pytest.mark.parametrize(
    "room",
    [
        pytest.param(node(cpu="1500m"), id="on an existing node"),
        pytest.param(pool("default", SMALL, limits={"cpu": 2}), id="under a limit"),
    ],
)
def test_scarce_room_goes_to_the_higher_priority(room):
    plan = planned(room, IMPORTANT, app("batch", 2, "1500m"), app("vital", 1, "1", priorityClassName="high"))
    assert [pod for pod, _ in plan.placements] == ["default/vital-0"]


def test_an_exhausted_offering_is_passed_over():
    types = catalog(exhausted=lambda name, offering: offering.zone != C)
    assert homes(planned(pool(), app(replicas=3, **spread()), types=types), ZONE) == {C: 3}


def test_a_lost_zone_is_no_domain():
    plan = planned(pool(), app(replicas=4, **spread()), lost_zones=frozenset({A}))
    assert homes(plan, ZONE) == {B: 2, C: 2}


@pytest.mark.parametrize(
    ("options", "most"),
    [
        pytest.param(Options(max_pods_per_node=4), 4, id="pods"),
        pytest.param(Options(max_cpu_per_node=1000), 2, id="cpu"),
    ],
)
def test_a_cap_limits_what_one_new_node_holds(options, most):
    plan = planned(pool(), app("agent", kind="DaemonSet", cpu="10m"), app(replicas=20), options=options)
    assert not plan.unschedulable
    assert max(homes(plan).values()) <= most


def test_min_values_keeps_nodes_small_enough_to_leave_a_choice():
    types = catalog(("m5.large", "m6i.large", "m6i.4xlarge"))
    diverse = pool("default", requirement(labels.FAMILY, operator="Exists", minValues=2))
    plan = planned(diverse, app(replicas=30), types=types)
    assert homes(plan, labels.SIZE) == {"large": 30}
    assert plan.warnings == ()


def test_many_open_labels_are_not_multiplied_out():
    keys = [f"example.com/key{i}" for i in range(12)]
    wide = pool("default", SMALL, *(requirement(key, "a", "b", "c") for key in keys))
    plan = planned(
        wide, app("b", nodeSelector=dict.fromkeys(keys, "b")), app("c", nodeSelector=dict.fromkeys(keys, "c"))
    )
    assert homes(plan, keys[-1]) == {"b": 1, "c": 1}


def test_a_pod_that_selects_a_capability_which_is_off_is_warned_once():
    plan = planned(pool(), app(replicas=3, nodeSelector={labels.NITRO_ENCLAVES: "true"}))
    (warning,) = plan.warnings
    assert "Pod/default/web-0" in warning
    assert "spec.enclaveOptions.enabled" in warning


def test_nodes_that_could_be_in_any_zone_take_turns():
    assert homes(planned(pool(), app(replicas=6, port=80)), ZONE) == {A: 2, B: 2, C: 2}


def test_pods_held_by_their_volumes_are_put_in_an_order_that_keeps_their_spread():
    problem = problem_of([pool(), app(replicas=6, **spread())])
    pending = []
    for (name, template), zone in zip(problem.pending, (A, A, A, B, B, B), strict=True):
        volume = Volume("claim `data`", (NodeTerm((Requirement.one_of(ZONE, zone),)),))
        pending.append(PendingPod(name, replace(template, rules=replace(template.rules, volumes=(volume,)))))
    plan = planned(pool(), pending=tuple(pending))
    assert homes(plan, ZONE) == {A: 3, B: 3}


def test_a_spread_over_two_keys_reuses_its_nodes():
    both = pool("default", requirement(labels.CAPACITY_TYPE, "spot", "on-demand"))
    rules = [
        constraint
        for key in (ZONE, labels.CAPACITY_TYPE)
        for constraint in spread(key)["topologySpreadConstraints"]
    ]
    plan = planned(both, app(replicas=6, topologySpreadConstraints=rules))
    assert (len(plan.placements), len(plan.nodes)) == (6, 4)


def test_a_node_is_kept_away_from_a_pod_that_min_values_refuses():
    plan = planned(
        pool("default", requirement(ZONE, A, B, C, minValues=2)), app(), app("pinned", nodeSelector={ZONE: A})
    )
    assert [refused.pod for refused in plan.unschedulable] == ["default/pinned-0"]
    assert plan.warnings == ()


def test_a_pod_that_would_bind_despite_min_values_does_not_narrow_the_launch():
    both = pool("default", requirement(labels.INSTANCE_TYPE, "c6i.large", "m6i.large", minValues=2))
    plan = planned(both, app(), app("pinned", nodeSelector={labels.INSTANCE_TYPE: "c6i.large"}))
    (only,) = plan.nodes
    assert (only.requirements[0].values, only.alternatives) == (("c6i.large", "m6i.large"), ())
    assert ["minValues" in warning for warning in plan.warnings] == [True]

from dataclasses import replace

import pytest

from tenon.model import labels
from tenon.scheduler.plan import Cause
from tenon.scheduler.problem import Options
from tenon.scheduler.solve import solve
from tests.scheduler.clusters import HOST, TAINT, ZONE, A, B, C, apart, app, near, node, planned, pool, spread
from tests.support.manifests import requirement
from tests.support.problems import catalog, problem_of

WRONG, CONFLICT = Cause.MISCONFIGURED, Cause.CONFLICT


def case(name, objects, cause, *words, **fields):
    return pytest.param(objects, fields, cause, words, id=name)


@pytest.mark.parametrize(
    ("objects", "fields", "cause", "words"),
    [
        case(
            "too large",
            [pool("general"), app(memory="200Gi")],
            WRONG,
            "pool `general`: asks for 200Gi memory",
            "r6i.4xlarge",
        ),
        case("larger than any integer", [pool(), node(), app(memory="7Ei")], WRONG, "memory"),
        case(
            "each resource fits, but not both",
            [
                pool("default", requirement(labels.INSTANCE_TYPE, "c6i.2xlarge", "r6i.xlarge")),
                app(cpu="6", memory="20Gi"),
            ],
            WRONG,
            "asks for 20Gi memory",
            "with 6 cpu has",
        ),
        case(
            "mistyped resource",
            [pool(), app(more={"nvidia.com/gpus": "1"})],
            WRONG,
            "did you mean nvidia.com/gpu?",
        ),
        case(
            "mistyped label",
            [pool(), app(nodeSelector={"topology.kubernetes.io/zoen": A})],
            WRONG,
            f"did you mean {ZONE}?",
        ),
        case("mistyped value", [pool(), app(nodeSelector={labels.ARCH: "amd46"})], WRONG, "on offer: amd64"),
        case(
            "mistyped pool label",
            [pool(labels={"example.com/team": "a"}), app(nodeSelector={"example.com/teem": "a"})],
            WRONG,
            "did you mean example.com/team?",
        ),
        case(
            "mistyped topology key",
            [pool(), app(**spread("topology.kubernetes.io/zones"))],
            WRONG,
            f"did you mean {ZONE}?",
        ),
        case(
            "a reason for each pool",
            [pool("a", taints=[TAINT]), pool("b", requirement(ZONE, B)), app(nodeSelector={ZONE: A})],
            WRONG,
            "pool `a`: does not tolerate the taint team=a:NoSchedule",
            f"pool `b`: selects {ZONE} In [{A}] (on offer: {B})",
        ),
        case(
            "pools that agree share a reason",
            [pool("a", taints=[TAINT]), pool("b", taints=[TAINT]), app()],
            WRONG,
            "pools `a`, `b`:",
        ),
        case(
            "a pool that allows nothing",
            [pool("default", requirement(labels.FAMILY, "m6ii")), app()],
            WRONG,
            "did you mean m6i?",
        ),
        case(
            "a pool that contradicts itself",
            [pool("default", requirement("rack", "1"), requirement("rack", "2")), app()],
            WRONG,
            "contradict",
        ),
        case("no pool", [node(cpu="100m"), app()], WRONG, "there is no NodePool", "too little cpu"),
        case(
            "a node by name",
            [pool(), node(cpu="100m"), node("other"), app(nodeSelector={HOST: "old"})],
            WRONG,
            "a name of its own",
            "1 existing node: selects",
            "1 existing node: too little cpu",
        ),
        case(
            "storage",
            [pool(), app(more={"ephemeral-storage": "500Gi"})],
            WRONG,
            "every type that the pool allows has",
            "RAID0",
        ),
        case(
            "two selectors that clash",
            [pool(), app(nodeSelector={labels.FAMILY: "m5", labels.INSTANCE_TYPE: "m6i.large"})],
            WRONG,
            f"beside {labels.FAMILY} In [m5]",
        ),
        case(
            "a selected zone that is lost",
            [pool(), app(nodeSelector={ZONE: B})],
            WRONG,
            f"(on offer: {A}, {C}); {B} is taken away",
            lost_zones=frozenset({B}),
        ),
        case(
            "a full node to join",
            [
                pool("default", requirement(labels.SIZE, "large")),
                app(replicas=2, cpu="1", **near(HOST, "web")),
            ],
            CONFLICT,
            "are full",
        ),
        case(
            "minValues on a spread's key",
            [pool("default", requirement(ZONE, A, B, minValues=2)), app(**spread())],
            WRONG,
            f"one {ZONE}",
            "minValues",
        ),
        case("daemons", [pool(), app("agent", kind="DaemonSet", cpu="64"), app()], WRONG, "DaemonSets alone"),
        case(
            "cap",
            [pool(), app(cpu="3")],
            WRONG,
            "the cap for one node is 2",
            options=Options(max_cpu_per_node=2000),
        ),
        case(
            "lost zone",
            [pool("default", requirement(ZONE, A)), app()],
            WRONG,
            "taken away",
            lost_zones=frozenset({A}),
        ),
        case(
            "minValues",
            [
                pool("default", requirement(labels.FAMILY, "m5", "m6i", minValues=2)),
                app(nodeSelector={labels.FAMILY: "m5"}),
            ],
            WRONG,
            f"leaves 1 of {labels.FAMILY} (m5)",
        ),
        case(
            "no capacity",
            [pool(), app(nodeSelector={ZONE: C})],
            Cause.NO_CAPACITY,
            "no capacity",
            C,
            types=catalog(exhausted=lambda _, offering: offering.zone == C),
        ),
        case(
            "limit",
            [pool(limits={"cpu": 4}), app(replicas=2, cpu="3")],
            Cause.LIMIT_REACHED,
            "cpu limit of 4 (4 in use",
        ),
        case(
            "port",
            [pool(), app("agent", kind="DaemonSet", port=80), app(port=80)],
            CONFLICT,
            "port 80/TCP",
            "DaemonSet",
        ),
        case(
            "anti-affinity", [pool(), app(replicas=4, **apart(ZONE, "web"))], CONFLICT, "anti-affinity", ZONE
        ),
        case(
            "affinity to nothing",
            [pool(), app(**near(HOST, "db"))],
            CONFLICT,
            "no running or placed pod matches in namespace default",
        ),
        case(
            "skew",
            [pool("default", requirement(ZONE, A)), node(zone=B, cpu="0"), app(replicas=2, **spread())],
            CONFLICT,
            f"0 in {B}, 1 in {A}",
        ),
        case(
            "minDomains", [pool(), app(replicas=4, **spread(minDomains=4))], CONFLICT, "minDomains asks for 4"
        ),
        case(
            "gate",
            [pool(), app(schedulingGates=[{"name": "example.com/wait"}])],
            Cause.BLOCKED,
            "scheduling gates",
        ),
    ],
)
def test_a_reason_names_the_rule_and_what_would_work(objects, fields, cause, words):
    (refused,) = planned(*objects, **fields).unschedulable
    assert [word for word in words if word not in refused.reason] == [], refused.reason
    assert refused.cause is cause


def test_a_pool_that_is_not_ready_gives_its_own_reason():
    problem = problem_of([pool(), app()])
    broken = replace(problem.pools[0], not_ready="class `default` selects no subnet")
    (refused,) = solve(replace(problem, pools=(broken,))).unschedulable
    assert refused.reason == "pool `default`: class `default` selects no subnet"


def test_types_that_a_class_cannot_launch_are_explained():
    types = tuple(
        replace(instance_type, unsuitable="it has no Nitro Enclaves")
        for instance_type in catalog(("m5.large",))
    )
    (refused,) = solve(problem_of([pool(), app()], types)).unschedulable
    assert "m5.large: it has no Nitro Enclaves" in refused.reason


def test_equal_pods_have_one_reason():
    plan = planned(pool(), app(replicas=3, cpu="99"))
    assert len(plan.unschedulable) == 3
    assert len({refused.reason for refused in plan.unschedulable}) == 1

"""Many pools, many teams and wide pools."""

import random
from collections import Counter

import pytest

from benchmarks.workloads import workload
from tenon.model import labels
from tenon.scheduler.compiled import CompiledProblem, Progress
from tenon.scheduler.problem import Options
from tenon.scheduler.solve import solve
from tests.scheduler.clusters import HOST, IMPORTANT, ZONE, apart, app, homes, node, planned, pool, spread
from tests.support.manifests import requirement
from tests.support.problems import TYPES, catalog, problem_of

TEAM = "example.com/team"
PLACEMENTS = pytest.mark.parametrize(
    "options", [Options(), Options(free_placement=True)], ids=["exact", "free"]
)


def ladder(count, *requirements, cores=16):
    return [pool(f"p{n}", *requirements, weight=100 - n, limits={"cpu": cores}) for n in range(count)]


def cores_by_pool(plan):
    found = Counter()
    for new in plan.nodes:
        found[new.node_pool] += int(new.labels[labels.INSTANCE_CPU])
    return found


@PLACEMENTS
@pytest.mark.parametrize("more", [(), (requirement(labels.FAMILY, operator="Exists", minValues=2),)])
def test_weighted_pools_fill_in_order(options, more):
    pods = app(replicas=60, **spread()), app("db", 12, cpu="2", memory="4Gi", **apart(HOST, "db"))
    plan = planned(*ladder(10, *more), *pods, options=options)
    used = cores_by_pool(plan)
    assert (plan.unschedulable, sorted(homes(plan, ZONE, "web").values())) == ((), [20, 20, 20])
    assert [used[f"p{n}"] for n in (0, 1, 2, 8, 9)] == [16, 16, 16, 0, 0]


def test_pods_that_only_one_of_many_pools_suits_get_it():
    plan = planned(*ladder(8), app(replicas=150), app("tied", 20, nodeSelector={labels.NODE_POOL: "p1"}))
    assert (plan.unschedulable, homes(plan, labels.NODE_POOL, "tied")) == ((), {"p1": 20})


def test_higher_priorities_run_when_all_of_many_pools_are_full():
    plan = planned(
        *ladder(6, cores=8), IMPORTANT, app(replicas=100), app("vital", 40, priorityClassName="high")
    )
    assert {pod.rpartition("-")[0] for pod, _, _ in plan.unschedulable} == {"default/web"}
    assert set(cores_by_pool(plan).values()) == {8}


def teams(count, dice):
    return [
        app(f"t{n}", dice.randint(1, 20), cpu=dice.choice(("100m", "900m")), nodeSelector={TEAM: f"team-{n}"})
        for n in range(count)
    ]


@PLACEMENTS
@pytest.mark.parametrize("seed", range(4))
def test_each_of_many_teams_gets_nodes_with_its_own_label(options, seed):
    dice = random.Random(seed)
    open_to = (
        requirement(TEAM, *(f"team-{n}" for n in range(39)))
        if seed % 2
        else requirement(TEAM, operator="Exists")
    )
    avoiding = {"nodeSelectorTerms": [{"matchExpressions": [requirement(TEAM, "team-30", operator="NotIn")]}]}
    others = (
        node(own={TEAM: "team-20"}),
        app("plain", 30, cpu="300m", **spread(selected="plain")),
        app(
            "shy",
            3,
            cpu="2",
            affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": avoiding}},
        ),
        app("agent", kind="DaemonSet", nodeSelector={TEAM: "team-31"}),
    )
    plan = planned(pool("default", open_to), *teams(40, dice), *others, options=options)
    assert {pod.rpartition("-")[0] for pod, _, _ in plan.unschedulable} == (
        {"default/t39"} if seed % 2 else set()
    )
    for new in plan.nodes:
        assert [r.values for r in new.requirements if r.key == TEAM] == [(new.labels[TEAM],)]


def test_teams_do_not_multiply_the_offers():
    def offers(count):
        problem = problem_of(
            [pool("default", requirement(TEAM, operator="Exists")), *teams(count, random.Random(0))]
        )
        return len(CompiledProblem(problem, Progress(None, 0)).offer_table.offers)

    assert offers(300) == offers(30)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_burstable_types_never_make_a_plan_dearer(seed):
    tiny = [f"t3a.{size}" for size in ("micro", "small", "medium", "large", "2xlarge")]
    objects = workload("services", 200, seed)
    del objects[1]["spec"]["template"]["spec"]["requirements"][2:]
    wide, subset = (solve(problem_of(objects, catalog(names))) for names in ([*TYPES, *tiny], TYPES))
    assert wide.price_per_hour <= 1.01 * subset.price_per_hour

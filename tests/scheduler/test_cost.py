import math
import random
from dataclasses import replace
from itertools import product

import pytest

from benchmarks.plan_cost import first_fit_cost, plain_bound
from benchmarks.workloads import workload
from tenon.model import labels
from tenon.model.instances import Claim
from tenon.model.requirements import all_match
from tenon.scheduler.solve import solve
from tests.scheduler.clusters import HOST, ZONE, A, B, apart, app, node, planned, pool
from tests.support.cloud import World
from tests.support.manifests import requirement
from tests.support.oracle_model import existing_hosts, new_host, refusal
from tests.support.oracle_plans import plan_faults
from tests.support.problems import SIZES, catalog, problem_of

WIDE = [
    f"{family}.{size}"
    for family in ("c6i", "m6i", "r6i")
    for size in (*SIZES, "8xlarge", "16xlarge", "32xlarge")
]


@pytest.mark.parametrize("kind", ["services", "unique"])
@pytest.mark.parametrize(("pods", "most"), [(100, 1.05), (1000, 1.02), (3000, 1.02)])
def test_plans_cost_little_more_than_the_bound(kind, pods, most):
    problem = problem_of(workload(kind, pods), catalog(WIDE))
    plan, bound = solve(problem), plain_bound(problem)
    assert not plan.unschedulable
    assert bound * (1 - 1e-6) <= plan.lower_bound <= plan.price_per_hour <= most * bound


@pytest.mark.parametrize("pods", [20, 100, 400])
def test_pods_under_rules_cost_no_more_than_first_fit(pods):
    problem = problem_of(workload("diverse", pods), catalog(WIDE))
    plan = solve(problem)
    assert (plan_faults(problem, plan), plan.unschedulable) == ([], ())
    assert plan.price_per_hour <= first_fit_cost(problem)


def tiny_cluster(rng):
    def rules(name):
        return rng.choice(
            (
                {},
                {},
                {"port": 80},
                apart(HOST, name),
                {"nodeSelector": {ZONE: B}},
                {"nodeSelector": {labels.SIZE: "xlarge"}},
            )
        )

    def size():
        return rng.choice(("200m", "900m", "1800m", "3", "40")), rng.choice(("100Mi", "3Gi", "9Gi"))

    return [
        pool("default", requirement(ZONE, A, B), **rng.choice(({}, {}, {"limits": {"cpu": 6}}))),
        *(node(f"old{i}", rng.choice((A, B)), rng.choice("124")) for i in range(rng.randrange(3))),
        *(app("agent", kind="DaemonSet", cpu="200m") for _ in range(rng.randrange(2))),
        *(app(name, rng.randint(1, 2), *size(), **rules(name)) for name in ("a", "b", "c")),
    ]


def optimum(problem, pods):
    """Try every way to share the pods out among the existing nodes and any new ones."""
    (source,) = problem.pools
    offers = [
        (offering.price_per_hour, instance_type.labels | offering.labels, instance_type.allocatable)
        for instance_type in source.instance_types
        for offering in instance_type.offerings
        if all_match(source.pool.requirements, instance_type.labels | offering.labels)
    ]

    def takes(host, subset):
        for pod in (pod for index, pod in enumerate(pods) if subset >> index & 1):
            if refusal(problem, pod, host, [host]):
                return False
            host.pods.append(pod)
        return True

    subsets = range(1 << len(pods))
    one_node = [
        min(
            (price for price, own, room in offers if takes(new_host(problem, "new", own, room, ()), subset)),
            default=math.inf,
        )
        for subset in subsets
    ]
    best = [0.0]
    for subset in subsets[1:]:
        best.append(
            min(
                one_node[part] + best[subset ^ part]
                for part in subsets[1 : subset + 1]
                if part & subset == part
            )
        )
    for index in range(len(problem.nodes)):
        parts = [part for part in subsets if takes(existing_hosts(problem)[index], part)]
        best = [min(best[subset & ~part] for part in parts) for subset in subsets]
    return best[-1]


def test_the_bound_never_exceeds_the_true_optimum():
    types = catalog(["".join(name) for name in product(("c6i.", "r6i."), ("large", "xlarge", "2xlarge"))])
    seen = set()
    for seed in range(120):
        problem = problem_of(tiny_cluster(random.Random(seed)), types)
        plan, templates = solve(problem), dict(problem.pending)
        best = optimum(problem, [templates[pod] for pod, _ in plan.placements])
        assert plan.lower_bound <= best <= plan.price_per_hour + 1e-9, f"seed {seed}"
        if plan.lower_bound:
            seen.add((bool(problem.nodes), bool(plan.unschedulable)))
    assert len(seen) == 4, (
        "the seeds must give a bound with and without existing nodes and unschedulable pods"
    )


def test_the_bound_knows_that_pods_which_repel_each_other_need_a_node_each():
    plan = planned(pool(), app(replicas=10, cpu="10m", **apart(HOST, "web")))
    assert plan.lower_bound == pytest.approx(plan.price_per_hour)


def test_free_types_do_not_upset_the_packer():
    free = [
        replace(t, offerings=tuple(replace(o, price_per_hour=0.0) for o in t.offerings)) for t in catalog()
    ]
    plan = planned(pool(), app(replicas=50), types=tuple(free))
    assert (len(plan.placements), plan.price_per_hour, plan.lower_bound) == (50, 0, 0)


def test_alternatives_are_the_other_types_that_would_do_cheapest_first():
    (only,) = planned(pool("default", requirement(labels.SIZE, "large", "xlarge")), app(memory="10Gi")).nodes
    names, prices = zip(*only.alternatives, strict=True)
    assert {only.instance_type, *names} == {"r6i.large", "r6i.xlarge", "m5.xlarge", "m6i.xlarge", "g5.xlarge"}
    assert [only.price_per_hour, *prices] == sorted([only.price_per_hour, *prices])
    assert only.requirements[0].values == (only.instance_type, *names)


def test_alternatives_stay_within_the_pool_limits():
    (only,) = planned(pool(limits={"cpu": 2}), app()).nodes
    assert {name.partition(".")[2] for name, _ in only.alternatives} == {"large"}


def test_the_bound_knows_which_types_a_pod_is_too_large_for():
    types = catalog(("c6i.large", "r6i.xlarge"))
    plan = planned(pool(), app("big", 4, cpu="3900m"), app("small", cpu="10m"), types=types)
    assert plan.lower_bound == pytest.approx(plan.price_per_hour, rel=0.01)


def test_create_accepts_the_requirements_of_a_planned_node():
    wanted = (
        requirement(labels.CAPACITY_TYPE, "spot"),
        requirement(labels.FAMILY, operator="Exists", minValues=3),
    )
    diverse = pool("default", *wanted, requirement("example.com/rack", "1", "2"))
    daemon = app("plugin", kind="DaemonSet", more={"example.com/device": "1"})
    cloud = World(diverse)
    types = cloud.cloud.view(cloud.manifests.classes["default"], ()).types
    (only,) = planned(diverse, daemon, app(nodeSelector={"example.com/rack": "2"}), types=types).nodes

    claim = Claim(only.name, only.node_pool, only.requirements, only.resources)
    (instance,) = cloud.cloud.create(claim, cloud.manifests).instances
    assert (instance.zone, instance.capacity_type) == (only.zone, "spot")
    assert instance.labels["example.com/rack"] == "2"
    assert len(cloud.offered_types()) >= 3
    assert cloud.offered_types() <= {only.instance_type, *(name for name, _ in only.alternatives)}


@pytest.mark.parametrize(
    "varied",
    [
        pytest.param(requirement(ZONE, A, B, minValues=2), id="zone"),
        pytest.param(requirement(labels.CAPACITY_TYPE, "spot", "on-demand", minValues=2), id="capacity type"),
        pytest.param(requirement("example.com/rack", "1", "2", minValues=2), id="custom label"),
    ],
)
def test_create_accepts_a_node_whose_pool_asks_for_a_choice_of_place(varied):
    cloud = World(pool("default", varied))
    types = cloud.cloud.view(cloud.manifests.classes["default"], ()).types
    (only,) = solve(problem_of([pool("default", varied), app()], types)).nodes
    claim = Claim(only.name, only.node_pool, only.requirements, only.resources)
    (instance,) = cloud.cloud.create(claim, cloud.manifests).instances
    assert all_match(only.requirements, instance.labels)

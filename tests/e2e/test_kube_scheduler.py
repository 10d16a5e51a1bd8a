"""The real kube-scheduler judges plans. `python -m benchmarks.plan_oracle` runs many more."""

from dataclasses import replace

import pytest

from benchmarks.workloads import workload
from tenon.scheduler.plan import Cause, Placement, Unschedulable
from tenon.scheduler.solve import solve
from tests.scheduler.clusters import app, node, pool, spread
from tests.support.oracle import running_oracle
from tests.support.problems import problem_of
from tests.support.random_clusters import random_cluster


@pytest.fixture(scope="module")
def oracle():
    with running_oracle() as running:
        yield running


def test_kube_scheduler_accepts_the_plans_for_random_clusters(oracle):
    for seed in range(40):
        objects, problem = random_cluster(seed)
        assert oracle.faults(objects, solve(problem)) == [], f"seed {seed}"


def test_kube_scheduler_accepts_a_tightly_packed_plan(oracle):
    objects = workload("diverse", 200)
    plan = solve(problem_of(objects))
    assert len(plan.placements) == 200
    assert oracle.faults(objects, plan) == []


def test_the_oracle_notices_a_bad_plan(oracle):
    objects = [pool(), node(), app(replicas=2, **spread())]
    plan = solve(problem_of(objects))
    assert oracle.faults(objects, plan) == []

    huddled = replace(plan, placements=tuple(Placement(pod, "old") for pod, _ in plan.placements))
    (fault,) = oracle.faults(objects, huddled)
    assert fault.startswith("default/web-1 is refused on old")

    refused = Unschedulable("default/web-1", "", Cause.CONFLICT)
    shy = replace(plan, placements=plan.placements[:1], unschedulable=(refused,))
    assert oracle.faults(objects, shy) == [
        "default/web-1 is called unschedulable, but could bind to default-1"
    ]

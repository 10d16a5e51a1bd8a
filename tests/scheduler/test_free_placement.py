"""Free placement, judged by a plain model of the scores that shares nothing with the planner's."""

import math
import random
from collections import Counter
from dataclasses import replace

import pytest

from benchmarks.workloads import workload
from tenon.model import labels
from tenon.scheduler.problem import Options
from tenon.scheduler.solve import solve
from tests.scheduler.clusters import HOST, ZONE, A, B, C, apart, app, homes, node, planned, pool, spread
from tests.support.manifests import class_manifest, requirement
from tests.support.oracle_plans import alternative_faults, plan_faults
from tests.support.problems import catalog, problem_of

FREE = Options(free_placement=True)
SIZES = ("large", "2xlarge", "4xlarge", "8xlarge", "16xlarge", "24xlarge")
WIDE = [f"{family}.{size}" for family in ("c6i", "m6i", "r6i") for size in SIZES]


def left_pending(problem, plan, seed):
    """How many pods find no node. It knows resources, their two scores and the default spread by host."""
    dice, replicas = random.Random(seed), Counter()
    free = {
        new.name: {name: new.allocatable[name] - new.daemons[name] for name in ("cpu", "memory", "pods")}
        for new in plan.nodes
    }
    pods, pending = [template for _, template in problem.pending], 0
    dice.shuffle(pods)
    for pod in pods:
        asked = {"pods": 1, **pod.requests}
        fitting = [new for new in plan.nodes if all(free[new.name][name] >= asked[name] for name in asked)]
        if not fitting:
            pending += 1
            continue
        crowd = {new.name: replicas[pod.labels, new.name] * math.log(len(fitting) + 2) + 6 for new in fitting}

        def score(new, asked=asked, crowd=crowd):
            cpu, memory = ((free[new.name][n] - asked[n]) / new.allocatable[n] for n in ("cpu", "memory"))
            spread_score = 200 * (1 - crowd[new.name] / max(crowd.values()))
            return int(50 * (cpu + memory)) + int(100 - 50 * abs(cpu - memory)) + spread_score + dice.random()

        chosen = max(fitting, key=score).name
        replicas[pod.labels, chosen] += pod.is_spread_by_default
        free[chosen] = {name: amount - asked[name] for name, amount in free[chosen].items()}
    return pending


@pytest.mark.parametrize(("kind", "seed"), [("services", 1), ("services", 4)])
def test_the_nodes_hold_pods_that_the_tightest_packing_leaves_pending(kind, seed):
    problem = problem_of(workload(kind, 600, seed), catalog(WIDE))
    exact, free = solve(problem), solve(replace(problem, options=FREE))
    assert plan_faults(problem, free) == []
    assert max(left_pending(problem, free, order) for order in range(3)) <= 6
    assert min(left_pending(problem, exact, order) for order in range(3)) > 6
    assert exact.price_per_hour < free.price_per_hour < 1.17 * exact.price_per_hour


def test_a_plan_that_is_tried_on_a_sample_holds_too():
    problem = problem_of(workload("services", 2500), catalog(WIDE), options=FREE)
    plan = solve(problem)
    assert (len(plan.placements), plan.warnings) == (2500, ())
    assert left_pending(problem, plan, 0) <= 25
    assert plan.price_per_hour < 1.15 * plan.lower_bound


def test_pods_with_rules_keep_them_on_the_new_nodes():
    problem = problem_of(workload("diverse", 200), options=FREE)
    plan = solve(problem)
    assert [*plan_faults(problem, plan), *alternative_faults(problem, plan), *plan.unschedulable] == []
    assert plan.nodes != solve(replace(problem, options=Options())).nodes


def test_a_packing_that_holds_as_it_is_stays():
    objects = pool(), app(replicas=7), app("db", 3, **apart(HOST, "db"))
    assert planned(*objects, options=FREE) == planned(*objects)


def test_smaller_nodes_win_a_near_tie_down_to_32_cores():
    objects = pool(), app(replicas=186, cpu="1", memory="3Gi")

    def cores(**fields):
        plan = planned(*objects, types=catalog(WIDE), **fields)
        return max(int(new.labels[labels.INSTANCE_CPU]) for new in plan.nodes), plan.price_per_hour

    (largest, exact), (smaller, free) = cores(), cores(options=FREE)
    assert (largest > 32, smaller) == (True, 32)
    assert free <= 1.01 * exact


def test_no_smaller_type_stands_in_for_a_node_whose_room_is_needed():
    types = {each.name: each.allocatable for each in catalog(WIDE)}
    plan = solve(problem_of(workload("services", 300), catalog(WIDE), options=FREE))
    others = [(new, types[other.instance_type]) for new in plan.nodes for other in new.alternatives]
    assert others
    assert all(
        room[name] >= 0.96 * new.allocatable[name] for new, room in others for name in ("cpu", "memory")
    )


def test_limits_hold_and_the_risk_that_they_leave_is_told():
    objects = workload("services", 400)
    exact = solve(problem_of(objects, catalog(WIDE)))
    cores = sum(int(new.labels[labels.INSTANCE_CPU]) for new in exact.nodes)
    objects[1]["spec"]["limits"] = {
        "cpu": cores,
        "memory": f"{sum(int(n.labels[labels.INSTANCE_MEMORY]) for n in exact.nodes)}Mi",
    }
    plan = planned(*objects, types=catalog(WIDE), options=FREE)
    assert len(plan.placements) == len(planned(*objects, types=catalog(WIDE)).placements)
    assert any("kube-scheduler may keep about" in warning for warning in plan.warnings)


def test_existing_nodes_that_only_an_exact_packing_fits_get_company():
    old = [node(f"old-{number}") for number in range(10)]
    objects = pool(), *old, app("large", 10, cpu="3"), app("small", 40, cpu="250m")
    assert planned(*objects).nodes == ()
    assert planned(*objects, options=FREE).nodes


def zones_asked(plan):
    return sorted(next((r.values for r in new.requirements if r.key == ZONE), ()) for new in plan.nodes)


def test_a_nodes_zone_is_open_unless_something_pins_it():
    assert zones_asked(planned(pool(), app())) == [()]
    assert zones_asked(planned(pool(), app(nodeSelector={ZONE: B}))) == [(B,)]
    either = {"nodeSelectorTerms": [{"matchExpressions": [requirement(ZONE, B, C)]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": either}}
    assert zones_asked(planned(pool(), app(affinity=affinity))) == [(B, C)]
    assert zones_asked(planned(pool(), app(), lost_zones=frozenset({A}))) == [(B, C)]


def test_a_spread_pins_only_the_nodes_of_its_pods():
    other = app("other", nodeSelector={labels.FAMILY: "r6i"}, **apart(HOST, "web"))
    assert zones_asked(planned(pool(), app(replicas=3, **spread()), other)) == [(), (A,), (B,), (C,)]


def test_dear_root_volumes_make_for_fewer_nodes_and_stay_out_of_the_price():
    def plan(size):
        volume = {"deviceName": "/dev/xvda", "ebs": {"volumeSize": size, "volumeType": "gp3", "iops": 4000}}
        sizes = pool("default", requirement(labels.FAMILY, "m5"))
        return planned(sizes, class_manifest(blockDeviceMappings=[volume]), app(replicas=5, cpu="1800m"))

    cheap, dear = plan("20Gi"), plan("4000Gi")
    assert (len(cheap.nodes), homes(dear)) == (2, {"default-1": 5})
    assert dear.nodes[0].volume_price_per_hour == pytest.approx((4000 * 0.08 + 1000 * 0.005) / 730)
    assert dear.price_per_hour == catalog(["m5.4xlarge"])[0].offerings[0].price_per_hour
    assert dear.lower_bound == pytest.approx(cheap.lower_bound)


def test_a_nominated_pod_keeps_its_node_when_the_others_are_bought_again():
    spec = app(cpu="3")["spec"]["template"]["spec"]
    nominated = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "vip"}, "spec": spec}
    objects = *workload("services", 300), node(), nominated | {"status": {"nominatedNodeName": "old"}}
    plan = solve(problem_of(objects, catalog(WIDE), options=FREE))
    assert plan.nodes != solve(problem_of(objects, catalog(WIDE))).nodes
    assert dict(plan.placements)["default/vip"] == "old"

"""Savings and plans on the true bill."""

import random
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from tenon.model import labels
from tenon.model.commitments.kinds import Reservation, SavingsPlan
from tenon.scheduler.billing.advice import Circumstances, advise
from tenon.scheduler.billing.bill import bill_of, true_price
from tenon.scheduler.billing.marginal import solve_at_the_margin
from tenon.scheduler.billing.nodes import PriceList
from tenon.scheduler.expansion.choice import choose
from tests.scheduler.clusters import HOST, A, B, apart, app, pool
from tests.scheduler.test_expansion import option, pods
from tests.support.manifests import requirement
from tests.support.occupancy import occupancy_of, running_node, running_pods, step_faults
from tests.support.oracle_objects import pod_from
from tests.support.problems import catalog, instance_type, problem_of

EITHER = pool("default", requirement(labels.CAPACITY_TYPE, "spot", "on-demand"))
PRICE = instance_type("m5.xlarge").offerings[0].price_per_hour
FULL = app(cpu="3", memory="12Gi")


def reserved(count, zone=""):
    return Reservation("reserved", "m5.xlarge", count, 0.6 * PRICE * count, zone)


def advice_for(commitments, *objects):
    occupancy = occupancy_of(objects)
    prices = PriceList(occupancy.problem.pools, catalog(), commitments)
    advice = advise(occupancy, Circumstances(prices, {}, {}, datetime.now(UTC), 0.05))
    before, after = (true_price(nodes, commitments) for nodes in (advice.before, advice.after))
    assert before - sum(step.saving_per_hour for step in advice.steps) == pytest.approx(after)
    assert advice.lower_bound <= after + 1e-9
    bill = bill_of(advice.after, commitments)
    for lines in (bill.by_pool, bill.by_capacity_type):
        assert sum(line.per_hour for line in lines.values()) == pytest.approx(after)
    requested = sum(line.per_hour for line in bill.by_namespace.values())
    assert requested + bill.total.idle_per_hour == pytest.approx(after)
    return advice


def test_a_covered_node_neither_goes_nor_moves_to_spot():
    cluster = (EITHER, running_node("busy"), running_node("empty"), *running_pods(FULL, "busy"))
    assert advice_for((), *cluster).steps
    assert advice_for((reserved(2),), *cluster).steps == ()


def test_only_the_nodes_beyond_a_commitment_go():
    advice = advice_for((reserved(1),), EITHER, *(running_node(name) for name in "abc"))
    assert len(advice.after) == 1
    assert sum(step.saving_per_hour for step in advice.steps) == pytest.approx(2 * PRICE)


def test_uncovered_load_moves_onto_an_unused_reservation_and_its_launch_has_no_choice():
    node = running_node("spot", capacity_type="spot")
    advice = advice_for((reserved(1, B),), EITHER, node, *running_pods(FULL, "spot"))
    ((_, (new,), saving, _),) = advice.steps
    assert (new.instance_type, new.zone, new.capacity_type) == ("m5.xlarge", B, "on-demand")
    assert saving == pytest.approx(advice.before[0].price_per_hour)
    allowed = {own.key: own.values for own in new.requirements}
    assert (allowed[labels.INSTANCE_TYPE], allowed[labels.ZONE]) == (("m5.xlarge",), (B,))


def test_pending_pods_get_the_unused_reservation_for_nothing():
    (step,) = advice_for((reserved(1),), EITHER, pod_from(FULL, "pending")).steps
    assert ([node.instance_type for node in step.add], step.saving_per_hour) == (["m5.xlarge"], 0)


@pytest.mark.parametrize("seed", range(6))
def test_any_steps_hold_and_save_on_the_true_bill(seed):
    rng = random.Random(seed)
    plans = [SavingsPlan("all", rng.random() / 2, 0.25), SavingsPlan("m5", 0.2, 0.4, family="m5")]
    commitments = tuple(rng.sample([*plans, reserved(2), reserved(1, A)], 2))
    kinds, bought = ("m5.xlarge", "r6i.xlarge"), ("on-demand", "on-demand", "spot")
    nodes = [running_node(name, rng.choice(kinds), capacity_type=rng.choice(bought)) for name in "abcde"]
    objects = (EITHER, *nodes, *running_pods(app(cpu="1500m", memory="2Gi"), *rng.sample("aabbccddee", 6)))
    steps = advice_for(commitments, *objects).steps
    assert all(step.saving_per_hour > 0 for step in steps)
    assert list(step_faults(occupancy_of(objects), steps)) == []


@pytest.mark.parametrize(("running", "free"), [(0, 2), (1, 1), (2, 0)])
def test_a_plan_takes_the_room_that_existing_nodes_leave(running, free):
    nodes = [running_node(f"n{n}") | {"spec": {"unschedulable": True}} for n in range(running)]
    problem = problem_of([EITHER, *nodes, app(replicas=4, cpu="3", memory="12Gi", **apart(HOST, "web"))])
    pools = tuple(replace(own, commitments=(reserved(2),)) for own in problem.pools)
    plan = solve_at_the_margin(replace(problem, pools=pools))
    found = Counter((node.capacity_type, node.price_per_hour > 0) for node in plan.nodes)
    assert found == +Counter({("on-demand", False): free, ("spot", True): 4 - free})
    assert plan.lower_bound <= plan.price_per_hour


@pytest.mark.parametrize(
    ("paid_for", "weight", "may_trim", "chosen"),
    [
        pytest.param(9, 0, True, ("reserved", 4), id="room for all beats spot"),
        pytest.param(1, 0, True, ("reserved", 1), id="only as far as the room goes"),
        pytest.param(1, 0, False, ("spot", 4), id="untrimmed, a little room loses"),
        pytest.param(3, 0, False, ("reserved", 4), id="untrimmed, much room wins"),
        pytest.param(9, 1, True, ("spot", 4), id="weight comes first"),
    ],
)
def test_the_expander_grows_what_is_paid_for(paid_for, weight, may_trim, chosen):
    spot = option("spot", 4, range(4), 4, 16, capacity_type="spot", weight=weight)
    options = [replace(spot, price_per_hour=0.07), option("reserved", 4, range(4), 4, 16, paid_for=paid_for)]
    best, count = choose(options, pods(4, 3, 12), may_trim)
    assert (best.group_id, count) == chosen

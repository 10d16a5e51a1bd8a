"""Requests wait their turn under EC2's token buckets. Time is the test's own."""

import threading

import pytest

from tenon.model import deadlines
from tenon.model.clock import Clock
from tenon.model.errors import Cancelled
from tenon.provider.aws.pacing import Pacer
from tests.provider.launch.test_once import SMALL
from tests.support.clock import FakeClock
from tests.support.cloud import World
from tests.support.programs import eventually


@pytest.mark.parametrize(("burst", "per_second", "most_throttled"), [
    pytest.param(50, 5, 6, id="EC2's documented bucket"),
    pytest.param(10, 2, 100, id="one that other callers share"),
    pytest.param(200, 50, 6, id="a raised one"),
])  # fmt: skip
def test_a_burst_of_launches_all_succeed_at_about_the_limits_rate(burst, per_second, most_throttled):
    world = World(clock=FakeClock())
    world.aws.faults.limit_rate("ec2:CreateFleet", burst=burst, per_second=per_second)
    for number in range(200):
        world.launch(f"n{number}", SMALL)
    assert len(world.running()) == 200
    assert world.aws.calls["ec2:CreateFleet"] - 200 <= most_throttled
    assert world.clock.monotonic() <= 1.2 * (200 - burst) / per_second + 5


def test_a_termination_does_not_wait_behind_launches():
    world = World(clock=FakeClock())
    world.aws.faults.limit_rate()
    instances = [world.launch(f"n{number}", SMALL) for number in range(70)]
    before = world.clock.monotonic()
    for instance in instances:
        world.cloud.delete(instance.provider_id)
    assert (before > 0, world.clock.monotonic(), world.running()) == (True, before, [])


def test_a_caller_who_leaves_the_line_holds_up_no_other():
    class HeldClock(Clock):
        def sleep(self, seconds):
            released.wait()

    released, order = threading.Event(), []
    pacer = Pacer(HeldClock(), 1, 1000)
    pacer._tokens = -1000

    def call(name):
        def check():
            if name == "leaving" and len(pacer._line) == 4:
                raise Cancelled("left")

        try:
            with deadlines.enforced_by(check):
                pacer.wait()
            order.append(name)
        except Cancelled:
            released.set()

    callers = [threading.Thread(target=call, args=[name]) for name in ("first", "leaving", "second", "third")]
    for place, caller in enumerate(callers[:3], 1):
        caller.start()
        eventually(lambda place=place: len(pacer._line) == place)
    callers[3].start()
    for caller in callers:
        caller.join()
    assert sorted(order) == ["first", "second", "third"]
    assert not pacer._line

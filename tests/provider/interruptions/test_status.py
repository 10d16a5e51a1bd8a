"""Status checks and scheduled events, from EC2's listing to the ledger."""

from datetime import timedelta
from email.utils import format_datetime

import pytest
from structlog.testing import capture_logs

from tenon.model.errors import Unavailable
from tenon.provider import shown_id
from tenon.sandbox import aws
from tests.provider.interruptions.bodies import health
from tests.support.clock import FakeClock
from tests.support.cloud import World

FAILED, SCHEDULED, ACTION = "status-check-failed", "scheduled-change", "ec2:DescribeInstanceStatus"


class Polled(World):
    def __init__(self, count=1):
        super().__init__(families=("m5",), clock=FakeClock())
        self.ids = [instance.id for instance in self.create(count=count).instances]
        self.id = self.ids[0]

    def restart(self):
        super().restart()
        self.ledger, self.checks = self.cloud.ledger, self.cloud.status_checks(20)
        self.queue, self.told = self.cloud.open_queue("sandbox"), []
        self.ledger.subscribe(self.told.extend)

    def pending(self):
        return [shown_id(found.notice.id) for found in self.ledger.pending()]

    def poll(self):
        self.checks.poll()
        self.cloud.saver.save(0)
        return self.pending()

    def receive(self):
        self.queue.receive(0)
        self.cloud.saver.save(0)
        return self.pending()

    def ack(self, ids):
        self.ledger.acknowledge(ids)
        assert not self.ledger.wait_until_recorded(ids, 0)
        self.cloud.saver.save(0)
        assert self.ledger.wait_until_recorded(ids, 0)


def test_a_failed_check_keeps_its_id_and_its_acknowledgement_until_it_recovers():
    world = Polled()
    world.aws.interrupt(FAILED, world.id)
    ids = [f"{world.id}:{FAILED}"]
    assert world.poll() == world.poll() == ids
    assert len(world.told) == 1
    world.restart()
    assert world.poll() == ids
    world.ack(ids)
    world.clock.advance(3600)
    world.restart()
    assert world.poll() == []
    world.aws.recover(world.id)
    world.poll()
    world.aws.interrupt(FAILED, world.id)
    assert world.poll() == ids
    world.ack(ids)
    world.aws.recover(world.id)
    world.poll()
    world.restart()
    world.aws.interrupt(FAILED, world.id)
    assert world.poll() == ids
    world.aws.recover(world.id)
    assert world.poll() == []


def test_a_check_counts_after_two_minutes(monkeypatch):
    monkeypatch.setattr(aws, "_IMPAIRED_FOR", timedelta())
    world = Polled()
    world.aws.interrupt(FAILED, world.id)
    world.clock.advance(119)
    assert world.poll() == []
    world.clock.advance(1)
    assert len(world.poll()) == 1


@pytest.mark.parametrize("acks_between", [False, True])
@pytest.mark.parametrize("order", [("poll", "receive"), ("receive", "poll")])
def test_an_event_that_health_also_reports_is_one_interruption(order, acks_between):
    world = Polled()
    world.aws.interrupt(SCHEDULED, world.id)
    ids = getattr(world, order[0])()
    assert ids == [f"{world.id}:{SCHEDULED}:00000000:20300108T000000Z"]
    if acks_between:
        world.ack(ids)
    assert getattr(world, order[1])() == ([] if acks_between else ids)
    if not acks_between:
        world.ack(ids)
    world.queue.delete(0)
    assert (len(world.told), world.pending(), world.aws.queue_depth()) == (1, [], (0, 0))
    world.clock.advance(3600)
    world.restart()
    assert world.poll() == []
    assert world.ledger.summary(world.cloud.known(world.id)).scheduled_start


@pytest.mark.parametrize("acks", [False, True])
def test_an_event_that_ec2_cancels_stops_counting_even_if_health_never_says_so(acks):
    world = Polled()
    world.aws.interrupt(SCHEDULED, world.id)
    world.receive()
    ids = world.poll()
    if acks:
        world.ack(ids)
        world.restart()
    world.aws.recover(world.id)
    assert world.poll() == []
    world.restart()
    assert world.ledger.summary(world.cloud.known(world.id)).scheduled_start is None


def test_closing_one_of_two_events_with_one_start_leaves_the_other():
    world = Polled()
    start = world.clock.now() + timedelta(days=2)
    fields = {"startTime": format_datetime(start, usegmt=True)}
    world.aws.interrupt(SCHEDULED, world.id, start=start)
    world.aws.enqueue([health(world.id, time=world.clock.now().isoformat(), **fields)])
    (only,) = world.receive()
    world.clock.advance(5)
    world.aws.enqueue([health(world.id, time=world.clock.now().isoformat(), statusCode="closed", **fields)])
    assert world.receive() == [only]


@pytest.mark.parametrize(
    ("count", "failing", "is_held"), [(2, 2, False), (4, 3, True), (20, 4, False), (20, 5, True)]
)
def test_many_failures_at_once_are_held_back(count, failing, is_held):
    world = Polled(count)
    world.aws.interrupt_many(FAILED, world.ids[:failing])
    with capture_logs() as logs:
        world.poll()
        counts = len(world.poll()), len(world.ledger.held()), len(logs)
    assert counts == ((0, failing, 1) if is_held else (failing, 0, 0))
    world.aws.recover(world.id)
    assert (len(world.poll()), world.ledger.held()) == (failing - 1, [])


def test_a_wave_takes_back_what_was_reported_before_it():
    world = Polled(5)
    world.aws.interrupt(FAILED, world.id)
    assert len(world.poll()) == 1
    world.aws.interrupt_many(FAILED, world.ids)
    assert (world.poll(), len(world.ledger.held())) == ([], 5)


def test_a_poll_is_three_calls_and_skips_other_clusters_instances():
    world = Polled(8)
    for stranger in world.ids[1:]:
        world.ec2.create_tags(Resources=[stranger], Tags=[{"Key": "tenon:cluster", "Value": "other"}])
    world.restart()
    world.aws.interrupt_many(FAILED, world.ids)
    world.aws.calls.reset()
    assert world.poll() == [f"{world.id}:{FAILED}"]
    assert world.aws.calls.counts() == {ACTION: 3}
    assert all(call.params["Filters"] for call in world.aws.calls.recent())


def test_a_poll_that_fails_withdraws_nothing():
    world = Polled()
    world.aws.interrupt(FAILED, world.id)
    ids = world.poll()
    world.aws.faults.outage("ec2")
    with pytest.raises(Unavailable):
        world.poll()
    assert world.pending() == ids != []


def test_a_role_without_the_right_gets_one_warning_and_needs_no_restart():
    world = Polled()
    world.aws.faults.deny(ACTION)
    world.aws.interrupt(FAILED, world.id)
    with capture_logs() as logs:
        for _ in range(20):
            assert world.poll() == []
            world.clock.advance(30)
    assert [(line["log_level"], ACTION in line["event"]) for line in logs] == [("warning", True)]
    assert world.aws.calls[ACTION] == 2
    world.aws.faults.clear()
    assert len(world.poll()) == 1

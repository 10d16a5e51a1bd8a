"""A backlog drains, however long deletes have failed."""

import pytest

from tenon.model.errors import TenonError
from tests.support.clock import FakeClock
from tests.support.cloud import World

MESSAGES = 600


def test_each_message_is_deleted_once_and_by_its_latest_receipt():
    world = World(clock=FakeClock())
    poller = world.cloud.open_queue("sandbox")
    world.aws.enqueue(["junk"] * MESSAGES)
    world.aws.faults.fail("sqs:DeleteMessage*", "KmsThrottled")
    for _ in range(3):
        # Each time that they come back, the earlier receipts go stale.
        world.clock.advance(21)
        while world.aws.queue_depth().visible:
            poller.receive(0)
        with pytest.raises(TenonError):
            poller.delete(0)
    world.aws.faults.clear()
    for _ in range(MESSAGES // 10):
        poller.delete(0)
    assert world.aws.queue_depth() == (0, 0)

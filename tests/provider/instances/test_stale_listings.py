"""An old answer from EC2 undoes nothing that Tenon knows to be later."""

import pytest

from tenon.provider.instances.inventory import MISSING_GRACE_SECONDS
from tests.support.cloud import World


@pytest.fixture
def world():
    return World()


def page_of(world, instance):
    """What a listing says of the instance now, to be delivered later."""
    world.cloud.refresh_instances()
    return [world.cloud.inventory.record(instance.id)], world.clock.monotonic()


@pytest.mark.parametrize("is_later_request", [
    pytest.param(False, id="a page of an earlier listing"),
    pytest.param(True, id="a later request to a replica that is behind"),
])  # fmt: skip
def test_tenons_own_termination_is_not_reported_after_an_old_page(world, is_later_request):
    instance, poller = world.launch(), world.cloud.open_queue("sandbox")
    records, read_at = page_of(world, instance)
    world.cloud.delete(instance.provider_id)
    world.cloud.refresh_instances()
    world.cloud.inventory.add(records, world.clock.monotonic() if is_later_request else read_at)
    assert world.aws.queue_depth().visible
    poller.receive(0)
    assert world.cloud.known(instance.id).is_deleted
    assert poller.ledger.pending() == []


def test_an_old_page_brings_back_neither_an_old_state_nor_an_old_value(world):
    instance = world.launch()
    world.cloud.mark([instance.id], {"on-trial": "true"})
    records, read_at = page_of(world, instance)
    world.cloud.mark([instance.id], {"on-trial": "false"})
    world.aws.interrupt("state-change", instance.id, state="stopped")
    world.cloud.refresh_instances()
    world.cloud.inventory.add(records, read_at)
    known = world.cloud.known(instance.id)
    assert (known.state, known.marks["on-trial"]) == ("stopped", "false")


def test_an_earlier_leaders_mark_outlasts_a_page_without_it_but_not_its_removal(world):
    instance = world.launch()
    records, _ = page_of(world, instance)
    world.cloud.mark([instance.id], {"registered": "true"})
    world.restart()
    world.cloud.inventory.add(records, world.clock.monotonic())
    assert "registered" in world.cloud.known(instance.id).marks
    world.clock.advance(MISSING_GRACE_SECONDS + 1)
    world.cloud.inventory.add(records, world.clock.monotonic())
    assert "registered" not in world.cloud.known(instance.id).marks

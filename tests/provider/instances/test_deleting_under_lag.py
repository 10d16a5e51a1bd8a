"""Deletions that meet an instance which EC2 does not show yet."""

import pytest

from tenon.model.errors import NotFound, Unavailable
from tests.support.cloud import World


def test_an_instance_is_never_terminated_before_ec2_can_take_its_mark():
    """Without the mark, a restarted server reports its own termination as an interruption."""
    world = World()
    instance = world.launch()
    world.aws.faults.fail("ec2:CreateTags", "InvalidInstanceID.NotFound", count=1)
    with pytest.raises(Unavailable):
        world.cloud.delete(instance.provider_id)
    assert world.running()
    world.run_task("surplus-instances")
    assert (world.running(), world.truth(instance).tags["tenon:mark/deleted"]) == ([], "true")


def test_a_mark_that_is_denied_does_not_block_a_termination():
    world = World()
    instance = world.launch()
    world.aws.faults.deny("ec2:CreateTags")
    world.cloud.delete(instance.provider_id)
    assert world.running() == []


def test_a_deletion_that_found_nothing_after_a_restart_is_finished_without_a_listing():
    world = World()
    world.cloud.delete(world.launch("warms the template").provider_id)
    world.aws.faults.lag_reads(20)
    instance = world.launch()
    world.restart()
    with pytest.raises(NotFound):
        world.cloud.delete(instance.provider_id)
    world.clock.advance(20)
    world.run_task("surplus-instances")
    assert world.running() == []


def test_that_deletion_also_outlives_a_second_crash():
    world = World()
    kept = world.launch("warms the template")
    world.aws.faults.lag_reads(20)
    instance = world.launch()
    world.restart()
    with pytest.raises(NotFound):
        world.cloud.delete(instance.provider_id)
    assert world.aws.calls.recent("ec2:CreateTags")[-1].params["Tags"] == [
        {"Key": f"tenon:mark/deleted/{instance.id}", "Value": "true"}  # A stored format.
    ]
    world.clock.advance(20)
    world.restart()
    world.run_task("launch-templates")
    world.run_task("surplus-instances")
    assert [each.id for each in world.running()] == [kept.id]


def test_once_earlier_launches_have_settled_an_unknown_id_leaves_no_note():
    world = World()
    world.launch()
    world.run_task("surplus-instances")
    world.clock.advance(world.settings.settle_seconds)
    with pytest.raises(NotFound):
        world.cloud.delete("aws:///us-east-1a/i-0123456789abcdef0")
    assert world.aws.calls["ec2:CreateTags"] == 0

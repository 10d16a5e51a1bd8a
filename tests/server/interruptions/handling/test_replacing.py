"""Rebalances, and the replacements that are launched for them."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from tenon.model.errors import Unavailable
from tenon.model.quantity import Resources
from tenon.v1 import cloud_provider_pb2 as pb
from tests.server.autoscaler.client import Client
from tests.server.interruptions.world import (
    REBALANCE,
    SCHEDULED,
    SPOT,
    STARTING,
    Machine,
)
from tests.support.programs import eventually


def test_a_pool_may_ask_for_a_replacement_beside_the_drain(world):
    old = world.launch("eager")
    pod = old.run_pod(cpu="3")
    old.interrupt(SPOT)
    new = old.await_replacement()
    pod.await_eviction().exit()
    old.await_gone()
    assert int(new.instance.capacity["cpu"]) >= 4 and new.is_running and len(old.replacements()) == 1


def test_a_pool_may_ignore_a_rebalance_or_only_cordon(world):
    ignored, cordoned = world.launch("ignoring"), world.launch("cordoning", node=False)
    ignored.interrupt(REBALANCE)
    cordoned.interrupt(REBALANCE)
    eventually(lambda: "tenon:mark/acknowledged" in cordoned.truth.tags, "the acknowledgement")
    pod = cordoned.register().run_pod()
    cordoned.await_event("Cordoned")
    ignored.await_event("RebalanceRecommendation")
    world.let_the_handler_look()
    assert cordoned.is_cordoned and not ignored.is_cordoned and not pod.is_evicted
    assert not ignored.replacements() and not cordoned.replacements()


def test_a_rebalance_drains_only_once_a_replacement_elsewhere_is_ready(world):
    old = world.launch("slow")
    pod = old.run_pod(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    old.interrupt(REBALANCE)
    new = old.await_replacement().register(ready=False, taints=[STARTING])
    assert new.instance.zone == old.instance.zone and new.instance.instance_type != old.instance.instance_type
    assert new.instance.name == f"replace-{old.id}-1" and new.truth.tags["tenon:mark/on-trial"] == "true"

    new.set_ready()
    world.let_the_handler_look()
    assert not old.is_cordoned and not pod.is_evicted
    new.patch({"spec": {"taints": []}})

    pod.await_eviction()
    assert old.annotations["tenon.sh/replacement"] == new.instance.provider_id
    assert old.annotations["tenon.sh/interruption"] == REBALANCE
    pod.exit()
    old.await_gone()
    old.await_event("ReplacementLaunched")
    old.await_event("ReplacementReady")
    assert new.is_running and new.truth.tags["tenon:mark/on-trial"] == "false"

    new.interrupt(REBALANCE)
    new.await_event("ReplacementSkipped")
    world.let_the_handler_look()
    assert not new.replacements() and not new.is_cordoned


def test_a_launch_in_doubt_is_repeated_and_only_a_refused_one_gives_way(world, monkeypatch):
    def adapt(_, claim):
        impossible = replace(claim, name=f"{claim.name}-a", resources=Resources({"cpu": 10**9}))
        return [impossible, replace(claim, name=f"{claim.name}-b"), replace(claim, name=f"{claim.name}-c")]

    old = world.launch()
    monkeypatch.setattr(world, "claims_for", adapt)
    monkeypatch.setattr("botocore.endpoint.time", SimpleNamespace(sleep=lambda _: None))
    world.aws.faults.lose_replies("ec2:CreateFleet", count=6)
    old.interrupt(REBALANCE)
    new = old.await_replacement()
    world.let_the_handler_look()
    assert new.instance.name == f"replace-{old.id}-1-b" and len(old.replacements()) == 1


def test_with_nowhere_else_to_launch_the_node_keeps_running(world):
    old = world.launch("narrow")
    pod = old.run_pod()
    old.interrupt(REBALANCE)
    old.await_event("ReplacementFailed")
    assert old.is_running and not old.is_cordoned and not pod.is_evicted and not old.replacements()


def test_replacements_that_fail_are_terminated_and_the_attempts_end(world, later):
    old = world.launch()
    pod = old.run_pod()
    old.interrupt(REBALANCE)
    first = old.await_replacement()
    first.interrupt(REBALANCE)
    first.await_gone()
    second = old.await_replacement(2).register(ready=False)
    pools = {(each.instance.instance_type, each.instance.zone) for each in (old, first, second)}
    later(seconds=601)
    second.await_gone()
    old.await_event("ReplacementSkipped")
    assert len(pools) == 3 and len(old.replacements()) == 2
    assert old.annotations == {"tenon.sh/failed-replacements": "2"}
    assert old.is_running and not old.is_cordoned and not pod.is_evicted


def test_a_replacement_that_runs_pods_is_not_terminated_for_being_late(world, later):
    old = world.launch()
    old.interrupt(REBALANCE)
    new = old.await_replacement().register(ready=False)
    new.run_pod()
    eventually(lambda: world.server.app.cluster.nodes.of(new.instance.provider_id), "the Node to be seen")
    later(seconds=601)
    eventually(lambda: new.truth.tags["tenon:mark/on-trial"] == "false", "the trial to end")
    assert new.is_running and not old.is_cordoned


def test_a_budget_that_never_yields_is_not_overridden_and_nothing_piles_up(world, later):
    old = world.launch()
    guarded = old.run_pod().guard()
    old.interrupt(REBALANCE)
    new = old.await_replacement().register()
    old.await_event("EvictionBlocked")
    world.server.provider.Delete(pb.DeleteRequest(provider_id=new.instance.provider_id))
    later(hours=3)
    old.patch({"metadata": {"labels": {"look": "again"}}})
    world.let_the_handler_look()
    assert old.is_running and not guarded.is_evicted and len(old.replacements()) == 1
    assert [each["reason"] for each in old.events()].count("EvictionBlocked") == 1


def test_a_spot_warning_overtakes_a_rebalance_and_keeps_its_replacement(world):
    old = world.launch("eager")
    pod = old.run_pod()
    old.interrupt(REBALANCE)
    new = old.await_replacement()
    for kind in (SCHEDULED, SPOT, REBALANCE):
        old.interrupt(kind)
    pod.await_eviction().exit()
    old.await_gone()
    new.register()
    eventually(lambda: new.truth.tags["tenon:mark/on-trial"] == "false", "the trial to end")
    assert len(old.replacements()) == 1


@pytest.mark.parametrize(("device", "requested"), [
    pytest.param("example.com/declared", [], id="one that the class declares"),
    pytest.param("example.com/fuse", ["example.com/fuse"], id="one that only a plugin and a pod know of"),
])  # fmt: skip
def test_the_drain_waits_for_the_replacements_devices(world, device, requested):
    old = world.launch("devices")
    old.advertise(device, "example.com/unused")
    pod = old.run_pod(devices=requested)
    old.interrupt(REBALANCE)
    new = old.await_replacement().register()
    world.let_the_handler_look()
    assert not old.is_cordoned and new.truth.tags["tenon:mark/on-trial"] == "true"
    new.advertise(device)
    pod.await_eviction()


def test_a_replacement_that_is_being_scaled_down_starts_no_drain(world):
    old = world.launch()
    old.interrupt(REBALANCE)
    leaving = {"key": "ToBeDeletedByClusterAutoscaler", "value": "1", "effect": "NoSchedule"}
    new = old.await_replacement().register(taints=[leaving])
    world.let_the_handler_look()
    assert old.is_running and not old.is_cordoned
    new.patch({"spec": {"taints": []}})
    old.await_gone()


def test_a_members_replacement_joins_a_group_and_can_be_scaled_down(world):
    client = Client(world.server.channel)
    group = client.group("grouped_spot_amd64-2c-8g-29p_")
    (provider_id,), _ = client.grow(group, 1)
    old = Machine(
        world, world.server.provider.Get(pb.GetRequest(provider_id=provider_id)).instance
    ).register()
    pod = old.run_pod(nodeSelector={"tenon.sh/node-shape": "amd64-2c-8g-29p"})
    old.interrupt(REBALANCE)
    new = old.await_replacement()
    assert new.instance.instance_type != old.instance.instance_type
    assert client.group_of(new.instance.provider_id) == group and client.target(group) == 2

    new.register()
    pod.await_eviction().exit()
    old.await_gone()
    assert client.target(group) == 1
    client.delete(group, new.instance.provider_id)
    eventually(lambda: not new.is_running, "the scale-down")
    assert client.target(group) == 0 and len(old.replacements()) == 1


def test_a_launch_is_not_tried_again_for_an_instance_that_has_been_deleted(world, monkeypatch):
    def adapt(_, claim):
        if not old.is_running:
            return [claim]
        world.server.provider.Delete(pb.DeleteRequest(provider_id=old.instance.provider_id))
        raise Unavailable("throttled")

    old = world.launch()
    monkeypatch.setattr(world, "claims_for", adapt)
    old.interrupt(REBALANCE)
    old.await_event("ReplacementSkipped", "deleted")
    assert not old.replacements()

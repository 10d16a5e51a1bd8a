"""Drain, with the real controllers keeping disruption budgets and bringing pods back."""

from tenon.v1 import cloud_provider_pb2 as pb
from tests.support.live_cluster import small_pool
from tests.support.manifests import class_manifest
from tests.support.programs import eventually


def drain(live, node):
    request = pb.DrainRequest(provider_ids=[live.nodes()[node]["spec"]["providerID"]])
    return live.tenon.provider.Drain(request).instances[0]


def test_a_drained_nodes_pods_move_within_their_budget(live):
    live.start(small_pool(), class_manifest())
    (old,) = live.grow()
    live.daemon_set("logs")
    live.deploy("web", 4, min_available=3)
    (new,) = live.grow()
    before = live.bill()
    with live.watching() as seen:
        drain(live, old)
        live.wait_until_gone(old)
        live.wait_until_ready("web", 4)
    assert set(live.placement("web").values()) == live.living().keys() == {new}
    assert seen.evictions == {"web": 4}
    assert seen.fewest_ready["web"] == 3
    assert (seen.disrupted, seen.most_disrupted) == ([old], 1)
    assert not seen.unschedulable
    assert live.events(node=old)
    assert 0 < live.bill() == before / 2


def test_a_drain_that_waits_for_room_goes_on_after_a_kill(live):
    live.start(small_pool(), class_manifest())
    (old,) = live.grow()
    live.deploy("web", 2, min_available=1)
    with live.watching() as seen:
        drain(live, old)
        eventually(lambda: seen.unschedulable, "an evicted pod to find no node")
        live.change_image()
        live.restart()
        assert seen.evictions == {"web": 1}
        (new,) = live.grow()
        live.wait_until_gone(old)
    assert seen.evictions == {"web": 2}
    assert seen.fewest_ready["web"] == 1
    assert live.living().keys() == {new}
    assert len({instance.image_id for instance in live.instances()}) == 2

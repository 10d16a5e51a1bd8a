"""Nodes whose hardware is dead."""

from tests.server.interruptions.world import PROTECTED
from tests.support.server import tenon

FAILED = "status-check-failed"


def test_a_dead_node_goes_though_no_pod_ever_exits(world, later):
    dead = world.launch(ready=False)
    stuck = dead.run_pod(metadata={"annotations": PROTECTED}, terminationGracePeriodSeconds=3600)
    dead.run_pod().guard()
    dead.interrupt(FAILED)
    stuck.await_eviction()
    dead.await_event("StatusCheckFailed", "system-status")
    assert dead.is_running
    later(seconds=31)
    dead.await_gone()


def test_many_dead_nodes_are_left_alone_and_say_why(world):
    nodes = [world.launch() for _ in range(3)]
    world.aws.interrupt_many(FAILED, [node.id for node in nodes])
    nodes[0].await_event("InterruptionHeldBack", "3 of 3 instances fail")
    shown = tenon("interruptions", "--server", world.server.address)
    assert [row.split()[:2] for row in shown.stdout.splitlines()[1:]] == [[FAILED, "held"]] * 3
    assert "holding back 3" in shown.stderr
    assert not any(node.is_cordoned for node in nodes)
    tenon("sandbox", "recover", nodes[0].id, "--server", world.server.address).check_returncode()
    nodes[1].await_gone()
    assert nodes[0].is_running and not nodes[0].is_cordoned

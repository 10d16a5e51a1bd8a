"""A terminated instance costs one small record, and nothing once EC2 has stopped listing it."""

import gc
import tracemalloc

from tests.support.cloud import World

BATCH = 300
# Where Tenon allocates, the code that dataclasses generate and the XML parser included.
OWN_FILES = ("*/tenon/provider/*", "*/tenon/model/*", "*/dataclasses.py", "<string>", "*/ElementTree.py")


def churn(world, name):
    launched = world.create(name, "node.kubernetes.io/instance-type=m5.large", count=BATCH).instances
    world.run_task("instances")
    world.cloud.record_deletions([instance.id for instance in launched])
    world.cloud.finish_deletions()
    world.run_task("instances")


def own_bytes():
    gc.collect()
    traces = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, name) for name in OWN_FILES])
    return sum(trace.size for trace in traces.traces)


def pass_the_hour(world):
    world.clock.advance(3700)
    world.run_task("instances")
    assert not world.cloud.all_instances()


def test_a_terminated_instance_takes_under_2_kb_until_its_hour_has_passed():
    world = World()
    churn(world, "warm-up")
    pass_the_hour(world)
    tracemalloc.start()
    try:
        churn(world, "measured")
        listed = own_bytes()
        pass_the_hour(world)
        left = own_bytes()
    finally:
        tracemalloc.stop()
    assert listed / BATCH < 2000
    # Hash tables keep their size.
    assert left < listed / 5

"""`tenon serve` as a process that is killed in the middle of things."""

from datetime import UTC, datetime, timedelta

import grpc
import pytest

from tenon.v1 import cloud_provider_pb2 as pb
from tests.provider.interruptions.bodies import health, rebalance, spot
from tests.server.interruptions.world import World
from tests.support.control_plane import control_plane
from tests.support.manifests import as_text, class_manifest, pool_manifest
from tests.support.programs import eventually
from tests.support.sandbox_process import sandbox_process
from tests.support.server import refusal, server_process


@pytest.fixture
def aws():
    with sandbox_process() as aws:
        yield aws


@pytest.fixture
def serve(aws, tmp_path):
    (pools := tmp_path / "pools.yaml").write_text(as_text(class_manifest(), pool_manifest()))
    return lambda *arguments: server_process("-f", pools, *arguments, environment=aws.environment)


def test_status_checks_need_no_queue(aws, serve):
    with serve() as server:
        instance = server.provider.Create(pb.CreateRequest(name="a")).instance
    aws.interrupt("status-check-failed", instance.provider_id.rpartition("/")[2])
    with serve() as server:
        (found,) = server.provider.GetInterruptions(pb.GetInterruptionsRequest(wait_seconds=60)).interruptions
        server.provider.AckInterruptions(pb.AckInterruptionsRequest(ids=[found.id]))
    assert found.kind == pb.INTERRUPTION_KIND_STATUS_CHECK_FAILED
    assert aws.instances()[0].tags["tenon:mark/acknowledged"].startswith("status-check-failed@")


def test_with_no_queue_and_no_right_to_poll_the_calls_say_what_is_missing(aws, serve):
    aws.faults.deny("ec2:DescribeInstanceStatus")
    with serve() as server:
        eventually(lambda: "AWS denies ec2:DescribeInstanceStatus" in server.log(), "the warning")
        error = refusal(server.provider.GetInterruptions, pb.GetInterruptionsRequest())
    assert error.status == grpc.StatusCode.FAILED_PRECONDITION and "--interruption-queue" in str(error)


def test_after_a_kill_only_unfinished_work_returns_and_each_step_resumes(aws, serve):
    with control_plane() as cluster:
        world = World(cluster, aws, None)
        flags = [
            "--interruption-queue",
            "sandbox",
            "--handle-interruptions",
            "--kubeconfig",
            cluster.kubeconfig,
        ]

        with serve(*flags) as world.server:
            draining, rebalanced, scheduled, done = (world.launch() for _ in range(4))
            guarded, moving = draining.run_pod().guard(), rebalanced.run_pod()
            # Dated ahead, so that a slow machine does not reach the deadline.
            unfinished = spot(draining.id, (datetime.now(UTC) + timedelta(hours=1)).isoformat())
            finished = [rebalance(rebalanced.id), health(scheduled.id), spot(done.id)]
            aws.enqueue([unfinished, *finished])
            draining.await_event("EvictionBlocked")
            new = rebalanced.await_replacement()
            done.await_gone()
            eventually(lambda: aws.queue_depth() == (0, 1), "all else to be acknowledged")
            before, annotations = world.pending(), draining.annotations
            assert before == [f"{draining.id}:spot-interruption"]

        scheduled.patch({"metadata": {"annotations": {"tenon.sh/scheduled-change": None}}})
        with serve(*flags) as world.server:
            watch = world.server.provider.WatchInterruptions(pb.WatchInterruptionsRequest(), timeout=240)
            aws.enqueue(finished)
            eventually(lambda: scheduled.annotations, "the deadline to be read from its mark")
            assert scheduled.annotations == {"tenon.sh/scheduled-change": "2032-06-05T15:10:09Z"}

            new.register()
            moving.await_eviction().exit()
            rebalanced.await_gone()
            assert [each.id for each in rebalanced.replacements()] == [new.id] and new.is_running

            assert [each.id for each in next(watch).interruptions] == before
            eventually(lambda: aws.queue_depth() == (0, 1), "the duplicates to go", seconds=120)
            assert draining.annotations == annotations
            guarded.allow(1)
            guarded.await_eviction().exit()
            draining.await_gone()
            assert [each["reason"] for each in draining.events()].count("Cordoned") == 1

            scheduled.interrupt("spot-interruption")
            assert [each.id for each in next(watch).interruptions] == [f"{scheduled.id}:spot-interruption"]

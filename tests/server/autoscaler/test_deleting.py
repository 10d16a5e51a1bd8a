"""NodeGroupDeleteNodes answers OK only for what would outlive the process."""

from types import SimpleNamespace

import grpc
import pytest

from tenon.model.clock import Clock
from tenon.provider import Clients, Cloud
from tenon.v1 import cloud_provider_pb2 as pb
from tests.server.autoscaler.client import Client
from tests.server.autoscaler.pools import pool_of
from tests.support.clock import SkippingClock
from tests.support.manifests import class_manifest
from tests.support.programs import eventually
from tests.support.server import refusal, running_server


@pytest.fixture(scope="module")
def shared():
    with running_server(pool_of("web", "m5.large"), class_manifest(), clock=SkippingClock()) as running:
        running.client = Client(running.channel)
        running.group = running.client.group("web_")
        yield running


@pytest.fixture
def server(shared, monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time", SimpleNamespace(sleep=lambda _: None))
    yield shared
    shared.aws.faults.clear()


def grow(server):
    earlier = {member.id for member in server.client.members(server.group)}
    return set(server.client.grow(server.group, 2)[0]) - earlier


def running(server):
    return {instance.provider_id for instance in server.aws.instances("running")}


def successor_finishes(server):
    """What a new process does, while this one can terminate nothing."""
    old = server.app.cloud
    cloud = Cloud(Clients(server.aws.session()), Clock(), old.settings, old.cluster)
    cloud.refresh_instances()
    tasks = {task.name: task.run for task in cloud.periodic_tasks()}
    tasks["launch-templates"]()
    tasks["surplus-instances"]()


@pytest.mark.parametrize("fault", [
    pytest.param(lambda faults: None, id="recorded by a mark"),
    pytest.param(lambda faults: faults.throttle("ec2:CreateTags"), id="recorded by the termination"),
    pytest.param(lambda faults: faults.lag_reads(20), id="recorded on a launch template"),
])  # fmt: skip
def test_a_deletion_that_was_answered_is_finished_by_the_next_process(server, monkeypatch, fault):
    fault(server.aws.faults)
    doomed = grow(server)
    terminator = server.app.cloud.terminator
    monkeypatch.setattr(terminator._terminations, "call", lambda _: [])
    server.client.delete(server.group, *doomed)
    server.aws.faults.clear()
    server.app.clock.advance(20)
    successor_finishes(server)
    assert len(doomed) == 2
    assert not doomed & running(server)


def test_a_termination_without_a_mark_is_no_interruption_and_is_marked_later(server):
    doomed = grow(server)
    server.aws.faults.throttle("ec2:CreateTags")
    server.client.delete(server.group, *doomed)
    server.aws.faults.clear()

    def marked():
        return {found.provider_id for found in server.aws.instances() if "tenon:mark/deleted" in found.tags}

    eventually(lambda: doomed <= marked(), "the marks")
    eventually(lambda: server.aws.queue_depth() == (0, 0), "the events to be read")
    assert not server.provider.GetInterruptions(pb.GetInterruptionsRequest()).interruptions


def test_a_deletion_that_cannot_be_recorded_fails_and_is_not_carried_out_later(server):
    kept, target = grow(server), server.client.target(server.group)
    server.aws.faults.throttle("ec2:CreateTags")
    server.aws.faults.throttle("ec2:TerminateInstances")
    error = refusal(lambda ids: server.client.delete(server.group, *ids), kept)
    assert error.status == grpc.StatusCode.UNAVAILABLE
    # Cluster Autoscaler now lets pods back onto these nodes.
    server.aws.faults.clear()
    server.app.cloud.finish_deletions()
    assert kept <= running(server)
    assert server.client.target(server.group) == target

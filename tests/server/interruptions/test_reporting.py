"""From the queue to the RPCs, with no Kubernetes."""

import itertools
import json
import subprocess
from datetime import timedelta
from types import SimpleNamespace

import grpc
import pytest
from prometheus_client import REGISTRY

from tenon.model import labels
from tenon.model.errors import InvalidInput
from tenon.v1 import cloud_provider_pb2 as pb
from tests.provider.interruptions.bodies import health, rebalance, spot, state_change, through_sns
from tests.server.interruptions.world import id_of
from tests.support.clock import SkippingClock
from tests.support.manifests import make_manifests, pool_manifest
from tests.support.programs import eventually
from tests.support.server import ROOT, TENON, refusal, running_server, tenon

_names = (f"node-{number}" for number in itertools.count())


class Reporter:
    def __init__(self, server):
        self.server, self.aws, self.provider = server, server.aws, server.provider
        self.clock = server.app.clock

    def launch(self, **fields):
        return self.provider.Create(pb.CreateRequest(name=next(_names), **fields)).instance

    def pending(self, wait_seconds=0):
        request = pb.GetInterruptionsRequest(wait_seconds=wait_seconds)
        return list(self.provider.GetInterruptions(request).interruptions)

    def await_pending(self, count):
        return eventually(lambda: len(found := self.pending()) == count and found, f"{count} interruptions")

    def ack(self, *interruptions):
        self.provider.AckInterruptions(pb.AckInterruptionsRequest(ids=[each.id for each in interruptions]))

    def await_depth(self, held):
        eventually(lambda: self.aws.queue_depth() == (0, held), f"{held} messages to be left")

    def send(self, *bodies, outcome):
        """Returns once each has been counted under the outcome."""
        wanted = counted(outcome) + len(bodies)
        self.aws.enqueue(bodies)
        eventually(lambda: counted(outcome) >= wanted, f"events to count as {outcome}")

    def time(self, **offset):
        return (self.clock.now() + timedelta(**offset)).isoformat()

    def marks(self, instance):
        (tags,) = (each.tags for each in self.aws.instances() if each.id == id_of(instance))
        return {key.removeprefix("tenon:mark/"): value for key, value in tags.items() if ":mark/" in key}


def counted(outcome):
    return REGISTRY.get_sample_value("tenon_interruption_events_total", {"outcome": outcome})


def queue_is_up():
    return REGISTRY.get_sample_value("tenon_interruption_queue_up", {"queue": "sandbox"})


@pytest.fixture(scope="module")
def running():
    with running_server(clock=SkippingClock()) as server:
        yield Reporter(server)


@pytest.fixture
def reporter(running):
    yield running
    running.aws.faults.clear()
    eventually(
        lambda: running.ack(*running.pending()) or not sum(running.aws.queue_depth()), "an empty queue"
    )


@pytest.mark.parametrize(("kind", "action", "seconds"), [
    pytest.param("spot-interruption", "DRAIN", 120, id="spot warning"),
    pytest.param("rebalance-recommendation", "REPLACE", None, id="rebalance"),
    pytest.param("scheduled-change", "REPLACE", 7 * 86_400, id="scheduled change"),
    pytest.param("state-change", "DRAIN", 0, id="state change"),
])  # fmt: skip
def test_an_interruption_says_what_when_and_what_to_do(reporter, kind, action, seconds):
    instance, lags = reporter.launch(), REGISTRY.get_sample_value("tenon_interruption_lag_seconds_count")
    poll = reporter.provider.GetInterruptions.future(pb.GetInterruptionsRequest(wait_seconds=60))
    reporter.aws.interrupt(kind, id_of(instance), sns=True)
    (found,) = poll.result().interruptions
    assert pb.InterruptionKind.Name(found.kind) == "INTERRUPTION_KIND_" + kind.upper().replace("-", "_")
    assert pb.InterruptionAction.Name(found.action) == f"INTERRUPTION_ACTION_{action}"
    for field in ("provider_id", "node_pool", "instance_type", "zone", "capacity_type"):
        assert getattr(found, field) == getattr(instance, field)
    notice = found.deadline.seconds - found.event_time.seconds if found.HasField("deadline") else None
    assert notice == (seconds and pytest.approx(seconds, abs=1))
    assert REGISTRY.get_sample_value("tenon_interruption_lag_seconds_count") == lags + 1


def test_a_message_stays_until_all_its_interruptions_are_acknowledged(reporter):
    first, second = reporter.launch(), reporter.launch()
    reporter.aws.enqueue([health(id_of(first), id_of(second))])
    one, other = reporter.await_pending(2)
    reporter.ack(one, one)
    reporter.send("{", outcome="malformed")
    reporter.await_depth(1)
    assert reporter.pending() == [other]
    reporter.ack(other)
    reporter.await_depth(0)
    assert reporter.marks(first)["scheduled-change"].endswith(":20320605T151009Z")


def test_a_held_message_is_kept_out_of_sight(reporter):
    reporter.aws.enqueue([spot(id_of(reporter.launch()))])
    reporter.await_pending(1)
    beats, duplicates = reporter.aws.calls["sqs:ChangeMessageVisibilityBatch"], counted("duplicate")
    for beat in range(beats + 1, beats + 4):
        reporter.clock.advance(8)
        eventually(lambda n=beat: reporter.aws.calls["sqs:ChangeMessageVisibilityBatch"] >= n, "a heartbeat")
    assert reporter.aws.queue_depth() == (0, 1) and counted("duplicate") == duplicates


def test_a_message_that_comes_again_is_deleted_by_its_latest_receipt(reporter):
    reporter.aws.enqueue([spot(id_of(reporter.launch()))])
    (found,), duplicates = reporter.await_pending(1), counted("duplicate")
    reporter.clock.advance(60)
    eventually(lambda: counted("duplicate") > duplicates, "the message to come again")
    assert reporter.pending() == [found]
    reporter.ack(found)
    reporter.await_depth(0)


def test_duplicates_in_any_order_are_one_interruption_before_and_after_the_acknowledgement(reporter):
    name, now = id_of(reporter.launch()), reporter.time()
    bodies = [state_change("stopped", name, now), spot(name, now), health(name)]
    copies = [state_change("stopping", name, now), through_sns(spot(name, now)), bodies[2]]
    reporter.send(*bodies, outcome="reported")
    reporter.send(*copies, outcome="duplicate")
    reporter.ack(*reporter.await_pending(3))
    reporter.await_depth(0)
    reporter.send(*copies, health(name, time=reporter.time(days=1)), outcome="duplicate")
    reporter.await_depth(0)
    assert reporter.pending() == []
    reporter.send(state_change("stopped", name, reporter.time(hours=1)), outcome="reported")


def test_a_distant_deadline_is_on_the_instance_before_its_message_goes(reporter):
    instance = reporter.launch()
    reporter.send(health(id_of(instance)), outcome="reported")
    reporter.aws.faults.deny("ec2:CreateTags")
    (found,) = reporter.pending()
    assert refusal(reporter.ack, found).status == grpc.StatusCode.UNAVAILABLE
    assert reporter.aws.queue_depth() == (0, 1) and "scheduled-change" not in reporter.marks(instance)
    reporter.aws.faults.clear()
    reporter.ack(found)
    assert "scheduled-change" in reporter.marks(instance)
    reporter.await_depth(0)


def test_an_acknowledgement_without_a_mark_is_ok_only_once_its_message_is_deleted(reporter):
    reporter.send(spot(id_of(reporter.launch())), outcome="reported")
    reporter.aws.faults.deny("ec2:CreateTags")
    reporter.aws.faults.fail("sqs:DeleteMessage*", "KmsDisabled")
    (found,) = reporter.pending()
    assert refusal(reporter.ack, found).status == grpc.StatusCode.UNAVAILABLE
    reporter.aws.faults.clear("error")
    eventually(lambda: reporter.aws.queue_depth() == (0, 0), "the delete to be tried again")
    reporter.ack(found)


def test_a_change_that_is_moved_or_closed_is_withdrawn(reporter):
    instance, moved = reporter.launch(), {"startTime": "2033-01-01T00:00:00Z"}
    name = id_of(instance)
    reporter.send(health(name, time=reporter.time(hours=-2)), outcome="reported")
    reporter.send(health(name, time=reporter.time(hours=-1), **moved), outcome="reported")
    (found,) = reporter.pending()
    assert found.deadline.ToJsonString() == moved["startTime"]
    reporter.ack(found)
    reporter.send(health(name, statusCode="closed", **moved), outcome="closed")
    reporter.await_depth(0)
    assert reporter.marks(instance)["scheduled-change"] == ""


def test_news_of_a_change_that_arrives_after_its_move_is_dropped(reporter):
    name, moved = id_of(reporter.launch()), {"startTime": "2033-01-01T00:00:00Z"}
    reporter.send(health(name, time=reporter.time(hours=-1), **moved), outcome="reported")
    reporter.send(health(name, time=reporter.time(hours=-2)), outcome="duplicate")
    assert [each.deadline.ToJsonString() for each in reporter.pending()] == [moved["startTime"]]
    reporter.await_depth(1)


def test_news_of_a_change_that_arrives_after_its_closing_is_dropped(reporter):
    name = id_of(reporter.launch())
    reporter.send(health(name, statusCode="closed", time=reporter.time()), outcome="closed")
    reporter.send(health(name, time=reporter.time(hours=-1)), outcome="duplicate")
    assert reporter.pending() == []


def test_what_is_not_ours_is_counted_and_deleted_for_one_listing(reporter):
    ours, own, foreign = reporter.launch(), counted("own_termination"), counted("foreign")
    reporter.provider.Delete(pb.DeleteRequest(provider_id=reporter.launch().provider_id))
    reporter.aws.calls.reset()
    reporter.aws.enqueue([*(spot(f"i-{n:017x}") for n in range(300)), "junk", state_change("running")])
    reporter.send(spot(id_of(ours)), outcome="reported")
    eventually(lambda: REGISTRY.get_sample_value("tenon_interruption_messages_held") == 301, "all to be read")
    reporter.clock.advance(31)
    reporter.await_depth(1)
    assert counted("foreign") >= foreign + 300 and counted("own_termination") > own
    listings = [
        call
        for call in reporter.aws.calls.recent("ec2:DescribeInstances")
        if len(call.params["Filters"]) == 1
    ]
    assert 1 <= len(listings) <= 3 and reporter.aws.calls["ec2:DescribeInstances"] < 20
    assert [each.provider_id for each in reporter.pending()] == [ours.provider_id]


def test_an_instance_that_ec2_does_not_show_yet_is_not_taken_for_anothers(reporter):
    image, model = reporter.launch().image_id, reporter.aws.instances()[-1]
    reporter.aws.faults.lag_reads(25)
    copied = model.tags | {"tenon:name": "unanswered"}
    tags = [{"Key": key, "Value": value} for key, value in copied.items() if key.startswith("tenon:")]
    (hidden,) = reporter.aws.session().client("ec2").run_instances(
        ImageId=image,
        InstanceType=model.instance_type,
        MinCount=1,
        MaxCount=1,
        TagSpecifications=[{"ResourceType": "instance", "Tags": tags}],
    )["Instances"]  # fmt: skip
    reporter.aws.enqueue([spot(hidden["InstanceId"])])
    reporter.await_depth(1)
    reporter.server.app.cloud.inventory.refresh()
    reporter.send("{", outcome="malformed")
    assert reporter.pending() == []
    reporter.clock.advance(31)
    assert reporter.await_pending(1)[0].provider_id.endswith(hidden["InstanceId"])


@pytest.mark.parametrize(
    "body", [pytest.param(spot, id="spot warning"), pytest.param(rebalance, id="rebalance")]
)
def test_a_warning_sends_the_next_launch_elsewhere(reporter, body):
    requirements = [{"key": labels.INSTANCE_TYPE, "operator": "In", "values": ["c5.large"]}]
    warned = reporter.launch(requirements=requirements)
    reporter.send(body(id_of(warned)), outcome="reported")
    reporter.await_pending(1)
    assert reporter.launch(requirements=requirements).zone != warned.zone


def test_the_poller_outlives_an_outage_and_a_deleted_queue(reporter, monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time", SimpleNamespace(sleep=lambda _: None))
    name, sqs = id_of(reporter.launch()), reporter.aws.session().client("sqs")
    reporter.aws.faults.outage("sqs")
    reporter.aws.enqueue(["Ends a long poll, which the outage does not."])
    eventually(lambda: queue_is_up() == 0, "the failure to show")
    reporter.aws.faults.clear()
    reporter.send(spot(name), outcome="reported")

    eventually(queue_is_up, "the recovery to show")
    sqs.delete_queue(QueueUrl=sqs.get_queue_url(QueueName="sandbox")["QueueUrl"])
    eventually(lambda: queue_is_up() == 0, "the deletion to show")
    sqs.create_queue(QueueName="sandbox")
    reporter.send(rebalance(name), outcome="reported")
    assert len(reporter.pending()) == 2
    assert REGISTRY.get_sample_value("tenon_interruption_queue_failures_total", {"operation": "receive"}) >= 2


def test_the_command_lists_watches_and_acknowledges(reporter):
    name, server = id_of(reporter.launch()), ["interruptions", "--server", reporter.server.address]
    reporter.send(spot(name), outcome="reported")
    with subprocess.Popen([*TENON, *server, "--watch"], stdout=subprocess.PIPE, text=True, cwd=ROOT) as watch:
        try:
            assert watch.stdout.readline().split()[:3] == ["KIND", "ACTION", "DEADLINE"]
            assert watch.stdout.readline().split()[:2] == ["spot-interruption", "drain"]
            reporter.aws.enqueue([rebalance(name)])
            assert watch.stdout.readline().split()[:3] == ["rebalance-recommendation", "replace", "-"]
        finally:
            watch.kill()
    assert tenon(*server, "--ack", f"{name}:spot-interruption").returncode == 0
    (left,) = json.loads(tenon(*server, "-o", "json").stdout)["interruptions"]
    assert left["id"] == f"{name}:rebalance-recommendation"


def test_a_stopping_server_ends_its_watches_and_gives_its_messages_back():
    with running_server() as server:
        reporter = Reporter(server)
        reporter.aws.enqueue([spot(id_of(reporter.launch()))])
        watch = server.provider.WatchInterruptions(pb.WatchInterruptionsRequest())
        assert len(next(watch).interruptions) == 1
        server.app.stop()
        assert refusal(next, watch).status == grpc.StatusCode.UNAVAILABLE
    last = reporter.aws.calls.recent("sqs:ChangeMessageVisibilityBatch")[-1]
    assert [each["VisibilityTimeout"] for each in last.params["Entries"]] == [0]


@pytest.mark.parametrize(("options", "field"), [
    pytest.param({"interruption_queue": "events.fifo"}, "--interruption-queue", id="a FIFO queue"),
    pytest.param({"interruption_queue": "arn:aws:sqs:us-east-1:1:q"}, "--interruption-queue", id="an ARN"),
    pytest.param({"handle_interruptions": True}, "--handle-interruptions", id="handling without Kubernetes"),
    pytest.param({"replace_interrupted": True}, "--replace-interrupted", id="replacing without handling"),
])  # fmt: skip
def test_options_that_cannot_work_are_refused(options, field):
    with pytest.raises(InvalidInput) as caught, running_server(**options):
        pass
    assert caught.value.field == field


def test_a_pools_misspelt_choice_is_refused():
    pool = pool_manifest() | {"metadata": {"name": "web", "annotations": {"tenon.sh/on-rebalance": "drain"}}}
    with pytest.raises(InvalidInput, match=r"NodePool/web.*on-rebalance.*ignore, cordon, replace"):
        make_manifests(pool)

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from tenon.sandbox import seed
from tenon.sandbox.services.queue import SqsQueue
from tests.sandbox.account import refused
from tests.support.clock import SkippingClock

NO_QUEUE = "AWS.SimpleQueueService.NonExistentQueue"


def bodies(messages):
    return [message["Body"] for message in messages]


def test_a_message_returns_after_its_visibility_and_only_the_newest_receipt_deletes_it(aws):
    aws.sandbox.enqueue(["one"])
    [first] = aws.receive(VisibilityTimeout=1000)
    assert (aws.receive(), aws.sandbox.queue_depth()) == ([], (0, 1))

    aws.clock.advance(1000)
    [second] = aws.receive(VisibilityTimeout=1000, MessageSystemAttributeNames=["All"])
    assert (second["MessageId"], second["Attributes"]["ApproximateReceiveCount"]) == (first["MessageId"], "2")
    aws.sqs.delete_message(QueueUrl=aws.queue, ReceiptHandle=first["ReceiptHandle"])
    assert aws.sandbox.queue_depth() == (0, 1)
    aws.sqs.delete_message(QueueUrl=aws.queue, ReceiptHandle=second["ReceiptHandle"])
    assert aws.sandbox.queue_depth() == (0, 0)


def test_a_heartbeat_keeps_a_message_hidden_and_zero_gives_it_back(aws):
    aws.sandbox.enqueue(["one"])
    held = {"QueueUrl": aws.queue, "ReceiptHandle": aws.receive(VisibilityTimeout=1000)[0]["ReceiptHandle"]}
    aws.sqs.change_message_visibility(**held, VisibilityTimeout=5000)
    aws.clock.advance(2000)
    assert aws.receive() == []

    aws.sqs.change_message_visibility(**held, VisibilityTimeout=0)
    with refused("AWS.SimpleQueueService.MessageNotInflight"):
        aws.sqs.change_message_visibility(**held, VisibilityTimeout=10)
    assert bodies(aws.receive()) == ["one"]


def test_a_batch_can_fail_in_part(aws):
    aws.sandbox.enqueue(["one"])
    entries = [
        {"Id": "good", "ReceiptHandle": aws.receive()[0]["ReceiptHandle"]},
        {"Id": "bad", "ReceiptHandle": "x"},
    ]
    result = aws.sqs.delete_message_batch(QueueUrl=aws.queue, Entries=entries)
    assert ([entry["Id"] for entry in result["Successful"]], result["Failed"][0]["Code"]) == (
        ["good"],
        "ReceiptHandleIsInvalid",
    )


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"MaxNumberOfMessages": 11}, id="over ten messages"),
        pytest.param({"WaitTimeSeconds": 21}, id="over twenty seconds"),
        pytest.param({"VisibilityTimeout": 43_201}, id="over twelve hours"),
    ],
)
def test_a_receive_beyond_the_limits_is_refused(aws, options):
    with refused("InvalidParameterValue"):
        aws.receive(**options)


def test_a_long_poll_holds_up_no_other_call_and_gets_what_arrives(aws):
    polling = threading.Event()
    aws.sandbox.calls.subscribe(lambda call: call.action == "sqs:ReceiveMessage" and polling.set())
    instance = aws.launch()
    with ThreadPoolExecutor() as threads:
        poll = threads.submit(aws.receive, WaitTimeSeconds=20, MaxNumberOfMessages=1)
        assert polling.wait(60)
        aws.ec2.terminate_instances(InstanceIds=[instance])
        assert json.loads(poll.result()[0]["Body"])["detail"] == {
            "instance-id": instance,
            "state": "shutting-down",
        }


def test_closing_ends_a_poll_that_would_wait_for_ever():
    queue = SqsQueue(SkippingClock())
    with ThreadPoolExecutor() as threads:
        poll = threads.submit(queue.receive, 1, float("inf"), 30)
        queue.close()
        assert poll.result() == []


def test_a_deleted_queue_loses_events_until_it_is_made_again(aws):
    aws.sqs.delete_queue(QueueUrl=aws.queue)
    aws.sandbox.enqueue(["lost"])
    with refused(NO_QUEUE):
        aws.receive()
    aws.sqs.create_queue(QueueName=seed.QUEUE)
    aws.sandbox.enqueue(["kept"])
    assert bodies(aws.receive()) == ["kept"]


def test_events_wait_out_an_outage(aws):
    aws.receive()
    aws.faults.outage("sqs")
    aws.sandbox.enqueue(["kept"])
    with refused("ServiceUnavailable"):
        aws.receive()
    aws.faults.clear()
    assert bodies(aws.receive()) == ["kept"]


def test_messages_can_arrive_twice(aws):
    aws.faults.duplicate_messages()
    aws.sandbox.enqueue(["one"])
    assert bodies(aws.receive()) == ["one", "one"]


def test_messages_expire(aws):
    aws.sandbox.enqueue(["old"])
    aws.clock.advance(14 * 86_400)
    assert aws.receive() == []


def steps_to_take_ten(depth):
    queue, steps = SqsQueue(SkippingClock()), []
    for _ in range(depth):
        queue.send("")
    queue.receive(depth // 2, 0, 1000)

    def trace(*_):
        steps.append(None)
        return trace

    outer = sys.gettrace()
    sys.settrace(trace)
    try:
        for message in queue.receive(10, 0, 1000):
            queue.delete(message.receipt)
    finally:
        sys.settrace(outer)
    return len(steps)


def test_the_work_of_a_receive_does_not_grow_with_depth():
    # With a little room for a finaliser that the collector happens to run.
    assert steps_to_take_ten(5000) < 2 * steps_to_take_ten(20)


@pytest.mark.parametrize(
    ("kind", "detail_type", "state"),
    [
        pytest.param(
            "spot-interruption", "EC2 Spot Instance Interruption Warning", "running", id="a spot warning"
        ),
        pytest.param(
            "rebalance-recommendation", "EC2 Instance Rebalance Recommendation", "running", id="a rebalance"
        ),
        pytest.param(
            "state-change", "EC2 Instance State-change Notification", "terminated", id="a state change"
        ),
    ],
)
def test_an_interruption_is_the_event_that_ec2_sends(aws, kind, detail_type, state):
    instance = aws.launch()
    event_id = aws.sandbox.interrupt(kind, instance)
    [event] = map(json.loads, bodies(aws.receive()))
    assert (event["id"], event["source"], event["detail-type"]) == (event_id, "aws.ec2", detail_type)
    assert (event["detail"]["instance-id"], aws.sandbox.instances()[0].state) == (instance, state)


def test_a_scheduled_change_is_a_health_event_and_may_come_through_sns(aws):
    aws.sandbox.interrupt(
        "scheduled-change", "i-1", start=datetime(2031, 6, 5, 15, 10, 9, tzinfo=UTC), sns=True
    )
    [wrapper] = map(json.loads, bodies(aws.receive()))
    detail = json.loads(wrapper["Message"])["detail"]
    assert (wrapper["Type"], detail["startTime"]) == ("Notification", "Thu, 05 Jun 2031 15:10:09 GMT")
    assert detail["affectedEntities"] == [{"entityValue": "i-1"}]

"""The interruption queue."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from tenon.model.errors import AwsRefused
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.errors import calling
from tenon.provider.doctor.findings import Finding, denied, fail, ok, warn
from tenon.provider.doctor.probes import denial_of
from tenon.provider.interruptions.queue import Queue

# The queue alone holds what is unhandled, so its retention is the longest outage that loses nothing.
_LEAST_RETENTION = 3600
_LONGEST_RETENTION = 14 * 86_400
_DEPLOY = "deploy cloudformation/interruption-queue.yaml"
_BAD_RECEIPT = ("ReceiptHandleIsInvalid", "InvalidParameterValue")


def queue(clients: Clients, name_or_url: str) -> Iterator[Finding]:
    if not name_or_url:
        yield warn(
            "none is given, so spot nodes go without notice", f"{_DEPLOY}, and give --interruption-queue"
        )
        return
    try:
        url = Queue(clients, name_or_url).url()
        with calling("sqs:GetQueueAttributes"):
            attributes = clients.sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
    except AwsRefused as error:
        problem = f"SQS in {clients.region} has no queue {name_or_url!r} for this identity ({error.code})"
        yield fail(problem, f"check --interruption-queue, or {_DEPLOY}")
        return
    faults = [*_settings(url, attributes), *_rights(clients, url)]
    hours = int(attributes["MessageRetentionPeriod"]) // 3600
    yield from faults or [ok(f"{url} can be consumed, and keeps a message for {hours} h")]


def _settings(url: str, attributes: Mapping[Any, str]) -> Iterator[Finding]:
    change = f"aws sqs set-queue-attributes --queue-url {url} --attributes"
    if (retention := int(attributes["MessageRetentionPeriod"])) < _LEAST_RETENTION:
        problem = f"it keeps a message for {retention} s, so a longer outage loses interruptions"
        yield fail(problem, f"{change} MessageRetentionPeriod={_LONGEST_RETENTION}")
    if not attributes.get("Policy"):
        yield warn("it has no policy, so EventBridge may be unable to send to it", _DEPLOY)
    if attributes.get("KmsMasterKeyId") == "alias/aws/sqs":
        problem = "it is encrypted with the key alias/aws/sqs, which EventBridge cannot use"
        yield fail(problem, f"{change} SqsManagedSseEnabled=true")
    if attributes.get("RedrivePolicy"):
        problem = "its dead-letter queue can take a message that Tenon has put back to wait"
        yield warn(problem, f"{change} RedrivePolicy=''")


def _rights(clients: Clients, url: str) -> Iterator[Finding]:
    """SQS has no dry run. What is received stays visible, and the receipt is nobody's."""
    sqs, nothing = clients.sqs, "tenon-doctor"
    probes: dict[str, Callable[[], object]] = {
        "sqs:ReceiveMessage": partial(
            sqs.receive_message, QueueUrl=url, VisibilityTimeout=0, WaitTimeSeconds=0
        ),
        "sqs:DeleteMessage": partial(sqs.delete_message, QueueUrl=url, ReceiptHandle=nothing),
        "sqs:ChangeMessageVisibility": partial(
            sqs.change_message_visibility, QueueUrl=url, ReceiptHandle=nothing, VisibilityTimeout=0
        ),
    }
    for action, call in probes.items():
        if error := denial_of(action, call, _BAD_RECEIPT):
            yield denied(error)

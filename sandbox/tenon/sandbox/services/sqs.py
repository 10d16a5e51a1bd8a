"""The SQS API, over the sandbox's own queues."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from tenon.sandbox import seed
from tenon.sandbox.faults import Faults
from tenon.sandbox.service import AwsError, Handler, Record, TimeSource, action
from tenon.sandbox.services.queue import QueueDepth, SqsMessage, SqsQueue

_NAME = re.compile(r"[\w-]{1,80}", re.ASCII)
_LARGEST_BODY = 1 << 20
_LARGEST_BATCH = 10
_VISIBILITY = range(12 * 3600 + 1)
_WAIT = range(21)
_RETENTION = range(60, 14 * 86_400 + 1)
_SETTINGS = {  # Each with its default and its range.
    "VisibilityTimeout": (30, _VISIBILITY),
    "ReceiveMessageWaitTimeSeconds": (0, _WAIT),
    "MessageRetentionPeriod": (4 * 86_400, _RETENTION),
}
_EVENTS_MAY_SEND = (
    '{"Statement": [{"Effect": "Allow", "Principal": {"Service": "events.amazonaws.com"}, '
    '"Action": "sqs:SendMessage"}]}'
)


class Sqs:
    def __init__(self, clock: TimeSource, faults: Faults) -> None:
        self._clock = clock
        self._faults = faults
        self._queues: dict[str, tuple[SqsQueue, dict[str, str]]] = {}
        attributes = {"MessageRetentionPeriod": _RETENTION[-1], "Policy": _EVENTS_MAY_SEND}
        self.create_queue({"QueueName": seed.QUEUE, "Attributes": attributes})

    def deliver(self, body: str) -> None:
        """Sends a message to the interruption queue, or drops it if that queue is deleted."""
        if entry := self._queues.get(seed.QUEUE):
            self._send(entry[0], body)

    def depth(self) -> QueueDepth:
        entry = self._queues.get(seed.QUEUE)
        return entry[0].depth() if entry else QueueDepth(0, 0)

    def close(self) -> None:
        for queue, _ in list(self._queues.values()):
            queue.close()

    @action
    def create_queue(self, params: Record) -> Record:
        name = params["QueueName"]
        if not _NAME.fullmatch(name):
            raise AwsError("InvalidParameterValue", f"The queue name '{name}' is not valid.")
        queue = SqsQueue(self._clock)
        attributes = {key: str(default) for key, (default, _) in _SETTINGS.items()}
        attributes["QueueArn"] = f"arn:aws:sqs:{seed.REGION}:{seed.ACCOUNT}:{name}"
        _configure(queue, attributes, params.get("Attributes", {}))
        self._queues.setdefault(name, (queue, attributes))
        return {"QueueUrl": _url(name)}

    @action
    def get_queue_url(self, params: Record) -> Record:
        self._named(params["QueueName"])
        return {"QueueUrl": _url(params["QueueName"])}

    @action
    def list_queues(self, params: Record) -> Record:
        prefix = params.get("QueueNamePrefix", "")
        return {"QueueUrls": [_url(name) for name in list(self._queues) if name.startswith(prefix)]}

    @action
    def delete_queue(self, params: Record) -> Record:
        queue, _ = self._at(params)
        self._queues.pop(_name(params), None)
        queue.purge()
        queue.close()
        return {}

    @action
    def purge_queue(self, params: Record) -> Record:
        self._at(params)[0].purge()
        return {}

    @action
    def get_queue_attributes(self, params: Record) -> Record:
        queue, attributes = self._at(params)
        visible, in_flight = queue.depth()
        depths = {
            "ApproximateNumberOfMessages": str(visible),
            "ApproximateNumberOfMessagesNotVisible": str(in_flight),
            "ApproximateNumberOfMessagesDelayed": "0",
        }
        return _attributes(attributes | depths, params.get("AttributeNames", []))

    @action
    def set_queue_attributes(self, params: Record) -> Record:
        _configure(*self._at(params), params["Attributes"])
        return {}

    @action
    def send_message(self, params: Record) -> Record:
        body = params["MessageBody"]
        if not 0 < len(body.encode()) <= _LARGEST_BODY:
            raise AwsError("InvalidParameterValue", f"A message body must have 1 to {_LARGEST_BODY} bytes.")
        return {"MessageId": self._send(self._at(params)[0], body).id, "MD5OfMessageBody": _md5(body)}

    @action
    def receive_message(self, params: Record) -> Record:
        queue, attributes = self._at(params)
        messages = queue.receive(
            _number(params, "MaxNumberOfMessages", range(1, _LARGEST_BATCH + 1), 1),
            _number(params, "WaitTimeSeconds", _WAIT, attributes["ReceiveMessageWaitTimeSeconds"]),
            _number(params, "VisibilityTimeout", _VISIBILITY, attributes["VisibilityTimeout"]),
        )
        wanted = [*params.get("AttributeNames", ()), *params.get("MessageSystemAttributeNames", ())]
        return {"Messages": [_received(message, wanted) for message in messages]} if messages else {}

    @action
    def delete_message(self, params: Record) -> Record:
        self._at(params)[0].delete(params["ReceiptHandle"])
        return {}

    @action
    def change_message_visibility(self, params: Record) -> Record:
        seconds = _number(params, "VisibilityTimeout", _VISIBILITY, 0)
        self._at(params)[0].change_visibility(params["ReceiptHandle"], seconds)
        return {}

    @action
    def send_message_batch(self, params: Record) -> Record:
        return self._batch(params, self.send_message)

    @action
    def delete_message_batch(self, params: Record) -> Record:
        return self._batch(params, self.delete_message)

    @action
    def change_message_visibility_batch(self, params: Record) -> Record:
        return self._batch(params, self.change_message_visibility)

    def _batch(self, params: Record, handle: Handler) -> Record:
        self._at(params)
        entries = params["Entries"]
        if not entries:
            raise AwsError("EmptyBatchRequest", "The batch holds no entry.")
        if len(entries) > _LARGEST_BATCH:
            raise AwsError("TooManyEntriesInBatchRequest", f"A batch holds at most {_LARGEST_BATCH} entries.")
        if not all(_NAME.fullmatch(entry["Id"]) for entry in entries):
            raise AwsError("InvalidBatchEntryId", "An entry's id has 1 to 80 letters, digits, - and _.")
        if len({entry["Id"] for entry in entries}) < len(entries):
            raise AwsError("BatchEntryIdsNotDistinct", "Two entries have the same id.")
        successful, failed = [], []
        for entry in entries:
            try:
                successful.append({"Id": entry["Id"]} | handle(entry | {"QueueUrl": params["QueueUrl"]}))
            except AwsError as error:
                failed.append(
                    {"Id": entry["Id"], "SenderFault": True, "Code": error.code, "Message": error.message}
                )
        return {"Successful": successful} | ({"Failed": failed} if failed else {})

    def _send(self, queue: SqsQueue, body: str) -> SqsMessage:
        if self._faults.duplicates_message():
            queue.send(body)
        return queue.send(body)

    def _at(self, params: Record) -> tuple[SqsQueue, dict[str, str]]:
        return self._named(_name(params))

    def _named(self, name: str) -> tuple[SqsQueue, dict[str, str]]:
        if entry := self._queues.get(name):
            return entry
        raise AwsError("QueueDoesNotExist", "The specified queue does not exist.")


def _url(name: str) -> str:
    return f"https://sqs.{seed.REGION}.amazonaws.com/{seed.ACCOUNT}/{name}"


def _name(params: Record) -> str:
    return str(params["QueueUrl"]).rpartition("/")[2]


def _md5(body: str) -> str:
    return hashlib.md5(body.encode(), usedforsecurity=False).hexdigest()


def _number(params: Mapping[str, Any], name: str, allowed: range, default: int | str) -> int:
    value = str(params.get(name, default))
    if not value.isdecimal() or int(value) not in allowed:
        raise AwsError("InvalidParameterValue", f"{name} must be from {allowed[0]} to {allowed[-1]}.")
    return int(value)


def _configure(queue: SqsQueue, attributes: dict[str, str], changes: Mapping[str, object]) -> None:
    for name, (default, allowed) in _SETTINGS.items():
        _number(changes, name, allowed, default)
    attributes.update({name: str(value) for name, value in changes.items()})
    queue.retention_seconds = int(attributes["MessageRetentionPeriod"])


def _attributes(attributes: Mapping[str, str], wanted: list[str]) -> Record:
    chosen = {name: value for name, value in attributes.items() if name in wanted or "All" in wanted}
    return {"Attributes": chosen} if chosen else {}


def _received(message: SqsMessage, wanted: list[str]) -> Record:
    attributes = {
        "SentTimestamp": str(int(message.sent_at * 1000)),
        "ApproximateReceiveCount": str(message.receive_count),
    }
    return {
        "MessageId": message.id,
        "ReceiptHandle": message.receipt,
        "Body": message.body,
        "MD5OfBody": _md5(message.body),
    } | _attributes(attributes, wanted)

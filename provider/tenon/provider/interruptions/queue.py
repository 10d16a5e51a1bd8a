"""The SQS queue, a batch at a time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import orjson

from tenon.model.errors import AwsRefused, InvalidInput
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.errors import calling

BATCH = 10
# Also how long a killed server's messages stay out of sight.
VISIBILITY_SECONDS = 20

_NAME_OR_URL = re.compile(r"(https?://[\w.:\[\]-]+(/[\w.-]+)*/)?[\w-]{1,80}", re.ASCII)
_BEFORE_PARSE = "before-parse.sqs.ReceiveMessage"
_MISSING = ("AWS.SimpleQueueService.NonExistentQueue", "QueueDoesNotExist")


class Message(NamedTuple):
    id: str
    receipt: str
    body: str
    sent_at: datetime


class Queue:
    def __init__(self, clients: Clients, name_or_url: str) -> None:
        if not _NAME_OR_URL.fullmatch(name_or_url):
            # A FIFO queue would deliver nothing behind a message that is held.
            problem = "must be the name or URL of a standard queue, not an ARN or a FIFO queue"
            raise InvalidInput(problem, field="--interruption-queue")
        self._clients, self.name = clients, name_or_url.rpartition("/")[2]
        self._url = name_or_url if "/" in name_or_url else ""
        self._is_hooked = False

    def url(self) -> str:
        """A queue that is made again under its name has the same URL."""
        if not self._url:
            with self._calling("sqs:GetQueueUrl"):
                self._url = self._clients.sqs.get_queue_url(QueueName=self.name)["QueueUrl"]
        return self._url

    def receive(self, wait_seconds: int) -> list[Message]:
        url = self.url()
        with self._calling("sqs:ReceiveMessage"):
            if not self._is_hooked:
                events = self._clients.sqs.meta.events
                events.register(_BEFORE_PARSE, _take_messages_as_they_are, unique_id=_BEFORE_PARSE)
                self._is_hooked = True
            reply = self._clients.sqs.receive_message(
                QueueUrl=url,
                MaxNumberOfMessages=BATCH,
                WaitTimeSeconds=wait_seconds,
                VisibilityTimeout=VISIBILITY_SECONDS,
                MessageSystemAttributeNames=["SentTimestamp"],
            )
        return [
            Message(
                raw["MessageId"],
                raw["ReceiptHandle"],
                raw.get("Body", ""),
                _sent_at(raw.get("Attributes", {}).get("SentTimestamp")),
            )
            for raw in reply.get("Messages", ())
        ]

    def delete(self, receipts: Sequence[str]) -> list[str]:
        """Return the receipts of the batch that SQS refused."""
        with self._calling("sqs:DeleteMessage"):
            reply = self._clients.sqs.delete_message_batch(
                QueueUrl=self.url(),
                Entries=[{"Id": str(n), "ReceiptHandle": receipt} for n, receipt in enumerate(receipts)],
            )
        return [receipts[int(failed["Id"])] for failed in reply.get("Failed", ())]

    def hide(self, receipts: Sequence[str], seconds: int) -> list[str]:
        """Return the receipts of the batch that SQS refused."""
        with self._calling("sqs:ChangeMessageVisibility"):
            reply = self._clients.sqs.change_message_visibility_batch(
                QueueUrl=self.url(),
                Entries=[
                    {"Id": str(n), "ReceiptHandle": receipt, "VisibilityTimeout": seconds}
                    for n, receipt in enumerate(receipts)
                ],
            )
        return [receipts[int(failed["Id"])] for failed in reply.get("Failed", ())]

    @contextmanager
    def _calling(self, action: str) -> Iterator[None]:
        try:
            with calling(action):
                yield
        except AwsRefused as error:
            if error.code not in _MISSING:
                raise
            problem = f"the queue {self.name} does not exist in {self._clients.region}"
            raise AwsRefused(problem, details=error.details) from error


def _take_messages_as_they_are(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object
) -> None:
    """The fields that are read are plain JSON text, and botocore's walk of them slows each poll."""
    if response_dict["status_code"] == 200:
        with suppress(ValueError, TypeError):
            customized_response_dict.update(orjson.loads(response_dict["body"]))
            response_dict["body"] = b"{}"


def _sent_at(milliseconds: str | None) -> datetime:
    return datetime.fromtimestamp(float(milliseconds) / 1000, UTC) if milliseconds else datetime.now(UTC)

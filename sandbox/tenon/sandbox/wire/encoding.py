"""From a result or an error to the HTTP response that AWS would send."""

from datetime import datetime
from html import escape
from typing import Any

import orjson
from botocore.model import OperationModel

from tenon.sandbox.service import AwsError, Record
from tenon.sandbox.wire.messages import Response

_XML = {"Content-Type": "text/xml;charset=UTF-8"}
_JSON = {"Content-Type": "application/x-amz-json-1.1"}
# SQS speaks JSON, but clients report the codes of its older protocol, which travel in a header.
_SQS_LEGACY_CODES = {
    "QueueDoesNotExist": "AWS.SimpleQueueService.NonExistentQueue",
    "EmptyBatchRequest": "AWS.SimpleQueueService.EmptyBatchRequest",
    "TooManyEntriesInBatchRequest": "AWS.SimpleQueueService.TooManyEntriesInBatchRequest",
    "BatchEntryIdsNotDistinct": "AWS.SimpleQueueService.BatchEntryIdsNotDistinct",
    "MessageNotInflight": "AWS.SimpleQueueService.MessageNotInflight",
}


def encode(operation: OperationModel, result: Record) -> Response:
    protocol = operation.service_model.protocol
    if protocol.endswith("json"):
        return Response(200, _JSON, orjson.dumps(result))
    parts: list[str] = []
    if operation.output_shape:
        _write(parts, result, operation.output_shape)
    content = "".join(parts)
    if protocol == "query":
        content = _element(f"{operation.name}Result", content)
    return Response(200, _XML, _element(f"{operation.name}Response", content).encode())


def encode_error(protocol: str, error: AwsError) -> Response:
    if protocol.endswith("json"):
        headers = _JSON | {"x-amzn-ErrorType": error.code}
        if legacy := _SQS_LEGACY_CODES.get(error.code):
            headers["x-amzn-query-error"] = f"{legacy};Sender"
        return Response(error.status, headers, orjson.dumps({"__type": error.code, "message": error.message}))
    detail = _element(
        "Error", _element("Code", _text(error.code)) + _element("Message", _text(error.message))
    )
    if protocol == "ec2":
        return Response(error.status, _XML, _element("Response", _element("Errors", detail)).encode())
    return Response(error.status, _XML, _element("ErrorResponse", detail).encode())


def _element(name: str, content: str) -> str:
    return f"<{name}>{content}</{name}>"


def _text(value: object) -> str:
    if isinstance(value, str):
        return escape(value, quote=False)
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return str(value).lower()


def _write(parts: list[str], value: Any, shape: Any) -> None:
    if shape.type_name == "structure":
        members = shape.members
        children = [(name, members[name], child) for name, child in value.items() if name in members]
    elif shape.type_name == "list":
        children = [("member", shape.member, child) for child in value]
    else:
        parts.append(_text(value))
        return
    for name, member, child in children:
        tag = member.serialization.get("name", name)
        parts.append(f"<{tag}>")
        _write(parts, child, member)
        parts.append(f"</{tag}>")

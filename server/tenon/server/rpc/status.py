"""Tenon's errors as gRPC statuses, and back."""

from datetime import timedelta

import grpc
from google.protobuf.any_pb2 import Any as Packed
from google.protobuf.message import Message
from google.rpc import error_details_pb2, status_pb2
from grpc import StatusCode
from grpc_status import rpc_status

from tenon.model import errors

DOMAIN = "tenon.sh"

# Of the errors that share a code, a client sees the first.
_CODES: dict[type[errors.TenonError], StatusCode] = {
    errors.InvalidInput: StatusCode.INVALID_ARGUMENT,
    errors.NotFound: StatusCode.NOT_FOUND,
    errors.NameUsed: StatusCode.ALREADY_EXISTS,
    errors.NodeClassNotReady: StatusCode.FAILED_PRECONDITION,
    errors.NotConfigured: StatusCode.FAILED_PRECONDITION,
    errors.AccessDenied: StatusCode.FAILED_PRECONDITION,
    errors.AwsRefused: StatusCode.FAILED_PRECONDITION,
    errors.NoCapacity: StatusCode.RESOURCE_EXHAUSTED,
    errors.LimitExceeded: StatusCode.RESOURCE_EXHAUSTED,
    errors.Forbidden: StatusCode.PERMISSION_DENIED,
    errors.Unavailable: StatusCode.UNAVAILABLE,
    errors.Cancelled: StatusCode.CANCELLED,
}
_RETRY_SECONDS = {errors.Unavailable: 1, errors.LimitExceeded: 5, errors.NoCapacity: 30}
# Clients refuse more than 8 KiB of metadata, and the message travels in it three times.
_LONGEST_MESSAGE = 1200


def code_for(error: errors.TenonError) -> StatusCode:
    return next((_CODES[kind] for kind in type(error).__mro__ if kind in _CODES), StatusCode.INTERNAL)


def status_for(error: errors.TenonError, request_id: str) -> grpc.Status:
    metadata = {key: _cut(value, 256) for key, value in error.details.items()} | {"requestId": request_id}
    details: list[Message] = [
        error_details_pb2.ErrorInfo(reason=error.reason, domain=DOMAIN, metadata=metadata)
    ]
    if isinstance(error, errors.InvalidInput):
        violation = {"field": _cut(error.field, 256), "description": _cut(error.problem, 512)}
        details.append(error_details_pb2.BadRequest(field_violations=[violation]))
    if seconds := next((after for kind, after in _RETRY_SECONDS.items() if isinstance(error, kind)), 0):
        details.append(error_details_pb2.RetryInfo(retry_delay=timedelta(seconds=seconds)))
    message = _cut(str(error), _LONGEST_MESSAGE)
    status = status_pb2.Status(code=code_for(error).value[0], message=message, details=map(_packed, details))
    return rpc_status.to_status(status)


def _cut(text: str, most_bytes: int) -> str:
    encoded = text.encode(errors="replace")
    return encoded[:most_bytes].decode(errors="ignore") + ("..." if len(encoded) > most_bytes else "")


def _packed(message: Message) -> Packed:
    packed = Packed()
    packed.Pack(message)
    return packed


def error_from(failure: grpc.RpcError) -> errors.TenonError | None:
    """The error that a Tenon server raised. None if the failure is gRPC's own."""
    status, info = rpc_status.from_call(failure), error_details_pb2.ErrorInfo()  # type: ignore[arg-type]
    if status is None or not any(detail.Unpack(info) for detail in status.details):
        return None
    kinds = [kind for kind, code in _CODES.items() if code == failure.code()] or [errors.TenonError]
    error = next((kind for kind in kinds if kind.reason == info.reason), kinds[0])(status.message)
    error.reason, error.details = info.reason, dict(info.metadata)
    return error

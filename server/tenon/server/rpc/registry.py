"""Turns plain methods into gRPC handlers, each with admission, a request id, metrics and error statuses."""

import itertools
import re
import secrets
import time
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any, NoReturn

import grpc
import structlog
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from prometheus_client import Counter, Histogram

from tenon.model.errors import InvalidInput, TenonError
from tenon.server.logs import REQUEST_ID
from tenon.server.rpc.gate import Gate
from tenon.server.rpc.status import code_for, status_for

log = structlog.get_logger()

CALLS = Counter("tenon_rpc", "Calls that have ended", ["method", "code"])
SECONDS = Histogram(
    "tenon_rpc_seconds",
    "How long calls took",
    ["method"],
    buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60),
)

Context = grpc.ServicerContext

_CALLERS_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)
_RUN, _NUMBERS = secrets.token_hex(4), itertools.count(1)


class Registry:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self.handlers: dict[str, dict[str, Any]] = {}

    def add(
        self,
        service: ServiceDescriptor,
        servicer: object,
        *,
        harmless: Collection[str] = (),
        raw: Collection[str] = (),
    ) -> None:
        """Serve those of the service's methods that `servicer` has. Each answers with a message or its bytes.

        `harmless` methods are served when read-only and on the standby. `raw` ones get their request's bytes.
        """
        handlers = self.handlers.setdefault(service.full_name, {})
        for method in service.methods:
            if answer := getattr(servicer, method.name, None):
                handler = _Handler(method, answer, self._gate, method.name in harmless, method.name in raw)
                handlers[method.name] = (
                    grpc.unary_stream_rpc_method_handler(handler.stream)
                    if method.server_streaming
                    else grpc.unary_unary_rpc_method_handler(handler.unary)
                )


class _Handler:
    def __init__(
        self, method: MethodDescriptor, answer: Callable[..., Any], gate: Gate, harmless: bool, raw: bool
    ) -> None:
        self._name, self._answer, self._gate, self._harmless = method.name, answer, gate, harmless
        self._parse: Callable[[bytes], Any] = bytes if raw else GetMessageClass(method.input_type).FromString
        self._seconds = SECONDS.labels(method.name)
        self._calls = cache(lambda code: CALLS.labels(method.name, code))

    def unary(self, request: bytes, context: Context) -> bytes:
        began = self._begin(context)
        try:
            reply = _serialized(self._answer(self._parse(request), context))
        except Exception as error:
            self._fail(error, context)
        finally:
            self._gate.leave()
            self._seconds.observe(time.monotonic() - began)
        self._calls("OK").inc()
        log.debug("a call succeeded", method=self._name, seconds=round(time.monotonic() - began, 4))
        return reply

    def stream(self, request: bytes, context: Context) -> Iterator[bytes]:
        self._begin(context)
        # gRPC abandons the generator when the client goes, so its `finally` might never run.
        if not context.add_callback(self._gate.leave):
            self._gate.leave()
        try:
            yield from map(_serialized, self._answer(self._parse(request), context))
        except Exception as error:
            self._fail(error, context)
        self._calls("OK").inc()

    def _begin(self, context: Context) -> float:
        given = next((value for key, value in context.invocation_metadata() if key == "x-request-id"), "")
        usable = given and isinstance(given, str) and _CALLERS_ID.fullmatch(given)
        REQUEST_ID.set(str(given) if usable else f"{_RUN}-{next(_NUMBERS)}")
        try:
            self._gate.enter(self._harmless)
        except TenonError as error:
            self._fail(error, context)
        return time.monotonic()

    def _fail(self, error: Exception, context: Context) -> NoReturn:
        if isinstance(error, DecodeError):
            error = InvalidInput(f"the request is not a message that {self._name} takes")
        if isinstance(error, TenonError):
            log.info("a call failed", method=self._name, reason=error.reason, error=str(error))
        else:
            log.error("a call met a fault in Tenon", method=self._name, exc_info=error)
            error = TenonError(f"a fault in Tenon; its log has more under request {REQUEST_ID.get()}")
        self._calls(code_for(error).name).inc()
        context.abort_with_status(status_for(error, REQUEST_ID.get()))
        raise AssertionError("abort returned")


def _serialized(reply: Message | bytes) -> bytes:
    return reply if isinstance(reply, bytes) else reply.SerializeToString()

"""Turns plain methods into gRPC handlers, each with admission, a request id, metrics and error statuses."""

import itertools
import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NoReturn

import grpc
import structlog
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from prometheus_client import Counter, Histogram

from tenon.model.errors import InvalidInput, TenonError
from tenon.runtime.calls import Call, Calls, WouldBlock, without_blocking
from tenon.server.logs import REQUEST_ID
from tenon.server.rpc.gate import Gate
from tenon.server.rpc.service import Service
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
    def __init__(self, gate: Gate, calls: Calls) -> None:
        self._gate, self._calls = gate, calls
        self.handlers: dict[str, dict[str, Any]] = {}

    def add(self, service: Service) -> None:
        handlers = self.handlers.setdefault(service.DESCRIPTOR.full_name, {})
        for method in service.DESCRIPTOR.methods:
            if hasattr(service, method.name):
                handler = _Handler(service, method, self._gate, self._calls)
                handlers[method.name] = (
                    grpc.unary_stream_rpc_method_handler(handler.stream)
                    if method.server_streaming
                    else grpc.unary_unary_rpc_method_handler(handler.unary)
                )


class _Handler:
    def __init__(self, service: Service, method: MethodDescriptor, gate: Gate, calls: Calls) -> None:
        self._name, self._answer, self._gate, self._runner = (
            method.name,
            getattr(service, method.name),
            gate,
            calls,
        )
        self._needs_leader = method.name not in service.ANY_REPLICA
        self._is_urgent = method.name in service.URGENT
        self._is_from_memory = method.name in service.FROM_MEMORY
        self._parse: Callable[[bytes], Any] = (
            bytes if method.name in service.RAW else GetMessageClass(method.input_type).FromString
        )
        self._seconds = SECONDS.labels(method.name)
        self._calls = cache(lambda code: CALLS.labels(method.name, code))

    def unary(self, request: bytes, context: Context) -> bytes:
        began = self._begin(context)
        try:
            reply = self._run(lambda: _serialized(self._answer(self._parse(request), context)), context)
        except Exception as error:
            self._fail(error, context)
        finally:
            self._seconds.observe(time.monotonic() - began)
        self._calls("OK").inc()
        log.debug("a call succeeded", method=self._name, seconds=round(time.monotonic() - began, 4))
        return reply

    def stream(self, request: bytes, context: Context) -> Iterator[bytes]:
        self._begin(context)
        try:
            self._gate.take_slot()
            # gRPC abandons the generator when the caller leaves, so its `finally` might never run.
            if not context.add_callback(self._gate.free_slot):
                self._gate.free_slot()
            yield from map(_serialized, self._answer(self._parse(request), context))
        except Exception as error:
            self._fail(error, context)
        self._calls("OK").inc()

    def _run(self, work: Callable[[], bytes], context: Context) -> bytes:
        if self._is_from_memory:
            with suppress(WouldBlock):
                return without_blocking(work)
        with self._gate.slot(self._is_urgent):
            call = Call(work, context.time_remaining() or 0)
            if not context.add_callback(call.abandon):
                call.abandon()
            return self._runner.run(call)

    def _begin(self, context: Context) -> float:
        given = next((value for key, value in context.invocation_metadata() if key == "x-request-id"), "")
        usable = given and isinstance(given, str) and _CALLERS_ID.fullmatch(given)
        REQUEST_ID.set(str(given) if usable else f"{_RUN}-{next(_NUMBERS)}")
        try:
            self._gate.admit(self._needs_leader)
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

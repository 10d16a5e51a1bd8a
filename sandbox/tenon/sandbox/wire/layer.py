"""Answers an AWS request: applies the faults, then calls the service's handler or moto."""

import re
import threading
from collections.abc import Mapping
from contextlib import nullcontext

from botocore import xform_name
from botocore.model import OperationModel

from tenon.sandbox.calls import AwsCall, AwsCallLog
from tenon.sandbox.ec2.buckets import TokenBuckets
from tenon.sandbox.faults import CallFault, Faults
from tenon.sandbox.service import AwsError, Handler, Record
from tenon.sandbox.wire.decoding import decode, service_of
from tenon.sandbox.wire.encoding import encode, encode_error
from tenon.sandbox.wire.fallback import Moto
from tenon.sandbox.wire.messages import ReplyLost, Request, Response
from tenon.sandbox.wire.models import service_model
from tenon.sandbox.wire.session import preparsed

_BULK = {"DescribeInstanceTypes", "DescribeInstanceTypeOfferings", "DescribeSpotPriceHistory"}
# moto knows nothing of the resources that the layer holds, so what it said of them would be wrong.
_LEFT_TO_MOTO = {"ec2", "iam", "ssm", "sts"}
_HELD_HERE = re.compile(
    r"Instance|LaunchTemplate|Fleet|Subnet|SecurityGroup|Image|Tags|Parameter|Roles?$(?<!AssumeRole)"
)
_THROTTLES = {
    "ec2": ("RequestLimitExceeded", 503),
    "sqs": ("RequestThrottled", 400),
    "iam": ("Throttling", 400),
    "sts": ("Throttling", 400),
}
_DENIALS = {
    "ec2": "UnauthorizedOperation",
    "sqs": "AccessDenied",
    "iam": "AccessDenied",
    "sts": "AccessDenied",
}


class Layer:
    def __init__(
        self,
        services: Mapping[str, Mapping[str, Handler]],
        lock: threading.RLock,
        faults: Faults,
        calls: AwsCallLog,
        buckets: TokenBuckets,
    ) -> None:
        self._services = services
        self._lock = lock
        self._faults = faults
        self._calls = calls
        self._buckets = buckets
        self._moto = Moto()

    def respond(self, request: Request, *, in_process: bool = False) -> Response:
        """Raises ReplyLost where the caller is to get no response at all."""
        service = service_of(request)
        protocol = "query"
        try:
            if service is None:
                raise AwsError("MissingAuthenticationToken", "The request is not signed.", 403)
            if service not in self._services:
                # moto's other services can call out (SNS to a subscriber, Lambda to Docker).
                raise AwsError("NotImplemented", f"The sandbox has no {service} service.", 501)
            model = service_model(service)
            protocol = model.protocol
            operation, params = decode(model, request)
            action = f"{service}:{operation.name}"
            self._admit(AwsCall(action, params, "tenon" in request.headers.get("user-agent", "").split()))
            result = self._run(operation, params)
            if result is None:
                response = self._moto.respond(service, request)
            elif in_process and operation.name in _BULK:
                response = preparsed(result)
            else:
                response = encode(operation, result)
        except AwsError as error:
            return encode_error(protocol, error)
        if self._faults.loses_reply(action):
            raise ReplyLost(action)
        return response

    def answer(self, operation: OperationModel, params: Record) -> Record:
        """As `respond`, with no encoding on either side. Raises AwsError or ReplyLost."""
        action = f"{operation.service_model.service_name}:{operation.name}"
        self._admit(AwsCall(action, params, by_tenon=True))
        if (result := self._run(operation, params)) is None:
            raise AwsError("NotImplemented", f"Only moto can answer {operation.name}.", 501)
        if self._faults.loses_reply(action):
            raise ReplyLost(action)
        return result

    def _admit(self, call: AwsCall) -> None:
        self._calls.record(call)
        self._faults.wait_if_hung(call.action)
        if fault := self._faults.refusal(call.action):
            raise _error_for(fault, call.action)
        if not self._buckets.take(call.action):
            raise _error_for(CallFault("throttle"), call.action)
        for permission in call.permissions:
            if fault := self._faults.denial(permission):
                raise _denial(call.action, permission, fault.message)
        if call.params.get("DryRun"):
            raise AwsError("DryRunOperation", "Request would have succeeded, but DryRun flag is set.", 412)

    def _run(self, operation: OperationModel, params: Record) -> Record | None:
        service = operation.service_model.service_name
        handler = self._services[service].get(xform_name(operation.name))
        if handler is None:
            if service not in _LEFT_TO_MOTO or _HELD_HERE.search(operation.name):
                raise AwsError("NotImplemented", f"The sandbox cannot answer {operation.name}.", 501)
            return None
        for name in operation.input_shape.required_members if operation.input_shape else ():
            if name not in params:
                raise AwsError("MissingParameter", f"The request must contain the parameter {name}.")
        # A long poll must hold up nobody, so queues do their own locking.
        with nullcontext() if service == "sqs" else self._lock:
            return handler(params)


def _denial(action: str, missing: str, message: str) -> AwsError:
    code = _DENIALS.get(action.partition(":")[0], "AccessDeniedException")
    return AwsError(code, message or f"You are not authorized to perform: {missing}", 403)


def _error_for(fault: CallFault, action: str) -> AwsError:
    match fault.kind:
        case "throttle":
            code, status = _THROTTLES.get(action.partition(":")[0], ("ThrottlingException", 400))
            return AwsError(code, "Request limit exceeded.", status)
        case "outage":
            return AwsError("ServiceUnavailable", "The service is unavailable.", 503)
        case _:
            status = 500 if fault.code.startswith("Internal") else 400
            return AwsError(fault.code, fault.message or "The sandbox was told to fail this call.", status)

"""A stand-in for a boto3 session that hands the sandbox Python values, and so skips signing and XML.

It is five times as fast. It retries and emits events as botocore does, and a test holds that a seed gives
the same answers with either.
"""

from functools import cache, partial
from types import SimpleNamespace

from botocore import xform_name
from botocore.exceptions import ClientError, ReadTimeoutError
from botocore.hooks import HierarchicalEmitter, first_non_none_response

from tenon.provider.aws.errors import THROTTLED
from tenon.sandbox import seed
from tenon.sandbox.service import AwsError
from tenon.sandbox.wire.messages import ReplyLost
from tenon.sandbox.wire.models import service_model


@cache
def _operations(service):
    model = service_model(service)
    return {xform_name(name): name for name in model.operation_names}


class DirectSession:
    region_name = seed.REGION

    def __init__(self, aws):
        self._aws, self.events = aws, HierarchicalEmitter()

    def client(self, service, config, **_):
        return _Client(self._aws.layer, service, self.events, config.retries["total_max_attempts"])


class _Client:
    def __init__(self, layer, service, events, most_attempts):
        self._layer, self._service, self._events, self._most_attempts = layer, service, events, most_attempts
        self.meta = SimpleNamespace(events=events)

    def __getattr__(self, method):
        return partial(
            self._call, service_model(self._service).operation_model(_operations(self._service)[method])
        )

    def get_paginator(self, method):
        def paginate(PaginationConfig=None, **params):
            if PaginationConfig:
                params["MaxResults"] = PaginationConfig["PageSize"]
            yield (page := getattr(self, method)(**params))
            while token := page.get("NextToken"):
                yield (page := getattr(self, method)(**params, NextToken=token))

        return SimpleNamespace(paginate=paginate)

    def _call(self, operation, **params):
        name, request, attempts = f"{self._service}.{operation.name}", SimpleNamespace(context={}), 0
        while True:
            self._events.emit(f"request-created.{name}", request=request, operation_name=operation.name)
            status, reply = self._attempt(operation, params, attempts)
            self._events.emit(f"response-received.{name}")
            attempts += 1
            verdict = first_non_none_response(
                self._events.emit(
                    f"needs-retry.{name}",
                    response=(None, reply) if status else None,
                    operation=operation,
                    attempts=attempts,
                    request_dict={"context": request.context},
                )
            )
            if status == 200:
                return reply
            if verdict is None:
                is_passing = not status or status >= 500 or reply["Error"]["Code"] in THROTTLED
                verdict = is_passing and attempts < self._most_attempts
            if verdict is False:
                raise ClientError(reply, operation.name) if status else ReadTimeoutError(endpoint_url=name)

    def _attempt(self, operation, params, retries):
        """The HTTP status and the parsed reply. The status of a lost reply is 0."""
        try:
            return 200, self._layer.answer(operation, params)
        except ReplyLost:
            return 0, {}
        except AwsError as error:
            metadata = {"HTTPStatusCode": error.status, "RetryAttempts": retries}
            return error.status, {
                "Error": {"Code": error.code, "Message": error.message},
                "ResponseMetadata": metadata,
            }

"""From an HTTP request to an operation and its parameters, guided by botocore's models."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, unquote

import orjson
from botocore.model import OperationModel, OperationNotFoundError, ServiceModel

from tenon.sandbox.service import AwsError, Record
from tenon.sandbox.wire.messages import Request

_CREDENTIAL_SCOPE = re.compile(r"Credential=[^/]*/\d+/[^/]*/([\w-]+)/aws4_request")
_SCALARS: dict[str, Callable[[str], object]] = {
    "boolean": "true".__eq__,
    "integer": int,
    "long": int,
    "float": float,
    "double": float,
    "timestamp": datetime.fromisoformat,
}


def service_of(request: Request) -> str | None:
    """The service that the request's signature names. All services share one address."""
    scope = _CREDENTIAL_SCOPE.search(request.headers.get("authorization", ""))
    return scope[1] if scope else None


def decode(service: ServiceModel, request: Request) -> tuple[OperationModel, Record]:
    try:
        if service.protocol == "json":
            name = request.headers.get("x-amz-target", "").rpartition(".")[2]
            return service.operation_model(name), _json_object(request.body)
        if service.protocol == "rest-json":
            return _decode_rest(service, request)
        tree = _tree(request.body.decode())
        operation = service.operation_model(tree.get("Action", ""))
        shape = operation.input_shape
        return operation, _from_query(tree, shape, service.protocol == "ec2") if shape else {}
    except OperationNotFoundError as error:
        raise AwsError("InvalidAction", "The action is not valid for this web service.") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise AwsError("MalformedQueryString", "The request cannot be parsed.") from error


def _json_object(body: bytes) -> Record:
    return dict(orjson.loads(body or b"{}"))


def _decode_rest(service: ServiceModel, request: Request) -> tuple[OperationModel, Record]:
    path, _, query = request.path.partition("?")
    for method, pattern, operation in _routes(service):
        if method == request.method and (match := pattern.fullmatch(path)):
            members = _members_by_wire_name(operation.input_shape, False) if operation.input_shape else {}
            in_path = {members[name][0]: unquote(value) for name, value in match.groupdict().items()}
            return operation, _json_object(request.body) | dict(parse_qsl(query)) | in_path
    raise OperationNotFoundError(path)


@cache
def _routes(service: ServiceModel) -> list[tuple[str, re.Pattern[str], OperationModel]]:
    operations = map(service.operation_model, service.operation_names)
    return [
        (op.http["method"], re.compile(re.sub(r"{(\w+)\+?}", r"(?P<\1>[^/]+)", op.http["requestUri"])), op)
        for op in operations
    ]


def _tree(form: str) -> Record:
    """`A.1.B=x` becomes {"A": {"1": {"B": "x"}}}."""
    root: Record = {}
    for key, value in parse_qsl(form, keep_blank_values=True):
        *parents, leaf = key.split(".")
        node = root
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = value
    return root


def _from_query(node: Any, shape: Any, ec2: bool) -> Any:
    if shape.type_name == "structure":
        members = _members_by_wire_name(shape, ec2)
        return {
            members[key][0]: _from_query(child, members[key][1], ec2)
            for key, child in node.items()
            if key in members
        }
    if shape.type_name == "list":
        items = node if ec2 or not node else node["member"]
        return [_from_query(items[index], shape.member, ec2) for index in sorted(items, key=int)]
    return _SCALARS.get(shape.type_name, str)(node)


@cache
def _members_by_wire_name(shape: Any, ec2: bool) -> dict[str, tuple[str, Any]]:
    members = {}
    for name, member in shape.members.items():
        spelled = member.serialization.get("name", name)
        if ec2:
            spelled = member.serialization.get("queryName", spelled[0].upper() + spelled[1:])
        members[spelled] = name, member
    return members

"""boto3 sessions that can reach a sandbox and nothing else."""

import os
import pickle
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import boto3
import botocore.session
from botocore.awsrequest import AWSPreparedRequest, AWSResponse
from botocore.config import Config
from botocore.configprovider import BOTOCORE_DEFAUT_SESSION_VARIABLES
from botocore.exceptions import ReadTimeoutError

from tenon.sandbox import seed
from tenon.sandbox.service import Record
from tenon.sandbox.wire.messages import ReplyLost, Request, Responder, Response
from tenon.sandbox.wire.models import loader

_PREPARSED = "application/x-sandbox-preparsed"
_SETTINGS = {
    "region": seed.REGION,
    "config_file": os.devnull,
    "credentials_file": os.devnull,
    "ignore_configured_endpoint_urls": True,
}


def preparsed(result: Record) -> Response:
    """A reply that skips XML, which would cost seconds for the catalog. For this process alone."""
    return Response(200, {"Content-Type": _PREPARSED}, pickle.dumps(result))


def session_for(respond: Responder, region: str = seed.REGION) -> boto3.Session:
    """A session whose requests go to a function, and never to a socket."""

    def send(request: AWSPreparedRequest, **_: object) -> AWSResponse:
        try:
            response = respond(_to_request(request))
        except ReplyLost:
            raise ReadTimeoutError(endpoint_url=request.url) from None
        headers: Any = response.headers
        return AWSResponse(request.url, response.status, headers, _Body(response.body))

    core = _core_session()
    hooks: dict[str, Any] = {"before-send": send, "before-parse": _unpack_preparsed}
    for event, hook in hooks.items():
        core.register(event, hook)
    session = boto3.Session(botocore_session=core, region_name=region)
    core.register_component("data_loader", loader())
    return session


class SessionAt(boto3.Session):
    """A session whose clients all speak HTTP to one address."""

    def __init__(self, url: str) -> None:
        core = _core_session()
        super().__init__(botocore_session=core)
        core.register_component("data_loader", loader())
        core.set_default_client_config(Config(proxies={}))
        self._url = url

    def client(self, *arguments: Any, **options: Any) -> Any:
        options["endpoint_url"] = self._url
        return super().client(*arguments, **options)


def _core_session() -> botocore.session.Session:
    # Every setting is cut off from its environment variable, so the user's own AWS set-up has no say.
    core = botocore.session.Session(
        {
            name: (None, None, _SETTINGS.get(name, default), convert)
            for name, (_, _, default, convert) in BOTOCORE_DEFAUT_SESSION_VARIABLES.items()
        }
    )
    core.set_credentials("sandbox", "sandbox")
    return core


class _Body:
    def __init__(self, content: bytes) -> None:
        self._content = content

    def stream(self) -> Iterator[bytes]:
        yield self._content


def _to_request(prepared: AWSPreparedRequest) -> Request:
    url = urlsplit(prepared.url)
    headers = {name.lower(): _to_bytes(value).decode() for name, value in prepared.headers.items()}
    path = f"{url.path}?{url.query}" if url.query else url.path
    return Request(prepared.method, path, headers, _to_bytes(prepared.body or b""))


def _to_bytes(value: Any) -> bytes:
    if hasattr(value, "read"):
        value = value.read()
    return value.encode() if isinstance(value, str) else bytes(value)


def _unpack_preparsed(response_dict: Record, customized_response_dict: Record, **_: object) -> None:
    if response_dict["headers"].get("Content-Type") == _PREPARSED:
        customized_response_dict.update(pickle.loads(response_dict["body"]))
        response_dict["body"] = b"<Response/>"

"""Kubernetes' API as plain JSON. The library's own models are slow to build, and large."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import orjson
import urllib3

from tenon.model import deadlines
from tenon.model.errors import AccessDenied, InvalidInput, TenonError, Unavailable

Object = dict[str, Any]

_PAGE_SIZE = 500
# A watch can hang without a sign, and this bounds how long that goes unnoticed.
_WATCH_SECONDS = 60


class KubeRefused(TenonError):
    """The API server said no, for a reason other than Tenon's rights: 404, 409, 410, 422, 429."""

    reason = "KUBERNETES_REFUSED"

    @property
    def status(self) -> int:
        return int(self.details["status"])


def rfc3339(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def is_refusal(error: BaseException, *statuses: int) -> bool:
    return isinstance(error, KubeRefused) and error.status in statuses


class KubeClient:
    """Safe to share among threads. It never retries."""

    def __init__(self, api_client: Any) -> None:
        self._configuration, self._pool = api_client.configuration, api_client.rest_client.pool_manager
        self._api_client = api_client  # Its pool closes with it.
        self._watches: set[urllib3.BaseHTTPResponse] = set()
        self._is_closed = False

    @classmethod
    def connect(cls, kubeconfig: str = "", in_cluster: bool = False) -> "KubeClient":
        """Read the settings. No request is made."""
        from kubernetes import client, config

        if kubeconfig and in_cluster:
            raise InvalidInput("give --kubeconfig or --in-cluster, not both")
        configuration = client.Configuration()
        try:
            if in_cluster:
                config.load_incluster_config(client_configuration=configuration)
            else:
                config.load_kube_config(kubeconfig, client_configuration=configuration, persist_config=False)
        except Exception as error:
            # Only the library's own errors are free of the file's content, which holds credentials.
            why = (
                str(error).partition("\n")[0][:200]
                if isinstance(error, config.ConfigException)
                else "unreadable"
            )
            flag = "--in-cluster" if in_cluster else "--kubeconfig"
            raise InvalidInput(f"no usable settings: {why}", file=kubeconfig, field=flag) from None
        configuration.connection_pool_maxsize = 64
        if not configuration.verify_ssl:
            # The kubeconfig asks for this, and urllib3 would say so on every call.
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        return cls(client.ApiClient(configuration))

    @property
    def url(self) -> str:
        return str(self._configuration.host)

    def trusted_certificates(self) -> bytes:
        """The PEM that the server's certificate is checked against. Empty if none is named or checked."""
        path = self._configuration.ssl_ca_cert
        try:
            return Path(path).read_bytes() if path and self._configuration.verify_ssl else b""
        except OSError:
            return b""

    def call(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, object] | None = None,
        seconds: float = 30,
        patch_type: str = "merge-patch",
    ) -> Object:
        content_type = f"application/{patch_type}+json" if method == "PATCH" else "application/json"
        with self._open(method, path, body, query, content_type, seconds) as response:
            return self._decoded(response.read())

    def pages(self, path: str, query: Mapping[str, object] | None = None) -> Iterator[Object]:
        """The pages of a list, each with its `items` and `metadata`."""
        token = ""
        while True:
            page = self.call("GET", path, query={**(query or {}), "limit": _PAGE_SIZE, "continue": token})
            yield page
            if not (token := page["metadata"].get("continue")):
                return

    def items(self, path: str, query: Mapping[str, object] | None = None) -> Iterator[Object]:
        return (item for page in self.pages(path, query) for item in page.get("items") or ())

    @contextmanager
    def watch(
        self, path: str, version: str, query: Mapping[str, object] | None = None
    ) -> Iterator[Iterator[Object]]:
        """Open a watch, and yield its events after resource version `version` until the server ends it."""
        query = {
            **(query or {}),
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": _WATCH_SECONDS,
        }
        with self._open("GET", path, None, query, "application/json", _WATCH_SECONDS + 15) as response:
            self._watches.add(response)
            try:
                yield iter(()) if self._is_closed else self._events(path, response)
            finally:
                self._watches.discard(response)

    def _events(self, path: str, response: Any) -> Iterator[Object]:
        rest = b""
        for chunk in response.stream(None):
            *lines, rest = (rest + chunk).split(b"\n")
            for event in map(self._decoded, filter(None, lines)):
                if event["type"] == "ERROR":
                    raise _error("WATCH", path, event["object"].get("code", 500), event["object"])
                yield event

    def close_watches(self) -> None:
        """End every watch, now and from now on. Other calls go on working."""
        self._is_closed = True
        for response in list(self._watches):
            with suppress(OSError, RuntimeError, ValueError):  # It has just ended by itself.
                response.shutdown()

    @contextmanager
    def _open(
        self,
        method: str,
        path: str,
        body: object,
        query: Mapping[str, object] | None,
        kind: str,
        seconds: float,
    ) -> Iterator[Any]:
        deadlines.check()
        # Asked each time, since it renews a token that is about to run out.
        auth = {
            setting["key"]: setting["value"]
            for setting in self._configuration.auth_settings().values()
            if setting["value"]
        }
        try:
            response = self._pool.request(
                method,
                self._configuration.host.rstrip("/") + path + (f"?{urlencode(query)}" if query else ""),
                body=None if body is None else orjson.dumps(body),
                headers={"Accept": "application/json", "Content-Type": kind, "User-Agent": "tenon", **auth},
                timeout=urllib3.Timeout(connect=min(5, seconds), read=seconds),
                retries=False,
                preload_content=False,
            )
            try:
                if response.status >= 300:
                    content = response.read()
                    status = self._decoded(content) if content.startswith(b"{") else {}
                    raise _error(method, path, response.status, status)
                yield response
            finally:
                if not response.isclosed():
                    response.close()
                response.release_conn()
        except (urllib3.exceptions.HTTPError, OSError) as error:
            problem = f"Kubernetes at {self._configuration.host} did not answer ({type(error).__name__})"
            raise Unavailable(problem) from error

    def _decoded(self, content: bytes) -> Object:
        try:
            return dict(orjson.loads(content))
        except (ValueError, TypeError):
            raise Unavailable(f"{self._configuration.host} did not answer as Kubernetes does") from None


def _error(method: str, path: str, code: int, status: Object) -> TenonError:
    message, details = status.get("message") or f"status {code}", {"status": str(code)}
    if code == 401:
        return AccessDenied("Kubernetes rejected Tenon's credentials; check the kubeconfig", details=details)
    if code == 403:
        return AccessDenied(f"Kubernetes denied Tenon: {message}; grant it with RBAC", details=details)
    kind = Unavailable if code >= 500 else KubeRefused
    return kind(f"Kubernetes refused {method} {path}: {message}", details=details)

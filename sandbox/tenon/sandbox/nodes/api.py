"""A Kubernetes API server on this machine, spoken to in plain JSON."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import orjson
import urllib3
import yaml
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject
from kubernetes.config import ConfigException, load_kube_config

from tenon.sandbox.loopback import is_loopback
from tenon.sandbox.service import Record

_TIMEOUT = urllib3.Timeout(connect=5, read=30)
_WATCH_SECONDS = 300


class ApiError(Exception):
    """`status` is 0 where the server was not heard."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, kubeconfig: Path) -> None:
        """Raises ValueError unless the current context is on loopback: made-up Nodes swallow real pods."""
        self._settings = Configuration()
        try:
            # Checked first, since loading may run a credential plugin.
            server = _server(yaml.safe_load(kubeconfig.read_bytes()))
            if not is_loopback(urlsplit(server).hostname or ""):
                raise ValueError(f"the sandbox registers Nodes only with a cluster on loopback, not {server}")
            load_kube_config(str(kubeconfig), client_configuration=self._settings, persist_config=False)
        except (LookupError, TypeError, yaml.YAMLError) as error:
            raise ValueError(f"{kubeconfig}: not a kubeconfig with a current context") from error
        except OSError as error:
            raise ValueError(f"{kubeconfig}: {error.strerror}") from error
        except (ConfigException, ValueError) as error:
            raise ValueError(f"{kubeconfig}: {error}") from error
        self._settings.proxy = None
        self._pool = RESTClientObject(self._settings).pool_manager
        self._lock = threading.Lock()
        self._watch: urllib3.BaseHTTPResponse | None = None
        self._closed = False

    def call(self, method: str, path: str, body: Record | None = None) -> Record:
        """PATCH is a strategic merge patch."""
        return dict(orjson.loads(self._send(method, path, body, timeout=_TIMEOUT).data))

    def watch(self, path: str) -> Iterator[Record]:
        """Yields all that exists as added, then each change, and ends after some minutes. One at a time."""
        timeout = urllib3.Timeout(connect=5, read=_WATCH_SECONDS + 30)
        path = f"{path}&watch=true&resourceVersion=0&timeoutSeconds={_WATCH_SECONDS}"
        response = self._send("GET", path, None, timeout=timeout, preload_content=False)
        try:
            with self._lock:
                if self._closed:
                    return
                self._watch = response
            yield from map(orjson.loads, response)
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            raise ApiError(0, str(error)) from error
        finally:
            response.close()

    def close(self) -> None:
        with self._lock, suppress(OSError, RuntimeError, ValueError):
            self._closed = True
            if self._watch:
                self._watch.shutdown()
        self._pool.clear()

    def _send(
        self, method: str, path: str, body: Record | None, **options: object
    ) -> urllib3.BaseHTTPResponse:
        kind = "strategic-merge-patch+json" if method == "PATCH" else "json"
        headers = {each["key"]: each["value"] for each in self._settings.auth_settings().values()}
        try:
            response: urllib3.BaseHTTPResponse = self._pool.request(
                method,
                self._settings.host + path,
                body=None if body is None else orjson.dumps(body),
                headers=headers | {"Content-Type": f"application/{kind}", "User-Agent": "tenon-sandbox"},
                retries=False,
                **options,
            )
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, str(error)) from error
        if response.status >= 300:
            raise ApiError(response.status, _message(response.data))
        return response


def _server(config: Record) -> str:
    # Of two entries with one name, the client library takes the first.
    contexts = {each["name"]: each["context"] for each in reversed(config["contexts"])}
    clusters = {each["name"]: each["cluster"] for each in reversed(config["clusters"])}
    return str(clusters[contexts[config["current-context"]]["cluster"]]["server"])


def _message(status: bytes) -> str:
    try:
        return str(orjson.loads(status)["message"])
    except (ValueError, LookupError, TypeError):
        return status.decode(errors="replace")[:200]

"""Connects the sandbox to the cluster in which it registers Nodes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import yaml
from kubernetes.client import ApiClient, Configuration
from kubernetes.config import ConfigException, load_kube_config

from tenon.kube.client import KubeClient, Object
from tenon.model.errors import InvalidInput, TenonError
from tenon.sandbox.loopback import is_loopback
from tenon.sandbox.nodes.api import NodeApiError


class KubeNodeApi:
    """The sandbox's `NodeApi` on a KubeClient, whose errors the sandbox cannot import."""

    def __init__(self, kubeconfig: str) -> None:
        self._kube = connect_on_loopback(Path(kubeconfig))

    def call(self, method: str, path: str, body: Object | None = None) -> Object:
        with _sandbox_errors():
            return self._kube.call(method, path, body, patch_type="strategic-merge-patch")

    def watch(self, path: str, query: Mapping[str, str]) -> Iterator[Object]:
        with _sandbox_errors():
            for page in self._kube.pages(path, query):
                yield from ({"type": "ADDED", "object": item} for item in page.get("items") or ())
            with self._kube.watch(path, page["metadata"]["resourceVersion"], query) as events:
                yield from (event for event in events if event["type"] != "BOOKMARK")

    def close_watches(self) -> None:
        self._kube.close_watches()


def connect_on_loopback(kubeconfig: Path) -> KubeClient:
    """Refuses a cluster on another machine, where real pods would be bound to Nodes that run nothing."""
    configuration = Configuration()
    try:
        # Checked first, since loading may run a credential plugin.
        server = _current_server(yaml.safe_load(kubeconfig.read_bytes()))
        if not is_loopback(urlsplit(server).hostname or ""):
            raise ValueError(f"the sandbox registers Nodes only with a cluster on loopback, not {server}")
        load_kube_config(str(kubeconfig), client_configuration=configuration, persist_config=False)
    except (LookupError, TypeError, yaml.YAMLError):
        raise InvalidInput(f"{kubeconfig}: not a kubeconfig with a current context") from None
    except OSError as error:
        raise InvalidInput(f"{kubeconfig}: {error.strerror}") from None
    except (ConfigException, ValueError) as error:
        raise InvalidInput(f"{kubeconfig}: {error}") from None
    # A proxy's loopback is another machine's. KubeClient.connect would use one.
    configuration.proxy = None
    configuration.connection_pool_maxsize = 64
    return KubeClient(ApiClient(configuration))


def _current_server(config: Object) -> str:
    # Of two entries with one name, the client library takes the first.
    contexts = {entry["name"]: entry["context"] for entry in reversed(config["contexts"])}
    clusters = {entry["name"]: entry["cluster"] for entry in reversed(config["clusters"])}
    return str(clusters[contexts[config["current-context"]]["cluster"]]["server"])


@contextmanager
def _sandbox_errors() -> Iterator[None]:
    try:
        yield
    except TenonError as error:
        raise NodeApiError(int(error.details.get("status", 0)), str(error)) from error

"""The cluster cache: one informer for each kind, shared by the controllers and the simulations."""

import threading
from typing import Any

import structlog

from tenon.kube.client import KubeClient
from tenon.kube.informer import Informer
from tenon.kube.nodes import NODE_RESOURCE, NodeIndex
from tenon.kube.resources import Resource, T
from tenon.model.errors import AccessDenied
from tenon.runtime.manager import Manager, Stage
from tenon.runtime.queue import Backoff, WorkQueue

log = structlog.get_logger()

# A watch holds its thread, so this is the most kinds that can be followed.
_MOST_KINDS = 64


class ClusterCache:
    """A kind costs nothing until something first reads it."""

    def __init__(self, kube: KubeClient, manager: Manager) -> None:
        self.kube = kube
        self._queue: WorkQueue[Informer[Any]] = manager.queue(
            "informers",
            Informer.follow,
            workers=_MOST_KINDS,
            stage=Stage.REPLICA,
            read_only=True,
            backoff=Backoff(longest=15),
        )
        self._informers: dict[Resource[Any], Informer[Any]] = {}
        self._has_warned = False
        self._lock = threading.Lock()
        self.nodes = NodeIndex(self.informer(NODE_RESOURCE))
        manager.on_stop("informers", self._close, stage=Stage.REPLICA)

    def informer(self, resource: Resource[T]) -> Informer[T]:
        with self._lock:
            if resource not in self._informers:
                self._informers[resource] = Informer(self.kube, resource, self._queue, self._warn_once)
            return self._informers[resource]

    def read(self, resource: Resource[T]) -> list[T]:
        return self.informer(resource).read()

    def _warn_once(self, error: AccessDenied) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning("what Tenon may not watch is listed again at each use", error=str(error))

    def _close(self) -> None:
        self.kube.close_watches()
        for informer in list(self._informers.values()):
            informer.close()

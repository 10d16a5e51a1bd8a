"""Follows what the cluster's unschedulable pods need, so that groups can be made for them."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

import orjson
import structlog

from tenon.kube.cache import ClusterCache
from tenon.kube.pods import POD_RESOURCE, CachedPod
from tenon.model.errors import AccessDenied, InvalidInput
from tenon.nodegroups.groups.needs import PodNeeds
from tenon.runtime.manager import Manager

log = structlog.get_logger()

_SECONDS, _SECONDS_WITHOUT_WATCH, _SECONDS_WHEN_DENIED = 0.5, 60, 600


class PendingPods:
    """Reads no pod until `is_wanted` is set."""

    def __init__(self, manager: Manager, cluster: ClusterCache) -> None:
        self._informer = cluster.informer(POD_RESOURCE)
        self._changes = -1
        self.is_wanted = False
        self.needs: tuple[PodNeeds, ...] = ()
        manager.loop("pending-pods", self._follow, read_only=True)

    def subscribe(self, subscriber: Callable[[CachedPod | None, CachedPod | None], None]) -> None:
        self._informer.subscribe(subscriber)

    def _follow(self) -> float:
        informer = self._informer
        if not self.is_wanted or (informer.is_synced and informer.changes == self._changes):
            return _SECONDS
        changes = informer.changes
        try:
            pods = informer.cached() if informer.is_synced else informer.read()
        except AccessDenied as error:
            log.warning("pods that select an instance type will get no node group", error=str(error))
            return _SECONDS_WHEN_DENIED
        specs = sorted({pod.spec for pod in pods if pod.is_unschedulable})
        self.needs, self._changes = tuple(dict.fromkeys(filter(None, map(_needs, specs)))), changes
        return _SECONDS if informer.is_synced else _SECONDS_WITHOUT_WATCH


@lru_cache(maxsize=8192)
def _needs(spec: str) -> PodNeeds | None:
    with suppress(InvalidInput):  # One odd pod must not cost the others their groups.
        return PodNeeds.of(orjson.loads(spec))
    return None

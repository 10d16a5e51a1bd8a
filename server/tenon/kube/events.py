"""Kubernetes Events about Nodes, each sent once and without holding up its sender."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

import structlog
from prometheus_client import Counter

from tenon.kube.client import KubeClient, KubeRefused, Object, is_refusal, rfc3339
from tenon.model.clock import Clock
from tenon.model.errors import AccessDenied, Unavailable
from tenon.runtime.manager import Manager

log = structlog.get_logger()

# A Node has no namespace, so its Events are kept in `default`.
_EVENTS = "/api/v1/namespaces/default/events"
_MOST_REMEMBERED = 20_000


class NodeEvent(NamedTuple):
    # Equal for a repeat of the event, also after a restart.
    digest: str
    node_name: str
    node_uid: str
    reason: str
    message: str
    is_warning: bool


class EventRecorder:
    def __init__(
        self,
        kube: KubeClient,
        clock: Clock,
        manager: Manager,
        failures: Counter,
        give_way: Callable[[], None],
    ) -> None:
        """`give_way` blocks while more urgent requests are waiting for the API server."""
        self._kube, self._clock, self._give_way = kube, clock, give_way
        # By name. None once it is sent.
        self._events: OrderedDict[str, Object | None] = OrderedDict()
        self._lock = threading.Lock()
        self._queue = manager.queue("event", self._send, workers=2, failures=failures)

    def record(self, event: NodeEvent) -> bool:
        """Return False for a repeat."""
        name, now = f"{event.node_name[:200].rstrip('.-')}.{event.digest}", rfc3339(self._clock.now())
        subject = {"name": event.node_name} | ({"uid": event.node_uid} if event.node_uid else {})
        with self._lock:
            if name in self._events:
                return False
            self._events[name] = {
                "metadata": {"name": name},
                "involvedObject": {"apiVersion": "v1", "kind": "Node", **subject},
                "type": "Warning" if event.is_warning else "Normal",
                "reason": event.reason,
                "message": event.message[:1000],
                "source": {"component": "tenon"},
                "firstTimestamp": now,
                "lastTimestamp": now,
                "count": 1,
            }
            if len(self._events) > _MOST_REMEMBERED:
                self._events.popitem(last=False)
        self._queue.add(name)
        return True

    def _send(self, name: str) -> None:
        self._give_way()
        if not (event := self._events.get(name)):
            return
        try:
            self._kube.call("POST", _EVENTS, event)
        except (KubeRefused, AccessDenied) as error:
            if is_refusal(error, 429):
                raise Unavailable(str(error)) from error
            if not is_refusal(error, 409):
                log.warning("cannot record an Event", error=str(error))
        with self._lock:
            if name in self._events:
                self._events[name] = None

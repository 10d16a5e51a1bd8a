"""The informer, which keeps the objects of one kind in memory with a list and a watch."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, Generic

from tenon.kube.client import KubeClient, Object, is_refusal
from tenon.kube.resources import Resource, T
from tenon.model import deadlines
from tenon.model.errors import AccessDenied, Unavailable
from tenon.runtime.queue import WorkQueue

_SECONDS_BEFORE_ASKING_TO_WATCH_AGAIN = 600


class Informer(Generic[T]):
    """It starts at the first `read`, or at `start`. `follow` is its reconcile function."""

    def __init__(
        self,
        kube: KubeClient,
        resource: Resource[T],
        queue: "WorkQueue[Informer[Any]]",
        on_denied_watch: Callable[[AccessDenied], None],
    ) -> None:
        self._kube, self._resource, self._queue = kube, resource, queue
        self._on_denied_watch = on_denied_watch
        self._objects: dict[str, T] = {}
        self._version = ""
        self._subscribers: list[Callable[[T | None, T | None], None]] = []
        self._is_required = self._is_closed = False
        self._may_watch_from = -math.inf
        # A new object for each failure, so that a reader can tell whether it has waited for one.
        self._failure: Exception | None = None
        self._changed = threading.Condition()
        # True while the objects here are current. Until then, one that is missing may well exist.
        self.is_synced = False
        # How often the objects were listed. One may have come and gone unseen before each listing.
        self.listings = 0
        # Rises with every change, so that readers can keep what they derive.
        self.changes = 0

    def subscribe(self, subscriber: Callable[[T | None, T | None], None]) -> None:
        """`subscriber` gets the old and the new value of each change, on the informer's thread."""
        self._subscribers.append(subscriber)

    def start(self) -> None:
        """Follow the objects from now on, whatever the API server answers."""
        self._is_required = True
        self._queue.add_if_absent(self)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def cached(self) -> list[T]:
        """What is in memory, current or not."""
        with self._changed:
            return list(self._objects.values())

    def read(self) -> list[T]:
        """The current objects, in the API server's order. Without the right to watch, each call lists."""
        with self._changed:
            if not self.is_synced and self._may_watch():
                earlier = self._failure
                self._queue.add(self)
                deadlines.wait_for(
                    self._changed, lambda: self.is_synced or self._is_closed or self._failure is not earlier
                )
            if self.is_synced:
                return [self._objects[key] for key in sorted(self._objects)]
            if self._may_watch():
                raise self._failure or Unavailable("the server is stopping")
        return list(self._resource.fetch(self._kube))

    def follow(self) -> float | None:
        """Run one watch to its end, after a list if there is nothing to resume from."""
        if not (self._is_required or self._may_watch()):
            return None
        try:
            if not self._version:
                self._list()
            self._watch()
        except Exception as error:
            if is_refusal(error, 410):
                self._lose_sync(None)  # The version has expired, which a new list mends.
                return 0.25
            self._lose_sync(error)
            if self._is_required or not (isinstance(error, AccessDenied) or is_refusal(error, 404)):
                raise
            # Neither a missing right nor a missing CRD passes soon. The next read asks again.
            for key in list(self._objects):
                self._store(key, None)
            return None
        return 0.05  # A proxy may end each watch at once.

    def _may_watch(self) -> bool:
        return time.monotonic() >= self._may_watch_from

    def _lose_sync(self, failure: Exception | None) -> None:
        with self._changed:
            self.is_synced, self._version, self._failure = False, "", failure or self._failure
            self._changed.notify_all()

    def _list(self) -> None:
        version, gone = "", set(self._objects)
        for page in self._kube.pages(self._resource.path, self._resource.query):
            version = page["metadata"]["resourceVersion"]
            for raw in page.get("items") or ():
                gone.discard(_key(raw))
                self._store(_key(raw), self._resource.kept(raw))
        for key in gone:
            self._store(key, None)
        self._version = version
        self.listings += 1

    def _watch(self) -> None:
        try:
            with self._kube.watch(self._resource.path, self._version, self._resource.query) as events:
                with self._changed:
                    self.is_synced = True
                    self._changed.notify_all()
                self._apply(events)
        except AccessDenied as error:
            if error.details.get("status") == "403":
                self._may_watch_from = time.monotonic() + _SECONDS_BEFORE_ASKING_TO_WATCH_AGAIN
                self._on_denied_watch(error)
            raise

    def _apply(self, events: Iterable[Object]) -> None:
        for event in events:
            raw = event["object"]
            if event["type"] != "BOOKMARK":
                self._store(_key(raw), None if event["type"] == "DELETED" else self._resource.kept(raw))
            self._version = raw["metadata"]["resourceVersion"]

    def _store(self, key: str, new: T | None) -> None:
        if (old := self._objects.get(key)) == new:
            return
        with self._changed:
            if new is None:
                del self._objects[key]
            else:
                self._objects[key] = new
            self.changes += 1
        for subscriber in self._subscribers:
            subscriber(old, new)


def _key(raw: Object) -> str:
    return f"{raw['metadata'].get('namespace', '')}/{raw['metadata']['name']}"

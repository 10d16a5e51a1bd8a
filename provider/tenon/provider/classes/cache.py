"""A cache by node class that always has room for the server's own classes."""

import threading
from collections.abc import Iterable
from typing import Generic, TypeVar

from tenon.model.manifests import NodeClass

V = TypeVar("V")


class ClassCache(Generic[V]):
    """Inline manifests can bring any number of classes, so only the `spare` last used of those are held."""

    def __init__(self, spare: int) -> None:
        self._spare = spare
        self._pinned: frozenset[NodeClass] = frozenset()
        self._values: dict[NodeClass, V] = {}
        # The classes that are not pinned, least recently used first.
        self._evictable: dict[NodeClass, None] = {}
        self._lock = threading.Lock()

    def pin(self, classes: Iterable[NodeClass]) -> None:
        """Never evict these. They take the place of those pinned before."""
        with self._lock:
            self._pinned = frozenset(classes)
            known = (*self._values.keys() - self._evictable.keys(), *self._evictable)
            self._evictable = {node_class: None for node_class in known if node_class not in self._pinned}
            self._evict()

    def get(self, node_class: NodeClass) -> V | None:
        with self._lock:
            if node_class in self._evictable:
                self._evictable[node_class] = self._evictable.pop(node_class)
            return self._values.get(node_class)

    def put(self, node_class: NodeClass, value: V) -> None:
        with self._lock:
            self._values[node_class] = value
            if node_class not in self._pinned:
                self._evictable[node_class] = None
                self._evict()

    def discard(self, node_class: NodeClass) -> None:
        with self._lock:
            self._values.pop(node_class, None)
            self._evictable.pop(node_class, None)

    def items(self) -> list[tuple[NodeClass, V]]:
        with self._lock:
            return list(self._values.items())

    def _evict(self) -> None:
        while len(self._evictable) > self._spare:
            oldest = next(iter(self._evictable))
            del self._evictable[oldest], self._values[oldest]

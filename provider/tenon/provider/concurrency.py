"""Two ways for concurrent callers to share work."""

import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from tenon.model import deadlines

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class KeyedLock:
    """One lock a key, kept only while someone holds it or waits for it."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._locks: WeakValueDictionary[Hashable, threading.Lock] = WeakValueDictionary()

    @contextmanager
    def holding(self, key: Hashable) -> Iterator[None]:
        with self._guard:
            lock = self._locks.setdefault(key, threading.Lock())
        with deadlines.holding(lock):
            yield


@dataclass(eq=False, slots=True)
class _Request(Generic[K, V]):
    keys: Collection[K]
    results: Mapping[K, V | Exception] | None = None


class Batcher(Generic[K, V]):
    """Joins the calls that arrive while one is in flight into the next, so a lone call never waits."""

    def __init__(self, run: Callable[[Sequence[K]], Mapping[K, V | Exception]], most: int) -> None:
        self._run, self._most = run, most
        self._waiting: list[_Request[K, V]] = []
        self._is_busy = False
        self._changed = threading.Condition()

    def call(self, keys: Collection[K]) -> list[V]:
        """Return each key's result. If some fail, all are still tried, and the first error is raised."""
        request: _Request[K, V] = _Request(keys)
        if keys and (batch := self._take_turn(request)):
            self._answer(batch)
        values = []
        for key in keys:
            if isinstance(result := (request.results or {})[key], Exception):
                raise result
            values.append(result)
        return values

    def _take_turn(self, request: _Request[K, V]) -> list[_Request[K, V]]:
        """The requests that this caller is to run. Empty if another has run its own."""
        with self._changed:
            self._waiting.append(request)
            try:
                deadlines.wait_for(self._changed, lambda: request.results is not None or not self._is_busy)
            except Exception:
                # Otherwise it would run with the next batch, however much later that comes.
                self._waiting = [other for other in self._waiting if other is not request]
                raise
            if request.results is not None:
                return []
            batch, self._waiting, self._is_busy = self._waiting, [], True
            return batch

    def _answer(self, batch: list[_Request[K, V]]) -> None:
        keys = list(dict.fromkeys(key for request in batch for key in request.keys))
        results: dict[K, V | Exception] = {}
        # The batch is the other callers' too, so it outlasts this one's deadline.
        with deadlines.enforced_by(None):
            for start in range(0, len(keys), self._most):
                part = keys[start : start + self._most]
                try:
                    results |= self._run(part)
                except Exception as error:
                    results |= dict.fromkeys(part, error)
        with self._changed:
            for request in batch:
                request.results = results
            self._is_busy = False
            self._changed.notify_all()

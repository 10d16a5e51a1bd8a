"""Two ways for concurrent callers to share work."""

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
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


class Batcher(Generic[K, V]):
    """Joins the calls that arrive while one is in flight into the next, so a lone call never waits."""

    def __init__(self, run: Callable[[Sequence[K]], Mapping[K, V | Exception]], most: int) -> None:
        self._run, self._most = run, most
        self._waiting: dict[K, Future[V]] = {}
        self._busy = False
        self._changed = threading.Condition()

    def call(self, key: K) -> V:
        with self._changed:
            answer = self._waiting.setdefault(key, Future())
        while batch := self._take_turn(answer):
            self._answer(batch)
        return answer.result()

    def _take_turn(self, answer: Future[V]) -> dict[K, Future[V]]:
        with self._changed:
            deadlines.wait_for(self._changed, lambda: answer.done() or not self._busy)
            if answer.done():
                return {}
            self._busy = True
            return {key: self._waiting.pop(key) for key in list(self._waiting)[: self._most]}

    def _answer(self, batch: dict[K, Future[V]]) -> None:
        try:
            # The batch is the other callers' too, so it outlasts this one.
            with deadlines.enforced_by(None):
                results = self._run(list(batch))
        except Exception as error:
            results = dict.fromkeys(batch, error)
        with self._changed:
            for key, answer in batch.items():
                result = results.get(key, KeyError(key))
                if isinstance(result, Exception):
                    answer.set_exception(result)
                else:
                    answer.set_result(result)
            self._busy = False
            self._changed.notify_all()

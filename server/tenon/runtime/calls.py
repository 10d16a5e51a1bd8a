"""Runs callers' work under their deadlines.

A request to AWS cannot be interrupted, so work that can block runs on a thread other than its caller's. The
caller is then free to leave. Its work ends at the next wait, after it has taken in any answer on its way.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any, Generic, NoReturn, TypeVar

from tenon.model import deadlines
from tenon.model.errors import Cancelled
from tenon.runtime.manager import Manager, Stage
from tenon.runtime.queue import WorkQueue

T = TypeVar("T")


class WouldBlock(Exception):
    """Not one of Tenon's errors, so that no handler of those takes it for an answer."""


def without_blocking(work: Callable[[], T]) -> T:
    """Run `work` on this thread. Raise WouldBlock at its first request or wait."""
    with deadlines.enforced_by(_refuse_to_block):
        return work()


def _refuse_to_block() -> NoReturn:
    raise WouldBlock


class Call(Generic[T]):
    def __init__(self, work: Callable[[], T], seconds: float) -> None:
        """`seconds` is what is left of the caller's deadline."""
        self._ends_at = time.monotonic() + seconds
        self._work, self._context = work, copy_context()
        self._result: Future[T] = Future()
        self._is_abandoned = False
        self._over = threading.Event()

    def abandon(self) -> None:
        """The caller has left."""
        self._is_abandoned = True
        self._over.set()

    def run(self) -> None:
        try:
            self._result.set_result(self._context.run(self._run_under_deadline))
        except Exception as error:
            self._result.set_exception(error)
        self._over.set()

    def wait(self) -> T:
        self._over.wait()
        if not self._result.done():
            self._check()
        return self._result.result()

    def _run_under_deadline(self) -> T:
        with deadlines.enforced_by(self._check, self._ends_at):
            self._check()
            return self._work()

    def _check(self) -> None:
        if self._is_abandoned:
            raise Cancelled("the call was cancelled, or its deadline passed")


class Calls:
    def __init__(self, manager: Manager, most_callers: int) -> None:
        # As many threads again are for abandoned calls that AWS has yet to answer.
        self._queue: WorkQueue[Call[Any]] = manager.queue(
            "calls", Call.run, workers=2 * most_callers, stage=Stage.REPLICA
        )

    def run(self, call: Call[T]) -> T:
        """Return the call's result, or raise Cancelled as soon as it is abandoned."""
        self._queue.add(call)
        try:
            return call.wait()
        finally:
            self._queue.discard(call)

"""A caller's deadline, which reaches every wait that is made on the caller's behalf.

The deadline travels in a context variable, since the waits lie deep in the provider and in botocore's hooks.
Work that no caller is waiting for has no deadline, and its waits are plain ones.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Raises if the work may wait no longer.
Check = Callable[[], None]

POLL_SECONDS = 0.05

_check: ContextVar[Check | None] = ContextVar("deadline_check", default=None)
_ends_at = ContextVar("deadline", default=-math.inf)


@contextmanager
def enforced_by(check: Check | None, ends_at: float = -math.inf) -> Iterator[None]:
    """None lifts the deadline, for work that other callers depend on too."""
    tokens = _check.set(check), _ends_at.set(ends_at)
    try:
        yield
    finally:
        _check.reset(tokens[0])
        _ends_at.reset(tokens[1])


def seconds_left() -> float:
    """How long the caller means to wait. Zero without a caller: background work retries instead."""
    return max(0, _ends_at.get() - time.monotonic())


def check() -> None:
    """Call this before anything that can block, such as a request to AWS."""
    if current := _check.get():
        current()


@contextmanager
def holding(lock: threading.Lock) -> Iterator[None]:
    """For a lock that is held across requests."""
    if not lock.acquire(blocking=False):
        check()
        while not lock.acquire(timeout=POLL_SECONDS):
            check()
    try:
        yield
    finally:
        lock.release()


def wait_for(
    condition: threading.Condition, predicate: Callable[[], object], seconds: float = math.inf
) -> bool:
    """`Condition.wait_for`, under the deadline."""
    until = time.monotonic() + seconds
    while not predicate():
        if (left := until - time.monotonic()) <= 0:
            return False
        check()
        condition.wait(min(left, POLL_SECONDS if _check.get() else threading.TIMEOUT_MAX))
    return True


def sleep(seconds: float) -> None:
    with (never_notified := threading.Condition()):
        wait_for(never_notified, lambda: False, seconds)

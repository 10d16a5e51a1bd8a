"""Reads that are given up on early, for a service to which a private VPC may have no route."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from tenon.model import deadlines
from tenon.model.errors import Unavailable

T = TypeVar("T")

PATIENCE_SECONDS = 3.0


class NoAnswer(Unavailable):
    """The service is down or out of reach. A caller that has left raises `Cancelled` instead."""


def promptly(action: str, read: Callable[[], T]) -> T:
    """Return what `read` does, or raise NoAnswer within seconds.

    It runs on a thread of its own, since botocore's timeouts bound neither a name lookup nor the retries.
    """
    deadlines.check()
    answer, answered = Future[T](), threading.Condition()
    until, too_slow = time.monotonic() + PATIENCE_SECONDS, NoAnswer(f"{action} got no answer in time")

    def stop_retrying() -> None:
        if time.monotonic() > until:
            raise too_slow

    def run() -> None:
        try:
            with deadlines.enforced_by(stop_retrying):
                answer.set_result(read())
        except Unavailable as error:
            answer.set_exception(NoAnswer(str(error)))
        except Exception as error:
            answer.set_exception(error)
        with answered:
            answered.notify()

    threading.Thread(target=run, name=action, daemon=True).start()
    with answered:
        if not deadlines.wait_for(answered, answer.done, PATIENCE_SECONDS):
            raise too_slow
    return answer.result()

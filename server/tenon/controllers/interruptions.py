"""Runs the interruption poller's steps, each on threads of its own so that a slow one holds up no other."""

from tenon.provider import Poller
from tenon.runtime.manager import Manager

# More threads only contend for the interpreter.
RECEIVERS, DELETERS = 2, 2


def poll_interruptions(manager: Manager, poller: Poller) -> None:
    for operation, step, workers in (
        ("receive", poller.receive, RECEIVERS),
        ("delete", poller.delete, DELETERS),
        ("mark", poller.save, 1),
        ("heartbeat", poller.keep_hidden, 1),
        ("list", poller.look_up, 1),
    ):
        manager.loop(
            f"interruptions-{operation}",
            step,
            workers=workers,
            failures=poller.failures(operation),
            # A message that the last long poll takes is only hidden for a while.
            read_only=operation in ("receive", "list"),
        )
    manager.on_stop("interruptions-hand-back", poller.hand_back)

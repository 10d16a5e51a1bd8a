"""Keeps a step that has failed from being tried again at once."""

from collections.abc import Iterable
from typing import NamedTuple

from tenon.model.clock import Clock
from tenon.runtime.queue import Backoff

# A node that keeps failing waits longer than its pool, so that it does not hold up the others.
_OF_POOL, _OF_NODE = Backoff(15, 1800), Backoff(30, 6 * 3600)
_FORGET_SECONDS = 24 * 3600


class _Setback(NamedTuple):
    failures: int
    until: float
    why: str


class Setbacks:
    """A restart forgets them, which costs one more try."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # By cause, and by a pool's name or an instance's id.
        self._known: dict[tuple[str, str], _Setback] = {}

    def note(self, cause: str, pool: str | None, instance_ids: Iterable[str], why: str) -> None:
        """`pool` is None if the fault was with these nodes alone."""
        now = self._clock.monotonic()
        known = {key: own for key, own in self._known.items() if own.until > now - _FORGET_SECONDS}
        for name, backoff in (*([(pool, _OF_POOL)] if pool else ()), *((i, _OF_NODE) for i in instance_ids)):
            failures = known[cause, name].failures + 1 if (cause, name) in known else 1
            known[cause, name] = _Setback(failures, now + backoff.after(failures), why)
        self._known = known

    def clear(self, cause: str, name: str) -> None:
        self._known = {key: own for key, own in self._known.items() if key != (cause, name)}

    def why(self, cause: str, pool: str, instance_id: str) -> str:
        """Empty unless the node must still wait."""
        for name in (instance_id, pool):
            if (own := self._known.get((cause, name))) and self._clock.monotonic() < own.until:
                return f"the last step was called off, since {own.why}"
        return ""

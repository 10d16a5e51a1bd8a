"""Lets the expander have fewer nodes than Cluster Autoscaler asks for, which its answer cannot say.

Cluster Autoscaler reads the target size again in each loop, so the pods that are left get a scale-up of their
own in the next one.
"""

import math
import threading
from dataclasses import dataclass

from tenon.model.clock import Clock

# The increases follow the expander's answer at once.
_SECONDS = 5
# Each delays some pods by a loop.
_MOST_IN_A_ROW = 2


@dataclass
class _Trim:
    shape: str
    asked: int
    granted: int
    until: float
    seen: int = 0


class Trims:
    def __init__(self, clock: Clock) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._trim: _Trim | None = None
        self._in_a_row = 0

    @property
    def may_trim(self) -> bool:
        return self._in_a_row < _MOST_IN_A_ROW

    def expect(self, group_id: str, asked: int, granted: int) -> None:
        """Takes note of each choice, trimmed or not."""
        with self._lock:
            if granted:
                self._in_a_row = self._in_a_row + 1 if granted < asked else 0
            self._trim = _Trim(_shape(group_id), asked, granted, self._clock.monotonic() + _SECONDS)

    def granted(self, group_id: str, delta: int) -> int:
        """Cluster Autoscaler may split the scale-up over zones, and each gets its share."""
        with self._lock:
            trim = self._trim
            if not trim or trim.shape != _shape(group_id) or self._clock.monotonic() > trim.until:
                return delta
            if trim.seen + delta > trim.asked:
                return delta
            before, trim.seen = trim.seen, trim.seen + delta
            return math.ceil(trim.seen * trim.granted / trim.asked) - math.ceil(
                before * trim.granted / trim.asked
            )


def _shape(group_id: str) -> str:
    """Its pool, capacity type and shape."""
    return group_id.rsplit("_", 2)[0]

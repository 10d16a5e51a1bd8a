"""Eventual consistency: what was written a moment ago may not be readable yet."""

import math

from tenon.sandbox.faults import Faults
from tenon.sandbox.service import TimeSource

LONG_AGO = -math.inf


class Consistency:
    def __init__(self, clock: TimeSource, faults: Faults) -> None:
        self._clock = clock
        self._faults = faults

    def visible_from(self) -> float:
        """The monotonic time at which a resource that is created now becomes visible."""
        lag = self._faults.lag()
        return self._clock.monotonic() + lag if lag else LONG_AGO

    def shows(self, visible_from: float) -> bool:
        # Clearing the fault lets reads catch up at once.
        return visible_from == LONG_AGO or visible_from <= self._clock.monotonic() or not self._faults.lag()

"""Time as a dependency, so that tests can move it."""

import time
from datetime import UTC, datetime

from tenon.model import deadlines


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        deadlines.sleep(seconds)

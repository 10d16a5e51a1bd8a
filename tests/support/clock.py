from datetime import UTC, datetime, timedelta

from tenon.model.clock import Clock


class SkippingClock(Clock):
    """Real time, plus whatever a test skips. Sleeping skips instead of waiting."""

    def __init__(self):
        self.skipped = 0.0

    def advance(self, seconds):
        self.skipped += seconds

    sleep = advance

    def now(self):
        return super().now() + timedelta(seconds=self.skipped)

    def monotonic(self):
        return super().monotonic() + self.skipped


class FakeClock(Clock):
    """Stands still until it is advanced or slept on."""

    def __init__(self):
        self.elapsed = 0.0

    def advance(self, seconds):
        self.elapsed += seconds

    sleep = advance

    def now(self):
        return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=self.elapsed)

    def monotonic(self):
        return self.elapsed

"""EC2's request rate limits: a token bucket for each action."""

import threading

from tenon.sandbox.faults import Faults, RateLimit
from tenon.sandbox.service import TimeSource

# The burst and the refill a second, as EC2 documents them.
_READS, _WRITES = (100, 20), (50, 5)
_OWN_LIMITS = {"ec2:TerminateInstances": (100, 5), "ec2:CreateTags": (100, 10), "ec2:RunInstances": (5, 2)}


class TokenBuckets:
    def __init__(self, clock: TimeSource, faults: Faults) -> None:
        self._clock, self._faults = clock, faults
        # By action: the fault that sized the bucket, its tokens, and when they were counted.
        self._buckets: dict[str, tuple[RateLimit, float, float]] = {}
        self._lock = threading.Lock()

    def take(self, action: str) -> bool:
        """False if the call is to be throttled."""
        if not (limit := self._faults.rate_limit_of(action)):
            return True
        usual = _OWN_LIMITS.get(action, _READS if ":Describe" in action else _WRITES)
        burst, per_second = limit.burst or usual[0], limit.per_second or usual[1]
        with self._lock:
            now = self._clock.monotonic()
            sized_by, tokens, counted_at = self._buckets.get(action, (limit, burst, now))
            tokens = min(burst, tokens + (now - counted_at) * per_second) if sized_by is limit else burst
            self._buckets[action] = (limit, tokens - (tokens >= 1), now)
        return tokens >= 1

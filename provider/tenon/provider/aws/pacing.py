"""Paces requests to EC2, so that a burst waits its turn instead of being throttled until it fails.

EC2 has a token bucket for each action, so each has a pacer, and a termination never waits behind a launch.
botocore's adaptive mode has one rate for the whole client, and its waits know no deadline.

An account's limits may be raised, or shared with other callers, so the rate is learnt:

- Until a request is throttled, it starts at EC2's documented rate and grows quickly.
- The first throttle holds it just under the documented rate, which is the likeliest limit.
- Further throttles show that the limit is another. Each then lowers the rate, and each success raises it.
"""

import math
import threading
from collections import deque
from collections.abc import Mapping
from typing import Any

from tenon.model import deadlines
from tenon.model.clock import Clock
from tenon.provider.aws.errors import THROTTLED

# The burst and the refill a second, as EC2 documents them.
_READS, _WRITES = (100, 20), (50, 5)
_OWN_LIMITS = {"TerminateInstances": (100, 5), "CreateTags": (100, 10)}

MOST_THROTTLED_ATTEMPTS = 10
_CALM_SECONDS = 60
_FAST_GROWTH, _SLOW_GROWTH, _CUT = 1.1, 1.035, 0.9
_LOWEST_SHARE, _HIGHEST_SHARE = 0.1, 200
_POLL_SECONDS = 0.25
_TURN = "tenon_turn"


class Pacer:
    def __init__(self, clock: Clock, burst: int, documented_rate: float) -> None:
        self._clock, self._burst, self._documented = clock, burst, documented_rate
        self._rate, self._growth = documented_rate, _FAST_GROWTH
        self._tokens, self._counted_at = float(burst), clock.monotonic()
        self._cut_at = -math.inf
        # The callers in line. The first one's event is set.
        self._line: deque[threading.Event] = deque()
        self._lock = threading.Lock()

    def wait(self) -> bool:
        """Block until the next request may go, in order of arrival. Return whether the rate held it back."""
        deadlines.check()
        turn = threading.Event()
        with self._lock:
            self._line.append(turn)
            self._line[0].set()
            was_held = len(self._line) > 1
        try:
            while not turn.wait(_POLL_SECONDS):
                deadlines.check()
            while pause := self._take_token():
                was_held = True
                self._clock.sleep(min(pause, _POLL_SECONDS))
            return was_held
        finally:
            with self._lock:
                self._line.remove(turn)
                if self._line:
                    self._line[0].set()

    def note_success(self) -> None:
        """For a request that was held back. One that was not says nothing about a higher rate."""
        with self._lock:
            self._rate = min(self._rate * self._growth, self._documented * _HIGHEST_SHARE)

    def note_throttle(self, sent_at: float) -> None:
        with self._lock:
            if sent_at < self._cut_at:
                return  # It was sent at a rate that has been cut since.
            self._refill()
            if self._growth == _FAST_GROWTH:
                # A little under, and after a pause, so that jitter causes no second throttle.
                self._rate, self._growth, self._tokens = 0.98 * self._documented, 1, -0.5
            else:
                self._rate = max(self._rate * _CUT, self._documented * _LOWEST_SHARE)
                self._growth, self._tokens = _SLOW_GROWTH, min(self._tokens, 0)
            self._cut_at = self._counted_at

    def _take_token(self) -> float:
        """Return 0, or else the seconds until there is one."""
        with self._lock:
            self._refill()
            if self._tokens < 1:
                return (1 - self._tokens) / self._rate + 1e-6
            self._tokens -= 1
            return 0

    def _refill(self) -> None:
        now = self._clock.monotonic()
        self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._rate)
        self._counted_at = now
        if now - self._cut_at > _CALM_SECONDS:
            self._rate, self._growth = max(self._rate, self._documented), _FAST_GROWTH


class Ec2Pacing:
    def __init__(self, events: Any, clock: Clock) -> None:
        """`events` are those of a boto3 session that has made no client yet."""
        self._clock = clock
        self._pacers: dict[str, Pacer] = {}
        # First, so that a request is signed, timed and fenced after its wait.
        events.register_first("request-created.ec2", self._before_attempt)
        events.register_first("needs-retry.ec2", self._after_attempt)

    def of(self, operation: str) -> Pacer:
        if operation not in self._pacers:
            limit = _OWN_LIMITS.get(operation, _READS if operation.startswith("Describe") else _WRITES)
            self._pacers.setdefault(operation, Pacer(self._clock, *limit))
        return self._pacers[operation]

    def _before_attempt(self, request: Any, operation_name: str, **_: object) -> None:
        request.context[_TURN] = self.of(operation_name).wait(), self._clock.monotonic()

    def _after_attempt(
        self, response: Any, operation: Any, attempts: int, request_dict: Mapping[str, Any], **_: object
    ) -> int | None:
        """botocore retries after as many seconds as this returns. False ends its retries; None is no say."""
        if response is None:
            return None
        pacer, (was_held, sent_at) = self.of(operation.name), request_dict["context"][_TURN]
        if response[1].get("Error", {}).get("Code") in THROTTLED:
            pacer.note_throttle(sent_at)
            return 0 if attempts < MOST_THROTTLED_ATTEMPTS else False
        if was_held:
            pacer.note_success()
        return None

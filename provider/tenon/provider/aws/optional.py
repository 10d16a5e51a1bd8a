"""Reads that Tenon can do without, since a role made from an older template lacks the right to them."""

import math
from collections.abc import Callable
from typing import TypeVar

import structlog
from prometheus_client import Gauge

from tenon.model.clock import Clock
from tenon.model.errors import AccessDenied
from tenon.provider.aws.errors import DENIED, calling

log = structlog.get_logger()

IS_DENIED = Gauge("tenon_optional_action_denied", "1 while AWS denies a read that is optional", ["action"])

# Each denial is a line in CloudTrail, which someone may have an alarm on.
_SECONDS_BETWEEN_TRIES = 300

T = TypeVar("T")


class OptionalRead:
    """A denial is one warning, and is no failure. `loss` says what it costs, as a clause."""

    def __init__(self, clock: Clock, action: str, loss: str) -> None:
        self._clock, self._action, self._loss = clock, action, loss
        self._next_try = -math.inf
        self.is_denied = False

    def __call__(self, read: Callable[[], T]) -> T | None:
        """None if it is denied."""
        if self._clock.monotonic() < self._next_try:
            return None
        try:
            with calling(self._action):
                found = read()
        except AccessDenied as error:
            if error.details.get("awsCode") not in DENIED:
                raise
            self._next_try = self._clock.monotonic() + _SECONDS_BETWEEN_TRIES
            was_denied = self.is_denied
            self._set_denied(True)
            if not was_denied:
                remedy = "allow it, or deploy this release's cloudformation/tenon.yaml"
                log.warning(f"AWS denies {self._action}, so {self._loss}", remedy=remedy)
            return None
        if self.is_denied:
            log.info(f"AWS now allows {self._action}")
        self._set_denied(False)
        return found

    def _set_denied(self, is_denied: bool) -> None:
        self.is_denied = is_denied
        IS_DENIED.labels(self._action).set(is_denied)

"""One launch per name: which client token a name's next fleet may use.

EC2 launches at most once for a token, so sending one again is always safe. Only moving on to the next token
is not, and that happens after a fleet's answer was seen, or its instances were given time to show.
"""

import hashlib
import math
import threading
from collections import OrderedDict
from dataclasses import dataclass

from tenon.model.clock import Clock
from tenon.model.errors import Unavailable
from tenon.model.instances import Claim
from tenon.provider.launch.fleet import FleetRequest


@dataclass(frozen=True, slots=True)
class Unanswered:
    request: FleetRequest
    claim: Claim

    def serves(self, claim: Claim) -> bool:
        old = self.claim
        same_nodes = (old.requirements, old.resources) == (claim.requirements, claim.resources)
        return same_nodes and (old.node_pool, old.count) == (claim.node_pool, claim.count)


@dataclass(slots=True)
class Attempts:
    number: int = 0
    # Sent without an answer. Sent again unchanged, it gets that answer.
    unanswered: Unanswered | None = None
    # When the current token was last sent and got no fleet in answer, if it has been.
    doubted_at: float = -math.inf
    # This process knows all of the name's instances, and has yet to tell the caller of a shortfall.
    is_filling: bool = False
    # A caller has been told of a shortfall, and may have made up for it under another name.
    is_closed: bool = False
    # The last call ended in Unavailable.
    is_in_doubt: bool = False
    used_at: float = 0

    def token(self, cluster_name: str, name: str) -> str:
        """Part of the stored format: a launch that is retried across an upgrade must use the same tokens."""
        return hashlib.sha256(f"{cluster_name}\n{name}\n{self.number}".encode()).hexdigest()

    def advance(self) -> None:
        self.number, self.unanswered, self.doubted_at = self.number + 1, None, -math.inf


class AttemptsByName:
    """A name is forgotten once its doubts have settled. Its next call then walks past its spent tokens."""

    def __init__(self, clock: Clock, keep_seconds: float) -> None:
        self._clock, self._keep_seconds = clock, keep_seconds
        self._attempts: OrderedDict[str, Attempts] = OrderedDict()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._attempts)

    def take(self, name: str) -> Attempts:
        """The caller holds the name's lock, and gives it back with `keep` if there is anything to keep."""
        with self._lock:
            return self._attempts.pop(name, None) or Attempts()

    def keep(self, name: str, attempts: Attempts) -> None:
        with self._lock:
            attempts.used_at = self._clock.monotonic()
            self._attempts[name] = attempts
        self.expire()

    def expire(self) -> None:
        with self._lock:
            since = self._clock.monotonic() - self._keep_seconds
            while self._attempts and next(iter(self._attempts.values())).used_at < since:
                self._attempts.popitem(last=False)

    def is_in_doubt(self, name: str) -> bool:
        attempts = self._attempts.get(name)
        return attempts is not None and attempts.is_in_doubt


def in_doubt(name: str, seconds_left: float) -> Unavailable:
    return Unavailable(
        f"an earlier call may have launched {name!r}, and EC2 does not show all of it yet; "
        f"retry with the same name, which is settled within {math.ceil(seconds_left)} s",
        reason="LAUNCH_IN_DOUBT",
    )

"""One launch per name: which client token a name's next fleet may use.

EC2 launches at most once for a token, so sending one again is always safe. Only moving on to the next token
is not, and that happens after a fleet was seen to come back empty, or was given time to show and did not.
"""

import hashlib
import math
import threading
from collections import OrderedDict
from dataclasses import dataclass

from tenon.model.errors import Unavailable
from tenon.model.instances import Claim
from tenon.provider.launch.fleet import FleetRequest

_MOST_NAMES = 20_000


@dataclass(frozen=True, slots=True)
class Unanswered:
    fleet_request: FleetRequest
    claim: Claim
    sent_at: float

    def serves(self, claim: Claim) -> bool:
        old = self.claim
        same_nodes = (old.requirements, old.resources) == (claim.requirements, claim.resources)
        return same_nodes and (old.node_pool, old.count) == (claim.node_pool, claim.count)


@dataclass(slots=True)
class Attempts:
    number: int = 0
    # Sent without an answer. Sent again unchanged, it gets that answer.
    unanswered: Unanswered | None = None
    # When EC2 first said that a token was spent. Whatever was sent under this name was sent before then.
    doubted_since: float | None = None
    # The fleet's own answer is in the inventory, so no more of its instances are still to show.
    answered: bool = False

    def token(self, cluster_name: str, name: str) -> str:
        """Part of the stored format: a launch that is retried across an upgrade must use the same tokens."""
        return hashlib.sha256(f"{cluster_name}\n{name}\n{self.number}".encode()).hexdigest()


class AttemptsByName:
    """Forgetting a name is safe. It costs the name's next call a settle window."""

    def __init__(self) -> None:
        self._attempts: OrderedDict[str, Attempts] = OrderedDict()
        self._lock = threading.Lock()

    def of(self, name: str) -> Attempts:
        with self._lock:
            attempts = self._attempts.setdefault(name, Attempts())
            self._attempts.move_to_end(name)
            if len(self._attempts) > _MOST_NAMES:
                self._attempts.popitem(last=False)
            return attempts

    def forget(self, name: str) -> None:
        with self._lock:
            self._attempts.pop(name, None)


def in_doubt(name: str, seconds_left: float) -> Unavailable:
    return Unavailable(
        f"an earlier call may have launched {name!r}, and EC2 does not show all of it yet; "
        f"retry with the same name, which is settled within {math.ceil(seconds_left)} s",
        reason="LAUNCH_IN_DOUBT",
    )

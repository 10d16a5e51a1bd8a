"""What may have launched and not show yet.

EC2's reads get a settle window to catch up with its writes. Until a listing has begun that long after a
request could last have been sent, its instances may exist unseen. That goes for every request of the last
leader's, too.
"""

import math
from collections.abc import Collection

from tenon.model import deadlines
from tenon.model.clock import Clock
from tenon.model.errors import Unavailable
from tenon.provider.instances.inventory import Inventory

# Stands for every pool, where it is not known which ones the last leader launched in.
ANY_POOL = ""

_LONGEST_WAIT_SECONDS = 45
# A caller must still have time for the launch itself.
_SPARE_SECONDS = 5


class Settling:
    def __init__(self, clock: Clock, inventory: Inventory, seconds: float) -> None:
        self._clock, self._inventory, self.seconds = clock, inventory, seconds
        self.term_began = clock.monotonic()
        self._busy_pools: Collection[str] = (ANY_POOL,)

    def begin_term(self, began: float, busy_pools: Collection[str]) -> None:
        """No other process has sent anything since `began`. Lately, one launched in `busy_pools` at most."""
        self.term_began, self._busy_pools = began, busy_pools

    def seconds_left(self, sent_at: float) -> float:
        """Until EC2 shows all that was sent by then, or before this term."""
        return max(0, max(sent_at, self.term_began) + self.seconds - self._clock.monotonic())

    def is_listed(self, sent_at: float) -> bool:
        """Whether the inventory has all that was sent by then."""
        return self._inventory.listed_since >= sent_at + self.seconds

    def may_hide_instances(self, pool: str) -> bool:
        """Whether the inventory may lack instances that the last leader launched in the pool."""
        return not (self.is_listed(self.term_began) or {pool, ANY_POOL}.isdisjoint(self._busy_pools))

    def await_last_leader(self, pool: str) -> None:
        """Return once the inventory has all of the pool's instances. A caller who cannot wait retries."""
        left = self.seconds_left(self.term_began)
        if left and left > min(_LONGEST_WAIT_SECONDS, deadlines.seconds_left() - _SPARE_SECONDS):
            raise Unavailable(
                f"NodePool/{pool} has limits, and EC2 may not show all that it launched before Tenon's "
                f"restart; retry in {math.ceil(left)} s",
                reason="NOT_YET_VISIBLE",
            )
        self._clock.sleep(left)
        self._inventory.refresh(begun_after=self.term_began + self.seconds)

"""Keeps spot nodes from sliding into the cheapest pool, which is often the most interrupted.

A launch takes the safest of several types, and so seldom the cheapest. If that alone made a saving, the node
would be replaced again and again, until the launch had no choice left.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from tenon.model import labels
from tenon.scheduler.targets.masks import Mask, from_flags, lowest
from tenon.scheduler.targets.offer_table import OfferTable, Vector

# A step must save even if each launch takes the dearest of so many types of its size.
_CHOICE = 5
# One spot node is swapped for another only if so many cheaper types would serve, as under Karpenter.
_CHEAPER_TYPES = 15
# Types of one size differ a little in what they reserve.
_SAME_ROOM = 0.97
_LARGER = 1.15


def risky_offers(offer_table: OfferTable) -> Mask:
    """Those of pools that keep being reclaimed. No saving is worth buying there."""
    return from_flags(np.array([own.offering.risk_premium > 0 for own in offer_table.offers], np.bool_))


class SpotRules:
    def __init__(self, offer_table: OfferTable) -> None:
        self._table = offer_table
        self.offers = offer_table.targets.by_value(labels.CAPACITY_TYPE).get(labels.SPOT, 0)
        self._calm = offer_table.available & ~risky_offers(offer_table)
        self._by_type = offer_table.targets.by_value(labels.INSTANCE_TYPE)
        # What an offer's launch may cost beyond the offer's own price.
        self.premium = cache(self._premium)

    def has_choice(self, offers: Mask, used: Vector, old_price: float) -> bool:
        """Whether enough of `offers` are spot, hold `used`, and cost less."""
        prices = self._cheapest_types(self._table.holding(used, offers & self.offers), _CHEAPER_TYPES)
        return len(prices) == _CHEAPER_TYPES and prices[-1] < old_price

    def _premium(self, position: int) -> float:
        if not self.offers >> position & 1:
            return 0
        table, offer = self._table, self._table.offers[position]
        peers = self._calm
        for key, value in offer.place.items():
            peers &= table.targets.by_value(key)[value]
        peers &= table.targets.by_value(labels.ARCH).get(offer.label(labels.ARCH) or "", 0)
        cpu, memory, *others = table.rooms[position]
        nothing = (0,) * len(others)
        peers = table.holding((int(cpu * _SAME_ROOM), int(memory * _SAME_ROOM), *nothing), peers)
        for larger in ((int(cpu * _LARGER), 0), (0, int(memory * _LARGER))):
            peers &= ~table.holding((*larger, *nothing), peers)
        return max(0, max(self._cheapest_types(peers, _CHOICE), default=0) - offer.offering.price_per_hour)

    def _cheapest_types(self, offers: Mask, most: int) -> Sequence[float]:
        prices: list[float] = []
        while offers and len(prices) < most:
            offer = self._table.offers[lowest(offers)]
            prices.append(offer.offering.price_per_hour)
            offers &= ~self._by_type[offer.type.name]
        return prices

"""What a step does to the true bill, in which a commitment is paid for whether it is used or not."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from math import fsum

from tenon.model.commitments.coverage import Coverage, Room, cover
from tenon.model.commitments.kinds import Usage, usage_of_offering
from tenon.scheduler.savings.terms import NodeTerms, Role, Terms
from tenon.scheduler.targets.masks import Mask
from tenon.scheduler.targets.offer_table import OfferTable
from tenon.scheduler.targets.offers import Offer


def usage_of_offer(offer: Offer) -> Usage | None:
    return usage_of_offering(offer.type, offer.offering)


class Ledger:
    """A step is given as the terms of its old nodes, and the positions of its new nodes' offers."""

    def __init__(self, offer_table: OfferTable, terms: Terms) -> None:
        self.commitments, self._offers = terms.commitments, offer_table.offers
        staying = (own.usage for own in terms.nodes.values() if own.role is not Role.LEAVING)
        self._used = Counter(filter(None, (*staying, *terms.other_usage)))
        self._after = cache(self._covered_after)
        self._paid_for = cache(self._offers_paid_for)

    def saving(self, old: Sequence[NodeTerms], new: Sequence[int] = ()) -> float:
        """Of the instances alone."""
        prices = [own.price_per_hour for own in old]
        prices += (-self._offers[position].offering.price_per_hour for position in new)
        if not self.commitments:
            return fsum(prices)
        gone, added = self._usages(old, new)
        # The coverage takes the place of these instances' prices.
        prices += (*(-usage.price_per_hour for usage in gone), *(usage.price_per_hour for usage in added))
        return fsum((*prices, self._after((), ()).per_hour, -self._after(gone, added).per_hour))

    def room_without(self, old: Sequence[NodeTerms]) -> Room:
        return self._after(*self._usages(old, ())).room if self.commitments else Room()

    def offers_with_room(self, old: Sequence[NodeTerms]) -> list[Mask]:
        """Once these nodes are gone: the offers that are paid for in whole, and those in any part."""
        return self._paid_for(room) if (room := self.room_without(old)) else []

    def is_discounted(self, position: int) -> bool:
        """Whether the bill would fall by less than its price, if a node of this offer went."""
        offer = self._offers[position]
        own = NodeTerms(price_per_hour=offer.offering.price_per_hour, usage=usage_of_offer(offer))
        return self.saving([own]) < own.price_per_hour - 1e-9

    def record(self, old: Sequence[NodeTerms], new: Sequence[int]) -> None:
        gone, added = self._usages(old, new)
        self._used = self._used + Counter(added) - Counter(gone)
        self._after.cache_clear()

    @cached_property
    def offers_by_usage(self) -> dict[Usage, Mask]:
        found: dict[Usage, Mask] = defaultdict(int)
        for position, offer in enumerate(self._offers):
            if usage := usage_of_offer(offer):
                found[usage] |= 1 << position
        return found

    def _usages(self, old: Iterable[NodeTerms], new: Iterable[int]) -> tuple[tuple[Usage, ...], ...]:
        gone, added = (own.usage for own in old), (usage_of_offer(self._offers[at]) for at in new)
        return tuple(sorted(filter(None, gone))), tuple(sorted(filter(None, added)))

    def _covered_after(self, gone: tuple[Usage, ...], added: tuple[Usage, ...]) -> Coverage:
        return cover(self.commitments, self._used + Counter(added) - Counter(gone))

    def _offers_paid_for(self, room: Room) -> list[Mask]:
        whole = partly = 0
        for usage, offers in self.offers_by_usage.items():
            if instances := room.instances(usage):
                partly |= offers
                whole |= offers if instances >= 1 else 0
        return list(filter(None, dict.fromkeys((whole, partly))))

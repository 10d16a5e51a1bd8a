"""The true bill of a set of instances, with commitments applied in the order in which AWS applies them."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from math import fsum
from operator import attrgetter

from tenon.model.commitments.kinds import Commitment, Commitments, Discount, ReservedSlots, Usage
from tenon.model.frozen import FrozenMap

# Less than this is the rounding of floats.
_TRACE = 1e-9


@dataclass(frozen=True, slots=True)
class Room:
    """The capacity that is left, of each commitment that has any."""

    left: tuple[tuple[Discount, float], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.left)

    def instances(self, usage: Usage) -> float:
        """How many more such instances are paid for. A fraction is part of one's price."""
        return round(sum(left / draw for own, left in self.left if (draw := own.draw(usage))), 9)


@dataclass(frozen=True, slots=True)
class Coverage:
    # The commitments in full, and the usage beyond them.
    per_hour: float
    # What one such instance costs: its part of the commitments that cover it, and the rest at its price.
    prices: Mapping[Usage, float]
    # Each commitment, with the dollars an hour of it that nothing uses.
    unused: tuple[tuple[Commitment, float], ...]
    room: Room
    # What one slot of each capacity reservation costs.
    slot_prices: Mapping[str, float]


def cover(
    commitments: Commitments, instances: Mapping[Usage, int], in_slots: Mapping[str, int] = FrozenMap()
) -> Coverage:
    """`instances` counts each usage outside capacity reservations, and `in_slots` the nodes in each."""
    slots = [own for own in commitments if isinstance(own, ReservedSlots) and own.count]
    discounts = [own for own in commitments if not isinstance(own, ReservedSlots)]
    instances = sum(
        (Counter({own.usage: own.count}) for own in slots if own.is_coverable), Counter(instances)
    )
    bare: dict[Usage, float] = {usage: count for usage, count in instances.items() if count > 0}
    paid, unused, room = dict.fromkeys(bare, 0.0), list[tuple[Commitment, float]](), []
    for own in sorted(discounts, key=attrgetter("turn")):
        left = capacity = own.capacity
        for _, usage in sorted((own.precedence(u), u) for u, count in bare.items() if count and own.draw(u)):
            draw = own.draw(usage)
            covered = min(bare[usage], left / draw)
            bare[usage], left = bare[usage] - covered, left - covered * draw
            paid[usage] += own.price_per_hour * covered * draw / capacity
            if left < _TRACE:
                left = 0
                break
        unused.append((own, own.price_per_hour * left / capacity))
        room += [(own, left)] if left else []
    beyond = {usage: count * usage.price_per_hour for usage, count in bare.items()}
    prices = {usage: (paid[usage] + beyond[usage]) / instances[usage] for usage in bare}
    slot_prices = {
        own.name: prices[own.usage] if own.is_coverable else own.usage.price_per_hour for own in slots
    }
    unused += ((own, slot_prices[own.name] * max(0, own.count - in_slots.get(own.name, 0))) for own in slots)
    whole = (own.price_per_hour for own in (*discounts, *(own for own in slots if not own.is_coverable)))
    return Coverage(fsum((*whole, *beyond.values())), prices, tuple(unused), Room(tuple(room)), slot_prices)


def greatest_discount(commitments: Commitments, possible: Collection[Usage]) -> float:
    """No instances of the `possible` kinds are billed more than this below their prices, an hour."""
    slots = [own for own in commitments if isinstance(own, ReservedSlots)]
    possible = {*possible, *(own.usage for own in slots if own.is_coverable)}
    gains = (
        max((own.capacity / draw * u.price_per_hour for u in possible if (draw := own.draw(u))), default=0)
        for own in commitments
        if not isinstance(own, ReservedSlots)
    )
    return fsum(gains) - fsum(own.price_per_hour for own in commitments)

"""The true bill of a set of instances, with commitments applied in the order in which AWS applies them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from math import fsum
from operator import attrgetter

from tenon.model.commitments.kinds import Commitment, Commitments, Usage

# Less than this is the rounding of floats.
_TRACE = 1e-9


@dataclass(frozen=True, slots=True)
class Room:
    """The capacity that is left, of each commitment that has any."""

    left: tuple[tuple[Commitment, float], ...] = ()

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


def cover(commitments: Commitments, instances: Mapping[Usage, int]) -> Coverage:
    """`instances` counts each usage."""
    bare: dict[Usage, float] = {usage: count for usage, count in instances.items() if count > 0}
    paid, unused, room = dict.fromkeys(bare, 0.0), [], []
    for own in sorted(commitments, key=attrgetter("turn")):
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
    return Coverage(
        fsum((*(own.price_per_hour for own in commitments), *beyond.values())),
        {usage: (paid[usage] + beyond[usage]) / instances[usage] for usage in bare},
        tuple(unused),
        Room(tuple(room)),
    )


def greatest_discount(commitments: Commitments, possible: Collection[Usage]) -> float:
    """No instances of the `possible` kinds are billed more than this below their prices, an hour."""
    return fsum(
        max((own.capacity / draw * u.price_per_hour for u in possible if (draw := own.draw(u))), default=0)
        - own.price_per_hour
        for own in commitments
    )

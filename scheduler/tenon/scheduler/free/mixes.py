"""Ways to buy a group again, each of which could hold its pods under kube-scheduler's scores.

kube-scheduler gives every node about the same mix of pods, so nodes of one size must be near that mix's
proportions. Small nodes beside a few large ones escape that: they fill first, with the pods that suit them,
and the large ones take the rest.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from tenon.model.quantity import CPU
from tenon.scheduler.packing.cover import Floats
from tenon.scheduler.targets.offer_table import OfferTable

_SHARES = np.linspace(0, 1, 21)
# Nodes fill evenly, so each ends with about this much of a large pod's room unused.
_LEFT_OVER = 0.45
# A mix that costs this much more than the best on paper is not tried.
_TOO_DEAR = 1.15
# Small nodes have about so many times the CPU of the largest pod.
_SMALL = (2, 4)
# Large nodes have about so many cores.
_LARGE = (192, 96, 48, 32)
# Times the share of large nodes that is best on paper.
_AROUND = (1.3, 0.8, 1.7)
# The share of the cost that large nodes get beside small ones of the same shape.
_SAME_SHAPE = 0.35

# Offers, each with its share of the nodes.
Blend = tuple[tuple[int, float], ...]


class Mix(NamedTuple):
    """So many nodes of one blend, and as many of another as the rest of the money buys."""

    fixed: Blend
    fixed_count: int
    rest: Blend
    # In dollars an hour: what covers the pods' requests on paper, and what is likely to hold the pods.
    least: float
    likely: float


class Demand(NamedTuple):
    total: Floats
    # The size of the pod that a unit of each resource is likeliest to be in.
    typical: Floats
    largest_cpu: int
    least_nodes: int


class Mixer:
    def __init__(self, offer_table: OfferTable, offers: Sequence[int], demand: Demand) -> None:
        """The offers come cheapest first."""
        self._rooms, self._prices, self._demand = offer_table.room_table, offer_table.prices, demand
        self._by_size: dict[int, list[int]] = defaultdict(list)
        self._size_of = {position: offer_table.offers[position].type.capacity[CPU] for position in offers}
        for position, size in self._size_of.items():
            self._by_size[size].append(position)

    def mixes(self) -> list[Mix]:
        """The kinds take turns, so that any start of the list has some of each."""
        alike = sorted(
            {mix for size in self._by_size for mix in self._of_one_size(size)},
            key=lambda mix: (mix.likely, mix),
        )
        if not alike:
            return []
        is_set_by_count = alike[0].least >= 0.85 * self._price(alike[0].rest) * self._demand.least_nodes
        is_set_by_count &= self._nodes(self._room(alike[0].rest)) <= 1.15 * self._demand.least_nodes > 2
        unlike = self._beside_many(alike) if is_set_by_count else self._small_beside_large()
        found = (mix for turn in zip_longest(alike[:12], unlike) for mix in turn if mix)
        return [mix for mix in dict.fromkeys(found) if mix.least <= _TOO_DEAR * alike[0].likely]

    def neighbours(self, mix: Mix) -> Iterator[Mix]:
        """Of small nodes beside large ones: fewer or more of the large, and a size up or down of either."""
        if len(mix.fixed) == len(mix.rest) == 1:
            large, small, step = mix.fixed[0][0], mix.rest[0][0], max(1, mix.fixed_count // 5)
            yield from (
                mix._replace(fixed_count=count)
                for count in (mix.fixed_count + step, mix.fixed_count - step)
                if count
            )
            for factor in (0.5, 2):
                other = self._shaped_as(small, self._size_near(self._size_of[small] * factor))
                yield mix._replace(rest=((other, 1),))
                other = self._shaped_as(large, self._size_near(self._size_of[large] * factor))
                count = round(mix.fixed_count * self._size_of[large] / self._size_of[other])
                yield mix._replace(fixed=((other, 1),), fixed_count=max(1, count))

    def _of_one_size(self, size: int) -> Iterator[Mix]:
        """The best single shape, and the best pair."""
        offers = self._by_size[size]
        first, second, share = self._best_pair(offers, offers)
        single = min(offers, key=lambda position: self._one_blend(((position, 1),)).likely)
        yield self._one_blend(((single, 1),))
        if first != second and 0 < share < 1:
            yield self._one_blend(tuple(sorted(((first, 1 - share), (second, share)))))

    def _small_beside_large(self) -> Iterator[Mix]:
        cores = self._demand.total[0]
        smalls = dict.fromkeys(self._size_near(times * self._demand.largest_cpu) for times in _SMALL)
        larges = dict.fromkeys(self._size_near(min(size * 1000, cores / 3)) for size in _LARGE)
        pairs = [self._pair(small, large) for large in larges for small in smalls if large >= 2 * small]
        for factor in _AROUND:
            for small, large, usual in pairs:
                share, prices = min(0.9, factor * usual), np.maximum(self._prices[[small, large]], 1e-9)
                dollar = ((small, (1 - share) / prices[0]), (large, share / prices[1]))
                least = float((self._demand.total / np.maximum(self._room(dollar), 1e-9)).max())
                count = max(1, round(least * share / prices[1]))
                if (least - count * prices[1]) / prices[0] >= self._demand.least_nodes - count:
                    yield Mix(((large, 1),), count, ((small, 1),), least, least * 1.02)

    def _pair(self, small_size: int, large_size: int) -> tuple[int, int, float]:
        """The small offer, the large one and its share of the cost. The commoner shape is the small one."""
        small, large, share = self._best_pair(self._by_size[small_size], self._by_size[large_size])
        if share > 0.5:
            small, large, share = (
                self._shaped_as(large, small_size),
                self._shaped_as(small, large_size),
                1 - share,
            )
        if share == 0 or self._unlikeness(small, large) == 0:
            return small, self._shaped_as(small, large_size), _SAME_SHAPE
        return small, large, share

    def _beside_many(self, alike: Sequence[Mix]) -> Iterator[Mix]:
        """Pods that must be apart need many nodes. Any more room is better had in a few large ones."""
        count = self._demand.least_nodes
        for smaller in (0.15, 0, 0.3):
            for mix in alike[:2]:
                main = max(mix.rest, key=lambda part: part[1])[0]
                half = self._shaped_as(main, self._size_near(self._size_of[main] / 2))
                blend = (
                    *((position, share * (1 - smaller)) for position, share in mix.rest),
                    (half, smaller),
                )
                for large in sorted(self._by_size[self._size_near(32_000)], key=self._prices.__getitem__)[:2]:
                    least = max(self._price(blend) * count, mix.least)
                    yield Mix(blend, count, ((large, 1),), least, max(least, mix.likely * 1.08))

    def _best_pair(self, firsts: list[int], seconds: list[int]) -> tuple[int, int, float]:
        """With the second's share of the cost. Between offers of one size, its share of the nodes."""
        prices = [self._prices[offers] for offers in (firsts, seconds)]
        rooms = [self._less_left_over(self._rooms[offers]) for offers in (firsts, seconds)]
        if firsts is not seconds:
            rooms = [
                room / np.maximum(price, 1e-9)[:, None] for room, price in zip(rooms, prices, strict=True)
            ]
            prices = [np.ones(len(price)) for price in prices]
        share = _SHARES[None, None, :]
        room = rooms[0][:, None, None] * (1 - share[..., None]) + rooms[1][None, :, None] * share[..., None]
        count = (self._demand.total / np.maximum(room, 1e-9)).max(axis=-1)
        if firsts is seconds:
            count = np.maximum(count, self._demand.least_nodes)
        cost = count * (prices[0][:, None, None] * (1 - share) + prices[1][None, :, None] * share)
        first, second, step = np.unravel_index(cost.argmin(), cost.shape)
        return firsts[first], seconds[second], round(float(_SHARES[step]), 2)

    def _one_blend(self, blend: Blend) -> Mix:
        room, price = self._room(blend), self._price(blend)
        return Mix((), 0, blend, price * self._nodes(room), price * self._nodes(self._less_left_over(room)))

    def _nodes(self, room: Floats) -> float:
        return max(float((self._demand.total / np.maximum(room, 1e-9)).max()), self._demand.least_nodes)

    def _less_left_over(self, room: Floats) -> Floats:
        return np.maximum(room - _LEFT_OVER * self._demand.typical, room / 2)

    def _room(self, blend: Blend) -> Floats:
        room: Floats = np.sum([self._rooms[position] * share for position, share in blend], axis=0)
        return room

    def _price(self, blend: Blend) -> float:
        return float(sum(self._prices[position] * share for position, share in blend))

    def _size_near(self, millicores: float) -> int:
        return min(self._by_size, key=lambda size: (abs(np.log(max(size, 1) / max(millicores, 1))), size))

    def _unlikeness(self, one: int, other: int) -> int:
        """About how many times the memory for each core doubles from one to the other."""
        cpu, memory = np.maximum(self._rooms[[one, other], :2], 1).T
        return round(abs(float(np.log2(memory[0] / cpu[0] * cpu[1] / memory[1]))))

    def _shaped_as(self, model: int, size: int) -> int:
        return min(self._by_size[size], key=lambda position: self._unlikeness(position, model))

"""Sets of new nodes that might hold what a removal leaves without a node. Trials then judge them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from math import ceil
from operator import and_

import numpy as np

from tenon.model import labels
from tenon.model.quantity import CPU
from tenon.scheduler.constraints.affinity import Affinity
from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.packing.cover import Floats
from tenon.scheduler.savings.cluster import MovingCluster
from tenon.scheduler.savings.covers import Covers
from tenon.scheduler.savings.market import Market
from tenon.scheduler.savings.trials import KEPT_DOMAINS, Move, apart_by_preference
from tenon.scheduler.targets.masks import EVERYWHERE, Mask, lowest
from tenon.scheduler.targets.nodes import SimulatedNode
from tenon.scheduler.targets.offer_table import Vector

# The offers' positions.
Addition = tuple[int, ...]
# Spare CPU and memory, as shares of all that the moving pods request.
Slack = tuple[float, float]

# By the smaller share, so that once an even one is too dear the rest are too.
_FINE: list[Slack] = [
    *((0, 0), (0.005, 0.04), (0.01, 0.01), (0.015, 0.07), (0.04, 0.015), (0.02, 0.02), (0.025, 0.12)),
    *((0.03, 0.03), (0.08, 0.03), (0.04, 0.2), (0.045, 0.045), (0.15, 0.05), (0.06, 0.06), (0.08, 0.08)),
    (0.11, 0.11),
]
_COARSE: list[Slack] = [(share, share) for share in (0.04, 0.09, 0.17, 0.35)]
_AMPLE: list[Slack] = [(share, share) for share in (0.1, 0.3, 0.7, 1.5)]

_Buy = Callable[[Covers, Floats, int], list[int] | None]


@dataclass(slots=True)
class _Part:
    """Moving pods that the same offers suit."""

    offers: Mask
    # Of all of them, and of those that need a new node.
    moved: Floats
    needed: Floats
    largest: Vector
    usual: Vector
    least_nodes: int


class Additions:
    def __init__(
        self, cluster: MovingCluster, market: Market, moves: Sequence[Move], preferred: Mask = EVERYWHERE
    ) -> None:
        """A pod that any of the `preferred` offers can hold gets one of those."""
        self._cluster, self._market, self._moves = cluster, market, moves
        self._table = cluster.compiled.offer_table
        self._offers = {
            move: market.like_home(*move, cluster.position[move.home]) for move in dict.fromkeys(moves)
        }
        if preferred != EVERYWHERE:
            for move, offers in self._offers.items():
                if self._table.holding(move.pod.size, offers & preferred):
                    self._offers[move] = offers & preferred
        self._by_home: dict[SimulatedNode, list[Move]] = defaultdict(list)
        for move in moves:
            self._by_home[move.home].append(move)
        # The offers that suit all of a node's pods.
        self._shared = {
            home: reduce(and_, set(map(self._offers.__getitem__, own))) for home, own in self._by_home.items()
        }
        self._zones: Counter[str | None] | None = None

    def few(self, stranded: Sequence[Move]) -> list[Addition]:
        parts = self._parts(stranded, self._offers.__getitem__)
        buy = Covers.equal if any(part.least_nodes > 1 for part in parts) else Covers.mixed
        return self._distinct(self._bought(parts, slack, buy) for slack in _COARSE)

    def many(self, stranded: Sequence[Move], most_price: float) -> list[Addition]:
        return self._distinct(self._many(stranded, most_price))

    def _many(self, stranded: Sequence[Move], most_price: float) -> Iterator[Addition | None]:
        parts = self._parts(stranded, self._offers.__getitem__)
        for slack in _FINE:
            yield (tight := self._bought(parts, slack, Covers.mixed, holds_largest=False))
            if tight and slack[0] == slack[1] and self._market.price(tight) > most_price:
                if slack == _FINE[0] and len(parts) == 1:
                    return
                break
            yield self._bought(parts, slack, Covers.mixed)
        for slack in (_FINE[0], *_COARSE):
            yield self._bought(parts, slack, Covers.equal)
        together = self._parts(stranded, self._together) if len(parts) > 1 else []
        for slack in (_FINE[0], *_COARSE) if together else ():
            yield self._bought(together, slack, Covers.mixed)
        # These count on no other node's room, which a rule may put out of the pods' reach.
        whole = self._parts(self._moves, self._together)
        for slack in _AMPLE:
            yield self._bought(whole, slack, Covers.equal)
        for slack in (_FINE[0], *_AMPLE):
            yield self._one_for_one(1 + slack[0])

    def _together(self, move: Move) -> Mask:
        return self._shared[move.home] or self._offers[move]

    def _distinct(self, found: Iterator[Addition | None]) -> list[Addition]:
        """Those that the pools' limits allow, cheapest first."""
        kept = (addition for addition in dict.fromkeys(found) if addition and self._is_allowed(addition))
        return sorted(kept, key=self._cost)

    def _cost(self, addition: Addition) -> float:
        return float(self._table.prices[list(addition)].sum())

    def _is_allowed(self, addition: Addition) -> bool:
        budget, zones = self._cluster.budget, dict[str, str]()
        for position in addition:
            own = self._table.offers[position].offering
            is_apart = own.one_zone_of and zones.setdefault(own.one_zone_of, own.zone) != own.zone
            if is_apart or not budget.launchable >> position & 1:
                return False
            budget = budget.after(self._table.offers[position])
        return True

    def _parts(self, stranded: Sequence[Move], offers_of: Callable[[Move], Mask]) -> list[_Part]:
        """The parts that need a new node, the choosiest first."""
        needed, moved = defaultdict(list), defaultdict(list)
        for move in stranded:
            needed[offers_of(move)].append(move)
        for move in self._moves:
            moved[offers_of(move)].append(move.pod.size)
        parts = []
        for offers in sorted(needed, key=lambda offers: (offers.bit_count(), offers)):
            sizes, own = np.array(moved[offers], np.float64), [move.pod.size for move in needed[offers]]
            largest = tuple(map(max, zip(*set(own), strict=True)))
            usual = tuple(map(min, largest, np.median(sizes, axis=0).astype(np.int64).tolist()))
            total = np.array(own, np.float64).sum(axis=0)
            parts.append(
                _Part(offers, sizes.sum(axis=0), total, largest, usual, _least_nodes(needed[offers]))
            )
        return parts

    def _bought(
        self, parts: Sequence[_Part], slack: Slack, buy: _Buy, *, holds_largest: bool = True
    ) -> Addition | None:
        bought: list[tuple[int, Mask]] = []
        # What the choosier parts' nodes have left, each with the offer of one of them.
        spare: list[tuple[int, Floats]] = []
        for part in parts:
            demand = part.needed.copy()
            demand[:2] += part.moved[:2] * slack
            for position, room in spare:
                if part.offers >> position & 1 and (room >= part.largest).all():
                    taken = min(1, (room / np.maximum(demand, 1e-9)).min()) * demand
                    demand, room[:] = demand - taken, room - taken
            if not demand.any() and part.least_nodes <= 1:
                continue
            usable = part.offers & self._cluster.budget.launchable
            offers = self._table.holding(part.largest, usable) if holds_largest else 0
            offers = offers or self._table.holding(part.usual, usable)
            if not offers or not (found := self._within_counts(buy, offers, demand, part.least_nodes)):
                return None
            bought += ((position, offers) for position in found)
            spare.append((found[0], self._table.room_table[found].sum(axis=0) - demand))
        return self._over_zones(bought)

    def _within_counts(self, buy: _Buy, offers: Mask, demand: Floats, least_nodes: int) -> list[int] | None:
        """A cover takes no notice of counts. So it keeps what those allow, and the rest is bought anew."""
        budget, kept = self._cluster.budget, list[int]()
        while found := buy(self._market.covers(offers), demand, max(0, least_nodes - len(kept))):
            if not offers & budget.counted:
                return kept + found
            for position in sorted(found, key=lambda position: not budget.counted >> position & 1):
                if budget.used_up >> position & 1:
                    break
                kept.append(position)
                budget = budget.after(self._table.offers[position])
                demand = np.maximum(demand - self._table.room_table[position], 0)
            else:
                return kept
            if not demand.any() and len(kept) >= least_nodes:
                return kept
            if not (offers := offers & ~budget.used_up):
                break
        return None

    def _one_for_one(self, times: float) -> Addition | None:
        """For each old node, the cheapest that holds so many times its pods."""
        bought = []
        for home, own in self._by_home.items():
            cpu, memory, *others = map(sum, zip(*(move.pod.size for move in own), strict=True))
            room = (int(cpu * times), int(memory * times), *others)
            if not (
                offers := self._table.serving(room, self._shared[home] & self._cluster.budget.launchable)
            ):
                return None
            bought.append((lowest(offers), offers))
        return self._over_zones(bought)

    def _over_zones(self, bought: Sequence[tuple[int, Mask]]) -> Addition:
        """Each node goes to the zone that has the least, of those that its pods allow."""
        if self._zones is None:
            self._zones = self._cluster.cores_by_zone.copy()
            for home in self._by_home:
                self._zones[home.label(labels.ZONE)] -= home.allocatable[CPU]
        offers, zones, dealt = self._table.offers, self._zones.copy(), []
        for position, among in sorted(bought, reverse=True):
            twins = self._market.in_any_zone(position, among)
            dealt.append(twin := min(twins, key=lambda twin: zones[offers[twin].offering.zone]))
            zones[offers[twin].offering.zone] += self._table.rooms[twin][0]
        return tuple(dealt)


def _least_nodes(moves: Sequence[Move]) -> int:
    """As many as the rules by hostname need, and as keep apart the pods that prefer it."""
    shares: dict[Tally, float] = defaultdict(float)
    homes: dict[Tally, set[SimulatedNode]] = defaultdict(set)
    for pod, home in moves:
        if not pod.profile.feeds:
            continue
        caps = {
            rule.tally: rule.cap(True)
            for rule in pod.profile.required
            if rule.tally.is_local and not isinstance(rule, Affinity) and rule.tally in pod.profile.feeds
        }
        for tally, cap in caps.items():
            shares[tally] += 1 / cap
        for tally in apart_by_preference(pod):
            if tally.is_local:
                homes[tally].add(home)
    preferred = (min(KEPT_DOMAINS, len(found)) for found in homes.values())
    return max((1, *(ceil(share - 1e-9) for share in shares.values()), *preferred))

"""Chooses each group's nodes: those with the lowest bill once kube-scheduler has had its say."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from tenon.model.quantity import CPU
from tenon.scheduler.compiled import CompiledProblem
from tenon.scheduler.constraints.limits import Budget
from tenon.scheduler.free.groups import Group, sample
from tenon.scheduler.free.mixes import Mix
from tenon.scheduler.free.shop import Shop
from tenon.scheduler.free.trials import Trials
from tenon.scheduler.packing.cover import Floats
from tenon.scheduler.placing.substitutes import Substitutes

# A pod that is left pending counts for this many times the node that it needs, since it also has to wait.
# In a small plan that is a large share of the bill.
_PENDING_WEIGHT, _PENDING_WEIGHT_OF_FEW = 6, 3
# Past this share of pending pods a plan hardly holds, so each further percent weighs as 15% of its cost.
_TOLERATED, _EXCESS_WEIGHT = 0.004, 15
# Among plans this near in cost, smaller nodes win, down to this many millicores.
_NEAR, _SMALL_ENOUGH = 1.01, 32_000
# Pods times nodes times candidates in one order of arrival.
_MOST_WORK = 4_000_000
_MOST_CANDIDATES = 40
# Times the cost that the last trial points to.
_RUNGS, _LESS = (1.005, 0.99, 1.02, 1.04), 0.015
# Times the exact plan's cost.
_WORTH_SEARCHING = 1.07
# Times the requests of the pods that the exact plan's nodes leave pending.
_ADDED = (1, 2.5)
_ENLARGED = ((1, 1.4), (1.4, 1), (1.4, 1.4))
_FEW_PODS, _FEW_NODES, _MANY_GROUPS = 300, 12, 8


@dataclass(slots=True, eq=False)
class Candidate:
    """One group's new nodes: so many dollars of a mix, or else the exact plan's and more room."""

    mix: Mix | None = None
    dollars: float = 0
    added: Floats | None = None
    # Times each node's CPU and memory.
    enlarged: tuple[float, float] | None = None
    # The rest is as the last trial found, for the whole group.
    cost: float = 0
    largest: int = 0
    pending: float = 0
    pending_cost: float = 0
    pending_demand: Floats | None = None
    weighed: float = 0

    @property
    def is_exact(self) -> bool:
        return self.mix is None and self.added is None and self.enlarged is None

    @property
    def needed(self) -> float:
        """About what it would cost with room for all its pods."""
        return self.cost + 1.5 * self.pending_cost

    @property
    def size_class(self) -> int:
        return max(self.largest, _SMALL_ENOUGH)


class Choice:
    def __init__(
        self, compiled: CompiledProblem, substitutes: Substitutes, groups: Sequence[Group], budget: Budget
    ) -> None:
        """`budget` is what the exact plan leaves."""
        self._offer_table, self._substitutes, self._budget = compiled.offer_table, substitutes, budget
        self._groups, self._pods = groups, sample(groups)
        self.trials = Trials(compiled, [binding.pod_class for group in groups for binding in group.bindings])
        self._shops: dict[Group, Shop] = {}
        self._is_sampled = any(group.stride > 1 for group in groups)
        nodes = len(self.trials.existing) + sum(len(group.nodes) / group.stride for group in groups)
        work = _MOST_WORK / (2 if self._is_sampled else 1)
        self._rows = int(np.clip(work / len(self._pods) / (nodes + 1), 6, _MOST_CANDIDATES))
        self._weight = _PENDING_WEIGHT if len(self._pods) >= _FEW_PODS else _PENDING_WEIGHT_OF_FEW
        self._orders = 2 if self._is_sampled else int(np.clip(5000 / len(self._pods), 1, 16))

    def run(self) -> list[tuple[Candidate, list[int]]]:
        """For each group, the candidate and its offers."""
        groups, few_orders = self._groups, -(-self._orders // 5)
        exact = [Candidate() for _ in groups]
        self._try([[each] for each in exact], self._orders if len(self._pods) < _FEW_PODS else 1)
        # All mixes, then the better ones at the cost that they turn out to need, then the best at several.
        tried = list(map(self._mixes, groups, exact))
        for step in (self._better, self._neighbours, self._ladder) if any(tried) else ():
            if any(not candidate.cost for own in tried for candidate in own):
                self._try([own or [each] for own, each in zip(tried, exact, strict=True)], few_orders)
            tried = list(map(step, groups, exact, tried))
        final = [
            [each, *self._grown(group, each), *own]
            for group, each, own in zip(groups, exact, tried, strict=True)
        ]
        if any(len(own) > 1 for own in final):
            self._try(final, self._orders)
        return list(map(self._chosen, groups, final))

    def _shop(self, group: Group) -> Shop:
        if group not in self._shops:
            self._shops[group] = Shop(group, self._offer_table, self._substitutes)
        return self._shops[group]

    def _mixes(self, group: Group, exact: Candidate) -> list[Candidate]:
        if not group.nodes or not (exact.pending or exact.largest > _SMALL_ENOUGH or group.stride > 1):
            return []
        if len(self._groups) > _MANY_GROUPS and not group.offers & self._budget.launchable:
            return []  # Its pool is at its limit, and what it cannot hold goes to another.
        mixes = (
            mix for mix in self._shop(group).mixer.mixes() if self._after(group, Candidate(mix, mix.least))
        )
        return [Candidate(mix, mix.likely) for mix in islice(mixes, self._rows)]

    def _better(self, _group: Group, _exact: Candidate, tried: list[Candidate]) -> list[Candidate]:
        return _at((1,), 1, _best(tried, max(2, self._rows // 2)))

    def _neighbours(self, group: Group, exact: Candidate, tried: list[Candidate]) -> list[Candidate]:
        """Only where much is still to be gained."""
        best = _best(tried, max(2, self._rows // 4))
        if not best or self._is_sampled or min(each.needed for each in best) < _WORTH_SEARCHING * exact.cost:
            return tried
        dollars, mixer = 0.99 * min(each.needed for each in best), self._shop(group).mixer
        near = dict.fromkeys(
            mix for each in _best(tried, len(tried)) if each.mix for mix in mixer.neighbours(each.mix)
        )
        return [*best, *(Candidate(mix, dollars) for mix in near)][: self._rows] if near else tried

    def _ladder(self, _group: Group, _exact: Candidate, tried: list[Candidate]) -> list[Candidate]:
        return _at(_RUNGS, 1.5, _best(tried, max(2, self._rows // (len(_RUNGS) + 1))))

    def _grown(self, group: Group, exact: Candidate) -> list[Candidate]:
        if not exact.pending or exact.pending_demand is None or not group.offers:
            return []
        larger = [Candidate(enlarged=times) for times in _ENLARGED if 0 < len(group.nodes) <= _FEW_NODES]
        return [*(Candidate(added=exact.pending_demand * times) for times in _ADDED), *larger]

    def _chosen(self, group: Group, candidates: list[Candidate]) -> tuple[Candidate, list[int]]:
        while True:
            least = min(candidate.weighed for candidate in candidates)
            near = (candidate for candidate in candidates if candidate.weighed <= least * _NEAR)
            best = min(near, key=lambda each: (each.size_class, each.weighed))
            if budget := self._after(group, best):
                self._budget = budget
                return best, self._offers(group, best, 1)
            candidates = [candidate for candidate in candidates if candidate is not best]

    def _after(self, group: Group, candidate: Candidate) -> Budget | None:
        """The budget with the candidate in place of the group's nodes, if the limits allow that."""
        budget, offers = self._budget, self._offer_table.offers
        if candidate.is_exact or not group.offers & budget.limited:
            return budget
        for position, count in Counter(node.offer for node in group.nodes).items():
            budget = budget.after(offers[position], -count)
        for position, count in Counter(self._offers(group, candidate, 1)).items():
            if not budget.after(offers[position], count - 1).launchable >> position & 1:
                return None
            budget = budget.after(offers[position], count)
        return budget

    def _offers(self, group: Group, candidate: Candidate, stride: int) -> list[int]:
        if candidate.mix:
            return self._shop(group).nodes(candidate.mix, candidate.dollars, stride)
        own = [node.offer for node in group.nodes]
        if candidate.enlarged:
            own = [self._shop(group).enlarged(position, candidate.enlarged) for position in own]
        if stride > 1:
            own = sorted(own)[stride // 2 :: stride]
        return own if candidate.added is None else own + self._shop(group).holding(candidate.added / stride)

    def _try(self, candidates: Sequence[Sequence[Candidate]], orders: int) -> None:
        """Row by row, each group tries its next candidate. One that has run out repeats its last."""
        offers, prices = self._offer_table.offers, self._offer_table.prices
        listed = [
            [self._offers(group, candidate, group.stride) for candidate in own]
            for group, own in zip(self._groups, candidates, strict=True)
        ]
        rows = [
            list(chain.from_iterable(own[min(row, len(own) - 1)] for own in listed))
            for row in range(max(map(len, listed)))
        ]
        pending = self.trials.pending(self._pods, len(self._groups), rows, orders)
        for number, (group, own) in enumerate(zip(self._groups, candidates, strict=True)):
            pods = len(group.bindings)
            for row, (candidate, found) in enumerate(zip(own, listed[number], strict=True)):
                candidate.cost = float(prices[found].sum()) * group.stride
                if candidate.mix is None and group.stride > 1:
                    # A sample of unlike nodes may be cheaper than its share.
                    candidate.cost = max(
                        candidate.cost, float(prices[self._offers(group, candidate, 1)].sum())
                    )
                candidate.largest = max(
                    (offers[position].type.capacity[CPU] for position in set(found)), default=0
                )
                candidate.pending = float(pending.pods[row, number]) * group.stride
                candidate.pending_cost = float(pending.cost[row, number]) * group.stride
                candidate.pending_demand = pending.demand[row, number] * group.stride
                excess = max(0, candidate.pending - _TOLERATED * max(pods, 175)) / max(pods, _FEW_PODS)
                candidate.weighed = (
                    candidate.cost
                    + self._weight * candidate.pending_cost
                    + _EXCESS_WEIGHT * excess * own[0].cost
                )


def _best(tried: list[Candidate], most: int) -> list[Candidate]:
    """The best of each smaller size goes on too, so that it can win a near tie."""
    ranked = sorted(tried, key=lambda each: each.needed)
    by_size = {each.size_class: each for each in reversed(ranked)}
    smaller = [
        each for each in ranked if each is by_size[each.size_class] and each.largest < ranked[0].largest
    ]
    return list(dict.fromkeys([*ranked[: -(-most // 2)], *smaller[: most // 2], *ranked]))[:most]


def _at(rungs: Sequence[float], weight: float, tried: list[Candidate]) -> list[Candidate]:
    """The same mixes, with more money for the pods that each left pending, or with less if it left none."""
    sums = (
        (each.mix, (rung - _LESS * (not each.pending)) * (each.cost + weight * each.pending_cost))
        for rung in rungs
        for each in tried
    )
    return [Candidate(mix, max(mix.least, dollars)) for mix, dollars in dict.fromkeys(sums) if mix]

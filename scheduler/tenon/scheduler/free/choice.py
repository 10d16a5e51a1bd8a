"""Chooses each group's nodes: those with the lowest bill once kube-scheduler has had its say."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from math import fsum

import numpy as np

from tenon.model.quantity import CPU
from tenon.scheduler.compiled import CompiledProblem
from tenon.scheduler.constraints.limits import Budget
from tenon.scheduler.free.groups import Group, sample
from tenon.scheduler.free.mixes import Mix, Shop
from tenon.scheduler.free.trials import Trials
from tenon.scheduler.packing.cover import Floats
from tenon.scheduler.placing.substitutes import Substitutes

# A pod that is left pending counts for this many times the node that it needs, since it also has to wait.
_PENDING_WEIGHT = 4
# Among plans this near in cost, smaller nodes win, down to this many millicores.
_NEAR, _SMALL_ENOUGH = 1.01, 32_000
# Larger plans are tried on a sample.
_MOST_PODS = 1200
# Pods times nodes times candidates in one order of arrival.
_MOST_WORK = 7_000_000
_MOST_CANDIDATES, _FINALISTS = 36, 6
# Times the count of nodes that the first trial points to.
_RUNGS = (1.01, 0.99, 1.03, 0.97, 1.055)
# Times the requests of the pods that the exact plan's nodes leave pending.
_ADDED = (1, 2.5)


@dataclass(slots=True, eq=False)
class Candidate:
    """One group's new nodes: so many of a mix, or else those of the exact plan, with room added."""

    mix: Mix | None = None
    count: float = 0
    added: Floats | None = None
    # The rest is as the last trial found, at the sample's scale.
    cost: float = 0
    largest: int = 0
    pending: float = 0
    pending_cost: float = 0
    pending_demand: Floats | None = None

    @property
    def is_exact(self) -> bool:
        return self.mix is None and self.added is None

    @property
    def weighed(self) -> float:
        return self.cost + _PENDING_WEIGHT * self.pending_cost


class Choice:
    def __init__(
        self, compiled: CompiledProblem, substitutes: Substitutes, groups: Sequence[Group], budget: Budget
    ) -> None:
        """`budget` is what the exact plan leaves."""
        self._offer_table, self._substitutes, self._budget = compiled.offer_table, substitutes, budget
        self._groups, self._pods = groups, sample(groups, _MOST_PODS)
        self.trials = Trials(compiled, [binding.pod_class for group in groups for binding in group.bindings])
        self._shops: dict[Group, Shop] = {}
        nodes = len(self.trials.existing) + sum(len(group.nodes) / group.stride for group in groups)
        self._rows = int(np.clip(_MOST_WORK / len(self._pods) / (nodes + 1), 4, _MOST_CANDIDATES))
        is_sampled = any(group.stride > 1 for group in groups)
        self._orders = 2 if is_sampled else int(np.clip(4000 / len(self._pods), 1, 16))

    def run(self) -> list[tuple[Candidate, list[int]]]:
        """For each group, the candidate and its offers."""
        exact = [Candidate() for _ in self._groups]
        self._try([[candidate] for candidate in exact], -(-self._orders // 4))
        if any(candidate.pending or candidate.largest > _SMALL_ENOUGH for candidate in exact):
            first = [self._first_round(*pair) for pair in zip(self._groups, exact, strict=True)]
        elif len(self._pods) < _MOST_PODS // 4:
            # Few pods may have been lucky.
            self._try([[candidate] for candidate in exact], self._orders)
            first = [self._first_round(*pair) for pair in zip(self._groups, exact, strict=True)]
        else:
            first = [[] for _ in exact]
        if any(first):
            self._try([found or [Candidate()] for found in first], -(-self._orders // 4))
        final = [self._final_round(*each) for each in zip(self._groups, exact, first, strict=True)]
        if any(len(found) > 1 for found in final):
            self._try(final, self._orders)
        return [self._chosen(*pair) for pair in zip(self._groups, final, strict=True)]

    def _shop(self, group: Group) -> Shop:
        if group not in self._shops:
            self._shops[group] = Shop(group, self._offer_table, self._substitutes)
        return self._shops[group]

    def _first_round(self, group: Group, exact: Candidate) -> list[Candidate]:
        if not (exact.pending or exact.largest > _SMALL_ENOUGH or group.stride > 1) or not group.nodes:
            return []
        mixes = (mix for mix in self._shop(group).mixes() if self._after(group, Candidate(mix, mix.least)))
        return [Candidate(mix, mix.likely) for mix in mixes][: self._rows]

    def _final_round(self, group: Group, exact: Candidate, first: list[Candidate]) -> list[Candidate]:
        found = [exact]
        if exact.pending and exact.pending_demand is not None and group.offers:
            found += [Candidate(added=exact.pending_demand * group.stride * times) for times in _ADDED]
        ranked = sorted(first, key=lambda candidate: candidate.cost + 2 * candidate.pending_cost)
        # The best of each size goes on too, so that a smaller one can win a near tie.
        by_size = {max(candidate.largest, _SMALL_ENOUGH): candidate for candidate in reversed(ranked)}
        finalists = list(dict.fromkeys([*ranked[:2], *(each for each in ranked if each in by_size.values())]))
        finalists = [*finalists, *(each for each in ranked if each not in finalists)][
            : min(_FINALISTS, self._rows // 3)
        ]
        counts = [
            (
                each.mix,
                max(each.mix.least, each.count * rung * (1 + each.pending_cost / max(each.cost, 1e-9))),
            )
            for rung in _RUNGS
            for each in finalists
            if each.mix
        ]
        ladder = [Candidate(mix, count) for mix, count in dict.fromkeys(counts)]
        return [*found, *ladder][: max(self._rows, len(found) + 2)]

    def _chosen(self, group: Group, candidates: list[Candidate]) -> tuple[Candidate, list[int]]:
        while True:
            least = min(candidate.weighed for candidate in candidates)
            near = (candidate for candidate in candidates if candidate.weighed <= least * _NEAR)
            best = min(near, key=lambda each: (max(each.largest, _SMALL_ENOUGH), each.weighed))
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
            return self._shop(group).nodes(candidate.mix, candidate.count / stride)
        own = [node.offer for node in group.nodes]
        if stride > 1:
            own = sorted(own)[stride // 2 :: stride]
        return own if candidate.added is None else own + self._shop(group).holding(candidate.added / stride)

    def _try(self, candidates: Sequence[Sequence[Candidate]], orders: int) -> None:
        """Row by row, each group tries its next candidate. One that has run out repeats its last."""
        offers, listed = self._offer_table.offers, {}
        for group, own in zip(self._groups, candidates, strict=True):
            for candidate in own:
                found = listed[candidate] = self._offers(group, candidate, group.stride)
                candidate.cost = fsum(offers[position].price for position in found)
                if candidate.mix is None and group.stride > 1:
                    # A sample of unlike nodes may be cheaper than its share.
                    whole = fsum(offers[position].price for position in self._offers(group, candidate, 1))
                    candidate.cost = max(candidate.cost, whole / group.stride)
                candidate.largest = max(
                    (offers[position].type.capacity[CPU] for position in found), default=0
                )
        rows = [
            list(chain.from_iterable(listed[own[min(row, len(own) - 1)]] for own in candidates))
            for row in range(max(map(len, candidates)))
        ]
        pending = self.trials.pending(self._pods, len(self._groups), rows, orders)
        for group_number, own in enumerate(candidates):
            for row, candidate in enumerate(own):
                candidate.pending = pending.pods[row, group_number]
                candidate.pending_cost = pending.cost[row, group_number]
                candidate.pending_demand = pending.demand[row, group_number]

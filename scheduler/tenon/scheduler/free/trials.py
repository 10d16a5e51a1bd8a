"""Tries sets of nodes in the model of kube-scheduler, and says what each would leave pending."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tenon.scheduler.compiled import CompiledProblem, PodClass
from tenon.scheduler.constraints.anti_affinity import Avoidance
from tenon.scheduler.free.columns import Columns, GrowingCluster
from tenon.scheduler.free.default_spread import Replicas
from tenon.scheduler.free.model import SchedulerModel, Turns
from tenon.scheduler.packing.cover import Floats
from tenon.scheduler.targets.masks import lowest, members

_SEED = 1


class Pending(NamedTuple):
    """What is left without a node in the mean order of arrival, by candidate and then by group."""

    pods: Floats
    # What nodes for them would cost.
    cost: Floats
    # Their requests, by resource.
    demand: Floats


class Trials:
    def __init__(self, compiled: CompiledProblem, pods: Sequence[PodClass]) -> None:
        self._compiled, self._cluster, self._replicas = compiled, GrowingCluster(compiled), Replicas(compiled)
        # A fixed seed, since equal input gives an equal plan.
        self._dice = np.random.default_rng(_SEED)
        least = tuple(map(min, zip(*{pod.size for pod in pods}, strict=True)))
        self.existing = [
            self._cluster.empty.node_at(at) for at in members(self._cluster.empty.roomy(least)).tolist()
        ]
        self._cost_of = cache(self._cost)

    def place(self, pods: Sequence[PodClass], offers: Sequence[int]) -> tuple[Columns, Turns]:
        """One order of arrival, on one set of new nodes."""
        columns = Columns(self._cluster, self.existing, [offers])
        return columns, self._model(columns).run([pods[index] for index in self._order(pods)])

    def pending(
        self,
        pods: Sequence[tuple[PodClass, int]],
        groups: int,
        candidates: Sequence[Sequence[int]],
        orders: int,
    ) -> Pending:
        """Each pod comes with the number of its group. All candidates meet the same orders of arrival."""
        columns = Columns(self._cluster, self.existing, candidates)
        totals = np.zeros((len(candidates), groups, 2 + len(self._compiled.offer_table.resources)))
        for _ in range(orders):
            arrivals = [pods[index] for index in self._order([pod for pod, _ in pods])]
            stranded = self._model(columns).run([pod for pod, _ in arrivals]).stranded
            for turn in np.flatnonzero(stranded.any(axis=1)).tolist():
                pod, group = arrivals[turn]
                totals[stranded[turn], group] += (1, self._cost_of(pod), *pod.size)
        totals /= orders
        return Pending(totals[..., 0], totals[..., 1], totals[..., 2:])

    def _model(self, columns: Columns) -> SchedulerModel:
        return SchedulerModel(columns, self._replicas, self._dice)

    def _order(self, pods: Sequence[PodClass]) -> list[int]:
        """kube-scheduler's queue is by priority, and a nominated pod has its room kept."""
        shuffled: list[int] = self._dice.permutation(len(pods)).tolist()
        return sorted(
            shuffled, key=lambda at: (-pods[at].template.priority, not pods[at].template.rules.nominated)
        )

    def _cost(self, pod: PodClass) -> float:
        """The pod's share of the cheapest node for it, and at least half if its like cannot share one."""
        offer_table, profile = self._compiled.offer_table, pod.profile
        offers = offer_table.serving(pod.size, self._compiled.allowed(profile) & offer_table.everything)
        if not offers:
            return 0
        position = lowest(offers & offer_table.heaviest_tier(offers))
        is_alone = any(
            isinstance(rule, Avoidance) and rule.tally.is_local and rule.tally in profile.feeds
            for rule in profile.pod_rules
        )
        share = (np.array(pod.size) / np.maximum(offer_table.room_table[position], 1)).max()
        return float(max(share, is_alone / 2) * offer_table.prices[position])

"""The steps that make a cluster cheaper."""

import heapq
from collections.abc import Iterator
from functools import partial, reduce
from itertools import count
from operator import and_

from tenon.model import labels
from tenon.scheduler.reading.occupancy import Occupancy
from tenon.scheduler.savings.additions import Addition
from tenon.scheduler.savings.planner import Planner, Proposal
from tenon.scheduler.savings.removals import Nodes, Removal
from tenon.scheduler.savings.spot import SpotRules
from tenon.scheduler.savings.terms import Role, Steps, Terms
from tenon.scheduler.solve import no_garbage_collection
from tenon.scheduler.targets.nodes import SimulatedNode

# In pods placed: the search for one step, and for all. After that each node that is left gets one trial.
_WORK_A_STEP, _WORK = 20_000, 40_000
# Up to so many nodes, one unlucky step shows in the bill, and a second search is quick.
_SMALL_CLUSTER = 40


def find_savings(occupancy: Occupancy, terms: Terms, most_steps: int | None = None) -> Steps:
    """Each step is the one that leaves the lowest bill, for the nodes that it disturbs."""
    with no_garbage_collection():
        planner = Planner(occupancy, terms, avoids_risk=True)
        take_savings(planner, most_steps)
        return Steps(planner.steps(), planner.held)


def take_savings(planner: Planner, most_steps: int | None = None) -> None:
    for number, proposal in enumerate(_Search(planner).proposals(), 1):
        planner.take(proposal)
        if number == most_steps:
            break


def best_of_two(planner: Planner) -> Planner:
    """Takes its steps. In a small cluster it also tries leaving alone the room of nodes that may go later."""
    take_savings(planner)
    if not planner.saved or len(planner.named) > _SMALL_CLUSTER:
        return planner
    other = Planner(planner.occupancy, planner.terms, avoids_risk=True)
    for fills_candidates in (False, True):
        for proposal in _Search(other, fills_candidates=fills_candidates).proposals():
            other.take(proposal)
    return other if other.saved > planner.saved else planner


class _Search:
    def __init__(self, planner: Planner, *, fills_candidates: bool = True) -> None:
        self._fills_candidates = fills_candidates
        self._planner, self._progress, self._removals = planner, planner.compiled.progress, planner.removals
        self._price = planner.market.price
        self._table = planner.compiled.offer_table
        self._spot, self._least = SpotRules(self._table), planner.terms.least_saving
        self._volumes = {own.pool.name: own.volume_price_per_hour for own in planner.compiled.problem.pools}
        self._failed: set[frozenset[SimulatedNode]] = set()

    def proposals(self) -> Iterator[Proposal]:
        """Each must be taken before the next is asked for."""
        while self._planner.work < _WORK:
            until = self._planner.work + _WORK_A_STEP
            if proposal := self._best(until):
                self._progress.tick(len(proposal.trial.nodes))
                yield proposal
            elif self._planner.work < until:
                return
        yield from self._sweep()

    def _candidates(self) -> list[SimulatedNode]:
        planner = self._planner
        return [
            node
            for node, own in self._removals.of.items()
            if own.role is Role.CANDIDATE and node in planner.cluster.pods and node.name not in planner.held
        ]

    def _receivers(self, nodes: Nodes) -> list[SimulatedNode]:
        spared = set() if self._fills_candidates else set(self._candidates())
        return [node for node in self._removals.receivers(nodes) if node not in spared]

    def _best(self, until: int) -> Proposal | None:
        """Whatever promises most is looked at next: first proposed, then proved, and then it has won."""
        planner, serial = self._planner, count()
        heap: list[tuple[float, int, Removal, Proposal | None]] = [
            (-gain, next(serial), removal, None)
            for removal in self._removals.promising(self._candidates())
            if (gain := removal.hope - self._least * removal.price) > 0
            and frozenset(removal.nodes) not in self._failed
        ]
        heapq.heapify(heap)
        while heap:
            _, _, removal, proposal = heapq.heappop(heap)
            if proposal and proposal.is_proved:
                return proposal
            if proposal:
                proposal = planner.proved(proposal)
            elif planner.work < until:
                nodes = planner.in_drain_order(removal.nodes)
                trial = planner.trial(nodes, self._receivers(nodes))
                proposal = planner.propose(
                    trial, partial(self._saves, nodes), removal.price * (1 - self._least)
                )
            else:
                continue
            if proposal:
                gain = planner.saving(removal.nodes, proposal.additions[0]) - self._least * removal.price
                heapq.heappush(heap, (-gain, next(serial), removal, proposal))
            else:
                self._failed.add(frozenset(removal.nodes))
        return None

    def _sweep(self) -> Iterator[Proposal]:
        planner, removals, pods = self._planner, self._removals, self._planner.cluster.pods
        for ranked in removals.by_pool(self._candidates()).values():
            before = {node: len(pods[node]) for node in ranked}
            # A node that has taken pods stays, or they would move twice.
            while nodes := removals.first_step(n for n in before if len(pods[n]) == before[n]):
                for node in nodes:
                    del before[node]
                self._progress.tick(len(nodes))
                trial = planner.trial(nodes, removals.receivers(nodes, dear_too=False))
                if proposal := planner.propose_quickly(trial, partial(self._saves, nodes)):
                    yield proposal

    def _saves(self, nodes: Nodes, addition: Addition) -> bool:
        old = [self._removals.of[node] for node in nodes]
        before = sum(own.price_per_hour for own in old)
        saving = self._planner.saving(nodes, addition) - sum(map(self._spot.premium, addition))
        more_volumes = self._table.prices[list(addition)].sum() - self._price(addition)
        more_volumes -= sum(self._volumes.get(own.pool, 0) for own in old)
        if saving < self._least * before or saving <= max(1e-9, more_volumes):
            return False
        spot = [position for position in addition if self._spot.offers >> position & 1]
        if not (spot and len(nodes) == 1 and nodes[0].label(labels.CAPACITY_TYPE) == labels.SPOT):
            return True
        pods = self._planner.cluster.pods[nodes[0]]
        total = map(sum, zip(*(pod.size for pod in pods), strict=True))
        used = tuple(map(min, self._table.rooms[max(spot)], total))
        offers = reduce(and_, map(self._planner.market.offers.__getitem__, pods))
        return self._spot.has_choice(offers, used, before)

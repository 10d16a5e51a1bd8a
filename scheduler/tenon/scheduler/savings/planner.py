"""Takes steps on a model of the cluster: finds new nodes for a removal, proves them, and moves the pods."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import starmap
from math import inf
from typing import NamedTuple

import numpy as np

from tenon.model import labels
from tenon.model.requirements import Requirement
from tenon.scheduler.compiled import CompiledProblem, PodClass, Progress
from tenon.scheduler.free.columns import Columns
from tenon.scheduler.free.model import SchedulerModel
from tenon.scheduler.placing.state import Binding, SimulatedCluster
from tenon.scheduler.placing.substitutes import Substitutes
from tenon.scheduler.plan import Placement, PlannedNode
from tenon.scheduler.reading.occupancy import Occupancy
from tenon.scheduler.report.nodes import NodeReporter
from tenon.scheduler.savings.additions import Addition, Additions
from tenon.scheduler.savings.cluster import MovingCluster
from tenon.scheduler.savings.ledger import Ledger
from tenon.scheduler.savings.market import Market
from tenon.scheduler.savings.order import eviction_rank
from tenon.scheduler.savings.removals import Nodes, Removals
from tenon.scheduler.savings.terms import NodeTerms, Role, Step, Terms
from tenon.scheduler.savings.trials import Move, Outcome, Trial
from tenon.scheduler.targets.nodes import SimulatedNode

# Fixed, since equal input gives equal steps.
_SEED = 1
_MOST_ROWS, _MOST_PROVED = 48, 16
# A proof places about so many pods, in this many orders of arrival at least and at most.
_PROOF_PODS, _PROOF_ORDERS = 8000, (4, 16)
# The share of other nodes' room that an unproved step counts on.
_USABLE = 0.85
# What setting a trial up costs, in pods placed.
_WORK_OF_A_TRIAL = 60
# A pod counts once more for every so many nodes that it is tried on, in all the rows.
_CELLS_A_POD = 3000

# Whether a step with these new nodes is worth taking.
Accepts = Callable[[Addition], bool]


@dataclass(slots=True)
class Proposal:
    trial: Trial
    # Those that have held in every trial so far, cheapest first.
    additions: list[Addition]
    # The last trial, with the row of the first of them.
    outcome: Outcome
    row: int
    is_proved: bool = False


class _Taken(NamedTuple):
    old: Sequence[SimulatedNode]
    new: list[SimulatedNode]
    bindings: list[tuple[PodClass, SimulatedNode]]
    saving: float
    # The new nodes that a commitment pays for, in part at least.
    discounted: list[SimulatedNode]


class Planner:
    def __init__(
        self,
        occupancy: Occupancy,
        terms: Terms,
        compiled: CompiledProblem | None = None,
        *,
        avoids_risk: bool = False,
    ) -> None:
        """`compiled` is the occupancy's problem, if the caller has compiled it. It is used up."""
        self.compiled, self.terms = compiled or CompiledProblem(occupancy.problem, Progress(None, 0)), terms
        self.occupancy = occupancy
        self.cluster, self.market = (
            MovingCluster(self.compiled),
            Market(self.compiled, avoids_risk=avoids_risk),
        )
        self.named = {node.name: node for node in self.compiled.existing}
        self._dice = np.random.default_rng(_SEED)
        # By node name, what keeps it whatever it would save.
        self.held = dict(occupancy.stuck)
        # Each pod of the input by name, on the node that it starts on.
        self._residents: dict[SimulatedNode, list[tuple[PodClass, str]]] = defaultdict(list)
        self._settle(occupancy)
        self._hold_pinned()
        self.ledger = Ledger(self.compiled.offer_table, terms)
        self.removals = Removals(self.cluster, self.market, terms, self.ledger)
        # In pods placed. Counting work and not time keeps the steps the same on every machine.
        self.work = 0
        self._taken: list[_Taken] = []

    @property
    def saved(self) -> float:
        return sum(taken.saving for taken in self._taken)

    def trial(self, nodes: Sequence[SimulatedNode], receivers: Sequence[SimulatedNode]) -> Trial:
        pool = self.removals.of[nodes[0]].pool
        at_once = max(1, self.terms.at_once.get(pool, len(nodes))) if self.terms.is_ordered else 0
        return Trial(self.cluster, nodes, receivers, at_once, self._dice)

    def saving(self, nodes: Sequence[SimulatedNode], addition: Addition) -> float:
        return self.ledger.saving(self._terms_of(nodes), addition)

    def in_drain_order(self, nodes: Sequence[SimulatedNode]) -> Nodes:
        """Those with the largest pods first."""

        def first_rank(node: SimulatedNode) -> float:
            pods = (pod.template for pod in self.cluster.pods[node])
            return min((eviction_rank(pod.requests, pod.rules) for pod in pods), default=-1)

        return tuple(sorted(nodes, key=first_rank))

    def run(
        self, trial: Trial, additions: Sequence[Addition], *, quickly: bool = False, with_margin: bool = False
    ) -> Outcome:
        cells = len(additions) * (len(trial.receivers) + max(map(len, additions)))
        self.work += len(trial.moves) * (1 + cells // _CELLS_A_POD) + _WORK_OF_A_TRIAL
        return trial.run(additions, spreads_by_default=not quickly, with_margin=with_margin)

    def propose(self, trial: Trial, accepts: Accepts, most_price: float = inf) -> Proposal | None:
        """The additions that hold in one order of arrival."""
        if not trial.moves:
            return Proposal(trial, [()], self.run(trial, [()]), 0, is_proved=True) if accepts(()) else None
        stranded = self.run(trial, [()], quickly=True).stranded(0) if trial.receivers else trial.moves
        # If they all fit this time they may not the next, and the largest is the likeliest to be left.
        left = stranded or [max(trial.moves, key=lambda move: move.pod.size)]
        found = Additions(self.cluster, self.market, trial.moves).many(left, most_price)
        found = self._with_committed(trial, found, lambda additions: additions.many(left, inf))
        self.work += _WORK_OF_A_TRIAL * min(len(found), 4)
        additions = list(filter(accepts, [()] * (not stranded) + found))
        return self._holding(trial, _thinned(additions, _MOST_ROWS), with_margin=True)

    def propose_quickly(self, trial: Trial, accepts: Accepts) -> Proposal | None:
        """One trial, of a few additions that have room to spare."""
        demand = np.array([move.pod.size[:3] for move in trial.moves], np.float64).reshape(-1, 3).sum(axis=0)
        room = np.array([node.room[:3] for node in trial.receivers], np.float64).reshape(-1, 3).sum(axis=0)
        short = 1 - (_USABLE * room / np.maximum(demand, 1)).min()
        every = np.arange(0, len(trial.moves), 1 / max(short, 0.02)).astype(np.intp)
        stranded: list[Move] = [trial.moves[index] for index in every.tolist()]
        found = Additions(self.cluster, self.market, trial.moves).few(stranded) if stranded else []
        found = (
            self._with_committed(trial, found, lambda additions: additions.few(stranded)) if stranded else []
        )
        additions = list(filter(accepts, [()] * bool(short <= 0 or not stranded) + found))
        return self._holding(trial, additions, quickly=True)

    def proved(self, proposal: Proposal) -> Proposal | None:
        """With only the additions that hold in many orders."""
        trial, left = proposal.trial, proposal
        left.additions = _thinned(left.additions, _MOST_PROVED)
        # The last is the one that the pods are moved by, so it has only themselves.
        for orders_left in reversed(range(self.orders(trial))):
            if not (found := self._holding(trial, left.additions, with_margin=orders_left > 0)):
                return None
            left = found
        left.is_proved = True
        return left

    def orders(self, trial: Trial) -> int:
        return int(np.clip(_PROOF_PODS / max(1, len(trial.moves)), *_PROOF_ORDERS))

    def take(self, proposal: Proposal) -> None:
        cluster, trial = self.cluster, proposal.trial
        new = list(map(cluster.launch, proposal.additions[0]))
        for node in trial.nodes:
            cluster.remove(node)
        bindings = proposal.outcome.bindings(proposal.row, new)
        for pod, node in bindings:
            cluster.bind(pod, node)
        self.removals.note_added(new)
        saving = self.saving(trial.nodes, proposal.additions[0])
        self.ledger.record(self._terms_of(trial.nodes), proposal.additions[0])
        discounted = [node for node in new if self.ledger.is_discounted(node.offer)]
        self._taken.append(_Taken(trial.nodes, new, bindings, saving, discounted))

    def steps(self) -> tuple[Step, ...]:
        """Call it once, at the end."""
        described = self._described([node for taken in self._taken for node in taken.new])
        steps = []
        for old, new, bindings, saving, discounted in self._taken:
            moving, moves = defaultdict(list), []
            for pod, name in (pair for node in old for pair in self._residents.pop(node, ())):
                moving[pod].append(name)
            for pod, node in bindings:
                self._residents[node].append((pod, name := moving[pod].pop()))
                moves.append(Placement(name, described[node].name if node in described else node.name))
            for node in discounted:
                described[node] = self._without_alternatives(node, described[node])
            added = tuple(described[node] for node in new)
            steps.append(Step(tuple(node.name for node in old), added, saving, tuple(moves)))
        return tuple(steps)

    def _terms_of(self, nodes: Sequence[SimulatedNode]) -> list[NodeTerms]:
        return [self.removals.of[node] for node in nodes]

    def _with_committed(
        self, trial: Trial, found: list[Addition], find: Callable[[Additions], list[Addition]]
    ) -> list[Addition]:
        """With the additions that use the commitments' room too, cheapest first on the true bill."""
        if not self.ledger.commitments:
            return found
        old, prices = self._terms_of(trial.nodes), self.compiled.offer_table.prices
        for offers in self.ledger.offers_with_room(old):
            found = found + find(Additions(self.cluster, self.market, trial.moves, offers))

        def cost(addition: Addition) -> tuple[float, float]:
            listed = self.market.price(addition)
            volumes = float(prices[list(addition)].sum()) - listed
            return round(volumes - self.ledger.saving(old, addition), 9), listed

        return sorted(dict.fromkeys(found), key=cost)

    def _without_alternatives(self, node: SimulatedNode, planned: PlannedNode) -> PlannedNode:
        """The old nodes still use the commitment during its launch, which might take another type."""
        if self.compiled.offer_table.min_values.governed >> node.offer & 1:
            return planned
        own = {labels.INSTANCE_TYPE: planned.instance_type, labels.ZONE: planned.zone}
        others = (requirement for requirement in planned.requirements if requirement.key not in own)
        return replace(
            planned, alternatives=(), requirements=(*starmap(Requirement.one_of, own.items()), *others)
        )

    def _described(self, added: Sequence[SimulatedNode]) -> dict[SimulatedNode, PlannedNode]:
        if not added:
            return {}
        compiled, fresh = self.compiled, {node: self.compiled.launch(node.offer) for node in added}
        state = SimulatedCluster(compiled, list(fresh.values()))
        state.keeps_room = True
        for node, twin in fresh.items():
            for pod in self.cluster.pods[node]:
                state.bind(Binding(pod, twin, compiled.suiting(pod.profile, node.offer)))
        planned = NodeReporter(compiled, state, Substitutes(compiled)).planned()
        return {node: planned[twin] for node, twin in fresh.items()}

    def _holding(
        self, trial: Trial, additions: list[Addition], *, quickly: bool = False, with_margin: bool = False
    ) -> Proposal | None:
        if not additions:
            return None
        outcome = self.run(trial, additions, quickly=quickly, with_margin=with_margin)
        rows = np.flatnonzero(outcome.holds).tolist()
        return Proposal(trial, [additions[row] for row in rows], outcome, rows[0]) if rows else None

    def _hold_pinned(self) -> None:
        table = self.compiled.offer_table
        for node, residents in self._residents.items():
            for pod, name in residents:
                if not self.market.offers[pod]:
                    suiting = self.compiled.allowed(pod.profile)
                    others = suiting & ~table.everything & ~(1 << self.cluster.position[node])
                    if not (others or table.serving(pod.size, suiting & table.everything)):
                        why = f"no other node suits pod {name}, and none that can be launched"
                        self.held.setdefault(node.name, why)

    def _settle(self, occupancy: Occupancy) -> None:
        """Put the pods where they are, and those that are on their way where they will be."""
        cluster, waiting = self.cluster, list[PodClass]()
        roles = {node: self.terms.nodes.get(name, NodeTerms()).role for name, node in self.named.items()}
        for pod in self.compiled.pod_classes:
            for name in pod.names:
                if (home := occupancy.homes.get(name)) is None or roles[self.named[home]] is Role.LEAVING:
                    waiting.append(pod)
                else:
                    cluster.bind(pod, self.named[home])
                    self._residents[self.named[home]].append((pod, name))
        for node in (node for node, role in roles.items() if role is Role.LEAVING):
            cluster.remove(node)
        if not waiting:
            return
        cpu, memory = (min(pod.size[axis] for pod in waiting) for axis in (0, 1))
        roomy = [node for node in cluster.pods if node.room[0] >= cpu and node.room[1] >= memory]
        columns = Columns(cluster, roomy, [()])
        waiting.sort(key=lambda pod: (-pod.template.priority, -pod.size[0]))
        turns = SchedulerModel(columns, None, self._dice).run(waiting)
        for pod, node in Outcome([], columns, turns, np.ones(1, np.bool_)).bindings(0, ()):
            cluster.bind(pod, node)
            self.held.setdefault(node.name, "pending pods are about to run on it")


def _thinned(additions: list[Addition], most: int) -> list[Addition]:
    """The cheapest half of `most`, and the rest spread over the dearer ones."""
    if len(additions) <= most:
        return additions
    dearer = np.linspace(most // 2, len(additions) - 1, most - most // 2).round().astype(np.intp)
    return additions[: most // 2] + [additions[index] for index in dearer.tolist()]

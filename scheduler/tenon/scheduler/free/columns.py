"""Several candidate clusters side by side as arrays: a row for each, and a column for each of its nodes."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tenon.model.quantity import CPU, MEMORY
from tenon.scheduler.compiled import CompiledProblem
from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.packing.cover import Floats, Indices
from tenon.scheduler.placing.state import SimulatedCluster
from tenon.scheduler.targets.masks import Mask, flags_of, lowest, members, split
from tenon.scheduler.targets.nodes import SimulatedNode

Flags = NDArray[np.bool_]
Scores = NDArray[np.float32]

# The column of the pods that find no node. It is what `argmax` gives for a row with none to choose.
NOWHERE = 0


class Counted(Protocol):
    """One tally, before any pod is placed."""

    @property
    def counted(self) -> Mask: ...

    @property
    def counts(self) -> Mapping[str, int]: ...

    @property
    def is_empty(self) -> bool: ...


class Cluster(ABC):
    """What all candidates have in common."""

    def __init__(
        self,
        compiled: CompiledProblem,
        position: Mapping[SimulatedNode, int],
        counts: Mapping[Tally, Counted],
        reach: Mask,
    ) -> None:
        """`reach` has the targets that could ever make a spread's domain."""
        self.compiled, self.targets = compiled, compiled.targets
        self.position, self.counts = position, counts
        keys = dict.fromkeys(tally.key for tally in compiled.tallies if not tally.is_local)
        cuts = (mask for key in keys for mask in self.targets.by_value(key).values())
        # A spread counts domains whose nodes are full or still to launch. Each gets a column with no room.
        self.cells = split(reach, cuts)
        self._domains: dict[str, Indices] = {}

    @abstractmethod
    def spread_reach(self, tally: Tally, allowed: Mask) -> Mask:
        """The targets beside the columns' nodes that make a domain, for pods that `allowed` suits."""

    def domains(self, key: str) -> Indices:
        """A number for each target's value of the label, or -1. The last entry is for padding."""
        if key not in self._domains:
            found = self._domains[key] = np.full(len(self.targets.all) + 1, -1, np.intp)
            for number, mask in enumerate(self.targets.by_value(key).values()):
                found[members(mask)] = number
        return self._domains[key]


class GrowingCluster(Cluster):
    """Nodes only come, and an autoscaler would launch one wherever a spread needs it."""

    def __init__(self, compiled: CompiledProblem) -> None:
        self.empty = empty = SimulatedCluster(compiled)
        super().__init__(
            compiled, empty.position, empty.counts, compiled.budget.launchable | empty.counts.nodes
        )

    def spread_reach(self, tally: Tally, allowed: Mask) -> Mask:
        return allowed & self.compiled.budget.launchable | (0 if tally.is_local else self.empty.counts.nodes)


class TallyColumns(NamedTuple):
    # How many pods the tally counts in each column's domain.
    counts: Scores
    counted: Flags
    # None if each node is a domain of its own.
    domains: Indices | None
    # By row.
    is_empty: Flags


class Columns:
    """In order: `NOWHERE`, the cluster's cells, the existing nodes, a candidate's new nodes, and padding."""

    def __init__(
        self, cluster: Cluster, existing: Sequence[SimulatedNode], candidates: Sequence[Sequence[int]]
    ) -> None:
        """Each candidate lists the positions of its new nodes' offers."""
        self.cluster, self.existing = cluster, existing
        self.first_existing = 1 + len(cluster.cells)
        self.first_new = self.first_existing + len(existing)
        self._padding = len(cluster.targets.all)
        self.positions = np.full(
            (len(candidates), self.first_new + max(map(len, candidates))), self._padding, np.intp
        )
        self.positions[:, 1 : self.first_new] = [
            *map(lowest, cluster.cells),
            *(cluster.position[node] for node in existing),
        ]
        for row, offers in zip(self.positions, candidates, strict=True):
            row[self.first_new : self.first_new + len(offers)] = offers
        self.is_node: Flags = self.positions != self._padding
        self.is_node[:, : self.first_existing] = False
        self._flags: dict[Mask, Flags] = {}
        self._domains: dict[str, Indices] = {}
        self._fed: dict[Tally, list[tuple[int, int]]] = defaultdict(list)
        for column, node in enumerate(existing, self.first_existing):
            for tally, pods in node.feeds.items():
                self._fed[tally].append((column, pods))

    def rooms(self) -> tuple[Floats, Floats]:
        """By resource, what each node has left, and then the allocatable CPU and memory."""
        offer_table = self.cluster.compiled.offer_table
        axes, new = len(offer_table.resources), self.positions[:, self.first_new :]
        used, inverse = np.unique(new, return_inverse=True)
        table = np.zeros((len(used), axes + 2))
        for row, position in zip(table, used.tolist(), strict=True):
            if position < self._padding:
                whole = offer_table.offers[position].type.allocatable
                row[:] = (*offer_table.rooms[position], whole[CPU], whole[MEMORY])
        columns = np.zeros((axes + 2, *self.positions.shape))
        columns[:, :, self.first_new :] = table.T[:, inverse.reshape(new.shape)]
        if self.existing:
            own = [(*node.room, node.allocatable[CPU], node.allocatable[MEMORY]) for node in self.existing]
            columns[:, :, self.first_existing : self.first_new] = np.array(own, np.float64).T[:, None]
        return np.ascontiguousarray(columns[:axes]), columns[axes:]

    def nodes_in(self, mask: Mask) -> Flags:
        if mask not in self._flags:
            self._flags[mask] = flags_of(mask, self._padding + 1)[self.positions] & self.is_node
        return self._flags[mask]

    def spread_domains(self, tally: Tally, allowed: Mask) -> Flags:
        """The columns that make a domain for a spread of pods that `allowed` suits."""
        cluster, counted = self.cluster, self.cluster.counts[tally].counted
        found = self.nodes_in(counted).copy()
        reach = counted & cluster.spread_reach(tally, allowed)
        found[:, 1 : self.first_existing] = [bool(cell & reach) for cell in cluster.cells]
        return found

    def domains(self, key: str) -> Indices:
        if key not in self._domains:
            self._domains[key] = self.cluster.domains(key)[self.positions]
        return self._domains[key]

    def tally(self, tally: Tally) -> TallyColumns:
        """As it stands before any pending pod is placed."""
        before = self.cluster.counts[tally]
        counted = self.nodes_in(before.counted)
        own = (self.nodes_in(tally.daemon_offers) & counted).astype(np.float32)
        own[:, : self.first_new] = 0  # Those nodes' daemons are counted already.
        is_empty = (own.sum(axis=1) == 0) & before.is_empty
        if tally.is_local:
            for column, pods in self._fed[tally]:
                own[:, column] = pods * counted[:, column]
            return TallyColumns(own, counted, None, is_empty)
        domains, values = self.domains(tally.key), self.cluster.targets.by_value(tally.key)
        totals = np.tile(np.array([*(before.counts.get(v, 0) for v in values), 0], np.float32), (len(own), 1))
        if tally.daemon_offers:
            np.add.at(totals, (np.arange(len(own))[:, None], domains), own)
        return TallyColumns(np.take_along_axis(totals, domains, axis=1), counted, domains, is_empty)

"""Several candidate clusters side by side as arrays: a row for each, and a column for each of its nodes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tenon.model.quantity import CPU, MEMORY
from tenon.scheduler.compiled import CompiledProblem
from tenon.scheduler.constraints.tallies import Counts, Tally
from tenon.scheduler.packing.cover import Floats, Indices
from tenon.scheduler.placing.state import SimulatedCluster
from tenon.scheduler.problem import ExistingNode
from tenon.scheduler.targets.masks import Mask, flags_of, lowest, members, split
from tenon.scheduler.targets.nodes import SimulatedNode

Flags = NDArray[np.bool_]
Scores = NDArray[np.float32]

# The column of the pods that find no node. It is what `argmax` gives for a row with none to choose.
NOWHERE = 0


class Cluster:
    """What all candidates have in common."""

    def __init__(self, compiled: CompiledProblem) -> None:
        self.compiled, self.targets = compiled, compiled.targets
        self.empty = SimulatedCluster(compiled)
        self.counts: Counts = self.empty.counts
        self.reach = compiled.budget.launchable | self.counts.nodes
        keys = dict.fromkeys(tally.key for tally in compiled.tallies if not tally.is_local)
        cuts = (mask for key in keys for mask in self.targets.by_value(key).values())
        # A spread counts domains whose nodes are full or still to launch. Each gets a column with no room.
        self.cells = split(self.reach, cuts)
        self._domains: dict[str, Indices] = {}

    def domains(self, key: str) -> Indices:
        """A number for each target's value of the label, or -1. The last entry is for padding."""
        if key not in self._domains:
            found = self._domains[key] = np.full(len(self.targets.all) + 1, -1, np.intp)
            for number, mask in enumerate(self.targets.by_value(key).values()):
                found[members(mask)] = number
        return self._domains[key]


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
            *(cluster.empty.position[node] for node in existing),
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
        offer_table, axes = (
            self.cluster.compiled.offer_table,
            len(self.cluster.compiled.offer_table.resources),
        )
        used, inverse = np.unique(self.positions, return_inverse=True)
        table = np.zeros((len(used), axes + 2))
        for row, position in zip(table, used.tolist(), strict=True):
            if position < len(offer_table.offers):
                room, whole = offer_table.rooms[position], offer_table.offers[position].type.allocatable
            elif position < self._padding:
                node = self.cluster.empty.node_at(position)
                assert isinstance(node.source, ExistingNode)
                room, whole = node.room, node.source.allocatable
            else:
                continue
            row[:] = (*room, whole[CPU], whole[MEMORY])
        columns = table.T[:, inverse.reshape(self.positions.shape)]
        return np.ascontiguousarray(columns[:axes]), columns[axes:]

    def nodes_in(self, mask: Mask) -> Flags:
        if mask not in self._flags:
            self._flags[mask] = flags_of(mask, self._padding + 1)[self.positions] & self.is_node
        return self._flags[mask]

    def spread_domains(self, tally: Tally, allowed: Mask) -> Flags:
        """The columns that make a domain for a spread of pods that `allowed` suits."""
        cluster, counted = self.cluster, self.cluster.counts[tally].counted
        found = self.nodes_in(counted).copy()
        reach = counted & (allowed & cluster.compiled.budget.launchable)
        if not tally.is_local:
            reach |= counted & cluster.counts.nodes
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

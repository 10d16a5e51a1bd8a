"""A cluster with all its nodes, as pods are bound to it one by one."""

from collections.abc import Sequence
from operator import sub
from typing import NamedTuple

import numpy as np

from tenon.scheduler.constraints.tallies import Counts, Tally
from tenon.scheduler.sites.catalog import Vector
from tenon.scheduler.sites.index import Sites
from tenon.scheduler.sites.masks import EVERYWHERE, Mask, from_flags
from tenon.scheduler.sites.nodes import Node
from tenon.scheduler.world import Kind, World


class Seat(NamedTuple):
    kind: Kind
    node: Node
    # The offers that meet the pod's node rules, and those of its node preferences that the plan meets.
    suitable: Mask


class State:
    def __init__(self, world: World, planned: Sequence[Node] = ()) -> None:
        self.planned = list(planned)
        self.seats: list[Seat] = []
        self.sites = Sites(planned, world.sites) if planned else world.sites
        self._first = len(world.catalog.offers)
        self._nodes = [*world.existing, *planned]
        self.position = {node: position for position, node in enumerate(self._nodes, self._first)}
        self.free: dict[Node, Vector] = {node: node.room for node in self._nodes}
        self.suitable: dict[Node, Mask] = dict.fromkeys(planned, EVERYWHERE)
        self.counts = Counts(self.sites, self.sites.everything & ~world.catalog.everything, world.tallies)
        self._table = np.zeros((len(world.catalog.resources), len(self._nodes)), np.int64)
        self._stale = dict.fromkeys(self._nodes)
        for node in self._nodes:
            for tally, pods in node.feeds.items():
                self._feed(tally, node, pods)

    def node_at(self, position: int) -> Node:
        return self._nodes[position - self._first]

    def roomy(self, size: Vector) -> Mask:
        """The nodes that have room for a pod of this size."""
        if not self._nodes:
            return 0
        for node in self._stale:
            self._table[:, self.position[node] - self._first] = self.free[node]
        self._stale.clear()
        return from_flags(np.logical_and.reduce(self._table >= np.array(size)[:, None])) << self._first

    def used(self, node: Node) -> Vector:
        return tuple(map(sub, node.room, self.free[node]))

    def bind(self, seat: Seat) -> None:
        kind, node, suitable = seat
        self.seats.append(seat)
        self.free[node] = tuple(map(sub, self.free[node], kind.size))
        self._stale[node] = None
        if node in self.suitable:
            self.suitable[node] &= suitable
        for tally in kind.profile.feeds:
            self._feed(tally, node, 1)

    def _feed(self, tally: Tally, node: Node, pods: int) -> None:
        census = self.counts[tally]
        if census.counted & 1 << self.position[node] and (value := node.label(tally.key)) is not None:
            census.add(value, pods)

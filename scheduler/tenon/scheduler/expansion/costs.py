"""What all the pending pods will cost an hour if a given option goes first."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tenon.model.quantity import CPU, MEMORY, PODS
from tenon.scheduler.expansion.problem import Option, PendingPod

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

# kube-scheduler spreads the small pods over all nodes, so that the large ones no longer fit and more nodes
# follow. Each node loses about this many pods' room, at the mean size of a pod weighted by its size.
_STRANDED_PODS = 1.0
_RESOURCES = (CPU, MEMORY)


def total_costs(options: Sequence[Option], pods: Sequence[PendingPod]) -> list[float]:
    """Each option's own nodes and their top-ups, and the cheapest way to run the pods that it leaves out."""
    table = _Table(options, pods)
    own = table.costs(np.ones(table.held.shape[1], dtype=bool))[0]
    rest: dict[bytes, float] = {}
    for held in table.held:
        if held.tobytes() not in rest:
            rest[held.tobytes()] = table.cover(~held)
    return [float(cost) + rest[held.tobytes()] for cost, held in zip(own, table.held, strict=True)]


class _Table:
    """Options by cohorts. A cohort is the pods that the same options hold, so there are few."""

    def __init__(self, options: Sequence[Option], pods: Sequence[PendingPod]) -> None:
        holds = np.zeros((len(options), len(pods)), dtype=bool)
        for row, option in zip(holds, options, strict=True):
            row[list(option.pods)] = True
        columns = np.packbits(holds, axis=0).T
        _, samples, cohorts = np.unique(columns, axis=0, return_index=True, return_inverse=True)
        self.held: Flags = holds[:, samples]
        names = sorted({*_RESOURCES, *(name for pod in pods for name in pod.requests)} - {PODS})
        requests = np.array([[*(pod.requests[name] for name in names), 1] for pod in pods], dtype=float)
        requests = requests.reshape(len(pods), len(names) + 1)
        self._sums, self._squares = np.zeros((2, len(samples), len(names) + 1))
        np.add.at(self._sums, cohorts.ravel(), requests)
        for column in map(names.index, _RESOURCES):
            np.add.at(self._squares[:, column], cohorts.ravel(), requests[:, column] ** 2)
        room = np.array([[option.allocatable[name] for name in (*names, PODS)] for option in options], float)
        # Cluster Autoscaler may know of a resource from a real node. Its node count then speaks for that.
        self._room = np.where(room > 0, room, np.inf)
        self._prices = np.array([option.price_per_hour for option in options])
        self._counts = np.array([option.node_count for option in options])
        self._loads = ((self.held @ self._sums) / self._room).max(axis=1)

    def costs(self, wanted: Flags) -> tuple[Floats, Floats]:
        """For each option, the cost and the number of the wanted pods that it holds."""
        taken = self.held & wanted
        sums = taken @ self._sums
        loads = sums / self._room
        # The count knows of DaemonSets and of pods that keep apart, which the sums do not.
        share = np.divide(loads.max(axis=1), self._loads, out=np.ones(len(loads)), where=self._loads > 0)
        packed = np.ceil(self._counts * share - 1e-9)
        large = (taken @ self._squares) / np.maximum(sums, 1) / self._room
        # Top-ups can at worst give each large pod a node, and a lone node leaves the scheduler no choice.
        spread = loads + (_STRANDED_PODS * large * np.maximum(loads - 1, 0))
        nodes = np.maximum(packed, np.minimum(spread.max(axis=1), sums[:, -1]))
        return self._prices * nodes, sums[:, -1]

    def cover(self, wanted: Flags) -> float:
        """The cost of these pods, by the options that hold the most of them."""
        total, wanted = 0.0, wanted & self.held.any(axis=0)
        while wanted.any():
            costs, counts = self.costs(wanted)
            best = np.lexsort((costs, -counts))[0]
            total += float(costs[best])
            wanted = wanted & ~self.held[best]
        return total

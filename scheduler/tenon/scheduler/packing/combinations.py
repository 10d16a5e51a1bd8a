"""Searches for a few whole nodes whose room adds up to a demand."""

import numpy as np

from tenon.scheduler.packing.cover import Cover, Floats

MOST_NODES = 6
_BEAM = 160
_QUANTILES = np.array([0.15, 0.35, 0.6, 0.85])


def with_proportions(rooms: Floats, sizes: Floats, copies: Floats) -> tuple[Floats, Floats]:
    """The rooms and the pods' total demand, with more columns that rule out sets which only add up on paper.

    For any ratio, the lesser of CPU and memory over that ratio is a resource too: its sum over a node's pods
    cannot pass the node's own. It shows that pods with 2Gi a core cannot use every core of a type with less.
    """
    ratios = sizes[1] / np.maximum(sizes[0], 1.0)
    order = ratios.argsort(kind="stable")
    cores = (sizes[0] * copies)[order].cumsum()
    usual = np.maximum(ratios[order[cores.searchsorted(_QUANTILES * cores[-1])]], 1.0)

    def widened(table: Floats) -> Floats:
        return np.hstack([table, np.minimum(table[:, :1], table[:, 1:2] / usual)])

    return widened(rooms), copies @ widened(sizes.T) * (1 - 1e-12)


def cheap_combinations(
    costs: Floats, rooms: Floats, demand: Floats, least_nodes: int, below: float
) -> list[tuple[int, ...]]:
    """Sets of rows of `rooms`, cheapest first, that cost less than `below`. `costs` must ascend.

    A beam search that adds nodes from the dearest down, and ranks by cost so far plus a bound on the rest.
    """
    unit = Cover(costs, rooms.T).solve(demand)[1]
    # Any prices under which no node is worth more than it costs give a bound; so does each resource alone.
    bounds = np.vstack([unit, np.diag((costs[:, None] / np.maximum(rooms, 1e-9)).min(axis=0))]).T
    rows = np.arange(len(costs))
    chosen = np.zeros((1, 0), np.intp)
    spent, missing = np.zeros(1), demand[None, :]
    found: list[tuple[float, tuple[int, ...]]] = []
    for count in range(1, MOST_NODES + 1):
        open_to = rows <= (chosen[:, -1:] if count > 1 else len(costs))
        parent, row = np.nonzero(open_to & (spent[:, None] + costs < below))
        spent, missing = spent[parent] + costs[row], np.maximum(missing[parent] - rooms[row], 0.0)
        chosen = np.column_stack([chosen[parent], row])
        rest = np.maximum((missing @ bounds).max(axis=1), max(0, least_nodes - count) * costs[0])
        done = np.flatnonzero(rest == 0)
        done = done[spent[done].argsort(kind="stable")[:_BEAM]]
        found += zip(spent[done].tolist(), map(tuple, chosen[done].tolist()), strict=True)
        alive = np.flatnonzero(
            (rest > 0) & (spent + rest < below) & (rest <= (MOST_NODES - count) * costs[row])
        )
        # The second term favours the sets that are nearer to done, among those with equal bounds.
        alive = alive[(spent + rest * 1.01)[alive].argsort(kind="stable")[:_BEAM]]
        if not len(alive):
            break
        chosen, spent, missing = chosen[alive], spent[alive], missing[alive]
    return [combination for _, combination in sorted(found)]

"""A cost that no plan for the placed pods can beat."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tenon.model.frozen import FrozenMap
from tenon.scheduler.compiled import CompiledProblem, PodClass
from tenon.scheduler.constraints.anti_affinity import Avoidance
from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.packing.chooser import undominated
from tenon.scheduler.packing.cover import Cover, Floats, Indices
from tenon.scheduler.placing.state import SimulatedCluster
from tenon.scheduler.targets.masks import Mask, members, split, union

# Leaving rows out only weakens the bound, so only the sets of offers asked for most get their own.
_MOST_BY_RULES, _MOST_BY_SIZE = 16, 6
# Far more than the rounding of a sum of floats, and far less than anyone can see.
_ROUNDING = 1 - 1e-9
_SHARES = 101


@dataclass(slots=True)
class _PodSet:
    """The pods that the same offers suit and can hold."""

    pod_classes: list[tuple[PodClass, int]] = field(default_factory=list)
    # The existing nodes that suit and have room for at least one of them.
    nodes: Mask = 0
    # Pods that may not share a node with each other, by the tally that says so.
    loners: Counter[Tally] = field(default_factory=Counter)


def lower_bound(
    compiled: CompiledProblem, placed: Mapping[PodClass, int], optional: Mapping[str, float] = FrozenMap()
) -> float:
    """The cheapest fractional set of nodes that has room for whatever the existing nodes cannot hold.

    Each group of pods must be covered by the offers that suit it. Weights, limits, preferences, spread and
    affinity are ignored, which can only lower the figure. The `optional` nodes' room is not free, but
    can be had for the price given, as a reservation's slots can for nothing.
    """
    groups = _groups(compiled, placed)
    totals = {
        mask: np.array([n for _, n in group.pod_classes]) @ _sizes(group) for mask, group in groups.items()
    }
    cores: Counter[Mask] = Counter()
    for pod_class, pods in placed.items():
        cores[compiled.allowed(pod_class.profile) & compiled.offer_table.available] += (
            pod_class.size[0] * pods
        )
    by_rules = [mask for mask, _ in cores.most_common(_MOST_BY_RULES)]
    by_size = sorted(groups, key=lambda mask: -totals[mask][0])[:_MOST_BY_SIZE]
    free = np.array([node.room for node in compiled.existing], np.float64).reshape(
        -1, len(compiled.offer_table.resources)
    )
    is_optional = np.array([node.name in optional for node in compiled.existing], np.bool_)
    blocks: list[tuple[Mask, Floats]] = []
    # For each block, what each existing node could supply of it.
    supplies: list[Floats] = []
    for block in dict.fromkeys([*by_rules, *by_size, union(groups)] if groups else ()):
        inside = [mask for mask in groups if not mask & ~block]
        nodes = members(union(groups[mask].nodes for mask in inside) >> len(compiled.offer_table.offers))
        paid, nodes = nodes[is_optional[nodes]], nodes[~is_optional[nodes]]
        loners = Counter[Tally]()
        for mask in inside:
            loners.update(groups[mask].loners)
        demand = sum(totals[mask] for mask in inside) - free[nodes].sum(axis=0)
        demand = np.maximum(np.append(demand, max(loners.values(), default=0) - len(nodes)), 0.0)
        if demand.any() and (offers := union(inside)):
            blocks.append((offers, demand))
            supplies.append(np.zeros((len(free), len(demand))))
            supplies[-1][paid] = np.minimum(np.column_stack([free[paid], np.ones(len(paid))]), demand)
    if not blocks:
        return 0.0
    slots = _slots(compiled)
    worth = _worth(compiled, blocks, ~union(slots))
    demand = np.concatenate([demand for _, demand in blocks])
    demand_met = sum(
        count * float((worth @ _supply(compiled, blocks, members(offers))).max())
        for offers, count in slots.items()
    )
    # Where an optional node is a better buy than any offer, what it gains is taken off. Any share of these
    # worths gives a true bound, so the best is taken.
    shares = np.linspace(1, 0, _SHARES if optional else 1)
    prices = np.array([optional.get(node.name, 0) for node in compiled.existing])
    gains = np.maximum(np.outer(shares, np.hstack(supplies) @ worth) - prices, 0).sum(axis=1)
    return max(0, float((shares * (worth @ demand - demand_met) - gains).max())) * _ROUNDING


def _groups(compiled: CompiledProblem, placed: Mapping[PodClass, int]) -> dict[Mask, _PodSet]:
    offer_table, empty = compiled.offer_table, SimulatedCluster(compiled) if compiled.existing else None
    groups: dict[Mask, _PodSet] = defaultdict(_PodSet)
    for pod_class, pods in placed.items():
        allowed = compiled.allowed(pod_class.profile)
        group = groups[offer_table.holding(pod_class.size, allowed & offer_table.available)]
        group.pod_classes.append((pod_class, pods))
        if empty:
            group.nodes |= empty.roomy(pod_class.size) & allowed
        for tally in dict.fromkeys(
            rule.tally for rule in pod_class.profile.pod_rules if isinstance(rule, Avoidance)
        ):
            # An existing node without the label is in no domain, and could hold them all.
            if (
                tally.is_local
                and tally in pod_class.profile.feeds
                and not allowed & ~compiled.targets.having(tally.key)
            ):
                group.loners[tally] += pods
    return groups


def _sizes(group: _PodSet) -> Floats:
    return np.array([pod_class.size for pod_class, _ in group.pod_classes], np.float64)


def _slots(compiled: CompiledProblem) -> dict[Mask, int]:
    """The offers of each capacity reservation, and how many nodes it has room for."""
    offers, counted = compiled.offer_table.offers, compiled.budget.counted & compiled.offer_table.available
    masks, counts = defaultdict[str, Mask](int), Counter[str]()
    for position in members(counted).tolist():
        if (own := offers[position].offering).is_prepaid:
            masks[own.count_of] |= 1 << position
            counts[own.count_of] = max(counts[own.count_of], own.count or 0)
    return {mask: counts[key] for key, mask in masks.items()}


def _supply(compiled: CompiledProblem, blocks: list[tuple[Mask, Floats]], columns: Indices) -> Floats:
    """What one node of each of these offers gives each block."""
    rooms = np.vstack([compiled.offer_table.room_table[columns].T, np.ones(len(columns))])
    supply = np.vstack([rooms * [mask >> offer & 1 for offer in columns.tolist()] for mask, _ in blocks])
    # Nodes come whole, so room beyond the entire demand is of no use. This matters only to small plans.
    clipped: Floats = np.minimum(supply, np.concatenate([demand for _, demand in blocks])[:, None])
    return clipped


def _worth(compiled: CompiledProblem, blocks: list[tuple[Mask, Floats]], among: Mask) -> Floats:
    """What a unit of each block's resources costs in the cheapest fractional set of new nodes."""
    offer_table, demand = compiled.offer_table, np.concatenate([demand for _, demand in blocks])
    masks = [offers for offers, _ in blocks]
    # The bound is for the instances alone.
    prices = np.array([offer.offering.price_per_hour for offer in offer_table.offers])
    if not (parts := [members(part) for part in split(union(masks) & among, masks) if part]):
        return np.zeros(len(demand))
    columns = np.concatenate(
        [undominated(part[prices[part].argsort(kind="stable")], offer_table.room_table) for part in parts]
    )
    supply = _supply(compiled, blocks, columns)
    # What only a reservation has costs nothing.
    return Cover(prices[columns], supply).solve(demand * supply.any(axis=1))[1]

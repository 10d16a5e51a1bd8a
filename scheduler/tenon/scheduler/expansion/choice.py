"""Chooses among the scale-ups that Cluster Autoscaler has worked out, of which it makes one in each loop."""

from collections.abc import Sequence

from tenon.model import labels
from tenon.scheduler.expansion.costs import total_costs
from tenon.scheduler.expansion.problem import Option, PendingPod


def best_option(options: Sequence[Option], pods: Sequence[PendingPod]) -> Option:
    """By pool weight, then spot, then the cost of all the pods. There must be at least one option."""
    needed = _needed(options, pods)
    first = max(map(_rank, needed))
    # Pods that only a lower rank holds cost the same whichever of these wins.
    rivals = [option for option in needed if _rank(option) == first]
    costs = total_costs(rivals, pods)

    def order(position: int) -> tuple[float, bool, int, int, str]:
        option = rivals[position]
        return round(costs[position], 9), option.is_pinned, -len(option.pods), option.size, option.group_id

    return rivals[min(range(len(rivals)), key=order)]


def _rank(option: Option) -> tuple[int, bool]:
    return option.weight, option.capacity_type == labels.SPOT


def _needed(options: Sequence[Option], pods: Sequence[PendingPod]) -> list[Option]:
    """An option buys nodes for every pod that fits, so a special one waits until other pods have theirs."""
    ordinary = frozenset[int]().union(*(option.pods for option in options if not option.has_devices))
    kept = [option for option in options if not option.has_devices or ordinary.isdisjoint(option.pods)]
    unpinned = frozenset[int]().union(*(option.pods for option in kept if not option.is_pinned))
    indifferent = {pod for pod in unpinned if not pods[pod].selects_types}
    return [option for option in kept if not option.is_pinned or indifferent.isdisjoint(option.pods)]

"""Steers pods, where it costs them no rule, away from places that would strand other pending pods."""

from collections import Counter
from collections.abc import Mapping

from tenon.scheduler.constraints.affinity import Affinity
from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.placing.state import State
from tenon.scheduler.sites.masks import EVERYWHERE, Mask, union
from tenon.scheduler.world import Kind, World


def followers_reach(state: State, waiting: Mapping[Kind, int], launchable: Mask) -> dict[Tally, Mask]:
    """For each affinity, the sites to which all the pods that state it could follow those it selects."""
    found: dict[Tally, Mask] = {}
    for profile in dict.fromkeys(kind.profile for kind in waiting):
        for rule in profile.between_pods:
            if isinstance(rule, Affinity):
                reach = state.sites.passing(*profile.node_rules) & (launchable | state.counts.nodes)
                if not rule.tally.is_local:
                    reach = state.sites.domains(rule.tally.key, reach)
                found[rule.tally] = found.get(rule.tally, EVERYWHERE) & reach or found.get(rule.tally, reach)
    return found


def stranding_offers(world: World, state: State, waiting: Mapping[Kind, int], launchable: Mask) -> Mask:
    """The offers that would add an empty domain to a spread whose pods cannot enter it."""
    pods: Counter[Tally] = Counter()
    reach: dict[Tally, Mask] = {}
    slack: dict[Tally, int] = {}
    for kind, count in waiting.items():
        for rule in kind.profile.spreads:
            if not rule.tally.is_local and rule.tally in kind.profile.feeds:
                pods[rule.tally] += count
                reach[rule.tally] = reach.get(rule.tally, 0) | world.allowed(kind.profile) & launchable
                slack[rule.tally] = rule.spread.max_skew
    return union(
        (counted := state.counts[tally].counted)
        & launchable
        & ~state.sites.domains(tally.key, (reach[tally] | state.counts.nodes) & counted)
        for tally in pods
        if pods[tally] > slack[tally]
    )


def tempting_offers(world: World, waiting: Mapping[Kind, int]) -> Mask:
    """The offers that suit a pod which only minValues refuses. kube-scheduler would bind it there."""
    catalog = world.catalog
    if not catalog.min_values.governed:
        return 0
    suiting = (
        catalog.holding(kind.size, world.allowed(kind.profile) & catalog.available) for kind in waiting
    )
    return union(offers for offers in suiting if not catalog.min_values.allowed(offers))

"""Steers pods, where it costs them no rule, away from places that would strand other pending pods."""

from collections import Counter
from collections.abc import Mapping

from tenon.scheduler.compiled import CompiledProblem, PodClass
from tenon.scheduler.constraints.affinity import Affinity
from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.placing.state import SimulatedCluster
from tenon.scheduler.targets.masks import Mask, narrowed_if_any, union


def followers_reach(
    state: SimulatedCluster, waiting: Mapping[PodClass, int], launchable: Mask
) -> dict[Tally, Mask]:
    """For each affinity, the targets to which all the pods that state it could follow those it selects."""
    found: dict[Tally, Mask] = {}
    for profile in dict.fromkeys(pod_class.profile for pod_class in waiting):
        for rule in profile.between_pods:
            if isinstance(rule, Affinity):
                reach = state.targets.passing(*profile.node_rules) & (launchable | state.counts.nodes)
                if not rule.tally.is_local:
                    reach = state.targets.domains(rule.tally.key, reach)
                found[rule.tally] = narrowed_if_any(found.get(rule.tally, reach), reach)
    return found


def stranding_offers(
    compiled: CompiledProblem, state: SimulatedCluster, waiting: Mapping[PodClass, int], launchable: Mask
) -> Mask:
    """The offers that would add an empty domain to a spread whose pods cannot enter it."""
    pods: Counter[Tally] = Counter()
    reach: dict[Tally, Mask] = {}
    slack: dict[Tally, int] = {}
    for pod_class, count in waiting.items():
        for rule in pod_class.profile.spreads:
            if not rule.tally.is_local and rule.tally in pod_class.profile.feeds:
                pods[rule.tally] += count
                reach[rule.tally] = (
                    reach.get(rule.tally, 0) | compiled.allowed(pod_class.profile) & launchable
                )
                slack[rule.tally] = rule.spread.max_skew
    return union(
        (counted := state.counts[tally].counted)
        & launchable
        & ~state.targets.domains(tally.key, (reach[tally] | state.counts.nodes) & counted)
        for tally in pods
        if pods[tally] > slack[tally]
    )


def min_values_traps(compiled: CompiledProblem, waiting: Mapping[PodClass, int]) -> Mask:
    """The offers that suit a pod which only minValues refuses. kube-scheduler would bind it there."""
    offer_table = compiled.offer_table
    if not offer_table.min_values.governed:
        return 0
    suiting = (
        offer_table.holding(pod_class.size, compiled.allowed(pod_class.profile) & offer_table.available)
        for pod_class in waiting
    )
    return union(offers for offers in suiting if not offer_table.min_values.allowed(offers))

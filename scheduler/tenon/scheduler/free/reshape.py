"""Turns an exact layout into one that holds under kube-scheduler's own choices."""

from collections.abc import Sequence
from typing import NamedTuple

from tenon.scheduler.compiled import CompiledProblem, PodClass
from tenon.scheduler.free.choice import Choice
from tenon.scheduler.free.columns import NOWHERE
from tenon.scheduler.free.groups import groups_of
from tenon.scheduler.free.trials import Trials
from tenon.scheduler.packing.pack import Packer
from tenon.scheduler.placing.replay import replay, spent
from tenon.scheduler.placing.rounds import Rounds, placed_by_priority
from tenon.scheduler.placing.state import Binding, SimulatedCluster
from tenon.scheduler.placing.substitutes import Substitutes
from tenon.scheduler.targets.masks import Mask

# So large a share of the pods may be left pending without a word.
_NEGLIGIBLE = 0.01
# Up to so many pods, more orders of arrival are tried for one in which all of them bind.
_FEW, _ORDERS_FOR_FEW = 1500, 3


class Layout(NamedTuple):
    state: SimulatedCluster
    # How many of its pods kube-scheduler is likely to leave pending.
    at_risk: int = 0
    # Its cost over that of the exact layout.
    premium: float = 1


def reshaped(
    compiled: CompiledProblem, substitutes: Substitutes, packer: Packer, exact: SimulatedCluster
) -> Layout:
    groups = groups_of(compiled, exact, substitutes)
    if not (pods := [binding.pod_class for group in groups for binding in group.bindings]):
        return Layout(exact)
    choice = Choice(compiled, substitutes, groups, spent(compiled, exact.planned))
    chosen = choice.run()
    pending = sum(candidate.pending for candidate, _ in chosen)
    at_risk = round(pending) if pending > _NEGLIGIBLE * len(pods) else 0
    if all(candidate.is_exact for candidate, _ in chosen) and pending < max(1, _NEGLIGIBLE * len(pods)):
        return Layout(exact, at_risk)

    offers = [position for _, own in chosen for position in own]
    shared = compiled.offer_table.shared_by_tenants
    kept = [
        binding for binding in exact.bindings if binding.node.offer >= 0 and shared >> binding.node.offer & 1
    ]
    placed = _proven(compiled, [*kept, *_modelled(compiled, choice.trials, pods, offers)])
    # What the model has left pending gets its nodes as the cluster's would, in a second round.
    state = Rounds(compiled, substitutes, packer, preferences=True, start=placed).run([compiled.pod_classes])
    is_worse = placed_by_priority(compiled, state) < placed_by_priority(compiled, exact)
    if is_worse or _short_of_min_values(compiled, substitutes, state) > _short_of_min_values(
        compiled, substitutes, exact
    ):
        return Layout(exact, len(exact.bindings) - len(placed.bindings))
    state.keeps_room = True
    tightest, cost = (
        sum(compiled.offer_table.prices[node.offer] for node in each.planned) for each in (exact, state)
    )
    return Layout(state, at_risk, float(cost / tightest) if tightest else 1)


def _modelled(
    compiled: CompiledProblem, trials: Trials, pods: Sequence[PodClass], offers: Sequence[int]
) -> list[Binding]:
    columns, turns = trials.place(pods, offers)
    for _ in range(_ORDERS_FOR_FEW * (len(pods) <= _FEW)):
        if turns.stranded.any():
            columns, turns = min(
                (columns, turns), trials.place(pods, offers), key=lambda each: each[1].stranded.sum()
            )
    nodes = [*trials.existing, *map(compiled.launch, offers)]
    suitable: dict[object, Mask] = {}
    bindings = []
    for pod, column in zip(turns.pods, turns.columns[:, 0].tolist(), strict=True):
        if column != NOWHERE:
            node = nodes[column - columns.first_existing]
            key = (pod.profile, node.offer) if pod.profile.preferences else pod.profile
            if key not in suitable:
                suitable[key] = compiled.suiting(pod.profile, node.offer)
            bindings.append(Binding(pod, node, suitable[key]))
    return bindings


def _proven(compiled: CompiledProblem, bindings: list[Binding]) -> SimulatedCluster:
    """As many of the bindings as the rules themselves agree with, on the nodes that those use."""
    while True:
        planned = dict.fromkeys(binding.node for binding in bindings if binding.node.offer >= 0)
        state = replay(compiled, list(planned), bindings)
        if len(state.bindings) == len(bindings):
            return state
        bindings = state.bindings


def _short_of_min_values(compiled: CompiledProblem, substitutes: Substitutes, state: SimulatedCluster) -> int:
    min_values = compiled.offer_table.min_values
    governed = (node for node in state.planned if min_values.governed >> node.offer & 1)
    return sum(not min_values.allowed(substitutes.of(node, state)) for node in governed)

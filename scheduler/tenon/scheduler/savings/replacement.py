"""Steps for nodes that must go whatever that costs, and the last check of any step."""

from collections.abc import Sequence

from tenon.model import labels
from tenon.scheduler.reading.occupancy import Occupancy
from tenon.scheduler.savings.additions import Addition
from tenon.scheduler.savings.planner import Planner, Proposal
from tenon.scheduler.savings.terms import Steps, Terms
from tenon.scheduler.savings.trials import Move
from tenon.scheduler.solve import no_garbage_collection
from tenon.scheduler.targets.masks import lowest, narrowed_if_any
from tenon.scheduler.targets.nodes import SimulatedNode

# In pods placed. The nodes that are not reached by then have their turn another time.
_WORK = 100_000
# A step was chosen for holding in every order that was tried, which the best step does not always do again.
_PASS_MARK = 0.6


def find_replacement(
    occupancy: Occupancy, terms: Terms, names: Sequence[str], most: int, *, uses_spare_room: bool = True
) -> Steps:
    """One step for up to `most` of these nodes of one pool, the first ones first.

    Without `uses_spare_room`, new nodes hold all the pods, and an empty node gets one like itself.
    """
    with no_garbage_collection():
        planner = Planner(occupancy, terms)
        refused = {name: planner.held[name] for name in names if name in planner.held}
        left = [planner.named[name] for name in names if name in planner.named and name not in refused]
        while left and planner.work < _WORK:
            nodes = planner.removals.first_step(left[:most])
            while not (proposal := _proved(planner, nodes, uses_spare_room)) and nodes[1:]:
                nodes = nodes[: len(nodes) // 2]
            if proposal:
                if not uses_spare_room:
                    proposal.additions[0] += _like_the_empty(planner, nodes)
                planner.take(proposal)
                break
            refused[nodes[0].name] = _refusal(planner, left.pop(0))
        return Steps(planner.steps(), refused)


def check_removal(occupancy: Occupancy, terms: Terms, names: Sequence[str]) -> str:
    """Why the pods of these nodes would not all run on the nodes that there are. Empty if they would."""
    with no_garbage_collection():
        planner = Planner(occupancy, terms)
        if stuck := [occupancy.stuck[name] for name in names if name in occupancy.stuck]:
            return stuck[0]
        if not (nodes := [planner.named[name] for name in names if name in planner.named]):
            return ""
        trial = planner.trial(nodes, planner.removals.receivers(nodes))
        outcomes = [planner.run(trial, [()]) for _ in range(planner.orders(trial))]
        failed = [outcome for outcome in outcomes if not outcome.holds[0]]
        if len(failed) <= (1 - _PASS_MARK) * len(outcomes):
            return ""
        if stranded := failed[0].stranded(0):
            return f"{_title(occupancy, stranded[0])} would find no node"
        return "pods that prefer to be apart would come together"


def _proved(planner: Planner, nodes: Sequence[SimulatedNode], uses_spare_room: bool) -> Proposal | None:
    nodes = planner.in_drain_order(nodes)
    trial = planner.trial(nodes, planner.removals.receivers(nodes) if uses_spare_room else [])
    proposal = planner.propose(trial, lambda _: True)
    return proposal and (proposal if proposal.is_proved else planner.proved(proposal))


def _like_the_empty(planner: Planner, nodes: Sequence[SimulatedNode]) -> Addition:
    targets, found = planner.compiled.offer_table.targets, []
    for node in (node for node in nodes if not planner.cluster.pods[node]):
        offers = planner.cluster.budget.launchable & targets.by_value(labels.NODE_POOL).get(
            planner.removals.of[node].pool, 0
        )
        for key in (labels.CAPACITY_TYPE, labels.ARCH, labels.INSTANCE_TYPE, labels.ZONE):
            offers = narrowed_if_any(offers, targets.by_value(key).get(node.label(key) or "", 0))
        found += [lowest(offers)] if offers else []
    return tuple(found)


def _refusal(planner: Planner, node: SimulatedNode) -> str:
    compiled, table = planner.compiled, planner.compiled.offer_table
    for pod in planner.cluster.pods[node]:
        if not planner.market.offers[pod]:
            title = _title(planner.occupancy, Move(pod, node))
            serving = table.serving(pod.size, compiled.allowed(pod.profile) & table.everything)
            if serving & compiled.budget.limited:
                pool = table.offers[lowest(serving)].pool.name
                return f"NodePool {pool} has no room in its limits for {title}"
            return f"no other node has room for {title}, and no node that can be launched suits it"
    if any(planner.market.offers[pod] & compiled.budget.limited for pod in planner.cluster.pods[node]):
        return "no new nodes within the NodePool's limits would hold its pods"
    return "no new nodes would hold its pods"


def _title(occupancy: Occupancy, move: Move) -> str:
    own = (name for name in move.pod.names if occupancy.homes.get(name) == move.home.name)
    return f"pod {next(own, move.pod.names[0])}"

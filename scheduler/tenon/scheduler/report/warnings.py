"""What the user should know about a plan that is valid."""

from collections.abc import Iterator, Mapping

from tenon.model import labels
from tenon.scheduler.compiled import CompiledProblem, PodClass
from tenon.scheduler.placing.state import SimulatedCluster
from tenon.scheduler.problem import NO_RULES
from tenon.scheduler.targets.open_labels import requirement_sets

_NOTABLE_PREMIUM = 1.2


def capabilities_left_off(compiled: CompiledProblem, state: SimulatedCluster) -> Iterator[str]:
    """Pods that select a capability which their node's class leaves off. Equal pods share a warning."""
    if compiled.label_usage.keys.isdisjoint(labels.CAPABILITIES):
        return
    # Imported late: the manifests bring in pydantic, which the solver otherwise does without.
    from tenon.model.manifests import capability_warnings

    classes = {source.pool.name: source.node_class for source in compiled.problem.pools}
    used: Mapping[object, tuple[PodClass, str]] = {
        (pod_class.profile, pool): (pod_class, pool)
        for pod_class, node, _ in reversed(state.bindings)
        if node.offer >= 0 and pod_class.template.rules is not NO_RULES
        for pool in [compiled.offer_table.offers[node.offer].pool.name]
    }
    for pod_class, pool in reversed(list(used.values())):
        if node_class := classes[pool]:
            asked = [
                requirement for term in requirement_sets(pod_class.template.rules) for requirement in term
            ]
            yield from capability_warnings(node_class, asked, f"Pod/{pod_class.names[0]}")


def about_free_placement(at_risk: int, premium: float) -> Iterator[str]:
    if at_risk:
        yield (
            f"left to choose, kube-scheduler may keep about {at_risk:,} of the placed pods pending; "
            "no set of nodes within the pools' limits, and at a fair price, is sure to hold them"
        )
    if premium > _NOTABLE_PREMIUM:
        yield (
            f"room for kube-scheduler's own choices makes this plan {premium - 1:.0%} dearer than the exact "
            "placement; a higher priority for the pods that are hardest to place would need less"
        )

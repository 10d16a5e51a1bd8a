"""What the user should know about a plan that is valid."""

from collections.abc import Iterator, Mapping

from tenon.model import labels
from tenon.scheduler.compiled import CompiledProblem, PodClass
from tenon.scheduler.placing.state import SimulatedCluster
from tenon.scheduler.problem import NO_RULES
from tenon.scheduler.targets.open_labels import requirement_sets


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


def pods_at_risk(count: int) -> Iterator[str]:
    if count:
        yield (
            f"left to choose, kube-scheduler may keep about {count:,} of the placed pods pending; "
            "their rules or the pools' limits allow no set of nodes that is sure to hold them"
        )

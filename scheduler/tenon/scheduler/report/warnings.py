"""What the user should know about a plan that is valid."""

from collections.abc import Iterator, Mapping

from tenon.model import labels
from tenon.scheduler.placing.state import State
from tenon.scheduler.problem import NO_RULES
from tenon.scheduler.sites.open_labels import requirement_sets
from tenon.scheduler.world import Kind, World


def capabilities_left_off(world: World, state: State) -> Iterator[str]:
    """Pods that select a capability which their node's class leaves off. Equal pods share a warning."""
    if world.mentions.keys.isdisjoint(labels.CAPABILITIES):
        return
    # Imported late: the manifests bring in pydantic, which the solver otherwise does without.
    from tenon.model.manifests import capability_warnings

    classes = {source.pool.name: source.node_class for source in world.problem.pools}
    used: Mapping[object, tuple[Kind, str]] = {
        (kind.profile, pool): (kind, pool)
        for kind, node, _ in reversed(state.seats)
        if node.offer >= 0 and kind.template.rules is not NO_RULES
        for pool in [world.catalog.offers[node.offer].pool.name]
    }
    for kind, pool in reversed(list(used.values())):
        if node_class := classes[pool]:
            asked = [requirement for term in requirement_sets(kind.template.rules) for requirement in term]
            yield from capability_warnings(node_class, asked, f"Pod/{kind.names[0]}")

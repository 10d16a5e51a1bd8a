"""What each NodePool can launch. This is the part of a simulation that needs the provider."""

from tenon.model.errors import NodeClassNotReady
from tenon.model.manifests import Manifests
from tenon.model.pools.matching import combined
from tenon.provider import Cloud
from tenon.scheduler.problem import PoolOffer
from tenon.server.inputs.manifests import warnings_about
from tenon.server.inputs.store import with_defaults


def resolve_pools(
    cloud: Cloud, manifests: Manifests, defaults: Manifests
) -> tuple[list[PoolOffer], list[str]]:
    """The offers, and warnings about them."""
    manifests = with_defaults(manifests, defaults)
    offers = [_offer(cloud, manifests, name) for name in manifests.pools]
    warnings = [
        f"NodePool {offer.pool.name} can launch nothing: {offer.not_ready}"
        for offer in offers
        if offer.not_ready
    ]
    if not offers:
        warnings.append("there is no NodePool, so only existing nodes are used")
    return offers, warnings + warnings_about(manifests)


def _offer(cloud: Cloud, manifests: Manifests, name: str) -> PoolOffer:
    pool, node_class = manifests.pools[name], None
    try:
        pool, node_class = manifests.bind(name)
        return PoolOffer(pool, node_class, cloud.view(node_class, combined(pool, ())).types)
    except NodeClassNotReady as error:
        return PoolOffer(pool, node_class, (), str(error))

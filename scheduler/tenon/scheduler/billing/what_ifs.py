"""The usual questions, each as a change to what the pools may buy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tenon.model import labels
from tenon.model.errors import InvalidInput
from tenon.model.manifests.schema import did_you_mean
from tenon.model.pools.matching import narrowed
from tenon.scheduler.problem import PoolOffer

# Each of these can rule Graviton out by itself.
_ABOUT_THE_CPU = (labels.ARCH, labels.CPU_MANUFACTURER, labels.FAMILY, labels.INSTANCE_TYPE)


@dataclass(frozen=True, slots=True)
class WhatIfs:
    # Every pool may also buy these. A pod that selects another architecture or capacity type keeps it.
    graviton: bool = False
    spot: bool = False
    # If any are named, new nodes come from these pools alone.
    pools: tuple[str, ...] = ()

    def applied(self, offers: Sequence[PoolOffer]) -> list[PoolOffer]:
        known = [offer.pool.name for offer in offers]
        for name in self.pools:
            if name not in known:
                problem = f"there is no NodePool {name[:253]!r}{did_you_mean(name, known)}"
                raise InvalidInput(problem, field="onPools")
        kept = [offer for offer in offers if offer.pool.name in (self.pools or known)]
        kept = [_without(offer, (labels.CAPACITY_TYPE,)) if self.spot else offer for offer in kept]
        return [_with_graviton(offer) if self.graviton else offer for offer in kept]


def _without(offer: PoolOffer, keys: Sequence[str]) -> PoolOffer:
    left = tuple(requirement for requirement in offer.pool.requirements if requirement.key not in keys)
    return replace(offer, pool=replace(offer.pool, requirements=left))


def _with_graviton(offer: PoolOffer) -> PoolOffer:
    """Where the pool names families or types, it gains Graviton's in the categories that it has."""
    own = narrowed(offer.instance_types, [r for r in offer.pool.requirements if r.key in _ABOUT_THE_CPU])
    names, categories = {kind.name for kind in own}, {kind.labels.get(labels.CATEGORY) for kind in own}
    added = (
        kind
        for kind in offer.instance_types
        if kind.labels.get(labels.ARCH) == "arm64"
        and kind.labels.get(labels.CPU_MANUFACTURER) == "aws"
        and kind.labels.get(labels.CATEGORY) in categories
        and kind.name not in names
    )
    return replace(_without(offer, _ABOUT_THE_CPU), instance_types=(*own, *added))

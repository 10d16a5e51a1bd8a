"""Warnings about manifests that will launch nodes, but probably not the intended ones."""

from collections.abc import Iterable
from functools import lru_cache

from tenon.model import labels
from tenon.model.caching import MOST_MANIFESTS
from tenon.model.manifests import NodeClass, NodePool, capability_warnings
from tenon.model.requirements import Requirement
from tenon.provider.userdata import registration_warnings


def warnings_for(pool: NodePool, node_class: NodeClass, asked: Iterable[Requirement] = ()) -> tuple[str, ...]:
    return (*_about(pool, node_class), *capability_warnings(node_class, asked, "the request"))


@lru_cache(MOST_MANIFESTS)
def _about(pool: NodePool, node_class: NodeClass) -> list[str]:
    of_capabilities = capability_warnings(node_class, pool.requirements, f"NodePool/{pool.name}")
    return of_capabilities + _about_reservations(pool, node_class) + registration_warnings(pool, node_class)


def _about_reservations(pool: NodePool, node_class: NodeClass) -> list[str]:
    asked = [own for own in pool.requirements if own.key == labels.CAPACITY_TYPE]
    if not node_class.capacity_reservation_selector_terms or all(
        own.allows(labels.RESERVED) for own in asked
    ):
        return []
    return [
        f"EC2NodeClass/{node_class.name} selects capacity reservations, but NodePool/{pool.name} "
        f"will use none; add {labels.RESERVED} to its {labels.CAPACITY_TYPE}"
    ]

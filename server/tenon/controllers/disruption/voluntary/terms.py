"""Tells the planner what each node costs, and what may become of it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

from tenon.controllers.disruption.voluntary.survey import PoolNode
from tenon.model.commitments.kinds import usage_of
from tenon.model.errors import TenonError
from tenon.model.instance_types import pricing_offering
from tenon.model.manifests import Manifests
from tenon.provider import Cloud
from tenon.scheduler.savings.terms import NodeTerms, Role


def node_terms(
    pools: Mapping[str, Sequence[PoolNode]],
    price_of: Callable[[PoolNode], float],
    *,
    promised: Collection[str],
    candidates: Collection[str] = (),
    outdated: Collection[str] = (),
) -> dict[str, NodeTerms]:
    """The three collections hold instances' ids. `promised` are those that other steps are to take."""

    def role(node: PoolNode) -> Role:
        if node.instance.id in candidates:
            return Role.CANDIDATE
        if node.is_going or node.instance.id in promised:
            # A replacement on trial is kept for the pods of the node that it replaces.
            return Role.OUTDATED if node.instance.is_on_trial else Role.LEAVING
        return Role.OUTDATED if node.instance.id in outdated or not node.has_started else Role.STAYS

    def terms(pool: str, node: PoolNode) -> NodeTerms:
        own, price = node.instance, price_of(node)
        return NodeTerms(
            role(node),
            pool,
            price,
            usage_of(own.instance_type, own.zone, own.capacity_type, price, own.labels),
        )

    return {node.node.name: terms(name, node) for name, nodes in pools.items() for node in nodes}


def hourly_price(cloud: Cloud, manifests: Callable[[], Manifests], node: PoolNode) -> float:
    """0 if it is not known or is paid anyway, so that no saving is claimed for the node."""
    instance = node.instance
    with suppress(TenonError, KeyError):
        kind = cloud.view_for(instance, manifests().bind(instance.node_pool)[1]).named(instance.instance_type)
        if not instance.reservation_id and (offering := pricing_offering([kind], instance.labels)):
            return offering.price_per_hour
    return 0

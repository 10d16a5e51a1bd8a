"""From a claim to the fleets that could serve it."""

from collections.abc import Iterator
from functools import lru_cache

from tenon.model import labels
from tenon.model.cluster import Cluster
from tenon.model.frozen import FrozenMap
from tenon.model.instance_types import InstanceType
from tenon.model.instances import Claim
from tenon.model.manifests import NodeClass, NodePool
from tenon.model.manifests.sizing import sizing_of
from tenon.model.pools.candidates import available, capable
from tenon.model.pools.matching import combined, pool_labels, tenancy_for
from tenon.model.quantity import EFA, Resources
from tenon.model.requirements import Requirement
from tenon.provider.catalog.catalog import Catalog
from tenon.provider.catalog.views import View
from tenon.provider.classes.network import Subnet
from tenon.provider.classes.profiles import Profiles, bare_name
from tenon.provider.classes.resolver import Resolved, Resolver
from tenon.provider.instances.drift import class_hash, pool_hash
from tenon.provider.instances.tags import LaunchTags, NodeDescription
from tenon.provider.launch import choice
from tenon.provider.launch.fleet import FleetRequest
from tenon.provider.launch.interfaces import addressable
from tenon.provider.launch.limits import Limits
from tenon.provider.launch.template_specs import RequestedNode, SharedTemplateSpec, split
from tenon.provider.settings import ProviderSettings


def _candidates(
    view: View, requirements: tuple[Requirement, ...], resources: Resources, avoid: frozenset[tuple[str, str]]
) -> list[InstanceType]:
    return available(capable(view.types, requirements, resources), avoid)


class FleetRequests:
    def __init__(
        self,
        settings: ProviderSettings,
        catalog: Catalog,
        resolver: Resolver,
        profiles: Profiles,
        limits: Limits,
    ) -> None:
        self._catalog, self._resolver, self._profiles, self._limits = catalog, resolver, profiles, limits
        self._strategies = {
            labels.SPOT: settings.spot_strategy,
            labels.ON_DEMAND: settings.on_demand_strategy,
        }
        self._candidates = lru_cache(maxsize=16)(_candidates)

    def for_claim(
        self, claim: Claim, pool: NodePool, node_class: NodeClass, cluster: Cluster
    ) -> Iterator[FleetRequest]:
        """Spot first, then on-demand. Holds room under the pool's limits, which the caller releases."""
        requirements = combined(pool, claim.requirements)
        own_labels = {**pool_labels(pool, requirements), **claim.labels}
        tenancy = tenancy_for(requirements)
        resolved = self._resolver.resolve(node_class)
        view = self._catalog.view(node_class, resolved, tenancy)
        candidates = self._candidates(view, requirements, claim.resources, claim.avoid)
        candidates = addressable(candidates, node_class, claim.resources)
        shortlists = self._limits.reserve(
            claim.name, pool, claim.count, candidates, lambda types: choice.shortlists(types, requirements)
        )
        profile = (
            self._profiles.for_role(resolved.role) if resolved.role else bare_name(resolved.instance_profile)
        )
        shared = SharedTemplateSpec(cluster, node_class, resolved.security_groups, profile, tenancy)
        selected = {requirement.key for requirement in combined(None, claim.requirements)}
        requested = RequestedNode(
            own_labels, (*pool.taints, *pool.startup_taints), selected, claim.resources[EFA] > 0
        )
        described_labels = FrozenMap({**own_labels, labels.TENANCY: tenancy})
        launch_tags = LaunchTags(
            name=claim.name,
            node_pool=pool.name,
            node_class=node_class.name,
            attempt=0,
            count=claim.count,
            pool_hash=pool_hash(pool),
            class_hash=class_hash(node_class, cluster.ca_bundle),
            packed_description=NodeDescription(
                described_labels, pool.taints, sizing_of(node_class), requested.efa
            ).packed(),
            marks=claim.marks,
        )
        for capacity_type, types in shortlists.items():
            if overrides := split(types, self._catalog.region.hardware, resolved, shared, requested):
                strategy = self._strategies[capacity_type].value
                yield FleetRequest(
                    shared, capacity_type, strategy, overrides, self._subnets(resolved), launch_tags
                )

    def _subnets(self, resolved: Resolved) -> dict[str, Subnet]:
        full = self._catalog.unavailable.current().full_subnets
        best_last = sorted(resolved.subnets, key=lambda s: (s.id not in full, s.free_addresses, s.id))
        return {subnet.zone: subnet for subnet in best_last}

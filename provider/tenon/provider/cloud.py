"""The provider as a whole: its parts wired together, and the questions that callers ask of it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from tenon.model.clock import Clock
from tenon.model.cluster import Cluster
from tenon.model.errors import InvalidInput, NodeClassNotReady, NotFound, TenonError
from tenon.model.instances import Claim, Instance, Launch, instance_id_of
from tenon.model.manifests import Manifests, NodeClass
from tenon.model.pools.matching import tenancy_for
from tenon.model.requirements import Requirement
from tenon.provider.aws.clients import Clients
from tenon.provider.catalog.catalog import Catalog
from tenon.provider.catalog.views import View
from tenon.provider.classes.lookup import ClassLookup
from tenon.provider.classes.profiles import Profiles
from tenon.provider.classes.resolver import Resolver
from tenon.provider.cluster import complete_cluster
from tenon.provider.instances.drift import drift_reason
from tenon.provider.instances.inventory import Inventory
from tenon.provider.instances.records import Record, Records
from tenon.provider.instances.termination import Terminator
from tenon.provider.launch.fleet import FleetRequest
from tenon.provider.launch.fleet_requests import FleetRequests
from tenon.provider.launch.launcher import Launcher
from tenon.provider.launch.limits import Limits
from tenon.provider.launch.templates import Templates
from tenon.provider.launch.warnings import warnings_for
from tenon.provider.settings import ProviderSettings


class PeriodicTask(NamedTuple):
    name: str
    seconds: float
    run: Callable[[], None]
    # It changes AWS, so only the leader runs it.
    mutates: bool = False


class Cloud:
    """Makes no call until it is loaded. The empty fields of `cluster` come from EKS."""

    def __init__(
        self,
        clients: Clients,
        clock: Clock,
        settings: ProviderSettings,
        cluster: Cluster,
        lookup: ClassLookup | None = None,
    ) -> None:
        self.clients, self.settings, self.cluster = clients, settings, cluster
        self.catalog = Catalog(clients, clock, settings)
        lookup = lookup or ClassLookup(clients, clock)
        self.resolver = Resolver(lookup, clock, lambda: self.cluster.kubernetes_version)
        records = Records(self.catalog)
        self.inventory = Inventory(clients, clock, cluster.name, records)
        self._profiles = Profiles(clients, cluster.name)
        self._templates = Templates(clients, clock, cluster.name)
        self.terminator = Terminator(clients, clock, self.inventory, self._templates, settings.settle_seconds)
        limits = Limits(self.inventory, clock)
        self._orders = FleetRequests(settings, self.catalog, self.resolver, self._profiles, limits)
        self._launcher = Launcher(
            clients,
            clock,
            settings.settle_seconds,
            inventory=self.inventory,
            records=records,
            templates=self._templates,
            limits=limits,
            unavailable=self.catalog.unavailable,
        )
        # Each is told how every call to `create` ended.
        self.launch_listeners: list[Callable[[Claim, Launch | TenonError], None]] = []

    def load_cluster(self) -> None:
        self.cluster = complete_cluster(self.clients, self.cluster)

    def load(self) -> None:
        self.load_cluster()
        self.catalog.load(self.cluster.is_ipv6)
        self.inventory.refresh()

    def periodic_tasks(self) -> list[PeriodicTask]:
        return [
            PeriodicTask("instances", 30, self.inventory.refresh),
            PeriodicTask("changing-instances", 5, self.inventory.refresh_changing),
            PeriodicTask("classes", 60, self.resolver.refresh),
            PeriodicTask("spot-prices", 1800, self.catalog.refresh_spot_prices),
            PeriodicTask("on-demand-prices", 12 * 3600, self.catalog.refresh_on_demand_prices),
            PeriodicTask("missing-prices", 300, self.catalog.read_missing_prices),
            PeriodicTask("instance-types", 12 * 3600, self.catalog.refresh_hardware),
            PeriodicTask("instance-profiles", 900, self._profiles.forget),
            PeriodicTask("surplus-instances", 5, self.terminator.reap, mutates=True),
            PeriodicTask("launch-templates", 60, self._templates.sweep, mutates=True),
        ]

    def view(self, node_class: NodeClass, requirements: Iterable[Requirement] = ()) -> View:
        """The class's whole catalog. The requirements only choose its tenancy."""
        return self.catalog.view(
            node_class, self.resolver.resolve(node_class), tenancy_for(list(requirements))
        )

    def create(self, claim: Claim, manifests: Manifests) -> Launch:
        try:
            launch = self._launcher.launch(claim, self._orders_for(claim, manifests))
        except TenonError as error:
            self._tell(claim, error)
            raise
        try:
            warnings = warnings_for(*manifests.bind(claim.node_pool), claim.requirements)
        except TenonError:
            warnings = ()  # A repeated name gets its instances even once their pool is gone.
        self._tell(claim, launch)
        return replace(launch, warnings=warnings)

    def _orders_for(self, claim: Claim, manifests: Manifests) -> Iterator[FleetRequest]:
        yield from self._orders.for_claim(claim, *manifests.bind(claim.node_pool), self.cluster)

    def _tell(self, claim: Claim, result: Launch | TenonError) -> None:
        for listener in self.launch_listeners:
            listener(claim, result)

    def instances(self, node_pool: str = "") -> list[Instance]:
        """Oldest first, without those that are shutting down."""
        found = (each for each in self.inventory.live() if node_pool in ("", each.node_pool))
        return sorted(found, key=lambda each: (each.launched_at, each.id))

    def get(self, provider_id: str) -> Instance:
        return self._record(provider_id).instance

    def delete(self, provider_id: str) -> None:
        self.terminator.delete(instance_id_of(provider_id))

    def drift(self, provider_id: str, manifests: Manifests) -> str:
        """Why the instance differs from what would be launched now. Empty if it does not."""
        record = self._record(provider_id)
        try:
            pool, node_class = manifests.bind(record.instance.node_pool)
        except InvalidInput as error:
            if error.reason != "UNKNOWN_NODE_POOL":
                raise
            problem = f"the instance's NodePool, {record.instance.node_pool!r}, is not among the manifests"
            raise NodeClassNotReady(problem, reason=error.reason) from None
        return drift_reason(
            record, pool, node_class, self.resolver.resolve(node_class), self.cluster.ca_bundle
        )

    def _record(self, provider_id: str) -> Record:
        instance_id = instance_id_of(provider_id)
        record = self.inventory.record(instance_id)
        if record is None or record.instance.state == "shutting-down":
            self.inventory.refresh_ids([instance_id])
            record = self.inventory.record(instance_id)
        if record is None or record.instance.state == "terminated":
            raise NotFound(f"{instance_id} is gone, or is not an instance of this cluster")
        return record

"""What each node class's selectors match, kept in memory and refreshed in the background."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from tenon.model.class_status import Concern
from tenon.model.clock import Clock
from tenon.model.errors import AwsRefused, NodeClassNotReady, TenonError
from tenon.model.frozen import FrozenMap
from tenon.model.manifests import AmiFamily, NodeClass
from tenon.model.reservations import CapacityReservation, PlacementGroup
from tenon.provider.catalog.stock import Stock
from tenon.provider.classes.cache import ClassCache
from tenon.provider.classes.images import Image
from tenon.provider.classes.lookup import ClassLookup, Identity
from tenon.provider.classes.network import Subnet
from tenon.provider.classes.sharing import sharing_lookups
from tenon.provider.concurrency import KeyedLock

T = TypeVar("T")

_RECHECK_FAULTY_SECONDS = 10
_IDLE_SECONDS = 600
# The classes of inline manifests that are kept.
_SPARE_CLASSES = 256


@dataclass(frozen=True, slots=True)
class Resolved:
    subnets: tuple[Subnet, ...]
    security_groups: tuple[str, ...]
    images: tuple[Image, ...]
    # One of these two is set.
    role: str
    instance_profile: str
    reservations: tuple[CapacityReservation, ...] = ()
    placement_group: PlacementGroup | None = None
    # What did not resolve, and why. A class that has any cannot launch.
    faults: FrozenMap[Concern, str] = field(default_factory=FrozenMap)


@dataclass(slots=True)
class _CachedClass:
    outcome: Resolved
    read_at: float
    used_at: float


class Resolver:
    def __init__(
        self, lookup: ClassLookup, clock: Clock, kubernetes_version: Callable[[], str], stock: Stock
    ) -> None:
        self._stock = stock
        self._lookup, self._clock, self._kubernetes_version = lookup, clock, kubernetes_version
        self._entries: ClassCache[_CachedClass] = ClassCache(_SPARE_CLASSES)
        # Held across AWS calls, so that callers who miss the cache together read the class once.
        self._reading = KeyedLock()

    def pin(self, classes: Iterable[NodeClass]) -> None:
        """Keep these classes while they are in use, however many they are."""
        self._entries.pin(classes)

    def resolve(self, node_class: NodeClass) -> Resolved:
        resolved = self.as_far_as_possible(node_class)
        if resolved.faults:
            problem = f"EC2NodeClass/{node_class.name}: {'; '.join(resolved.faults.values())}"
            raise NodeClassNotReady(problem, details={"nodeClass": node_class.name})
        return resolved

    def as_far_as_possible(self, node_class: NodeClass) -> Resolved:
        """A cached class is answered without waiting. One that has faults is cached for ten seconds."""
        entry = self._cached(node_class) or self._load(node_class)
        entry.used_at = self._clock.monotonic()
        return entry.outcome

    def refresh(self) -> None:
        """Read the classes in use again. One that AWS does not answer for keeps its last outcome."""
        now, failure = self._clock.monotonic(), None
        with sharing_lookups():
            for node_class, entry in self._entries.items():
                if now - entry.used_at >= _IDLE_SECONDS:
                    self._entries.discard(node_class)
                    continue
                try:
                    entry.outcome, entry.read_at = self._read(node_class), now
                except TenonError as error:
                    failure = error
        if failure:
            raise failure

    def _cached(self, node_class: NodeClass) -> _CachedClass | None:
        entry = self._entries.get(node_class)
        if entry is None or not entry.outcome.faults:
            return entry
        return entry if self._clock.monotonic() - entry.read_at <= _RECHECK_FAULTY_SECONDS else None

    def _load(self, node_class: NodeClass) -> _CachedClass:
        with self._reading.holding(node_class):
            if entry := self._cached(node_class):
                return entry
            now = self._clock.monotonic()
            entry = _CachedClass(self._read(node_class), now, now)
            self._entries.put(node_class, entry)
            return entry

    def _read(self, node_class: NodeClass) -> Resolved:
        faults: dict[Concern, str] = {}

        def tried(concern: Concern, find: Callable[[NodeClass], T], nothing: T) -> T:
            try:
                return find(node_class)
            except (NodeClassNotReady, AwsRefused) as fault:
                faults[concern] = str(fault)
                return nothing

        identity = tried(Concern.INSTANCE_PROFILE, self._identity, Identity("", ""))
        subnets: tuple[Subnet, ...] = tried(Concern.SUBNETS, self._subnets, ())
        return Resolved(
            subnets,
            tried(Concern.SECURITY_GROUPS, self._security_groups, ()),
            tried(Concern.IMAGES, self._images, ()),
            identity.role,
            identity.instance_profile,
            tried(Concern.RESERVATIONS, self._reservations, ()),
            tried(Concern.PLACEMENT_GROUP, lambda own: self._placement_group(own, subnets), None),
            FrozenMap(faults),
        )

    def _identity(self, node_class: NodeClass) -> Identity:
        if identity := self._lookup.identity(node_class):
            return identity
        if node_class.role:
            raise NodeClassNotReady(f"spec.role: IAM has no role {node_class.role!r}")
        raise NodeClassNotReady(f"spec.instanceProfile: IAM has no {node_class.instance_profile!r}")

    def _subnets(self, node_class: NodeClass) -> tuple[Subnet, ...]:
        found = self._lookup.subnets(node_class)
        if not found:
            raise NodeClassNotReady("spec.subnetSelectorTerms: match no subnet")
        usable = tuple(subnet for subnet in found if not (subnet.at_edge and node_class.enclaves_enabled))
        if not usable:
            raise NodeClassNotReady(
                "spec.enclaveOptions: Local Zones, Wavelength and Outposts have no enclaves"
            )
        return usable

    def _security_groups(self, node_class: NodeClass) -> tuple[str, ...]:
        if found := self._lookup.security_groups(node_class):
            return found
        raise NodeClassNotReady("spec.securityGroupSelectorTerms: match no security group")

    def _reservations(self, node_class: NodeClass) -> tuple[CapacityReservation, ...]:
        """None is no fault, since reservations come and go."""
        found = self._lookup.reservations(node_class)
        self._stock.note_reservations(found)
        return tuple(own.reservation for own in found)

    def _placement_group(self, node_class: NodeClass, subnets: Iterable[Subnet]) -> PlacementGroup | None:
        if found := self._lookup.placement_group(node_class):
            self._stock.note_group(found, (subnet.zone for subnet in subnets))
            return found.group
        if node_class.placement_group_selector:
            raise NodeClassNotReady("spec.placementGroupSelector: matches no available placement group")
        return None

    def _images(self, node_class: NodeClass) -> tuple[Image, ...]:
        version = self._kubernetes_version()
        if found := self._lookup.images(node_class, version):
            return found
        problem = "match no available image"
        if alias := node_class.alias:
            problem = f"SSM lists no such image for Kubernetes {version}"
            if alias.family is AmiFamily.AL2:
                problem += "; AL2 ended with 1.32, so use al2023"
        raise NodeClassNotReady(f"spec.amiSelectorTerms: {problem}")

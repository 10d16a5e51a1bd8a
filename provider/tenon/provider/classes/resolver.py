"""What each node class's selectors match, kept in memory and refreshed in the background."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import structlog

from tenon.model.clock import Clock
from tenon.model.errors import AwsRefused, InvalidInput, NodeClassNotReady, TenonError
from tenon.model.manifests import AmiAlias, AmiFamily, NodeClass
from tenon.provider.aws.clients import Clients
from tenon.provider.classes.images import Image, find_by_alias, find_by_terms
from tenon.provider.classes.network import Subnet, find_security_groups, find_subnets
from tenon.provider.classes.profiles import identity_exists
from tenon.provider.concurrency import KeyedLock

log = structlog.get_logger()

_RECHECK_FAULTY_SECONDS = 10
_IDLE_SECONDS = 600
# Inline manifests can bring any number of classes.
_MOST_CLASSES = 256


@dataclass(frozen=True, slots=True)
class Resolved:
    subnets: tuple[Subnet, ...]
    security_groups: tuple[str, ...]
    images: tuple[Image, ...]
    # One of these two is set.
    role: str
    instance_profile: str


@dataclass(slots=True)
class _Entry:
    outcome: Resolved | str
    read_at: float
    used_at: float


class Resolver:
    def __init__(
        self,
        clients: Clients,
        clock: Clock,
        kubernetes_version: Callable[[], str],
        stand_in: NodeClass | None,
    ) -> None:
        self._clients, self._clock, self._stand_in = clients, clock, stand_in
        self._kubernetes_version = kubernetes_version
        self._entries: dict[NodeClass, _Entry] = {}
        self._lock, self._resolving = threading.Lock(), KeyedLock()
        self._notice_once: Callable[[str], None] = lru_cache(_MOST_CLASSES)(log.warning)

    def resolve(self, node_class: NodeClass) -> Resolved:
        with self._resolving.holding(node_class):
            now = self._clock.monotonic()
            entry = self._entries.get(node_class)
            if not entry or (
                isinstance(entry.outcome, str) and now - entry.read_at > _RECHECK_FAULTY_SECONDS
            ):
                entry = _Entry(self._read(node_class), now, now)
                self._keep(node_class, entry)
            entry.used_at = now
        outcome = entry.outcome
        if isinstance(outcome, str):
            details = {"nodeClass": node_class.name}
            raise NodeClassNotReady(f"EC2NodeClass/{node_class.name}: {outcome}", details=details)
        return outcome

    def _keep(self, node_class: NodeClass, entry: _Entry) -> None:
        with self._lock:
            self._entries[node_class] = entry
            if len(self._entries) > _MOST_CLASSES:
                del self._entries[min(self._entries, key=lambda each: self._entries[each].used_at)]

    def refresh(self) -> None:
        """Read the classes in use again. One that AWS does not answer for keeps its last outcome."""
        now = self._clock.monotonic()
        with self._lock:
            self._entries = {c: e for c, e in self._entries.items() if now - e.used_at < _IDLE_SECONDS}
            entries = list(self._entries.items())
        failure = None
        for node_class, entry in entries:
            try:
                entry.outcome, entry.read_at = self._read(node_class), now
            except TenonError as error:
                failure = error
        if failure:
            raise failure

    def _read(self, node_class: NodeClass) -> Resolved | str:
        try:
            identity = self._identity(node_class)
            return Resolved(
                self._subnets(node_class),
                self._security_groups(node_class),
                self._images(node_class),
                identity.role,
                identity.instance_profile,
            )
        except (NodeClassNotReady, AwsRefused) as fault:
            return str(fault)

    def _fall_back(self, node_class: NodeClass, problem: str) -> NodeClass:
        if self._stand_in is None or node_class is self._stand_in:
            raise NodeClassNotReady(problem)
        self._notice_once(f"EC2NodeClass/{node_class.name}: what matches nothing here gets the built-in one")
        return self._stand_in

    def _subnets(self, node_class: NodeClass) -> tuple[Subnet, ...]:
        found = find_subnets(self._clients, node_class.subnet_selector_terms)
        if not found:
            found = self._subnets(self._fall_back(node_class, "spec.subnetSelectorTerms: match no subnet"))
        usable = tuple(subnet for subnet in found if not (subnet.at_edge and node_class.enclaves_enabled))
        if not usable:
            raise NodeClassNotReady(
                "spec.enclaveOptions: Local Zones, Wavelength and Outposts have no enclaves"
            )
        return usable

    def _security_groups(self, node_class: NodeClass) -> tuple[str, ...]:
        return find_security_groups(
            self._clients, node_class.security_group_selector_terms
        ) or self._security_groups(
            self._fall_back(node_class, "spec.securityGroupSelectorTerms: match no security group")
        )

    def _identity(self, node_class: NodeClass) -> NodeClass:
        if identity_exists(self._clients, node_class):
            return node_class
        if node_class.role:
            return self._fall_back(node_class, f"spec.role: IAM has no role {node_class.role!r}")
        return self._fall_back(
            node_class, f"spec.instanceProfile: IAM has no {node_class.instance_profile!r}"
        )

    def _images(self, node_class: NodeClass) -> tuple[Image, ...]:
        if alias := node_class.alias:
            found = self._by_alias(alias)
            problem = f"SSM lists no such image for Kubernetes {self._kubernetes_version()}"
            if alias.family is AmiFamily.AL2:
                problem += "; AL2 ended with 1.32, so use al2023"
        else:
            found = find_by_terms(self._clients, node_class.ami_selector_terms, self._clock.now())
            problem = "match no available image"
        if found:
            return found
        stand_in = self._fall_back(node_class, f"spec.amiSelectorTerms: {problem}")
        family = stand_in.family if node_class.family is AmiFamily.CUSTOM else node_class.family
        return self._by_alias(AmiAlias(family, "latest"))

    def _by_alias(self, alias: AmiAlias) -> tuple[Image, ...]:
        if not self._kubernetes_version():
            raise InvalidInput("an AMI alias needs --cluster-name or --kubernetes-version")
        return find_by_alias(self._clients, alias, self._kubernetes_version())

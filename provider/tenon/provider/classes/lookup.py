"""Reads from AWS what one node class selects."""

import math
from typing import NamedTuple

import structlog

from tenon.model.clock import Clock
from tenon.model.errors import AccessDenied, InvalidInput
from tenon.model.manifests import AmiAlias, AmiTerm, NodeClass
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.impatience import NoAnswer
from tenon.provider.classes import iam
from tenon.provider.classes.images import Image, find_by_alias, find_by_terms
from tenon.provider.classes.network import Subnet, find_security_groups, find_subnets
from tenon.provider.classes.profiles import bare_name
from tenon.provider.classes.reservations import (
    FoundGroup,
    FoundReservation,
    find_placement_group,
    find_reservations,
)
from tenon.provider.classes.sharing import shared

log = structlog.get_logger()

# After IAM has failed to answer for one class, the others do not wait for it in turn.
_SECONDS_WITHOUT_IAM = 60


class Identity(NamedTuple):
    """The IAM identity of a class's instances. Exactly one field is set."""

    role: str
    instance_profile: str


class ClassLookup:
    """Every method calls AWS, and returns an empty result if nothing matches."""

    def __init__(self, clients: Clients, clock: Clock) -> None:
        self._clients, self._clock = clients, clock
        self._iam_silent_at = -math.inf

    def subnets(self, node_class: NodeClass) -> tuple[Subnet, ...]:
        return find_subnets(self._clients, node_class.subnet_selector_terms)

    def security_groups(self, node_class: NodeClass) -> tuple[str, ...]:
        return find_security_groups(self._clients, node_class.security_group_selector_terms)

    def reservations(self, node_class: NodeClass) -> list[FoundReservation]:
        return find_reservations(self._clients, node_class.capacity_reservation_selector_terms)

    def placement_group(self, node_class: NodeClass) -> FoundGroup | None:
        selector = node_class.placement_group_selector
        return shared(find_placement_group, self._clients, selector) if selector else None

    def images(self, node_class: NodeClass, kubernetes_version: str) -> tuple[Image, ...]:
        if node_class.alias:
            return self.images_by_alias(node_class.alias, kubernetes_version)
        return shared(self._images_by_terms, node_class.ami_selector_terms)

    def _images_by_terms(self, terms: tuple[AmiTerm, ...]) -> tuple[Image, ...]:
        return find_by_terms(self._clients, terms, self._clock.now())

    def images_by_alias(self, alias: AmiAlias, kubernetes_version: str) -> tuple[Image, ...]:
        if not kubernetes_version:
            raise InvalidInput("an AMI alias needs --cluster-name or --kubernetes-version")
        return shared(find_by_alias, self._clients, alias, kubernetes_version)

    def identity(self, node_class: NodeClass) -> Identity | None:
        """Asking IAM only makes a mistake show sooner, so it is no reason to need a right or a route."""
        identity = Identity(node_class.role, node_class.instance_profile)
        return None if shared(self._exists, identity) is False else identity

    def _exists(self, identity: Identity) -> bool | None:
        """None if IAM does not say."""
        if self._clock.monotonic() - self._iam_silent_at < _SECONDS_WITHOUT_IAM:
            return None
        try:
            if identity.role:
                exists = bool(iam.find_role_arn(self._clients, bare_name(identity.role)))
            else:
                exists = iam.find_profile(self._clients, bare_name(identity.instance_profile)) is not None
        except AccessDenied:
            return None
        except NoAnswer as error:
            if self._iam_silent_at == -math.inf:
                log.warning("IAM does not answer, so roles and profiles go unchecked", error=str(error))
            self._iam_silent_at = self._clock.monotonic()
            return None
        self._iam_silent_at = -math.inf
        return exists

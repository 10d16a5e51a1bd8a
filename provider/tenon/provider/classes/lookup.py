"""Reads from AWS what one node class selects."""

from typing import NamedTuple

from tenon.model.clock import Clock
from tenon.model.errors import InvalidInput
from tenon.model.manifests import AmiAlias, NodeClass
from tenon.provider.aws.clients import Clients
from tenon.provider.classes.images import Image, find_by_alias, find_by_terms
from tenon.provider.classes.network import Subnet, find_security_groups, find_subnets
from tenon.provider.classes.profiles import identity_exists


class Identity(NamedTuple):
    """The IAM identity of a class's instances. Exactly one field is set."""

    role: str
    instance_profile: str


class ClassLookup:
    """Every method calls AWS, and returns an empty result if nothing matches."""

    def __init__(self, clients: Clients, clock: Clock) -> None:
        self._clients, self._clock = clients, clock

    def subnets(self, node_class: NodeClass) -> tuple[Subnet, ...]:
        return find_subnets(self._clients, node_class.subnet_selector_terms)

    def security_groups(self, node_class: NodeClass) -> tuple[str, ...]:
        return find_security_groups(self._clients, node_class.security_group_selector_terms)

    def images(self, node_class: NodeClass, kubernetes_version: str) -> tuple[Image, ...]:
        if node_class.alias:
            return self.images_by_alias(node_class.alias, kubernetes_version)
        return find_by_terms(self._clients, node_class.ami_selector_terms, self._clock.now())

    def images_by_alias(self, alias: AmiAlias, kubernetes_version: str) -> tuple[Image, ...]:
        if not kubernetes_version:
            raise InvalidInput("an AMI alias needs --cluster-name or --kubernetes-version")
        return find_by_alias(self._clients, alias, kubernetes_version)

    def identity(self, node_class: NodeClass) -> Identity | None:
        if not identity_exists(self._clients, node_class):
            return None
        return Identity(node_class.role, node_class.instance_profile)

"""Lets manifests that were written for a real account run on the sandbox."""

from collections.abc import Callable
from functools import lru_cache

import structlog

from tenon.model.caching import MOST_MANIFESTS
from tenon.model.clock import Clock
from tenon.model.manifests import AmiAlias, AmiFamily, NodeClass
from tenon.provider import ClassLookup, Clients, Identity, Image, Subnet
from tenon.sandbox import seed

log = structlog.get_logger()


class FallbackLookup(ClassLookup):
    """A selector or role that matches nothing gets that of `default`, with one notice for each class."""

    def __init__(self, clients: Clients, clock: Clock, default: NodeClass) -> None:
        super().__init__(clients, clock)
        self._default = default
        self._notice_once: Callable[[str], None] = lru_cache(MOST_MANIFESTS)(log.warning)

    def subnets(self, node_class: NodeClass) -> tuple[Subnet, ...]:
        return super().subnets(node_class) or super().subnets(self._fall_back(node_class))

    def security_groups(self, node_class: NodeClass) -> tuple[str, ...]:
        return super().security_groups(node_class) or super().security_groups(self._fall_back(node_class))

    def images(self, node_class: NodeClass, kubernetes_version: str) -> tuple[Image, ...]:
        if found := super().images(node_class, kubernetes_version):
            return found
        default = self._fall_back(node_class)
        family = default.family if node_class.family is AmiFamily.CUSTOM else node_class.family
        return self.images_by_alias(AmiAlias(family, "latest"), kubernetes_version)

    def identity(self, node_class: NodeClass) -> Identity:
        given = Identity(node_class.role, node_class.instance_profile)
        exists = self._exists(given)
        # While IAM is told to fail, only the sandbox's own are known to exist.
        if exists or (
            exists is None and given in (Identity(seed.ROLE, ""), Identity("", seed.INSTANCE_PROFILE))
        ):
            return given
        default = self._fall_back(node_class)
        return Identity(default.role, default.instance_profile)

    def _fall_back(self, node_class: NodeClass) -> NodeClass:
        self._notice_once(
            f"EC2NodeClass/{node_class.name}: the sandbox uses its own subnets, security group, images "
            "or role for those that it lacks"
        )
        return self._default

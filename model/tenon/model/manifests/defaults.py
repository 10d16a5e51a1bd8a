"""Manifests for when the user gives none."""

from collections.abc import Mapping
from functools import cache

from tenon.model import labels
from tenon.model.manifests.collection import Manifests
from tenon.model.manifests.node_class import NodeClass
from tenon.model.manifests.node_pool import NodePool
from tenon.model.requirements import Requirement


def _al2023_class(name: str, discovery_tags: Mapping[str, str], role: str) -> NodeClass:
    terms = [{"tags": dict(discovery_tags)}]
    return NodeClass.model_validate(
        {
            "name": name,
            "role": role,
            "amiFamily": "AL2023",
            "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": terms,
            "securityGroupSelectorTerms": terms,
        }
    )


@cache
def plain_class() -> NodeClass:
    """AL2023 with every default, to describe the catalog by. Its role and selectors are never resolved."""
    return _al2023_class("plain", {"karpenter.sh/discovery": "*"}, "none")


def default_manifests(discovery_tags: Mapping[str, str], role: str) -> Manifests:
    """A pool and a class, both named `default`, for any Linux type on demand or on spot."""
    requirements = (Requirement.one_of(labels.CAPACITY_TYPE, labels.ON_DEMAND, labels.SPOT),)
    pool = NodePool("default", "default", requirements=requirements)
    return Manifests.of(pool, _al2023_class("default", discovery_tags, role))

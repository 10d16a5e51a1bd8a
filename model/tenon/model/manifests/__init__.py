"""NodePool, EC2NodeClass and NodeOverlay manifests, as checked and frozen values."""

from tenon.model.manifests.capabilities import capability_warnings
from tenon.model.manifests.collection import Manifests
from tenon.model.manifests.defaults import default_manifests, plain_class
from tenon.model.manifests.kubelet import Kubelet
from tenon.model.manifests.node_class import NodeClass
from tenon.model.manifests.node_overlay import NodeOverlay
from tenon.model.manifests.node_pool import NodePool
from tenon.model.manifests.selectors import AmiAlias, AmiFamily, AmiTerm, SecurityGroupTerm, SubnetTerm
from tenon.model.manifests.volumes import BlockDevice, Ebs

__all__ = [
    "AmiAlias",
    "AmiFamily",
    "AmiTerm",
    "BlockDevice",
    "Ebs",
    "Kubelet",
    "Manifests",
    "NodeClass",
    "NodeOverlay",
    "NodePool",
    "SecurityGroupTerm",
    "SubnetTerm",
    "capability_warnings",
    "default_manifests",
    "plain_class",
]

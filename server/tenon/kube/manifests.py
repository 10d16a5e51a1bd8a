"""NodePools, EC2NodeClasses and NodeOverlays as objects in the cluster."""

from tenon.kube.resources import Resource, as_json
from tenon.model.manifests.collection import CLASS_KIND, OVERLAY_KIND, POOL_KIND


def _versions(group: str, plural: str, kind: str, *versions: str) -> tuple[Resource[bytes], ...]:
    return tuple(Resource(f"{group}/{version}", plural, kind, as_json) for version in versions)


# Of each kind, the first version that the cluster serves is read.
MANIFEST_RESOURCES = (
    _versions("karpenter.k8s.aws", "ec2nodeclasses", CLASS_KIND, "v1", "v1beta1"),
    _versions("karpenter.sh", "nodepools", POOL_KIND, "v1", "v1beta1"),
    _versions("karpenter.sh", "nodeoverlays", OVERLAY_KIND, "v1alpha1"),
)

# Tenon holds a class while it has instances. Karpenter's own AWS provider holds each of its classes.
TENON_FINALIZER = "tenon.sh/termination"
PROVIDER_FINALIZER = "karpenter.k8s.aws/termination"

"""The choice of format, and the checks that every family shares."""

from dataclasses import replace

from tenon.model import labels
from tenon.model.cluster import Cluster
from tenon.model.errors import InvalidInput
from tenon.model.frozen import FrozenMap
from tenon.model.manifests import AmiFamily, NodeClass
from tenon.provider.userdata import al2, al2023, bottlerocket, windows
from tenon.provider.userdata.node import NodeSetup, Unmergeable

# EC2's limit, before base64.
MAX_BYTES = 16_384

_RENDERERS = {
    AmiFamily.AL2023: al2023.render,
    AmiFamily.AL2: al2.render,
    AmiFamily.BOTTLEROCKET: bottlerocket.render,
    **{family: windows.render for family in AmiFamily if family.is_windows},
}
_SMALLEST_CLUSTER = Cluster("c", "https://c", "AA==", "10.0.0.0/8", "", "10.0.0.10")


def render(node_class: NodeClass, cluster: Cluster, setup: NodeSetup) -> str:
    """Plain text, and the same for equal input. Labels that a kubelet may not set are left out."""
    obj = f"EC2NodeClass/{node_class.name}"
    if node_class.family.is_windows and cluster.is_ipv6:
        raise InvalidInput("Windows nodes cannot join an IPv6 cluster", obj=obj, field="spec.amiFamily")
    if node_class.family is AmiFamily.CUSTOM:
        text = node_class.user_data
    else:
        try:
            text = _RENDERERS[node_class.family](node_class, cluster, _registrable(setup))
        except Unmergeable as error:
            raise InvalidInput(str(error), obj=obj, field="spec.userData") from None
    if (size := len(text.encode())) > MAX_BYTES:
        own = len(node_class.user_data.encode())
        problem = f"a node's user data would be {size:,} bytes, and EC2 allows {MAX_BYTES:,} (16 KB)"
        advice = (
            f"; this field has {own:,}, and the rest is the cluster's details, labels and kubelet settings"
        )
        raise InvalidInput(problem + (advice if own != size else ""), obj=obj, field="spec.userData")
    return text


def check_user_data(node_class: NodeClass) -> None:
    """Raise InvalidInput if the class's user data could serve in no cluster."""
    render(node_class, _SMALLEST_CLUSTER, NodeSetup(FrozenMap(), (), 1, node_class.raid0))


def _registrable(setup: NodeSetup) -> NodeSetup:
    # These become part of a command line, where a comma or a space would start something else.
    for key, value in (*setup.labels.items(), *((taint.key, taint.value) for taint in setup.taints)):
        if not labels.is_key(key) or not labels.is_value(value):
            raise InvalidInput(f"{key[:80]!r}: {value[:80]!r} is not a valid label or taint")
    allowed = FrozenMap(sorted(pair for pair in setup.labels.items() if labels.kubelet_may_set(pair[0])))
    return replace(setup, labels=allowed, taints=tuple(sorted(set(setup.taints))))

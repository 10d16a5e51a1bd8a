"""Ways in which a node could differ from what its pool and class seem to promise."""

from collections.abc import Iterator

from tenon.model import labels
from tenon.model.manifests import AmiFamily, NodeClass, NodePool
from tenon.provider.userdata import al2023, bottlerocket
from tenon.provider.userdata.booted import uncounted_settings
from tenon.provider.userdata.node import TAINTS, Unmergeable

_OWN_SETTINGS = {AmiFamily.AL2023: al2023.own_settings, AmiFamily.BOTTLEROCKET: bottlerocket.own_settings}
_UNREGISTERED = "karpenter.sh/unregistered"


def registration_warnings(pool: NodePool, node_class: NodeClass) -> list[str]:
    """For a pool and its class as `Manifests.bind` gives them."""
    is_custom = node_class.family is AmiFamily.CUSTOM
    of_class = list(_custom(pool, node_class) if is_custom else _merged(node_class))
    if uncounted := uncounted_settings(node_class):
        names = ", ".join(uncounted)
        of_class.append(
            f"Tenon cannot read its {names}, so allocatable does not count that; use spec.kubelet"
        )
    found = [f"EC2NodeClass/{node_class.name}: spec.userData: {problem}" for problem in of_class]
    own_keys = (key for key in pool.labels if labels.ALIASES.get(key, key) not in labels.WELL_KNOWN)
    if refused := sorted(key for key in own_keys if not labels.kubelet_may_set(key)):
        found.append(
            f"NodePool/{pool.name}: spec.template.metadata.labels: a kubelet may not set "
            f"{', '.join(refused)}; nodes get that after they join, and only if Tenon has Kubernetes access"
        )
    return found


def _custom(pool: NodePool, node_class: NodeClass) -> Iterator[str]:
    if _UNREGISTERED in node_class.user_data:
        yield f"only Karpenter's core removes the taint {_UNREGISTERED}; elsewhere such a node runs no pods"
    keys = dict.fromkeys(taint.key for taint in (*pool.taints, *pool.startup_taints))
    if missing := [key for key in keys if key not in node_class.user_data]:
        yield (
            f"Custom user data is passed as it is, and does not mention NodePool/{pool.name}'s "
            f"taints ({', '.join(missing)}); it has to register the node with them"
        )


def _merged(node_class: NodeClass) -> Iterator[str]:
    read = _OWN_SETTINGS.get(node_class.family)
    try:
        own = read(node_class) if read else set()
    except Unmergeable:
        return  # `render` reports it.
    if TAINTS in own:
        yield "its taints are replaced by the pool's; put them on the NodePool"
    if "maxPods" in own:
        yield "its pod limit is replaced by the one that Tenon promises; set spec.kubelet.maxPods instead"
    if "maxPodsExpression" in own:
        yield "allocatable does not count its maxPodsExpression; use spec.kubelet instead"

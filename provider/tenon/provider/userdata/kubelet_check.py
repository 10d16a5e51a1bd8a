"""Refuses a class whose kubelet would not start, given its settings, its user data and the defaults."""

from collections.abc import Mapping
from typing import Any

from tenon.model.errors import InvalidInput
from tenon.model.manifests import NodeClass
from tenon.model.manifests.kubelet_conflicts import KUBELET_DEFAULTS, conflicts
from tenon.provider.userdata.node import FLAGS, Unmergeable

# The flags that are not spelled like their settings.
_FLAGS = FLAGS | {"imageMinimumGCAge": "--minimum-image-ttl-duration"}


def check_kubelet(node_class: NodeClass, beneath: Mapping[str, Any], opaque: str) -> None:
    """`beneath` is the configuration that the class's `kubelet` is laid over.

    `opaque` is what Tenon does not interpret, such as scripts and flags. A setting that it mentions may
    have any value.
    """
    given = node_class.kubelet.config()
    for conflict in conflicts({**KUBELET_DEFAULTS, **beneath, **given}):
        if any(key not in given and _mentions(opaque, key) for key in conflict.keys):
            continue
        problem = f"the kubelet would not start: {conflict.problem}"
        if key := next((key for key in conflict.keys if key in given), None):
            raise InvalidInput(problem, obj=f"EC2NodeClass/{node_class.name}", field=f"spec.kubelet.{key}")
        raise Unmergeable(problem)


def _mentions(text: str, key: str) -> bool:
    """As a field or as a flag, which differ in case and hyphens."""
    names = (key, _FLAGS.get(key, key))
    return any(_letters(name) in _letters(text) for name in names)


def _letters(text: str) -> str:
    return text.lower().replace("-", "")

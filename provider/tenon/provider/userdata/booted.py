"""The kubelet settings that size a node once its user data and its class's `kubelet` are both applied."""

from functools import lru_cache
from typing import Any

from tenon.model.caching import MOST_MANIFESTS
from tenon.model.manifests import AmiFamily, Kubelet, NodeClass
from tenon.model.quantity import CPU, MEMORY, STORAGE
from tenon.provider.userdata.own_sizing import MAPS, OwnSizing, merge, read_own_sizing

# The members of each map that allocatable follows from.
_COUNTED = {
    "kubeReserved": (CPU, MEMORY, STORAGE),
    "systemReserved": (CPU, MEMORY, STORAGE),
    "evictionHard": ("memory.available", "nodefs.available"),
}


@lru_cache(MOST_MANIFESTS)
def as_booted(node_class: NodeClass) -> NodeClass:
    """The class with those settings as its `kubelet`. It is for sizing, never for user data or a hash."""
    own, _ = _countable_sizing(node_class)
    if not own.config and not own.flags:
        return node_class
    given = node_class.kubelet.config()
    is_custom = node_class.family is AmiFamily.CUSTOM
    settings = dict(given)
    merge(settings, own.config)
    for key, value in own.flags.items():
        # A flag replaces a whole map, the image's defaults included.
        settings[key] = dict.fromkeys(_COUNTED[key], "0") | value if key in MAPS else value
    # Tenon writes the class's settings after the user's, except on Custom. This one has no flag of Tenon's.
    if not is_custom:
        merge(settings, {k: v for k, v in given.items() if k != "reservedSystemCPUs" or k not in own.flags})
    return node_class.model_copy(update={"kubelet": Kubelet.model_validate(settings)})


def uncounted_settings(node_class: NodeClass) -> list[str]:
    """Those in the class's own user data whose values cannot be read, such as a shell variable."""
    return _countable_sizing(node_class)[1]


def _countable_sizing(node_class: NodeClass) -> tuple[OwnSizing, list[str]]:
    own, countable, unread = read_own_sizing(node_class), OwnSizing(), set()
    for found, kept in ((own.config, countable.config), (own.flags, countable.flags)):
        for key, value in found.items():
            # Wherever Tenon writes the user data, it states the pod limit itself.
            if key == "maxPods" and node_class.family is not AmiFamily.CUSTOM:
                continue
            counted = _counted_part(key, value)
            if _is_valid(key, counted):
                kept[key] = counted
            else:
                unread.add(key)
    return countable, sorted(unread)


def _counted_part(key: str, value: Any) -> Any:
    if key not in MAPS or not isinstance(value, dict):
        return value
    if any("$" in str(member) for member in value):
        return value  # A shell variable may stand for any member.
    return {member: value[member] for member in _COUNTED[key] if value.get(member) is not None}


def _is_valid(key: str, value: Any) -> bool:
    try:
        Kubelet.model_validate({key: value})
    except ValueError:
        return False
    return True

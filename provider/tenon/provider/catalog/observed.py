"""The memory capacities that real Nodes have reported."""

from dataclasses import dataclass, field

from tenon.model.frozen import FrozenMap
from tenon.model.manifests import NodeClass
from tenon.model.quantity import Resources

# Whether a class turns enclaves on, and its hugepages.
_SetAside = tuple[bool, Resources]
_NOTHING: _SetAside = (False, Resources())


def _set_aside(node_class: NodeClass) -> _SetAside:
    return node_class.enclaves_enabled, node_class.hugepage_resources


@dataclass(frozen=True, slots=True)
class ObservedMemory:
    """By type and image. A node that sets memory aside speaks only for classes that set aside the same."""

    _bytes: FrozenMap[tuple[str, str, _SetAside], int] = field(default_factory=FrozenMap)

    def of(self, instance_type: str, image_id: str, node_class: NodeClass) -> int | None:
        if not self._bytes:
            return None
        own = self._bytes.get((instance_type, image_id, _set_aside(node_class)))
        return own or self._bytes.get((instance_type, image_id, _NOTHING))

    def including(
        self, instance_type: str, image_id: str, node_class: NodeClass, capacity: int
    ) -> "ObservedMemory":
        """The least capacity seen counts, so a larger one gives this same object."""
        key = (instance_type, image_id, _set_aside(node_class))
        if capacity >= self._bytes.get(key, capacity + 1):
            return self
        return ObservedMemory(FrozenMap({**self._bytes, key: capacity}))

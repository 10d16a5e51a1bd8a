"""What real Nodes have reported of their memory capacity and their allocatable."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tenon.model.caching import MOST_MANIFESTS
from tenon.model.manifests import NodeClass
from tenon.model.quantity import Resources

# Whether a class turns enclaves on, and its hugepages.
_SetAside = tuple[bool, Resources]
_NOTHING: _SetAside = (False, Resources())


class NodeConfig(NamedTuple):
    """All of a class that bears on a node's allocatable, in a form that an instance's tags keep too."""

    # The drift hash, which covers the user data and the kubelet's settings.
    class_hash: str
    # A class with the sizing alone. Some of that, such as hugepages, is not in the hash.
    sized_as: NodeClass

    @property
    def set_aside(self) -> _SetAside:
        return self.sized_as.enclaves_enabled, self.sized_as.hugepage_resources


class NodeReport(NamedTuple):
    """What one Node says of itself, less what cannot be believed."""

    instance_type: str
    image_id: str
    config: NodeConfig
    # In bytes.
    memory_capacity: int | None
    allocatable: Resources


class Observation(NamedTuple):
    """What is known of one type, for one class and image."""

    memory_capacity: int | None = None
    allocatable: Resources | None = None


class ImageObservations(NamedTuple):
    """All that speaks for one class on one image, by instance type."""

    plain_memory: Mapping[str, int]
    own_memory: Mapping[str, int]
    allocatable: Mapping[str, Resources]

    def of(self, instance_type: str) -> Observation:
        memory = self.own_memory.get(instance_type) or self.plain_memory.get(instance_type)
        return Observation(memory, self.allocatable.get(instance_type))

    def types_changed_since(self, earlier: "ImageObservations") -> set[str]:
        changed = (
            now.items() ^ then.items() for now, then in zip(self, earlier, strict=True) if now is not then
        )
        return {name for entries in changed for name, _ in entries}


@dataclass(frozen=True, slots=True, eq=False)
class Observations:
    """Memory capacity follows from the image and what is set aside; allocatable from the whole config."""

    _memory: Mapping[tuple[str, _SetAside], Mapping[str, int]] = field(default_factory=dict)
    _allocatable: Mapping[tuple[str, NodeConfig], Mapping[str, Resources]] = field(default_factory=dict)

    def on(self, image_id: str, config: NodeConfig) -> ImageObservations:
        return ImageObservations(
            self._memory.get((image_id, _NOTHING), {}),
            self._memory.get((image_id, config.set_aside), {}),
            self._allocatable.get((image_id, config), {}),
        )

    def including(self, reports: Iterable[NodeReport]) -> "Observations":
        """Take in the reports of all the Nodes that exist. If they hold no news, this is the same object."""
        memory, allocatable = dict(self._memory), dict(self._allocatable)
        least: defaultdict[tuple[str, NodeConfig], dict[str, Resources]] = defaultdict(dict)
        for report in reports:
            name = report.instance_type
            if capacity := report.memory_capacity:
                key = (report.image_id, report.config.set_aside)
                if capacity < memory.get(key, {}).get(name, capacity + 1):
                    memory[key] = {**memory.get(key, {}), name: capacity}
            if report.allocatable:
                by_type = least[report.image_id, report.config]
                by_type[name] = _least(by_type.get(name, {}), report.allocatable)
        # Only the Nodes that exist count, so a type recovers once an odd one has gone.
        for image_and_config, by_type in least.items():
            known = allocatable.pop(image_and_config, {})
            allocatable[image_and_config] = (
                known if by_type.items() <= known.items() else {**known, **by_type}
            )
        if (memory, allocatable) == (self._memory, self._allocatable):
            return self
        # Each edit of a class and each new image leaves an entry behind.
        return Observations(memory, dict(list(allocatable.items())[-(len(least) + MOST_MANIFESTS) :]))


def _least(one: Mapping[str, int], other: Mapping[str, int]) -> Resources:
    return Resources({**one, **{name: min(amount, one.get(name, amount)) for name, amount in other.items()}})

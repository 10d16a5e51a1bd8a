"""Where a CSI driver reports room for a new volume."""

from collections import defaultdict
from functools import cached_property

from tenon.model.requirements import Operator, Requirement
from tenon.scheduler.problem import NodeTerm, Selector
from tenon.scheduler.reading.objects import Objects
from tenon.scheduler.reading.selectors import read_selector


class StorageCapacity:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._places: dict[tuple[str, int], tuple[NodeTerm, ...] | None] = {}

    def places(self, driver: str, class_name: str, size: int) -> tuple[NodeTerm, ...] | None:
        """None stands for anywhere. `size` is in thousandths of a byte."""
        described = self._objects.of("CSIDriver").get(driver)
        if not size or not described or not described.spec.flag("storageCapacity"):
            return None
        if (class_name, size) not in self._places:
            roomy = [selector for room, selector in self._reports.get(class_name, ()) if room >= size]
            self._places[class_name, size] = _merged(roomy) if all(roomy) else None
        return self._places[class_name, size]

    @cached_property
    def _reports(self) -> dict[str, list[tuple[int, Selector]]]:
        found = defaultdict(list)
        for _, report in sorted(self._objects.of("CSIStorageCapacity").items()):
            root = report.root
            room = root.quantity("maximumVolumeSize" if root.has("maximumVolumeSize") else "capacity")
            if (selector := read_selector(root, "nodeTopology")) is not None:
                found[root.text("storageClassName")].append((room, selector))
        return found


def _merged(selectors: list[Selector]) -> tuple[NodeTerm, ...]:
    """A driver of local storage reports once for each node, and one term can list them all."""
    values: dict[str, list[str]] = defaultdict(list)
    terms = []
    for selector in selectors:
        if len(selector) == 1 and selector[0].operator is Operator.IN:
            values[selector[0].key] += selector[0].values
        else:
            terms.append(NodeTerm(selector))
    return (*(NodeTerm((Requirement.one_of(key, *listed),)) for key, listed in values.items()), *terms)

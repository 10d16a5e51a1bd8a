"""Tells the catalog how much memory real Nodes have."""

from contextlib import suppress

from tenon.kube.nodes import Node
from tenon.model.errors import InvalidInput
from tenon.model.quantity import MEMORY, MI, parse_amount
from tenon.provider.catalog.catalog import Catalog
from tenon.provider.instances.records import Record

# The least capacity seen lasts until a restart, so one broken kubelet must not shrink its type to nothing.
_LEAST_SHARE = 0.5


class MemoryLearner:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        # What each Node, by uid, last reported.
        self._reported: dict[str, str] = {}

    def learn(self, joined: list[tuple[Node, Record]]) -> None:
        earlier, self._reported = self._reported, {n.uid: n.capacity.get(MEMORY, "0") for n, _ in joined}
        for node, record in joined:
            if (quantity := self._reported[node.uid]) != earlier.get(node.uid):
                with suppress(InvalidInput):
                    self._observe(record, parse_amount(MEMORY, quantity))

    def _observe(self, record: Record, capacity: int) -> None:
        instance = record.instance
        hardware = self._catalog.region.hardware.get(instance.instance_type)
        if hardware and _LEAST_SHARE <= capacity / (hardware.memory_mib * MI) <= 1:
            self._catalog.observe_memory(instance.instance_type, instance.image_id, record.sized_as, capacity)

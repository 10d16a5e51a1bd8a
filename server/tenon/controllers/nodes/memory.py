"""Tells the catalog how much memory real Nodes have."""

from contextlib import suppress

from tenon.kube.nodes import Node
from tenon.model.errors import InvalidInput
from tenon.model.instances import Instance
from tenon.model.quantity import MEMORY, parse_amount
from tenon.provider import Cloud


class MemoryLearner:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        # What each Node, by uid, last reported.
        self._reported: dict[str, str] = {}

    def learn(self, joined: list[tuple[Node, Instance]]) -> None:
        earlier = self._reported
        self._reported = {node.uid: node.capacity.get(MEMORY, "0") for node, _ in joined}
        for node, instance in joined:
            if (quantity := self._reported[node.uid]) != earlier.get(node.uid):
                with suppress(InvalidInput):
                    self._cloud.observe_memory(instance.id, parse_amount(MEMORY, quantity))

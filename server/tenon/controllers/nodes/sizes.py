"""Tells the catalog the capacity and the allocatable of real Nodes."""

from collections.abc import Mapping
from contextlib import suppress

from tenon.kube.nodes import Node
from tenon.model.errors import InvalidInput
from tenon.model.instances import Instance
from tenon.model.quantity import CPU, MEMORY, PODS, STORAGE, Resources, parse_amount
from tenon.provider import Cloud, NodeReport


class SizeLearner:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        # By uid: each Node as it was last read, and its report.
        self._read: dict[str, tuple[Node, NodeReport | None]] = {}
        self._reports: set[NodeReport] = set()

    def learn(self, joined: list[tuple[Node, Instance]]) -> None:
        earlier, self._read = self._read, {}
        reports = set()
        for node, instance in joined:
            read, report = earlier.get(node.uid, (None, None))
            if read is not node:
                report = self._cloud.node_report(
                    instance.id, _amounts(node.capacity), _amounts(node.allocatable)
                )
            self._read[node.uid] = node, report
            if report:
                reports.add(report)
        if reports != self._reports:
            self._cloud.catalog.observe(reports)
            self._reports = reports


def _amounts(quantities: Mapping[str, str]) -> Resources:
    found = {}
    for name in (CPU, MEMORY, PODS, STORAGE):
        with suppress(InvalidInput):
            found[name] = parse_amount(name, quantities.get(name, "0"))
    return Resources(found)

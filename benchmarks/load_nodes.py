"""The Nodes of the load benchmark, and their kubelets' status reports."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tenon.controllers.nodes.labelling import LABELLED
from tenon.kube.nodes import NODES
from tenon.model.quantity import MEMORY, MI, parse_amount
from tenon.sandbox.nodes.node import node_for, timestamp

# How often a kubelet reports a status that has not changed.
_REPORT_SECONDS = 300
_IMAGES = [
    {
        "names": [f"registry.example/app-{n}@sha256:{n:064x}", f"registry.example/app-{n}:v1"],
        "sizeBytes": 10**8,
    }
    for n in range(30)
]


def register(cluster, instances) -> list[dict]:
    """Each Node is already labelled, and has a little less allocatable memory than Tenon estimates."""

    def create(instance) -> dict:
        node = node_for(instance)
        node["metadata"]["annotations"] = {LABELLED: "true"}
        status = node["status"]
        status["allocatable"]["memory"] = str(parse_amount(MEMORY, status["allocatable"]["memory"]) - 50 * MI)
        cluster.must("POST", NODES, node | {"status": status | {"images": _IMAGES}})
        return node

    with ThreadPoolExecutor(8) as kubelets:
        return list(kubelets.map(create, instances))


@contextmanager
def reporting(cluster, nodes: list[dict]):
    """Each Node's heartbeat is renewed once in five minutes, which Tenon's watch hears of."""
    stopping, began = threading.Event(), time.monotonic()

    def report() -> None:
        for turn, node in enumerate(itertools.cycle(nodes)):
            if stopping.wait(began + turn * _REPORT_SECONDS / len(nodes) - time.monotonic()):
                return
            conditions = [
                found | {"lastHeartbeatTime": timestamp()} for found in node["status"]["conditions"]
            ]
            cluster.must(
                "PATCH", f"{NODES}/{node['metadata']['name']}/status", {"status": {"conditions": conditions}}
            )

    with ThreadPoolExecutor(1) as kubelets:
        reports = kubelets.submit(report)
        try:
            yield
        finally:
            stopping.set()
        reports.result()

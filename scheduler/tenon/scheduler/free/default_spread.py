"""kube-scheduler's own spread of a ReplicaSet's or a StatefulSet's pods, where they state none."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from tenon.model import labels
from tenon.scheduler.compiled import CompiledProblem, PodClass
from tenon.scheduler.free.columns import Columns, Scores
from tenon.scheduler.free.scores import domain_weight
from tenon.scheduler.packing.cover import Indices
from tenon.scheduler.problem import PER_REPLICA_LABELS, ExistingNode, PodTemplate
from tenon.scheduler.targets.nodes import SimulatedNode

# The default maxSkew less one, by hostname and by zone.
_ALLOWANCE = (3 - 1) + (5 - 1)

Owner = Hashable


def _owner(pod: PodTemplate) -> Owner:
    """Replicas are known by their labels, since running pods' owners are not kept."""
    if pod.labels.keys().isdisjoint(PER_REPLICA_LABELS):
        return pod.namespace, pod.labels
    return pod.namespace, type(pod.labels)(
        {k: v for k, v in pod.labels.items() if k not in PER_REPLICA_LABELS}
    )


class Replicas:
    """The pending pods that are spread by default, and where their running siblings are."""

    def __init__(self, compiled: CompiledProblem) -> None:
        owners = {c: _owner(c.template) for c in compiled.pod_classes if c.template.is_spread_by_default}
        pods: Counter[Owner] = Counter()
        for pod_class, owner in owners.items():
            pods[owner] += len(pod_class.names)
        self.running: dict[Owner, Counter[SimulatedNode]] = defaultdict(Counter)
        for node in compiled.existing if owners else ():
            assert isinstance(node.source, ExistingNode)
            for owner in filter(pods.__contains__, map(_owner, node.source.pods)):
                self.running[owner][node] += 1
        self.owners: dict[PodClass, Owner] = {
            pod_class: owner
            for pod_class, owner in owners.items()
            if pods[owner] > 1 or owner in self.running
        }


class Crowding:
    """For each owner, the raw score of PodTopologySpread: the fewer, the better."""

    def __init__(self, running: Mapping[Owner, Mapping[SimulatedNode, int]], columns: Columns) -> None:
        self._running, self._columns = running, columns
        self._zones = columns.domains(labels.ZONE)
        self._by_host, self._by_zone = domain_weight(columns, None), domain_weight(columns, self._zones)
        self._column_of = {
            node: column for column, node in enumerate(columns.existing, columns.first_existing)
        }
        self._scores: dict[Owner, Scores] = {}

    def of(self, owner: Owner) -> Scores:
        if owner not in self._scores:
            self._scores[owner] = self._before(self._running.get(owner, {}).items())
        return self._scores[owner]

    def add(self, scores: Scores, chosen: Indices) -> None:
        """Count a pod in each row. `chosen` indexes the flattened columns."""
        scores += (self._zones == self._zones.take(chosen)[:, None]) * self._by_zone
        scores.reshape(-1)[chosen] += self._by_host[:, 0]

    def _before(self, running: Iterable[tuple[SimulatedNode, int]]) -> Scores:
        cluster = self._columns.cluster
        scores = np.full(self._zones.shape, _ALLOWANCE, np.float32)
        by_zone: Counter[int] = Counter()
        for node, pods in running:
            by_zone[cluster.domains(labels.ZONE)[cluster.position[node]]] += pods
            if node in self._column_of:
                scores[:, self._column_of[node]] += pods * self._by_host[:, 0]
        for zone, pods in by_zone.items():
            scores += (self._zones == zone) * (pods * self._by_zone)
        return scores

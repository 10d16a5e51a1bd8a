"""What a pending pod needs of a node group."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tenon.model import labels
from tenon.model.documents import Document
from tenon.model.pools.matching import tenancy_for
from tenon.model.quantity import CPU, MEMORY, STORAGE, Resources
from tenon.model.requirements import Requirement, all_match
from tenon.model.taints import Taint, Toleration
from tenon.nodegroups.groups.group import GPU_LABEL, SHAPE_LABEL, Group, Origin
from tenon.scheduler.problem import NodeTerm, PodTemplate
from tenon.scheduler.reading.fields import Fields
from tenon.scheduler.reading.notes import Notes
from tenon.scheduler.reading.requests import read_requests
from tenon.scheduler.reading.rules import read_tolerations
from tenon.scheduler.reading.selectors import read_node_selector

_OF_ANY_TYPE = {labels.OS, labels.WINDOWS_BUILD, labels.REGION, labels.EBS_ZONE, *labels.ZONE_KEYS}
_OF_ANY_TYPE |= {labels.NODE_POOL, labels.NODE_CLASS, *labels.OF_OFFERINGS}
_TYPE_KEYS = labels.WELL_KNOWN - _OF_ANY_TYPE
# Every ladder has shapes for each value of the others.
_UNLADDERED_KEYS = (_TYPE_KEYS - {labels.ARCH, *labels.CAPABILITIES}) | {GPU_LABEL}

Terms = tuple[tuple[Requirement, ...], ...]


@dataclass(frozen=True)
class PodNeeds:
    requests: Resources
    # A node must meet all of one term. Each holds the pod's nodeSelector too.
    terms: Terms = ((),)
    tolerations: tuple[Toleration, ...] = ()

    @classmethod
    def of(cls, spec: dict[str, Any]) -> "PodNeeds":
        fields = Fields(spec, ("spec",), Document({"kind": "Pod", "spec": spec}), Notes())
        containers, inits = fields.children("containers"), fields.children("initContainers")
        requests = read_requests(fields, containers, inits, fields.quantities("overhead"), None)
        affinity = read_node_selector(
            fields.child("affinity").child("nodeAffinity"), "requiredDuringSchedulingIgnoredDuringExecution"
        )
        return cls._selecting(requests, fields.labels("nodeSelector"), affinity, read_tolerations(fields))

    @classmethod
    def of_template(cls, pod: PodTemplate) -> "PodNeeds":
        rules = pod.rules
        return cls._selecting(pod.requests, rules.node_selector, rules.node_affinity, rules.tolerations)

    @classmethod
    def _selecting(
        cls,
        requests: Resources,
        selector: Mapping[str, str],
        affinity: Sequence[NodeTerm],
        tolerations: tuple[Toleration, ...],
    ) -> "PodNeeds":
        selected = tuple(Requirement.one_of(*pair) for pair in sorted(selector.items()))
        # A term that names a node, as a DaemonSet's pod has, is met by no new one.
        terms = tuple((*selected, *term.labels) for term in affinity if term.labels and not term.fields)
        return cls(requests, terms if affinity else (selected,), tolerations)

    @cached_property
    def selects_types(self) -> bool:
        """Whether it narrows the types in a way that a pool's usual groups are not made for."""
        return bool(self.requests.keys() - {CPU, MEMORY, STORAGE}) or any(
            requirement.key in _UNLADDERED_KEYS for term in self.terms for requirement in term
        )

    @cached_property
    def needs_dedicated(self) -> bool:
        return bool(self.terms) and all(tenancy_for(term) == labels.DEDICATED for term in self.terms)

    @cached_property
    def type_terms(self) -> Terms:
        """The terms, with only what an instance type decides."""
        return tuple(tuple(r for r in term if r.key in _TYPE_KEYS) for term in self.terms)

    def tolerates(self, taints: Iterable[Taint]) -> bool:
        hard = (taint for taint in taints if taint.is_hard)
        return all(any(toleration.tolerates(taint) for toleration in self.tolerations) for taint in hard)

    def allows_pool(self, origin: Origin) -> bool:
        """Judges the labels that no hardware and no group gives a node."""
        given = labels.WELL_KNOWN - {labels.NODE_POOL, labels.NODE_CLASS}
        given |= {GPU_LABEL, SHAPE_LABEL, *origin.offering_keys}
        own = tuple(tuple(r for r in term if r.key not in given) for term in self.terms)
        return self.tolerates(origin.pool.taints) and meets(origin.labels, own)

    def is_served_by(self, group: Group) -> bool:
        template = group.template
        return (
            template.allocatable.holds(self.requests)
            and self.tolerates(template.taints)
            and meets(template.labels, self.terms)
            and all_types_meet(group, self.type_terms)
        )


def meets(node_labels: Mapping[str, str], terms: Terms) -> bool:
    return any(all_match(term, node_labels) for term in terms)


def all_types_meet(group: Group, terms: Terms) -> bool:
    """A launch may bring any of the group's types, whatever its template or its last node looks like."""
    return () in terms or all(meets(instance_type.labels, terms) for instance_type in group.types)

"""A pod's selectors, affinities, spreads, tolerations and host ports."""

from collections.abc import Iterator

from tenon.model.frozen import Labels
from tenon.model.taints import NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE, Toleration
from tenon.scheduler.problem import HostPort, PodTerm, Rules, Spread
from tenon.scheduler.reading.fields import Fields
from tenon.scheduler.reading.selectors import (
    read_node_selector,
    read_node_term,
    read_pod_selector,
    read_selector,
)

EFFECTS = (NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE)
# The fields of a pod's spec that `read_rules` depends on.
RULE_FIELDS = ("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints")

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_POLICIES = ("Honor", "Ignore")
_AFFINITY = frozenset({"nodeAffinity", "podAffinity", "podAntiAffinity"})
_STRENGTHS = frozenset({_REQUIRED, _PREFERRED})
_SELECTING = frozenset({"topologyKey", "labelSelector", "matchLabelKeys"})
_POD_TERM = _SELECTING | {"mismatchLabelKeys", "namespaces", "namespaceSelector"}
_SPREAD = _SELECTING | {
    "maxSkew",
    "minDomains",
    "whenUnsatisfiable",
    "nodeAffinityPolicy",
    "nodeTaintsPolicy",
}
_TOLERATION = frozenset({"key", "operator", "value", "effect"})
# Fields of a pod's spec that neither a container nor a workload has.
POD_ONLY = frozenset({*RULE_FIELDS, "priorityClassName", "runtimeClassName", "initContainers"})


def read_rules(spec: Fields, namespace: str, own: Labels) -> Rules:
    affinity = spec.child("affinity")
    affinity.check_spelling(_AFFINITY)
    affinity.check_placing(POD_ONLY | _STRENGTHS)
    nodes = affinity.child("nodeAffinity")
    nodes.check_spelling(_STRENGTHS)
    nodes.check_placing(_AFFINITY)
    return Rules(
        node_selector=spec.labels("nodeSelector"),
        node_affinity=read_node_selector(nodes, _REQUIRED),
        preferred_nodes=tuple(
            read_node_term(preferred.child("preference"), _weight(preferred))
            for preferred in nodes.children(_PREFERRED)
        ),
        tolerations=read_tolerations(spec),
        affinity=tuple(_pod_terms(affinity.child("podAffinity"), namespace, own)),
        anti_affinity=tuple(_pod_terms(affinity.child("podAntiAffinity"), namespace, own)),
        spread=tuple(_spread(constraint, own) for constraint in spec.children("topologySpreadConstraints")),
    )


def read_tolerations(parent: Fields) -> tuple[Toleration, ...]:
    return tuple(dict.fromkeys(map(_toleration, parent.children("tolerations"))))


def read_host_ports(containers: list[Fields], host_network: bool) -> tuple[HostPort, ...]:
    found = []
    for port in (port for container in containers for port in container.children("ports")):
        number = port.integer("hostPort", most=65535)
        if host_network and not number:
            number = port.integer("containerPort", most=65535)
        if number:
            protocol = port.choice("protocol", ("TCP", "UDP", "SCTP"), "TCP")
            found.append(HostPort(number, protocol, port.text("hostIP", "0.0.0.0")))
    return tuple(dict.fromkeys(found))


def _weight(preference: Fields) -> int:
    return preference.integer("weight", least=1, most=100)


def _toleration(fields: Fields) -> Toleration:
    fields.check_spelling(_TOLERATION)
    key, operator = fields.text("key"), fields.choice("operator", ("Equal", "Exists"), "Equal")
    if not key and operator != "Exists":
        raise fields.error("must be Exists when there is no key", "operator")
    return Toleration(key, operator, fields.text("value"), fields.choice("effect", ("", *EFFECTS)))


def _pod_terms(rules: Fields, namespace: str, own: Labels) -> Iterator[PodTerm]:
    rules.check_spelling(_STRENGTHS)
    rules.check_placing(_AFFINITY)
    weighted = [(term, 0) for term in rules.children(_REQUIRED)]
    weighted += (
        (preferred.child("podAffinityTerm"), _weight(preferred)) for preferred in rules.children(_PREFERRED)
    )
    for term, weight in weighted:
        term.check_spelling(_POD_TERM)
        by_label, listed = read_selector(term, "namespaceSelector"), sorted(set(term.texts("namespaces")))
        namespaces = tuple(listed) if listed or by_label is not None else (namespace,)
        yield PodTerm(
            term.required_text("topologyKey"), read_pod_selector(term, own), namespaces, by_label, weight
        )


def _spread(fields: Fields, own: Labels) -> Spread:
    fields.check_spelling(_SPREAD)
    return Spread(
        topology_key=fields.required_text("topologyKey"),
        selector=read_pod_selector(fields, own),
        max_skew=fields.integer("maxSkew", least=1),
        min_domains=fields.integer("minDomains", 1, least=1),
        required=fields.choice("whenUnsatisfiable", ("DoNotSchedule", "ScheduleAnyway")) == "DoNotSchedule",
        honor_node_affinity=fields.choice("nodeAffinityPolicy", _POLICIES, "Honor") == "Honor",
        honor_node_taints=fields.choice("nodeTaintsPolicy", _POLICIES, "Ignore") == "Honor",
    )

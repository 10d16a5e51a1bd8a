"""The pods that are about to come to the existing nodes, or to leave them, whatever the plan does."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tenon.model.requirements import Requirement, all_match
from tenon.scheduler.problem import DaemonSet, ExistingNode, PodTemplate, Rules, Selector
from tenon.scheduler.reading.objects import Objects
from tenon.scheduler.reading.pods import Member, references_of
from tenon.scheduler.reading.selectors import read_selector

# The DaemonSet controller gives its pods tolerations for these.
_TOLERATED = frozenset(
    f"node.kubernetes.io/{name}"
    for name in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
)


def without_preempted(pods: list[Member]) -> list[Member]:
    """A nominated pod waits for the terminating pods of its node."""
    cleared = {pod.template.rules.nominated for pod in pods if not pod.node} - {""}
    return [pod for pod in pods if not (pod.terminating and pod.node in cleared)] if cleared else pods


def missing_daemons(
    objects: Objects, daemon_sets: Sequence[DaemonSet], nodes: Sequence[ExistingNode], pods: list[Member]
) -> Iterator[Member]:
    """The pods that DaemonSets have yet to make for existing nodes."""
    if not nodes or not daemon_sets:
        return
    reached = _reached(objects, daemon_sets, pods)
    for daemon_set in daemon_sets:
        wanted = daemon_set.template.rules
        running = replace(
            daemon_set.template,
            rules=Rules(
                affinity=wanted.affinity, anti_affinity=wanted.anti_affinity, host_ports=wanted.host_ports
            ),
        )
        for node in nodes:
            if node.name not in reached[daemon_set.name] and runs_on(wanted, node):
                yield Member(f"{daemon_set.name} on {node.name}", running, node.name)


def _reached(objects: Objects, daemon_sets: Sequence[DaemonSet], pods: list[Member]) -> dict[str, set[str]]:
    """By DaemonSet, the nodes that have a pod of it, bound or waiting to be."""
    selectors = defaultdict(list)
    for daemon_set in daemon_sets:
        selectors[daemon_set.template.namespace].append((daemon_set.name, _selector(objects, daemon_set)))
    reached: dict[str, set[str]] = defaultdict(set)
    owners: dict[tuple[str, int], list[str]] = {}
    for pod in pods:
        template = pod.template
        if pod.owner and pod.owner[0] != "DaemonSet":
            continue
        if (key := (template.namespace, id(template.labels))) not in owners:
            owners[key] = [
                name
                for name, selector in selectors[template.namespace]
                if selector and all_match(selector, template.labels)
            ]
        names = owners[key]
        if not names and (written := objects.of("Pod").get(pod.key)):
            names = [owner for kind, owner in references_of(written) if kind == "DaemonSet"]
        for name in names:
            reached[name].update([pod.node] if pod.node else _named_nodes(template))
    return reached


def _selector(objects: Objects, daemon_set: DaemonSet) -> Selector:
    written = objects.of("DaemonSet").get(daemon_set.name)
    stated = read_selector(written.spec, "selector") if written else None
    return stated or tuple(Requirement.one_of(*label) for label in daemon_set.template.labels.items())


def _named_nodes(pod: PodTemplate) -> list[str]:
    return [name for term in pod.rules.node_affinity for field in term.fields for name in field.values]


def runs_on(rules: Rules, node: ExistingNode) -> bool:
    if not rules.node_selector.items() <= node.labels.items():
        return False
    repelling = (taint for taint in node.taints if taint.is_hard and taint.key not in _TOLERATED)
    if not all(any(toleration.tolerates(taint) for toleration in rules.tolerations) for taint in repelling):
        return False
    return not rules.node_affinity or any(
        (term.labels or term.fields)
        and all_match(term.labels, node.labels)
        and all_match(term.fields, {"metadata.name": node.name})
        for term in rules.node_affinity
    )

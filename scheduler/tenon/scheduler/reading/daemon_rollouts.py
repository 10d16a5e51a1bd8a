"""A DaemonSet that is given with another pod template than the live one."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from tenon.model.requirements import Requirement, all_match
from tenon.model.taints import Toleration
from tenon.scheduler.problem import ExistingNode, NodeTerm, Rules
from tenon.scheduler.reading.objects import Object, Objects
from tenon.scheduler.reading.pods import Member, references_of
from tenon.scheduler.reading.rollouts import Change, Moments, Rollout, hundredths
from tenon.scheduler.reading.workloads import Workloads

_NAME = "metadata.name"
# The controller adds these to every pod.
_TOLERATIONS = tuple(
    Toleration(key=f"node.kubernetes.io/{condition}", operator="Exists")
    for condition in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
)


def daemon_pods(objects: Objects, pods: list[Member]) -> dict[str, list[Member]]:
    """The running pods of each DaemonSet, by its key."""
    found, existing = defaultdict(list), objects.of("Pod")
    for pod in pods:
        if pod.node and not pod.terminating and not pod.owner:
            for kind, key in references_of(existing[pod.key]):
                if kind == "DaemonSet":
                    found[key].append(pod)
    return found


def roll_out_daemon_set(
    daemon: Object, old: list[Member], nodes: Mapping[str, ExistingNode], workloads: Workloads
) -> tuple[Rollout, Moments]:
    """Each new pod is pending and held to its node, so one that no longer fits there is reported."""
    old = sorted((pod for pod in old if pod.node in nodes), key=lambda pod: pod.node)
    kept, new = [], []
    for before, after in zip(old, workloads.make(daemon, len(old)), strict=True):
        if _selects(after.template.rules, nodes[before.node]):
            pin = NodeTerm(fields=(Requirement.one_of(_NAME, before.node),))
            rules = after.template.rules
            rules = replace(rules, node_affinity=(pin,), tolerations=(*rules.tolerations, *_TOLERATIONS))
            kept.append(before)
            new.append(after._replace(template=replace(after.template, rules=rules)))
    pace = daemon.spec.child("updateStrategy").child("rollingUpdate")
    surge = -(-hundredths(pace, "maxSurge", len(new), "0%") // 100)
    end = Change(new, old)
    if surge:
        rollout = Rollout(daemon.key, len(new), surge, 0, daemon.kind)
        return rollout, Moments(Change(new, []), Change(new[:surge], []), end)
    step = -(-hundredths(pace, "maxUnavailable", len(new), "0%") // 100) or 1
    rollout = Rollout(daemon.key, len(new), 0, min(step, len(new)), daemon.kind)
    return rollout, Moments(end, Change(new[:step], kept[:step]), end)


def _selects(rules: Rules, node: ExistingNode) -> bool:
    tolerations = (*rules.tolerations, *_TOLERATIONS)
    terms = (
        all_match(term.labels, node.labels) and all_match(term.fields, {_NAME: node.name})
        for term in rules.node_affinity
        if term.labels or term.fields
    )
    return (
        rules.node_selector.items() <= node.labels.items()
        and (not rules.node_affinity or any(terms))
        and all(
            any(toleration.tolerates(taint) for toleration in tolerations)
            for taint in node.taints
            if taint.is_hard
        )
    )

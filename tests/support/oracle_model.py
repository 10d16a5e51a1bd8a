"""kube-scheduler's filters, written as plainly as possible. It shares no code with the solver."""

from dataclasses import dataclass, field

from tenon.model import labels
from tenon.model.requirements import all_match
from tenon.model.taints import Taint
from tenon.scheduler.problem import EBS_ATTACHMENTS
from tests.support.problems import ATTACHABLE


@dataclass
class Host:
    name: str
    labels: dict
    allocatable: dict
    taints: tuple = ()
    cordoned: bool = False
    pods: list = field(default_factory=list)
    terminating: tuple = ()
    # Before any of `pods` takes its own.
    slots: dict = field(default_factory=dict)

    @property
    def all_pods(self):
        return [*self.pods, *self.terminating]


def existing_hosts(problem):
    hosts = []
    for node in problem.nodes:
        slots = {
            name: node.slots.get(name, slot.default) + sum(pod.slots[name] for pod in node.pods)
            for name, slot in problem.slots.items()
        }
        hosts.append(
            Host(
                node.name,
                node.labels,
                node.allocatable,
                node.taints,
                node.cordoned,
                list(node.pods),
                node.terminating,
                slots,
            )
        )
    return hosts


def new_host(problem, name, node_labels, allocatable, taints):
    host = Host(name, {**node_labels, labels.HOSTNAME: name}, allocatable, taints)
    for slot_name, slot in problem.slots.items():
        declared = (
            sum(allocatable[resource] for resource in slot.resources) if slot.resources else slot.default
        )
        host.slots[slot_name] = (ATTACHABLE if slot_name == EBS_ATTACHMENTS else declared) - slot.reserved
    daemons = (each.template for each in problem.daemon_sets)
    host.pods = [pod for pod in daemons if selects(pod, host) and tolerates(pod, taints)]
    return host


def meets_any(terms, host):
    return any(
        (term.labels or term.fields)
        and all_match(term.labels, host.labels)
        and all_match(term.fields, {"metadata.name": host.name})
        for term in terms
    )


def selects(pod, host):
    rules = pod.rules
    return rules.node_selector.items() <= host.labels.items() and (
        not rules.node_affinity or meets_any(rules.node_affinity, host)
    )


def tolerates(pod, taints):
    return all(any(t.tolerates(taint) for t in pod.rules.tolerations) for taint in taints if taint.is_hard)


def node_refusal(pod, host):
    """The name of the first filter that looks at this node alone and refuses the pod, or None."""
    used = {name: sum(each.requests[name] for each in host.all_pods) for name in pod.requests}
    held = [port for each in host.all_pods for port in each.rules.host_ports]
    checks = {
        "cordon": not host.cordoned or tolerates(pod, [Taint("node.kubernetes.io/unschedulable")]),
        "taints": tolerates(pod, host.taints),
        "node affinity": selects(pod, host),
        "volumes": all(meets_any(volume.terms, host) for volume in pod.rules.volumes),
        "pod count": len(host.all_pods) < host.allocatable["pods"],
        "resources": all(used[name] + n <= host.allocatable[name] for name, n in pod.requests.items() if n),
        "slots": all(
            sum(other.slots[name] for other in host.pods) + amount <= host.slots[name]
            for name, amount in pod.slots.items()
        ),
        "ports": not any(
            (a.port, a.protocol) == (b.port, b.protocol) and (a.ip == b.ip or "0.0.0.0" in (a.ip, b.ip))
            for a in pod.rules.host_ports
            for b in held
        ),
    }
    return next((name for name, passed in checks.items() if not passed), None)


def refusal(problem, pod, host, hosts):
    if found := node_refusal(pod, host):
        return found
    checks = {
        "spread": _spread,
        "affinity": _affinity,
        "anti-affinity": _anti_affinity,
        "shared claims": _shared_claims,
    }
    return next((name for name, check in checks.items() if not check(problem, pod, host, hosts)), None)


def _matches(problem, term, pod):
    own = {**problem.namespaces.get(pod.namespace, {}), "kubernetes.io/metadata.name": pod.namespace}
    by_label = term.namespace_selector is not None and all_match(term.namespace_selector, own)
    in_scope = pod.namespace in term.namespaces or by_label
    return in_scope and term.selector is not None and all_match(term.selector, pod.labels)


def _together(key, one, other):
    return key in one.labels and one.labels[key] == other.labels.get(key)


def _spread(problem, pod, host, hosts):
    spreads = [each for each in pod.rules.spread if each.required]
    for spread in spreads:
        key, counts = spread.topology_key, {}
        if key not in host.labels:
            return False
        for other in hosts:
            if (
                all(each.topology_key in other.labels for each in spreads)
                and (not spread.honor_node_affinity or selects(pod, other))
                and (not spread.honor_node_taints or tolerates(pod, other.taints))
            ):
                peers = [each for each in other.pods if each.namespace == pod.namespace]
                matching = sum(all_match(spread.selector, each.labels) for each in peers if spread.selector)
                counts[other.labels[key]] = counts.get(other.labels[key], 0) + matching
        least = min(counts.values()) if len(counts) >= spread.min_domains else 0
        itself = spread.selector is not None and all_match(spread.selector, pod.labels)
        if counts.get(host.labels[key], 0) + itself - least > spread.max_skew:
            return False
    return True


def _affinity(problem, pod, host, hosts):
    terms = [each for each in pod.rules.affinity if not each.weight]
    if not terms or any(each.topology_key not in host.labels for each in terms):
        return not terms

    def wanted(other):
        return all(_matches(problem, each, other) for each in terms)

    homes = [other for other in hosts if any(map(wanted, other.all_pods))]
    if not any(each.topology_key in home.labels for each in terms for home in homes):
        return wanted(pod)
    return all(any(_together(each.topology_key, host, home) for home in homes) for each in terms)


def _shared_claims(_problem, pod, host, hosts):
    for claim in pod.rules.shared_claims:
        homes = [
            home.name for home in hosts if any(claim in other.rules.shared_claims for other in home.pods)
        ]
        if (homes or claim in pod.rules.awaited_claims) and host.name not in homes:
            return False
    return True


def _anti_affinity(problem, pod, host, hosts):
    return not any(
        not term.weight and _together(term.topology_key, host, home) and _matches(problem, term, selected)
        for home in hosts
        for other in home.all_pods
        for stating, selected in ((pod, other), (other, pod))
        for term in stating.rules.anti_affinity
    )

"""Checks a plan against the model of kube-scheduler, and against the rules that only Tenon knows."""

from collections import Counter
from dataclasses import replace

from tenon.model import labels
from tenon.model.requirements import all_match
from tenon.scheduler.problem import ExistingNode, Options
from tests.support.oracle_model import existing_hosts, new_host, node_refusal, refusal


def plan_faults(problem, plan):
    named = sorted(each.pod for each in (*plan.placements, *plan.unschedulable))
    if named != sorted(pod.name for pod in problem.pending):
        return ["the plan does not name each pending pod exactly once"]
    faults = [*_node_faults(problem, plan), *_binding_faults(problem, plan), *_missed_launches(problem, plan)]
    if plan.lower_bound > plan.price_per_hour:
        faults.append(f"the bound {plan.lower_bound} is above the cost {plan.price_per_hour}")
    return faults


def alternative_faults(problem, plan):
    """The plan must hold as well with every node swapped for its cheapest, or its dearest, alternative."""
    for index in (0, -1):
        nodes = []
        for node in plan.nodes:
            if node.alternatives:
                old, new = (
                    _type(problem, node, n) for n in (node.instance_type, node.alternatives[index][0])
                )
                own = {k: v for k, v in node.labels.items() if labels.ALIASES.get(k, k) not in old.labels}
                own |= {k: new.labels[source] for k, source in labels.ALIASES.items() if source in new.labels}
                node = replace(
                    node, instance_type=new.name, labels=own | new.labels, allocatable=new.allocatable
                )
            nodes.append(node)
        yield from _binding_faults(problem, replace(plan, nodes=nodes, unschedulable=()))


def launchable_zone_faults(problem, plan):
    """A zone where a pool without limits could launch for a pod is a domain, with or without a node."""
    templates = dict(problem.pending)
    for template in {templates[pod] for pod, _ in plan.placements}:
        rules = template.rules
        # A pod that follows others cannot use a zone that they are not in.
        follows = any(not term.weight for term in rules.affinity)
        if not follows and [each.topology_key for each in rules.spread if each.required] == [labels.ZONE]:
            empty = {
                h.labels[labels.ZONE]: h for h in _launchable(problem, template, lambda pool: not pool.limits)
            }
            more = [
                ExistingNode(f"empty-{z}", h.labels, {"pods": 0}, taints=h.taints) for z, h in empty.items()
            ]
            yield from _binding_faults(problem, replace(plan, unschedulable=()), {template: more})


def _source(problem, node):
    return next(each for each in problem.pools if each.pool.name == node.node_pool)


def _type(problem, node, name):
    return next(each for each in _source(problem, node).instance_types if each.name == name)


def _used(problem, plan, pool, resource):
    capacities = [
        n.capacity or n.allocatable for n in problem.nodes if n.labels.get(labels.NODE_POOL) == pool.name
    ]
    capacities += [
        _type(problem, n, n.instance_type).capacity for n in plan.nodes if n.node_pool == pool.name
    ]
    return sum(1 if resource == "nodes" else each[resource] for each in capacities)


def _values(node, types, key):
    required = (each.values for each in node.requirements if each.key == key)
    return next(required, {each.labels.get(key) for each in types})


def _node_faults(problem, plan):
    for node in plan.nodes:
        pool, own = _source(problem, node).pool, _type(problem, node, node.instance_type)
        listed = [own, *(_type(problem, node, name) for name, _ in node.alternatives)]
        sold = [(o.zone, o.capacity_type, o.price_per_hour) for o in own.offerings if o.available]
        warned = any(f" {node.name} " in each for each in plan.warnings)
        checks = {
            "breaks its pool's requirements": all_match(pool.requirements, node.labels),
            "breaks its own requirements": all_match(node.requirements, node.labels),
            "lacks its pool's labels": pool.labels.items() <= node.labels.items(),
            "has other taints than its pool": node.taints == pool.taints,
            "is not on sale": (node.zone, node.capacity_type, node.price_per_hour) in sold,
            "holds no pod": any(each.node == node.name for each in plan.placements),
            "passes a limit": all(_used(problem, plan, pool, name) <= n for name, n in pool.limits.items()),
            "breaks minValues": warned
            or all(len(_values(node, listed, r.key)) >= r.min_values for r in pool.requirements),
        }
        yield from (f"{node.name} {fault}" for fault, passed in checks.items() if not passed)


def _binding_faults(problem, plan, more_nodes=None):
    templates = dict(problem.pending)
    hosts = existing_hosts(problem)
    hosts += [new_host(problem, n.name, n.labels, n.allocatable, n.taints) for n in plan.nodes]
    by_name = {host.name: host for host in hosts}
    for pod, node in plan.placements:
        more = existing_hosts(replace(problem, nodes=(more_nodes or {}).get(templates[pod], ())))
        if found := refusal(problem, templates[pod], by_name[node], hosts + more):
            yield f"{pod} is refused on {node} by {found}"
        by_name[node].pods.append(templates[pod])
    for each in plan.unschedulable:
        for host in hosts if not templates[each.pod].blocked else ():
            if not refusal(problem, templates[each.pod], host, hosts):
                yield f"{each.pod} is called unschedulable, but could bind to {host.name}"


def _launchable(problem, template, is_open, planned=()):
    """New nodes that would take the pod alone. Pools with minValues, and open custom labels, are left out."""
    bought = Counter((node.instance_type, node.zone, node.capacity_type) for node in planned)
    for source in problem.pools:
        pool = source.pool
        if is_open(pool) and not any(each.min_values for each in pool.requirements):
            for each in source.instance_types:
                for offering in (
                    o for o in each.offerings if o.available and o.zone not in problem.lost_zones
                ):
                    if offering.count == bought[each.name, offering.zone, offering.capacity_type]:
                        continue
                    own = {**pool.labels, **each.labels, **offering.labels, labels.EBS_ZONE: offering.zone}
                    host = new_host(problem, "new", own, each.allocatable, pool.taints)
                    if all_match(pool.requirements, host.labels) and not node_refusal(template, host):
                        yield host


def _missed_launches(problem, plan):
    """Where no rule ties pods to each other, a pod that any pool could serve must be served."""
    bound = [pod for node in problem.nodes for pod in (*node.pods, *node.terminating)]
    everyone = [*(pod.template for pod in (*problem.pending, *problem.daemon_sets)), *bound]
    if replace(problem.options, free_placement=False) != Options() or any(
        each.rules.anti_affinity or each.rules.spread for each in everyone
    ):
        return
    templates = dict(problem.pending)
    for each in plan.unschedulable:
        template = templates[each.pod]
        if not template.blocked and not template.rules.affinity and not template.rules.shared_claims:
            for host in _launchable(problem, template, lambda pool: not pool.limits, plan.nodes):
                yield f"{each.pod} is refused, but a {host.labels[labels.INSTANCE_TYPE]} would do"
                break

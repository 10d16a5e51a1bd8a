"""Running clusters as savings read them, and a check of steps that shares no code with the planner."""

from tenon.model import labels
from tenon.model.documents import Document
from tenon.model.manifests import Manifests
from tenon.scheduler.problem import PoolOffer
from tenon.scheduler.reading.notes import Notes
from tenon.scheduler.reading.objects import Objects
from tenon.scheduler.reading.occupancy import read_occupancy
from tenon.scheduler.savings.terms import NodeTerms, Role, Terms
from tests.support.manifests import class_manifest
from tests.support.oracle_model import existing_hosts, new_host, refusal
from tests.support.oracle_objects import node_object, pod_from
from tests.support.problems import ZONES, catalog, instance_type


def running_node(name, kind="m5.xlarge", zone=ZONES[0], capacity_type="on-demand", pool="default", **more):
    own = {
        labels.ZONE: zone,
        labels.CAPACITY_TYPE: capacity_type,
        labels.HOSTNAME: name,
        labels.NODE_POOL: pool,
    }
    described = instance_type(kind)
    return node_object(name, {**described.labels, **own, **more}, [], described.allocatable.formatted())


def running_pods(workload, *nodes):
    """One of the workload's pods on each of the nodes named."""
    name = workload["metadata"]["name"]
    owner = {"ownerReferences": [{"kind": "ReplicaSet", "name": name, "uid": name, "controller": True}]}
    pods = (pod_from(workload, f"{name}-{number}", nodeName=node) for number, node in enumerate(nodes))
    return [pod | {"metadata": pod["metadata"] | owner} for pod in pods]


def occupancy_of(objects, types=None):
    has_class = any(each["kind"] == "EC2NodeClass" for each in objects)
    documents, notes = list(map(Document, objects if has_class else [*objects, class_manifest()])), Notes()
    manifests = Manifests.from_documents(documents)
    pools = [PoolOffer(*manifests.bind(name), types or catalog()) for name in manifests.pools]
    return read_occupancy(Objects(documents, (), "default", notes), pools, notes)


def price_of(node_labels):
    offerings = instance_type(node_labels[labels.INSTANCE_TYPE]).offerings
    return next(
        own.price_per_hour for own in offerings if own.capacity_type == node_labels[labels.CAPACITY_TYPE]
    )


def terms_of(occupancy, roles=None, **fields):
    """Every node that has a price is a candidate, unless `roles` says otherwise."""
    priced = (
        node
        for node in occupancy.problem.nodes
        if {labels.INSTANCE_TYPE, labels.CAPACITY_TYPE} <= node.labels.keys()
    )
    nodes = {
        node.name: NodeTerms(
            (roles or {}).get(node.name, Role.CANDIDATE),
            node.labels.get(labels.NODE_POOL, ""),
            price_of(node.labels),
        )
        for node in priced
    }
    return Terms(nodes, **fields)


def step_faults(occupancy, steps):
    """Binds each step's pods as it says, with its old nodes cordoned and its new ones there."""
    problem, homes = occupancy.problem, dict(occupancy.homes)
    hosts, templates = {host.name: host for host in existing_hosts(problem)}, dict(problem.pending)
    for pod, home in homes.items():
        hosts[home].pods.append(templates[pod])
    for step in steps:
        if sorted(pod for pod, _ in step.moves) != sorted(pod for pod in homes if homes[pod] in step.remove):
            yield f"the step that removes {step.remove} does not move exactly their pods"
        for pod, _ in step.moves:
            hosts[homes[pod]].pods.remove(templates[pod])
        for name in step.remove:
            hosts[name].cordoned = True
        hosts |= {
            new.name: new_host(problem, new.name, new.labels, new.allocatable, new.taints) for new in step.add
        }
        for pod, name in step.moves:
            if why := refusal(problem, templates[pod], hosts[name], list(hosts.values())):
                yield f"{pod} on {name}: {why}"
            hosts[name].pods.append(templates[pod])
            homes[pod] = name
        for name in step.remove:
            del hosts[name]

"""Short ways to write a cluster, and to get a plan for it that is known to be valid."""

from collections import Counter

from tenon.model import labels
from tenon.scheduler.solve import solve
from tests.support.manifests import pool_manifest, requirement
from tests.support.oracle_plans import alternative_faults, plan_faults
from tests.support.problems import ZONES, problem_of

A, B, C = ZONES
ZONE, HOST = labels.ZONE, labels.HOSTNAME
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
TAINT = {"key": "team", "value": "a", "effect": "NoSchedule"}
IMPORTANT = {
    "apiVersion": "scheduling.k8s.io/v1",
    "kind": "PriorityClass",
    "metadata": {"name": "high"},
    "value": 9,
}


def pool(name="default", *requirements, **fields):
    """On-demand and amd64, unless the requirements speak of these."""
    usual = (requirement(labels.CAPACITY_TYPE, "on-demand"), requirement(labels.ARCH, "amd64"))
    keys = {requirement["key"] for requirement in requirements}
    return pool_manifest(
        name, requirements=[*requirements, *(r for r in usual if r["key"] not in keys)], **fields
    )


def app(
    name="web", replicas=1, cpu="500m", memory="256Mi", *, kind="Deployment", more=None, port=None, **spec
):
    requests = {"cpu": cpu, "memory": memory, **(more or {})}
    container = {"name": "main", "image": "app", "resources": {"requests": requests, "limits": more or {}}}
    if port:
        container["ports"] = [{"containerPort": port, "hostPort": port}]
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container], **spec}}
    fields = {"selector": {"matchLabels": {"app": name}}, "template": template}
    fields |= {"replicas": replicas} if kind == "Deployment" else {}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": fields}


def node(name="old", zone=A, cpu="4", own=None, **spec):
    room = {"cpu": cpu, "memory": "16Gi", "pods": "30"}
    metadata = {"name": name, "labels": {HOST: name, ZONE: zone, **(own or {})}}
    status = {"capacity": room, "allocatable": room}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}


def term(key, selected):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": selected}}}


def spread(key=ZONE, selected="web", **fields):
    rule = term(key, selected) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"} | fields
    return {"topologySpreadConstraints": [rule]}


def near(key, selected, weight=0, kind="podAffinity"):
    preferred = {PREFERRED: [{"weight": weight, "podAffinityTerm": term(key, selected)}]}
    return {"affinity": {kind: preferred if weight else {REQUIRED: [term(key, selected)]}}}


def apart(key, selected, weight=0):
    return near(key, selected, weight, "podAntiAffinity")


def preferring(*weighted):
    terms = [{"weight": weight, "preference": {"matchExpressions": [wanted]}} for weight, wanted in weighted]
    return {"affinity": {"nodeAffinity": {PREFERRED: terms}}}


def planned(*objects, types=None, **fields):
    problem = problem_of(objects, types, **fields)
    plan = solve(problem)
    assert plan_faults(problem, plan) == []
    assert list(alternative_faults(problem, plan)) == []
    return plan


def homes(plan, key=HOST, prefix=""):
    """How many pods are under each value of a label. An existing node shows as its name."""
    values = {node.name: node.labels.get(key) for node in plan.nodes}
    return Counter(
        values.get(name, name) for pod, name in plan.placements if pod.startswith(f"default/{prefix}")
    )

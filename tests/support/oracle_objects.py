"""The Nodes and Pods that a plan stands for. Nothing here comes from the solver or its reader."""

from tests.support.claims import attach_limit
from tests.support.problems import ATTACHABLE


def namespace(obj):
    return obj["metadata"].get("namespace", "default")


def pod_key(pod):
    return f"{namespace(pod)}/{pod['metadata']['name']}"


def pod_from(workload, name, **spec):
    template = workload["spec"]["template"]
    metadata = {"name": name, "namespace": namespace(workload), **template.get("metadata", {})}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"] | spec}


def pending_pods(objects):
    """By `namespace/name`. The Deployments must own none of the pods that are given."""
    pods = [each for each in objects if each["kind"] == "Pod" and not each["spec"].get("nodeName")]
    for each in (each for each in objects if each["kind"] == "Deployment"):
        names = (f"{each['metadata']['name']}-{i}" for i in range(each["spec"].get("replicas", 1)))
        pods += (pod_from(each, name) for name in names)
    return {pod_key(pod): pod for pod in pods}


def node_object(name, labels, taints, allocatable):
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": taints},
        "status": {"capacity": allocatable, "allocatable": allocatable},
    }


def settled_objects(objects):
    """The input once its nodes have started, preempted pods have left, and DaemonSets have reached all."""
    cleared = {obj.get("status", {}).get("nominatedNodeName") for obj in objects} - {None}
    pods = [
        obj for obj in objects if obj["kind"] == "Pod" and obj.get("status", {}).get("phase") != "Succeeded"
    ]
    for obj in objects:
        if obj["kind"] == "Node":
            name, spec = obj["metadata"]["name"], obj.get("spec", {})
            taints = [
                taint for taint in spec.get("taints", []) if taint["key"] != "node.kubernetes.io/not-ready"
            ]
            yield obj | {"spec": spec | {"taints": taints}}
            own = [pod for pod in pods if pod["spec"].get("nodeName") == name]
            yield from _daemon_pods(objects, name, obj["metadata"].get("labels", {}), taints, own)
        elif not (obj["metadata"].get("deletionTimestamp") and obj["spec"].get("nodeName") in cleared):
            yield obj


def planned_objects(objects, plan):
    """Each planned node, its attach limit, and the DaemonSets' pods on it."""
    for node in plan.nodes:
        taints = [{"key": t.key, "value": t.value, "effect": t.effect} for t in node.taints]
        yield node_object(node.name, dict(node.labels), taints, node.allocatable.formatted())
        yield attach_limit(node.name, ATTACHABLE)
        yield from _daemon_pods(objects, node.name, node.labels, taints, [])


def pods_sharing_a_node(objects):
    """The pods that mount a ReadWriteOnce claim with another. kube-scheduler does not keep them together."""
    users = {
        (namespace(obj), obj["metadata"]["name"]): []
        for obj in objects
        if obj["kind"] == "PersistentVolumeClaim" and obj["spec"]["accessModes"] == ["ReadWriteOnce"]
    }
    for pod in (obj for obj in objects if obj["kind"] == "Pod"):
        for volume in pod["spec"].get("volumes", []):
            claim = volume.get("persistentVolumeClaim", {}).get("claimName")
            users.get((namespace(pod), claim), []).append(pod_key(pod))
    return {pod for sharing in users.values() if len(sharing) > 1 for pod in sharing}


def _daemon_pods(objects, node, labels, taints, running):
    for daemon in (obj for obj in objects if obj["kind"] == "DaemonSet"):
        selector = daemon["spec"]["selector"]["matchLabels"].items()
        is_there = any(
            namespace(pod) == namespace(daemon) and selector <= pod["metadata"].get("labels", {}).items()
            for pod in running
        )
        if not is_there and _runs_on(daemon["spec"]["template"]["spec"], labels, taints):
            yield pod_from(daemon, f"{daemon['metadata']['name']}-on-{node}", nodeName=node)


def _runs_on(spec, labels, taints):
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", [{}])
    return (
        spec.get("nodeSelector", {}).items() <= labels.items()
        and all(_tolerates(spec, taint) for taint in taints)
        and any(all(_satisfies(labels, each) for each in term.get("matchExpressions", [])) for term in terms)
    )


def _satisfies(labels, requirement):
    value, wanted = labels.get(requirement["key"]), requirement.get("values", [])
    match requirement["operator"]:
        case "In" | "NotIn" as operator:
            return (value in wanted) == (operator == "In")
        case "Exists" | "DoesNotExist" as operator:
            return (value is not None) == (operator == "Exists")
        case operator:
            sign = 1 if operator == "Gt" else -1
            return bool(value) and value.isdigit() and sign * (int(value) - int(wanted[0])) > 0


def _tolerates(spec, taint):
    return taint["effect"] == "PreferNoSchedule" or any(
        each.get("key", "") in ("", taint["key"])
        and each.get("effect", "") in ("", taint["effect"])
        and (each.get("operator") == "Exists" or each.get("value", "") == taint["value"])
        for each in spec.get("tolerations", [])
    )

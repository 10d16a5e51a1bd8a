"""Builders for NodePools and EC2NodeClasses. Keywords are spelled as in the manifests."""

import json

from tenon.model.documents import parse_documents
from tenon.model.manifests import Manifests

DISCOVERY = [{"tags": {"karpenter.sh/discovery": "sandbox"}}]


def class_manifest(name="default", *, alias="al2023@latest", version="v1", **spec):
    """An EC2NodeClass that resolves in the sandbox. A field given as None is unset."""
    base = {
        "role": "sandbox-node",
        "amiSelectorTerms": [{"alias": alias}],
        "subnetSelectorTerms": DISCOVERY,
        "securityGroupSelectorTerms": DISCOVERY,
    }
    return {
        "apiVersion": f"karpenter.k8s.aws/{version}",
        "kind": "EC2NodeClass",
        "metadata": {"name": name},
        "spec": base | spec,
    }


def pool_manifest(name="default", *, node_class="default", version="v1", labels=None, **fields):
    """`limits`, `weight`, `disruption` and `replicas` go in the pool's spec, the rest in its template."""
    outer = {key: fields.pop(key) for key in ("limits", "weight", "disruption", "replicas") if key in fields}
    reference = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": node_class}
    template = {
        "metadata": {"labels": labels or {}},
        "spec": {"nodeClassRef": reference, "requirements": []} | fields,
    }
    return {
        "apiVersion": f"karpenter.sh/{version}",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": {"template": template} | outer,
    }


def requirement(key, *values, operator="In", **rest):
    return {"key": key, "operator": operator, "values": list(values)} | rest


def as_text(*objects):
    """The objects as one file, or as a request's `manifests`."""
    return "\n---\n".join(json.dumps(each, indent=1) for each in objects)


def make_manifests(*objects):
    return Manifests.from_documents(parse_documents(as_text(*objects), "test.yaml"))


def make_class(name="default", **spec):
    return make_manifests(class_manifest(name, **spec)).classes[name]


def make_pool(name="default", **fields):
    return make_manifests(pool_manifest(name, **fields)).pools[name]


def overlay_manifest(name, *requirements, **spec):
    return {
        "apiVersion": "karpenter.sh/v1alpha1",
        "kind": "NodeOverlay",
        "metadata": {"name": name},
        "spec": {"requirements": list(requirements)} | spec,
    }

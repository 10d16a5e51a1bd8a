"""CustomResourceDefinitions, made from the manifest types.

Each keeps unknown fields. So nothing of a stock object is pruned, and Tenon can name a misspelt field in the
object's status, where the API server would have dropped it.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import WithDefaultSchema

from tenon.model.manifests import node_class, node_overlay, node_pool
from tenon.model.manifests.collection import CLASS_KIND, OVERLAY_KIND, POOL_KIND
from tenon.model.manifests.schema import Schema

_Json = dict[str, Any]

_OPEN = {"x-kubernetes-preserve-unknown-fields": True}
_READY = '.status.conditions[?(@.type=="Ready")]'


class _Kind(NamedTuple):
    group: str
    version: str
    plural: str
    short_names: tuple[str, ...]
    spec: type[Schema]
    # For `kubectl get`, by title.
    columns: Mapping[str, str]


_KINDS = {
    CLASS_KIND: _Kind(
        "karpenter.k8s.aws",
        "v1",
        "ec2nodeclasses",
        ("ec2nc", "ec2ncs"),
        node_class.ClassSpec,
        {"Ready": f"{_READY}.status", "Why": f"{_READY}.message"},
    ),
    POOL_KIND: _Kind(
        "karpenter.sh",
        "v1",
        "nodepools",
        (),
        node_pool.PoolSpec,
        {"NodeClass": ".spec.template.spec.nodeClassRef.name"},
    ),
    OVERLAY_KIND: _Kind("karpenter.sh", "v1alpha1", "nodeoverlays", (), node_overlay.OverlaySpec, {}),
}
DEFINED_KINDS = tuple(_KINDS)

# Karpenter's core counts on the API server for these, and may be started beside this definition.
_POOL_DEFAULTS: dict[tuple[str, ...], object] = {
    ("disruption",): {},
    ("disruption", "consolidationPolicy"): "WhenEmptyOrUnderutilized",
    ("disruption", "consolidateAfter"): "0s",
    ("disruption", "budgets"): [{"nodes": "10%"}],
    ("template", "spec", "expireAfter"): "720h",
}


class _WithoutDefaults(GenerateJsonSchema):
    """The API server would write them into each object."""

    def default_schema(self, schema: WithDefaultSchema) -> _Json:
        return self.generate_inner(schema["schema"])


def definition_of(name: str) -> _Json:
    kind = _KINDS[name]
    whole = kind.spec.model_json_schema(schema_generator=_WithoutDefaults)
    spec = _structural(whole, whole.get("$defs", {}))
    subresources: _Json = {"status": {}}
    if name == POOL_KIND:
        subresources["scale"] = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.nodes"}
        for path, default in _POOL_DEFAULTS.items():
            _at(spec, path)["default"] = default
    columns = [{"name": title, "type": "string", "jsonPath": path} for title, path in kind.columns.items()]
    age = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}
    properties = {"spec": spec, "status": {"type": "object", **_OPEN}}
    names = {"kind": name, "plural": kind.plural, "singular": name.lower(), "categories": ["karpenter"]}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{kind.group}"},
        "spec": {
            "group": kind.group,
            "scope": "Cluster",
            "names": names | ({"shortNames": list(kind.short_names)} if kind.short_names else {}),
            "versions": [
                {
                    "name": kind.version,
                    "served": True,
                    "storage": True,
                    "subresources": subresources,
                    "additionalPrinterColumns": [*columns, age],
                    "schema": {"openAPIV3Schema": {"type": "object", "properties": properties}},
                }
            ],
        },
    }


def _at(schema: _Json, path: tuple[str, ...]) -> _Json:
    for step in path:
        schema = schema["properties"][step]
    return schema


def _structural(schema: _Json, named: Mapping[str, _Json]) -> _Json:
    """JSON Schema as Kubernetes takes it: no references, no unions. The finer checks are left to Tenon."""
    if "$ref" in schema:
        return _structural(named[schema["$ref"].rpartition("/")[2]], named)
    if "anyOf" in schema:
        (only,) = (option for option in schema["anyOf"] if option.get("type") != "null")
        return _structural(only, named)
    match schema.get("type"):
        case None:
            return dict(_OPEN)
        case "array":
            return {"type": "array", "items": _structural(schema["items"], named)}
        case "object" if "properties" in schema:
            fields = {key: _structural(own, named) for key, own in schema["properties"].items()}
            return {"type": "object", "properties": fields, **_OPEN}
        case "object" if schema["additionalProperties"] is True:
            return {"type": "object", **_OPEN}
        case "object":
            return {
                "type": "object",
                "additionalProperties": _structural(schema["additionalProperties"], named),
            }
        case plain:
            return {"type": plain}

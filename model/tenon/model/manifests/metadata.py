"""The envelope around a manifest's spec."""

from typing import Annotated, Any

from tenon.model import labels
from tenon.model.documents import Document
from tenon.model.frozen import FrozenMap
from tenon.model.manifests.schema import Schema, Text, TextMap, did_you_mean, must, validated

_TOP_LEVEL = ("apiVersion", "kind", "metadata", "spec", "status")
# Kubernetes' own book-keeping, as `kubectl get` prints it.
_UNREAD = {
    *("labels", "namespace", "uid", "resourceVersion", "generation", "generateName", "selfLink"),
    *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
    *("finalizers", "managedFields", "ownerReferences"),
}

# A name becomes the value of a node label, so it must be good for both.
Name = Annotated[
    Text,
    must(
        lambda text: labels.is_subdomain(text) and labels.is_value(text),
        "a valid name: up to 63 lower-case letters, digits, '-' and '.'",
    ),
]


class Metadata(Schema):
    name: Name
    annotations: TextMap = FrozenMap()

    @classmethod
    def prepare(cls, given: dict[str, Any]) -> dict[str, Any]:
        return super().prepare({key: value for key, value in given.items() if key not in _UNREAD})


class LongNamedMetadata(Metadata):
    """Of a kind whose name is in no label."""

    name: Annotated[
        Text, must(labels.is_subdomain, "a valid name: up to 253 lower-case letters, digits, '-' and '.'")
    ]


def read_envelope(document: Document, group: str) -> tuple[Metadata, bool]:
    """Return the metadata, and whether the manifest is v1beta1."""
    metadata = read_metadata(document, f"{group}/v1", f"{group}/v1beta1")
    return metadata, document.data["apiVersion"] != f"{group}/v1"


def read_metadata(document: Document, *versions: str, schema: type[Metadata] = Metadata) -> Metadata:
    if document.data.get("apiVersion") not in versions:
        raise document.error(["apiVersion"], f"must be {' or '.join(versions)}")
    for key in map(str, document.data):
        if key not in _TOP_LEVEL:
            raise document.error([key], "unknown field" + did_you_mean(key, _TOP_LEVEL))
    return validated(schema, document, "metadata")

"""Parses a file's content into documents, and unwraps Lists."""

from tenon.model.documents import limits
from tenon.model.documents.document import Document
from tenon.model.documents.from_json import read_json
from tenon.model.documents.from_yaml import read_yaml
from tenon.model.documents.scalars import describe
from tenon.model.documents.source import Source
from tenon.model.documents.text import decode
from tenon.model.errors import InvalidInput

# `helm template` can print these before a chart that it pulls from a registry.
_HELM_NOTICE = {"Pulled", "Digest"}


def parse_documents(content: bytes | str, file: str) -> list[Document]:
    """Every object in the content, in order, with Lists replaced by their items. Each has a kind."""
    if len(content) > limits.MAX_BYTES:
        raise InvalidInput(limits.TOO_LARGE, file=file)
    text = decode(content, file) if isinstance(content, bytes) else content
    if "\ufeff" in text:
        # Files that were joined with `cat` keep a byte-order mark each.
        text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n")
    found: list[Document] = []
    # The YAML reader takes most JSON too, but is many times slower.
    for value, source in read_json(text, file) or read_yaml(text, file):
        _collect(value, file, source, (), found)
    return found


def _collect(
    value: object, file: str, source: Source, within: tuple[str | int, ...], found: list[Document]
) -> None:
    if isinstance(value, list):
        for index, item in enumerate(value):
            _collect(item, file, source, (*within, index), found)
    elif value and isinstance(value, dict):
        document = Document(value, file, source, within)
        kind = document.kind
        if not kind:
            if value.keys() == _HELM_NOTICE:
                return
            raise document.error(["kind"], "every Kubernetes object needs a kind")
        if kind.endswith("List") and ("items" in value or kind == "List"):
            _collect(_items(document), file, source, (*within, "items"), found)
        else:
            found.append(document)
    elif value is not None and value != {}:
        problem = f"expected a Kubernetes object, not {describe(value)}"
        raise InvalidInput(problem, file=file, line=source.line_of(within))


def _items(document: Document) -> list[object]:
    items = document.data.get("items") or []
    if not isinstance(items, list):
        raise document.error(["items"], f"expected a list, not {describe(items)}")
    if document.kind == "List":
        return items
    # The API server leaves the kind out of a PodList's items.
    implied = {"apiVersion": document.data.get("apiVersion"), "kind": document.kind.removesuffix("List")}
    return [implied | item if isinstance(item, dict) else item for item in items]

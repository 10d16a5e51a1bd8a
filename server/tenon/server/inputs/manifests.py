"""Reads and checks the NodePools, EC2NodeClasses and NodeOverlays in files or in a request's text."""

import json
from collections.abc import Iterable
from functools import lru_cache

from tenon.model.documents import Document, parse_documents
from tenon.model.errors import InvalidInput, NodeClassNotReady
from tenon.model.manifests import Manifests
from tenon.model.manifests.collection import CLASS_KIND, KINDS, OVERLAY_KIND, POOL_KIND
from tenon.provider import check_user_data, warnings_for
from tenon.server.inputs.files import File, read_files

# Parsing holds the GIL, and every other call would wait for it.
MOST_INLINE_BYTES = 1 << 20


def read_manifests(files: Iterable[File]) -> Manifests:
    return checked(_documents(files))


def _documents(files: Iterable[File]) -> list[Document]:
    return [document for file in files for document in parse_documents(file.content, file.name)]


def checked(documents: list[Document]) -> Manifests:
    manifests = Manifests.from_documents(documents)
    for document in documents:
        _check(document, manifests)
    return manifests


def _check(document: Document, manifests: Manifests) -> None:
    try:
        if document.kind == CLASS_KIND:
            check_user_data(manifests.classes[document.name])
        elif document.kind == POOL_KIND:
            _check_pool(document.name, manifests)
    except InvalidInput as error:
        raise document.error(error.field.split("."), error.problem) from None
    except NodeClassNotReady:
        pass  # The class may come from elsewhere: the server's files, or a request.


def _check_pool(name: str, manifests: Manifests) -> None:
    """A v1beta1 pool's kubelet settings replace its class's, and are checked in their place."""
    pool, node_class = manifests.bind(name)
    if node_class.kubelet == manifests.classes[pool.node_class].kubelet:
        return
    try:
        check_user_data(node_class)
    except InvalidInput as error:
        key = error.field.partition("spec.kubelet")[2]
        raise InvalidInput(error.problem, field=f"spec.template.spec.kubelet{key}") from None


def as_inline(paths: Iterable[str]) -> str:
    """The files' manifests as a request's text. Checked here, where errors can name a file."""
    documents = _documents(read_files(paths))
    checked(documents)
    kept = [document.data for document in documents if document.kind in KINDS]
    return json.dumps({"kind": "List", "items": kept}, default=str) if kept else ""


def inline_manifests(text: str) -> Manifests:
    if len(text) > MOST_INLINE_BYTES:
        raise InvalidInput(f"larger than the limit of {MOST_INLINE_BYTES >> 20} MiB", field="manifests")
    return _inline(text) if text else Manifests()


@lru_cache(maxsize=16)
def _inline(text: str) -> Manifests:
    return read_manifests([File("manifests", text.encode())])


def warnings_about(manifests: Manifests) -> list[str]:
    bound = [
        manifests.bind(name) for name, pool in manifests.pools.items() if pool.node_class in manifests.classes
    ]
    kinds = (
        (POOL_KIND, manifests.pools.values()),
        (CLASS_KIND, [*manifests.classes.values(), *(node_class for _, node_class in bound)]),
        (OVERLAY_KIND, manifests.overlays.values()),
    )
    unused = (
        f"{kind}/{own.name}: {text}" for kind, objects in kinds for own in objects for text in own.warnings
    )
    return list(dict.fromkeys([*unused, *(warning for pair in bound for warning in warnings_for(*pair))]))

"""A set of NodePools and EC2NodeClasses."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from tenon.model.documents import Document
from tenon.model.errors import InvalidInput, NodeClassNotReady
from tenon.model.frozen import FrozenMap
from tenon.model.manifests.node_class import NodeClass
from tenon.model.manifests.node_pool import NodePool
from tenon.model.manifests.schema import FieldError, did_you_mean

POOL_KIND = "NodePool"
CLASS_KIND = "EC2NodeClass"


@dataclass(frozen=True, slots=True)
class Manifests:
    pools: FrozenMap[str, NodePool] = field(default_factory=FrozenMap)
    classes: FrozenMap[str, NodeClass] = field(default_factory=FrozenMap)

    @classmethod
    def of(cls, *objects: NodePool | NodeClass) -> "Manifests":
        ordered = sorted(objects, key=lambda manifest: manifest.name)
        return cls(
            FrozenMap({manifest.name: manifest for manifest in ordered if isinstance(manifest, NodePool)}),
            FrozenMap({manifest.name: manifest for manifest in ordered if isinstance(manifest, NodeClass)}),
        )

    @classmethod
    def from_documents(cls, documents: Iterable[Document]) -> "Manifests":
        """Read the pools and classes, and skip other kinds."""
        objects = []
        files: dict[tuple[str, str], str] = {}
        for document in documents:
            if parsed := _parse(document):
                key = (document.kind, parsed.name)
                if key in files:
                    raise document.error(["metadata", "name"], f"already defined in {files[key]}")
                files[key] = document.file
                objects.append(parsed)
        return cls.of(*objects)

    def overlaid(self, other: "Manifests") -> "Manifests":
        """These manifests, with `other`'s standing in for those of the same kind and name."""
        if not other.pools and not other.classes:
            return self
        return Manifests.of(
            *{**self.pools, **other.pools}.values(), *{**self.classes, **other.classes}.values()
        )

    def bind(self, pool_name: str) -> tuple[NodePool, NodeClass]:
        """The pool, and its class as that pool launches it."""
        pool = self.pools.get(pool_name)
        if pool is None:
            hint = did_you_mean(pool_name, self.pools) or f"; there are: {_listed(self.pools)}"
            problem = f"no NodePool is named {pool_name[:80]!r}{hint}"
            raise InvalidInput(problem, field="nodePool", reason="UNKNOWN_NODE_POOL")
        node_class = self.classes.get(pool.node_class)
        if node_class is None:
            raise NodeClassNotReady(
                f"{POOL_KIND}/{pool.name}: spec.template.spec.nodeClassRef.name: no {CLASS_KIND} is named "
                f"{pool.node_class!r}{did_you_mean(pool.node_class, self.classes)}",
                details={"nodePool": pool.name, "nodeClass": pool.node_class},
            )
        if pool.kubelet is None:
            return pool, node_class
        try:
            pool.kubelet.check_for(node_class.family)
        except FieldError as error:
            path = ".".join(map(str, ("spec.template.spec", *error.path)))
            raise InvalidInput(str(error), obj=f"{POOL_KIND}/{pool.name}", field=path) from None
        return replace(pool, kubelet=None), node_class.model_copy(update={"kubelet": pool.kubelet})


def _parse(document: Document) -> NodePool | NodeClass | None:
    if document.kind == POOL_KIND:
        return NodePool.from_document(document)
    if document.kind == CLASS_KIND:
        return NodeClass.from_document(document)
    # Other kinds are skipped, and a misspelt one would take its pool or class away without a word.
    if str(document.data.get("apiVersion")).startswith("karpenter."):
        spelling = re.sub(r"\W", "", unicodedata.normalize("NFKC", document.kind[:64])).lower()
        kinds = {kind.lower(): kind for kind in (POOL_KIND, CLASS_KIND)}
        if close := get_close_matches(spelling, kinds, n=1, cutoff=0.8):
            raise document.error(["kind"], f"unknown kind; did you mean {kinds[close[0]]}?")
    return None


def _listed(names: Iterable[str]) -> str:
    shown = sorted(names)
    return ", ".join(shown[:10]) + (", ..." if len(shown) > 10 else "") or "none"

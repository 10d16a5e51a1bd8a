"""A set of NodePools, EC2NodeClasses and NodeOverlays."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import lru_cache

from tenon.model.caching import MOST_MANIFESTS
from tenon.model.documents import Document
from tenon.model.errors import InvalidInput, NodeClassNotReady
from tenon.model.frozen import FrozenMap
from tenon.model.manifests.node_class import NodeClass
from tenon.model.manifests.node_overlay import NodeOverlay
from tenon.model.manifests.node_pool import NodePool
from tenon.model.manifests.schema import FieldError, did_you_mean

POOL_KIND = "NodePool"
CLASS_KIND = "EC2NodeClass"
OVERLAY_KIND = "NodeOverlay"
KINDS = (POOL_KIND, CLASS_KIND, OVERLAY_KIND)


@dataclass(frozen=True, slots=True)
class Manifests:
    pools: FrozenMap[str, NodePool] = field(default_factory=FrozenMap)
    classes: FrozenMap[str, NodeClass] = field(default_factory=FrozenMap)
    overlays: FrozenMap[str, NodeOverlay] = field(default_factory=FrozenMap)

    @classmethod
    def of(cls, *objects: NodePool | NodeClass | NodeOverlay) -> "Manifests":
        ordered = sorted(objects, key=lambda manifest: manifest.name)
        return cls(
            FrozenMap({manifest.name: manifest for manifest in ordered if isinstance(manifest, NodePool)}),
            FrozenMap({manifest.name: manifest for manifest in ordered if isinstance(manifest, NodeClass)}),
            FrozenMap({manifest.name: manifest for manifest in ordered if isinstance(manifest, NodeOverlay)}),
        )

    @classmethod
    def from_documents(cls, documents: Iterable[Document]) -> "Manifests":
        """Read the pools, classes and overlays, and skip other kinds."""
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

    def objects(self) -> tuple[NodePool | NodeClass | NodeOverlay, ...]:
        return (*self.pools.values(), *self.classes.values(), *self.overlays.values())

    def is_static(self, pool_name: str) -> bool:
        return pool_name in self.pools and self.pools[pool_name].is_static

    def overlaid(self, other: "Manifests") -> "Manifests":
        """These manifests, with `other`'s standing in for those of the same kind and name."""
        if not other.pools and not other.classes and not other.overlays:
            return self
        return Manifests.of(
            *{**self.pools, **other.pools}.values(),
            *{**self.classes, **other.classes}.values(),
            *{**self.overlays, **other.overlays}.values(),
        )

    def overlays_for(self, pool_labels: Mapping[str, str]) -> tuple[NodeOverlay, ...]:
        """Those that can hold for nodes with these labels: the heaviest first, and then the last by name."""
        ordered = sorted(self.overlays.values(), key=lambda overlay: (overlay.weight, overlay.name))
        return tuple(filter(None, (overlay.within(pool_labels) for overlay in reversed(ordered))))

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
        if self.overlays and (overlays := self.overlays_for(pool.fixed_labels())):
            node_class = _with_overlays(node_class, overlays)
        if pool.kubelet is None:
            return pool, node_class
        try:
            pool.kubelet.check_for(node_class.family)
        except FieldError as error:
            path = ".".join(map(str, ("spec.template.spec", *error.path)))
            raise InvalidInput(str(error), obj=f"{POOL_KIND}/{pool.name}", field=path) from None
        return replace(pool, kubelet=None), node_class.with_kubelet(pool.kubelet)


@lru_cache(MOST_MANIFESTS)
def _with_overlays(node_class: NodeClass, overlays: tuple[NodeOverlay, ...]) -> NodeClass:
    """Equal arguments give the same object, which the caches that are keyed by class compare quickly."""
    return node_class.model_copy(update={"overlays": overlays})


def _parse(document: Document) -> NodePool | NodeClass | NodeOverlay | None:
    if document.kind == POOL_KIND:
        return NodePool.from_document(document)
    if document.kind == CLASS_KIND:
        return NodeClass.from_document(document)
    if document.kind == OVERLAY_KIND:
        return NodeOverlay.from_document(document)
    # Other kinds are skipped, and a misspelt one would take its pool or class away without a word.
    if str(document.data.get("apiVersion")).startswith("karpenter."):
        spelling = re.sub(r"\W", "", unicodedata.normalize("NFKC", document.kind[:64])).lower()
        kinds = {kind.lower(): kind for kind in KINDS}
        if close := get_close_matches(spelling, kinds, n=1, cutoff=0.8):
            raise document.error(["kind"], f"unknown kind; did you mean {kinds[close[0]]}?")
    return None


def _listed(names: Iterable[str]) -> str:
    shown = sorted(names)
    return ", ".join(shown[:10]) + (", ..." if len(shown) > 10 else "") or "none"

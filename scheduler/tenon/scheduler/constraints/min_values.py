"""A pool's `minValues`: a node's pods must leave it a choice of families, sizes or the like."""

from collections.abc import Container, Iterable, Mapping
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING

from tenon.model import labels
from tenon.model.pools.min_values import with_min_values
from tenon.model.requirements import Requirement
from tenon.scheduler.targets.index import TargetIndex
from tenon.scheduler.targets.masks import Mask, union
from tenon.scheduler.wording import listing

if TYPE_CHECKING:
    from tenon.model.manifests import NodePool


class MinValues:
    def __init__(
        self, pools: "Iterable[NodePool]", offers: TargetIndex, offering_keys: Mapping[str, Container[str]]
    ) -> None:
        self._offers = offers
        self._asked: list[tuple[Mask, Requirement, list[Mask]]] = []
        for pool in pools:
            own = offers.by_value(labels.NODE_POOL).get(pool.name, 0)
            for requirement in with_min_values(pool.requirements, offering_keys[pool.name]):
                if requirement.min_values > 1:
                    values = [mask for mask in offers.by_value(requirement.key).values() if mask & own]
                    self._asked.append((own, requirement, values))
        # For each of those, the fewer values that will do within some of its pool's offers.
        self._relaxed: list[dict[Mask, int]] = [{} for _ in self._asked]
        # Many pods and loads leave the same offers.
        self._allowed = lru_cache(maxsize=512)(self._work_out_allowed)
        self.governed = union(own for own, _, _ in self._asked)

    def relax_for(self, choices: Iterable[Mask]) -> None:
        """Each is all that one pod could use. Where it has too few values, as many as it has will do."""
        for choice in set(choices):
            for index, (own, requirement, values) in enumerate(self._asked):
                if (left := choice & own) and not _has_enough(values, left, requirement.min_values):
                    self._relaxed[index][left] = sum(bool(mask & left) for mask in values)
        self._allowed.cache_clear()

    def waive(self) -> None:
        for index, (own, _, _) in enumerate(self._asked):
            self._relaxed[index][own] = 0
        self._allowed.cache_clear()

    def lowered(self, among: Mask) -> list[Requirement]:
        """Those that `among` does not meet as they are written."""
        return [
            requirement
            for own, requirement, values in self._asked
            if own & among and not _has_enough(values, own & among, requirement.min_values)
        ]

    def allowed(self, among: Mask) -> Mask:
        """`among`, less the pools to which it leaves too few values."""
        return self._allowed(among) if self._asked else among

    def _work_out_allowed(self, among: Mask) -> Mask:
        for (own, requirement, values), relaxed in zip(self._asked, self._relaxed, strict=True):
            if left := among & own:
                fewer = (count for within, count in relaxed.items() if not left & ~within)
                if (least := min(fewer, default=requirement.min_values)) and not _has_enough(
                    values, left, least
                ):
                    among ^= left
        return among

    def widening(self, chosen: Mask, rest: Mask) -> Mask:
        """Those of `rest` that would add a value where `chosen` has too few."""
        for own, requirement, values in self._asked:
            if own & chosen and not _has_enough(values, chosen, requirement.min_values):
                had = union(mask for mask in values if mask & chosen)
                if new := rest & self._offers.having(requirement.key) & ~had:
                    return new
        return 0

    def keys(self, among: Mask) -> list[str]:
        return [requirement.key for own, requirement, _ in self._asked if own & among]

    def explain(self, among: Mask) -> str:
        short = (
            (requirement, values)
            for own, requirement, _ in self._asked
            if own & among
            and len(values := self._offers.values(requirement.key, among & own)) < requirement.min_values
        )
        requirement, values = next(short)
        return (
            f"leaves {len(values)} of {requirement.key} ({listing(values)}) "
            f"where the pool's minValues asks for {requirement.min_values}"
        )


def _has_enough(values: list[Mask], offers: Mask, least: int) -> bool:
    return any(islice((mask for mask in values if mask & offers), least - 1, None))

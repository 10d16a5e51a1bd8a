"""Finds the selectors that match a pod without trying them all."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Generic, NamedTuple, TypeVar

from tenon.model.frozen import Labels
from tenon.model.requirements import Operator, all_match
from tenon.scheduler.problem import PodTerm, Selector

T = TypeVar("T")

# A namespace and one label that a match must have. `None` stands for any.
_Key = tuple[str | None, tuple[str, str] | None]
_NAMESPACE_NAME = "kubernetes.io/metadata.name"


class PodSelector(NamedTuple):
    labels: Selector | None
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None = None

    @classmethod
    def of(cls, term: PodTerm) -> "PodSelector":
        return cls(term.selector, term.namespaces, term.namespace_selector)


class SelectorIndex(Generic[T]):
    def __init__(self, namespaces: Mapping[str, Labels]) -> None:
        self._namespaces = namespaces
        self._buckets: dict[_Key, list[tuple[tuple[PodSelector, ...], T]]] = defaultdict(list)

    def add(self, selectors: tuple[PodSelector, ...], item: T) -> None:
        """File an item for the pods that match all the selectors."""
        first = selectors[0]
        if first.labels is None:
            return
        spaces = dict.fromkeys(first.namespaces) if first.namespace_selector is None else [None]
        options: list[list[_Key]] = [
            [
                (space, (requirement.key, value))
                for space in spaces
                for value in dict.fromkeys(requirement.values)
            ]
            for requirement in first.labels
            if requirement.operator is Operator.IN
        ]
        emptiest = min(options, key=lambda keys: sum(len(self._buckets[key]) for key in keys), default=None)
        for key in emptiest or [(space, None) for space in spaces]:
            self._buckets[key].append((selectors, item))

    def matching(self, namespace: str, labels: Labels) -> list[T]:
        if not self._buckets:
            return []
        return [
            item
            for label in (None, *sorted(labels.items()))
            for space in (namespace, None)
            for selectors, item in self._buckets.get((space, label), ())
            if self.matches(selectors, namespace, labels)
        ]

    def matches(self, selectors: tuple[PodSelector, ...], namespace: str, labels: Labels) -> bool:
        return all(
            selector.labels is not None
            and all_match(selector.labels, labels)
            and self._covers(selector, namespace)
            for selector in selectors
        )

    def _covers(self, selector: PodSelector, namespace: str) -> bool:
        if namespace in selector.namespaces:
            return True
        if selector.namespace_selector is None:
            return False
        known = {**self._namespaces.get(namespace, {}), _NAMESPACE_NAME: namespace}
        return all_match(selector.namespace_selector, known)

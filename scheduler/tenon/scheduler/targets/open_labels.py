"""Chooses values for the custom labels that a pool's requirements leave open."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from itertools import product
from math import prod
from typing import TYPE_CHECKING

from tenon.model.instance_types import offering_keys
from tenon.model.labels import is_custom
from tenon.model.requirements import Requirement, possible_values
from tenon.scheduler.problem import ExistingNode, NodeTerm, PoolOffer, Rules

if TYPE_CHECKING:
    from tenon.model.manifests import NodePool
    from tenon.scheduler.targets.tenants import Tenants

# Past this many combinations, only those that some pod asks for and those one step from the default are kept.
_MOST_COMBINATIONS = 64

Choice = dict[str, str | None]


class LabelUsage:
    """The node labels that the pods' selectors and topology keys use."""

    def __init__(
        self, all_rules: Iterable[Rules], nodes: tuple[ExistingNode, ...], tenants: "Tenants"
    ) -> None:
        self._nodes, self.tenants = nodes, tenants
        self._offering_keys: dict[int, tuple[str, ...]] = {}
        terms: dict[tuple[Requirement, ...], None] = {}
        self.topology_keys: set[str] = set()
        for rules in all_rules:
            terms |= dict.fromkeys(requirement_sets(rules))
            for pod_terms in (rules.affinity, rules.anti_affinity, rules.spread):
                self.topology_keys.update(term.topology_key for term in pod_terms)
        self.terms = list(terms)
        self.keys = self.topology_keys | {requirement.key for term in terms for requirement in term}

    def offering_keys(self, source: PoolOffer) -> tuple[str, ...]:
        """The keys of the labels that come from the pool's offerings."""
        if id(source.instance_types) not in self._offering_keys:
            self._offering_keys[id(source.instance_types)] = offering_keys(source.instance_types)
        return self._offering_keys[id(source.instance_types)]

    def values_on_nodes(self, key: str) -> list[str]:
        return sorted({node.labels[key] for node in self._nodes if key in node.labels})


def requirement_sets(rules: Rules) -> Iterator[tuple[Requirement, ...]]:
    """Each set of requirements that the pod could want one node to meet."""
    selector = tuple(Requirement.one_of(key, value) for key, value in sorted(rules.node_selector.items()))
    further = (*rules.preferred_nodes, *(term for volume in rules.volumes for term in volume.terms))
    for required in rules.node_affinity or (NodeTerm(),):
        for term in (NodeTerm(), *further):
            yield (*selector, *required.labels, *required.fields, *term.labels, *term.fields)


def label_sets(pool: "NodePool", label_usage: LabelUsage, offered: Container[str]) -> list[dict[str, str]]:
    """The sets of custom labels that the pool's nodes could carry and that a pod could tell apart."""
    fixed = {key: value for key, value in pool.labels.items() if is_custom(key, offered)}
    asked = defaultdict(list)
    for requirement in pool.requirements:
        if is_custom(requirement.key, offered) and requirement.key not in fixed:
            asked[requirement.key].append(requirement)
    options = {key: _options(key, requirements, label_usage) for key, requirements in asked.items()}
    choices: Iterable[Choice]
    if prod(map(len, options.values())) <= _MOST_COMBINATIONS:
        choices = (dict(zip(options, values, strict=True)) for values in product(*options.values()))
    else:
        choices = _wanted(options, label_usage)
    distinct = dict.fromkeys(tuple(choice.items()) for choice in choices)
    return [fixed | {key: value for key, value in choice if value is not None} for choice in distinct]


def _options(key: str, asked: list[Requirement], label_usage: LabelUsage) -> list[str | None]:
    own = possible_values(asked)
    if not own or key not in label_usage.keys:
        return own[:1]
    found = list(own) if key in label_usage.topology_keys else own[:1]
    for term in label_usage.terms:
        if on_key := [requirement for requirement in term if requirement.key == key]:
            found += possible_values([*asked, *on_key])
    if key == label_usage.tenants.key:
        sharing = set(label_usage.tenants.values[1:])
        found = [value for value in found if value not in sharing]
    if key in label_usage.topology_keys:
        found += [value for value in label_usage.values_on_nodes(key) if all(r.allows(value) for r in asked)]
    return list(dict.fromkeys(found))


def _wanted(options: dict[str, list[str | None]], label_usage: LabelUsage) -> Iterator[Choice]:
    default = {key: values[0] for key, values in options.items()}
    for term in ((), *label_usage.terms):
        meeting = {
            key: [value for value in values if all(r.allows(value) for r in term if r.key == key)]
            for key, values in options.items()
        }
        if all(meeting.values()):
            first = default | {key: values[0] for key, values in meeting.items()}
            yield first
            for key in (key for key in options if key in label_usage.topology_keys):
                yield from (first | {key: value} for value in meeting[key])

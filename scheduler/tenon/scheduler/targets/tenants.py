"""Many values of one open label, such as a team's name, that share one set of offers.

Each value would otherwise multiply its pool's offers. The shared offers carry the first of the values, and
pass for any of them. A node takes the value of its pods, and pods of two values never share one.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tenon.model.labels import is_custom
from tenon.model.requirements import Operator, possible_values
from tenon.scheduler.problem import PodTemplate, PoolOffer, Rules
from tenon.scheduler.targets.index import LOCAL_KEYS
from tenon.scheduler.targets.open_labels import requirement_sets

# So many of the values, those with the most pods, keep offers of their own.
_MOST_APART = 8


class Tenants(NamedTuple):
    key: str = ""
    # Sorted.
    values: tuple[str, ...] = ()


def value_selected(rules: Rules, key: str) -> str | None:
    """The one value that the pod's node must have, if there is one."""
    if key in rules.node_selector:
        return rules.node_selector[key]
    found = {
        next((r.values[0] for r in term.labels if r.is_pin and r.key == key), None)
        for term in rules.node_affinity
    }
    return found.pop() if len(found) == 1 else None


def find_tenants(
    pending: Sequence[tuple[PodTemplate, list[str]]], others: Iterable[Rules], pools: Sequence[PoolOffer]
) -> Tenants:
    """`others` are the rules of the pods that are not pending."""
    keys = {r.key for source in pools for r in source.pool.requirements if is_custom(r.key)}
    pods: dict[str, Counter[str]] = defaultdict(Counter)
    for template, names in pending if keys else ():
        for key in keys:
            if (value := value_selected(template.rules, key)) is not None:
                pods[key][value] += len(names)
    key = max(sorted(pods), key=lambda key: len(pods[key]), default="")
    if len(pods[key]) <= 2 * _MOST_APART:
        return Tenants()
    named = _named_otherwise(key, {id(pod.rules): pod.rules for pod, _ in pending}.values(), others)
    if named is None:
        return Tenants()
    asked = [[r for r in source.pool.requirements if r.key == key] for source in pools]
    named.update(value for own in asked if own for value in possible_values(own)[:1] if value)
    named.update(source.pool.labels[key] for source in pools if key in source.pool.labels)
    by_pools = defaultdict(list)
    for value, _ in pods[key].most_common()[_MOST_APART:]:
        if value not in named:
            by_pools[tuple(all(r.allows(value) for r in own) for own in asked)].append(value)
    commonest: list[str] = max(by_pools.values(), key=len, default=[])
    return Tenants(key, tuple(sorted(commonest))) if commonest else Tenants()


def _named_otherwise(key: str, pending: Iterable[Rules], others: Iterable[Rules]) -> set[str] | None:
    """The values that some rule tells apart from the rest. None if a rule could tell any two apart."""
    named: set[str] = set()
    for rules, own in (
        *((each, value_selected(each, key)) for each in pending),
        *((each, None) for each in others),
    ):
        topology = {
            term.topology_key
            for terms in (rules.affinity, rules.anti_affinity, rules.spread)
            for term in terms
        }
        if (
            key in topology
            or rules.shared_claims
            or any(term.topology_key in LOCAL_KEYS for term in rules.affinity)
        ):
            return None
        for requirement in (r for term in requirement_sets(rules) for r in term if r.key == key):
            if requirement.operator not in (Operator.IN, Operator.NOT_IN) and requirement.values:
                return None
            if not (requirement.is_pin and requirement.values[0] == own):
                named.update(requirement.values)
    return named

"""Which types and offerings meet a pool's and a caller's requirements."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from tenon.model import labels
from tenon.model.errors import InvalidInput
from tenon.model.instance_types import InstanceType, offering_label_sets
from tenon.model.manifests import NodePool
from tenon.model.requirements import Requirement, all_match, possible_values

_OWNER_KEYS = frozenset({labels.NODE_POOL, labels.NODE_CLASS})


def combined(pool: NodePool | None, given: Iterable[Requirement]) -> tuple[Requirement, ...]:
    """The pool's requirements and the caller's, under their current keys."""
    current = (
        requirement.with_current_key() for requirement in (*(pool.requirements if pool else ()), *given)
    )
    return tuple(
        replace(requirement, key=labels.ZONE) if requirement.key == labels.EBS_ZONE else requirement
        for requirement in current
    )


def tenancies_allowed(requirements: Iterable[Requirement]) -> tuple[str, ...]:
    asked = [requirement for requirement in requirements if requirement.key == labels.TENANCY]
    allowed = (name for name in (labels.SHARED, labels.DEDICATED) if all(r.allows(name) for r in asked))
    return tuple(allowed) or (labels.SHARED,)


def tenancy_for(requirements: Iterable[Requirement]) -> str:
    """A launch is dedicated only if shared hardware is ruled out."""
    return tenancies_allowed(requirements)[0]


def _is_hardware(key: str) -> bool:
    return key in labels.WELL_KNOWN and key not in _OWNER_KEYS


def pool_labels(pool: NodePool | None, requirements: Sequence[Requirement]) -> dict[str, str]:
    """The labels that do not come from the hardware, with a value chosen where the pool leaves it open."""
    chosen: dict[str, str] = {}
    open_keys = {requirement.key for requirement in pool.requirements} if pool else set()
    if pool:
        chosen = {k: v for k, v in pool.labels.items() if not _is_hardware(labels.ALIASES.get(k, k))}
        # A core's claim need not be of any pool.
        chosen |= {labels.NODE_CLASS: pool.node_class} | ({labels.NODE_POOL: pool.name} if pool.name else {})
    by_key = defaultdict(list)
    for requirement in requirements:
        if not _is_hardware(requirement.key):
            by_key[requirement.key].append(requirement)
    for key, asked in by_key.items():
        values = possible_values(asked) if key in open_keys and key not in chosen else [chosen.get(key)]
        if not values or not all(requirement.allows(values[0]) for requirement in asked):
            meant = key not in open_keys and labels.suggestion(key, [*labels.WELL_KNOWN, *chosen, *open_keys])
            hint = f"; did you mean {meant}?" if meant and key not in chosen else ""
            raise InvalidInput(
                f"no node can meet {' and '.join(map(str, asked))}{hint}",
                obj=f"NodePool/{pool.name}" if pool else "",
                field="requirements",
                reason="UNSATISFIABLE",
            )
        if values[0] is not None:
            chosen[key] = values[0]
    return chosen


def about_types(requirements: Iterable[Requirement], offering_keys: Container[str]) -> list[Requirement]:
    """The requirements that a type's own labels decide."""
    return [
        requirement
        for requirement in requirements
        if _is_hardware(requirement.key) and requirement.key not in offering_keys
    ]


def narrowed(types: Sequence[InstanceType], requirements: Sequence[Requirement]) -> list[InstanceType]:
    """The types that meet the requirements on hardware, each with only the offerings that do."""
    label_sets = offering_label_sets(types) if requirements else []
    keys = {key for label_set in label_sets for key in label_set}
    on_offering = [requirement for requirement in requirements if requirement.key in keys]
    on_type = about_types(requirements, keys)
    kept = [instance_type for instance_type in types if all_match(on_type, instance_type.labels)]
    if not on_offering:
        return kept
    allowed = {id(label_set) for label_set in label_sets if all_match(on_offering, label_set)}
    return [
        instance_type.with_offerings(offerings)
        for instance_type in kept
        if (offerings := tuple([o for o in instance_type.offerings if id(o.labels) in allowed]))
    ]

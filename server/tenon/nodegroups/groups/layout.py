"""From the NodePools to a bounded number of groups. What is wrong with one pool costs no other its groups."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tenon.model import labels
from tenon.model.errors import InvalidInput, TenonError
from tenon.model.frozen import Labels
from tenon.model.instance_types import InstanceType, offering_keys
from tenon.model.manifests import Manifests, NodeClass, NodePool
from tenon.model.pools.candidates import capable
from tenon.model.pools.min_values import unmet_min_values
from tenon.model.quantity import Resources
from tenon.model.requirements import Operator
from tenon.nodegroups.groups.group import Group, Origin
from tenon.nodegroups.groups.ladders import LADDERS, SIZES_ANNOTATION, Ladder, annotated_ladders, climb
from tenon.nodegroups.groups.shapes import Shape
from tenon.provider import Cloud, View

# A pool with no more shapes than this in any architecture needs no ladder.
_FEW_SHAPES = 16

# The types of each shape, by their offerings' labels.
_Offers = Mapping[Labels, Mapping[Shape, Sequence[InstanceType]]]


class _Choices(NamedTuple):
    # The groups that a pool could have: the richest set first, then each thinner one.
    sets: list[list[Group]]
    allows_devices: bool


@dataclass(frozen=True)
class Layout:
    groups: dict[str, Group] = field(default_factory=dict)
    # Why a pool has no groups, by its name.
    problems: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


class Planner:
    """Asks AWS only about a class that is new or faulty, and works only on the pools that have changed."""

    def __init__(self, cloud: Cloud, most_groups: int, patches_nodes: bool) -> None:
        self._cloud, self._most, self._patches_nodes = cloud, most_groups, patches_nodes
        self._known: dict[tuple[NodePool, NodeClass, View], _Choices | str] = {}

    def layout(self, manifests: Manifests) -> Layout:
        known, choices, problems = {}, {}, {}
        for name in manifests.pools:
            try:
                pool, node_class = manifests.bind(name)
                key = (pool, node_class, self._cloud.view(node_class, pool.requirements))
                outcome = known[key] = self._known.get(key) or self._outcome(*key)
            except TenonError as error:
                outcome = str(error)
            if isinstance(outcome, str):
                problems[name] = f"NodePool/{name}: " + outcome.removeprefix(f"NodePool/{name}: ")
            else:
                choices[name] = outcome
        self._known = known
        problems |= _refuse_excess(choices, self._most)
        chosen = _thinned(choices, self._most)
        warnings = (text for name in chosen for text in _warnings(name, chosen[name], choices[name]))
        return Layout(
            {group.id: group for groups in chosen.values() for group in groups}, problems, (*warnings,)
        )

    def _outcome(self, pool: NodePool, node_class: NodeClass, view: View) -> _Choices | str:
        try:
            return self._choices(pool, node_class, view)
        except TenonError as error:
            return str(error)

    def _choices(self, pool: NodePool, node_class: NodeClass, view: View) -> _Choices:
        origin = Origin(pool, node_class, self._patches_nodes, offering_keys(view.types))
        offers = self._offers(origin, view)
        shapes = {shape for by_shape in offers.values() for shape in by_shape}
        accelerated = all(shape.model for shape in shapes)

        def groups(ladder: Ladder | None) -> list[Group]:
            found = [
                Group(origin, offering_labels, shape, _cheapest_first(types[shape], offering_labels))
                for offering_labels, types in offers.items()
                for shape in (climb(types, ladder, accelerated) if ladder else types)
            ]
            # Reading the id also finds a pool whose labels contradict each other.
            return sorted(found, key=lambda group: (group.capacity_type, group.shape, group.id))

        ladders = annotated_ladders(pool) or [*([None] if _is_narrow(origin, shapes) else []), *LADDERS]
        return _Choices([groups(ladder) for ladder in ladders], any(shape.model for shape in shapes))

    def _offers(self, origin: Origin, view: View) -> _Offers:
        hardware = self._cloud.catalog.region.hardware
        raid0 = origin.node_class.raid0 and not origin.node_class.family.is_windows
        found: dict[tuple[Labels, Shape], list[InstanceType]] = defaultdict(list)
        for instance_type in capable(view.types, origin.requirements, Resources()):
            if instance_type.name in hardware:
                shape = Shape.of(hardware[instance_type.name], raid0)
                for offering in instance_type.offerings:
                    found[offering.labels, shape].append(instance_type)
        varied = [requirement for requirement in origin.requirements if requirement.min_values > 1]
        offers: dict[Labels, dict[Shape, Sequence[InstanceType]]] = defaultdict(dict)
        for (offering_labels, shape), types in found.items():
            if not (varied and unmet_min_values(_cheapest_first(types, offering_labels), varied)):
                offers[offering_labels][shape] = types
        if not offers:
            problem = (
                "a node group has one shape, zone and capacity type, and none has values enough for minValues"
            )
            raise InvalidInput(problem, field="requirements")
        return offers


def _is_narrow(origin: Origin, shapes: set[Shape]) -> bool:
    lists_types = any(
        r.key == labels.INSTANCE_TYPE and r.operator is Operator.IN for r in origin.requirements
    )
    return lists_types or max(Counter(shape.arch for shape in shapes).values()) <= _FEW_SHAPES


def _cheapest_first(types: Sequence[InstanceType], offering_labels: Labels) -> tuple[InstanceType, ...]:
    here = (
        replace(instance_type, offerings=(offering,))
        for instance_type in types
        for offering in instance_type.offerings
        if offering.labels == offering_labels
    )
    return tuple(
        sorted(
            here, key=lambda instance_type: (instance_type.offerings[0].price_per_hour, instance_type.name)
        )
    )


def _refuse_excess(choices: dict[str, _Choices], most: int) -> dict[str, str]:
    """Takes the largest pools out of `choices`, until the rest fit when they are at their thinnest."""
    least = {name: len(choice.sets[-1]) for name, choice in choices.items()}
    total, problems = sum(least.values()), {}
    for name in sorted(least, key=lambda name: (least[name], name), reverse=True):
        if total > most:
            total -= least[name]
            del choices[name]
            problems[name] = (
                f"NodePool/{name}: its {least[name]} node groups would make {total + least[name]} in all, "
                f"more than --max-node-groups, {most}; narrow it, or list sizes in {SIZES_ANNOTATION}"
            )
    return problems


def _thinned(choices: Mapping[str, _Choices], most: int) -> dict[str, list[Group]]:
    """Drops the richest set of the largest pool, until the pools' first sets fit."""
    sets = {name: list(choice.sets) for name, choice in choices.items()}
    while sum(len(remaining[0]) for remaining in sets.values()) > most:
        del max(
            (remaining for remaining in sets.values() if remaining[1:]),
            key=lambda remaining: len(remaining[0]),
        )[0]
    return {name: remaining[0] for name, remaining in sets.items()}


def _warnings(name: str, groups: list[Group], choices: _Choices) -> Iterator[str]:
    if len(groups) < (richest := len(choices.sets[0])):
        yield (
            f"NodePool/{name} has {len(groups)} node groups instead of {richest}, in fewer sizes, "
            "to stay within --max-node-groups"
        )
    if choices.allows_devices and not any(group.shape.model for group in groups):
        yield f"NodePool/{name}: its GPU and accelerator types are in no node group; give them their own pool"

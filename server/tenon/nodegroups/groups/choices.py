"""The sets of groups that one NodePool could have."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tenon.model import labels
from tenon.model.errors import InvalidInput, TenonError
from tenon.model.frozen import Labels
from tenon.model.instance_types import InstanceType
from tenon.model.manifests import NodeClass, NodePool
from tenon.model.pools.candidates import capable
from tenon.model.pools.min_values import unmet_min_values
from tenon.model.quantity import Resources
from tenon.model.requirements import Operator
from tenon.nodegroups.groups.group import NVIDIA_GPU, Group, Origin
from tenon.nodegroups.groups.ladders import LADDERS, Ladder, annotated_ladders, climb, spare_shapes
from tenon.nodegroups.groups.shapes import Shape
from tenon.provider import View

# A pool with no more shapes than this in any architecture needs no ladder.
_FEW_SHAPES = 16

# The names of the types of each shape, by their offerings' labels.
_Offers = Mapping[Labels, Mapping[Shape, Sequence[str]]]


class GroupOutline(NamedTuple):
    """The part of a group that neither a shortage nor a Node's report changes."""

    offering_labels: Labels
    shape: Shape
    type_names: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Choices:
    """Most sets are never chosen, so a group is made of its outline only when it is asked for."""

    origin: Origin
    view: View
    # Of the types that meet the pool's requirements, whether or not they suit its class.
    type_names: frozenset[str]
    # The richest set first, then each thinner one.
    sets: Sequence[Sequence[GroupOutline]] = ()
    # More outlines, for the room that all pools' sets leave. Each step has one shape, wherever it is offered.
    spare: Sequence[Sequence[GroupOutline]] = ()
    # Where each type may have a group to itself, by its name.
    alone: Mapping[str, Sequence[tuple[Labels, Shape]]] = field(default_factory=dict)
    # Why there are no sets.
    problem: str = ""
    _groups: dict[GroupOutline, Group] = field(default_factory=dict)

    @classmethod
    def of(cls, origin: Origin, view: View) -> "Choices":
        types = view.meeting(origin.requirements)
        names = frozenset(instance_type.name for instance_type in types)
        try:
            offers = _offers(origin, view, types)
            shapes = {shape for by_shape in offers.values() for shape in by_shape}
            ladders = annotated_ladders(origin.pool)
            _ = origin.digest  # Finds a pool whose labels contradict each other.
        except TenonError as error:
            return cls(origin, view, names, problem=str(error))
        has_own_sizes = bool(ladders)
        ladders = ladders or [*([None] if _is_narrow(origin, shapes) else []), *LADDERS]
        accelerated = all(shape.model for shape in shapes)
        sets = [_outlines(offers, ladder, accelerated) for ladder in ladders]
        spare = [] if accelerated or has_own_sizes else _spare(offers, view, sets[0])
        return cls(origin, view, names, sets, spare, _alone(origin, offers))

    def groups(self, outlines: Iterable[GroupOutline]) -> list[Group]:
        found = map(self._group, outlines)
        return sorted(found, key=lambda group: (group.capacity_type, group.shape, group.id))

    def pinned(self, type_name: str, *, dedicated: bool = False, efa: bool = False) -> list[Group]:
        return self.groups(
            GroupOutline(
                offered, shape._replace(pinned=type_name, dedicated=dedicated, efa=efa), (type_name,)
            )
            for offered, shape in self.alone.get(type_name, ())
        )

    def _group(self, outline: GroupOutline) -> Group:
        if outline not in self._groups:
            offered, shape, names = outline
            types = _cheapest_first(self.view, names, offered)
            self._groups[outline] = Group(self.origin, offered, shape, types)
        return self._groups[outline]

    def under(self, pool: NodePool, node_class: NodeClass, view: View) -> "Choices | None":
        """These choices, with the view's amounts and stock. None if the outlines may differ."""
        if (pool, node_class) != (self.origin.pool, self.origin.node_class):
            return None
        if view is self.view:
            return self
        if (change := view.change_since(self.view)) is None:
            return None
        resized = change.resized & self.type_names
        if any(view.named(name).unsuitable != self.view.named(name).unsuitable for name in resized):
            return None
        changed = resized | change.restocked
        groups = {outline: _refreshed(group, view, changed) for outline, group in self._groups.items()}
        return replace(self, view=view, _groups=groups)


def _refreshed(group: Group, view: View, changed: Collection[str]) -> Group:
    names = [instance_type.name for instance_type in group.types]
    if not any(name in changed for name in names):
        return group
    types = _cheapest_first(view, names, group.offering_labels)
    return group if types == group.types else replace(group, types=types)


def _outlines(offers: _Offers, ladder: Ladder | None, accelerated: bool) -> list[GroupOutline]:
    return [
        GroupOutline(offering_labels, shape, tuple(names[shape]))
        for offering_labels, names in offers.items()
        for shape in (
            climb(frozenset(names), ladder, accelerated) if ladder and _is_sold(offering_labels) else names
        )
    ]


def _is_sold(offering_labels: Labels) -> bool:
    """A reservation is paid for already, so it gets its group whatever its size."""
    return offering_labels[labels.CAPACITY_TYPE] != labels.RESERVED


def _spare(offers: _Offers, view: View, richest: Iterable[GroupOutline]) -> list[list[GroupOutline]]:
    had = set(richest)
    steps, turns = defaultdict(list), dict[Shape, int]()
    for offering_labels, names in offers.items():
        nvidia = frozenset(shape for shape in names if view.named(names[shape][0]).capacity[NVIDIA_GPU])
        for shape, turn in spare_shapes(frozenset(names), nvidia).items():
            if (outline := GroupOutline(offering_labels, shape, tuple(names[shape]))) not in had:
                steps[shape].append(outline)
                turns[shape] = min(turn, turns.get(shape, turn))
    return [steps[shape] for shape in sorted(steps, key=lambda shape: (turns[shape], not shape.model, shape))]


def _alone(origin: Origin, offers: _Offers) -> dict[str, list[tuple[Labels, Shape]]]:
    if any(requirement.min_values > 1 for requirement in origin.requirements):
        return {}
    found = defaultdict(list)
    for offering_labels, by_shape in offers.items():
        for shape, names in by_shape.items():
            for name in names:
                found[name].append((offering_labels, shape))
    return found


def _capable(origin: Origin, view: View, types: Sequence[InstanceType]) -> list[InstanceType]:
    try:
        return capable(types, origin.requirements, Resources())
    except InvalidInput:
        # It takes the whole catalog to say which requirement is at fault.
        return capable(view.types, origin.requirements, Resources())


def _offers(origin: Origin, view: View, types: Sequence[InstanceType]) -> _Offers:
    raid0 = origin.node_class.raid0 and not origin.node_class.family.is_windows
    found: dict[Labels, dict[Shape, list[str]]] = defaultdict(lambda: defaultdict(list))
    for instance_type in _capable(origin, view, types):
        shape = Shape.of(view.hardware[instance_type.name], raid0).with_overlaid(
            instance_type.overlaid_capacity
        )
        for offering in instance_type.offerings:
            found[offering.labels][shape].append(instance_type.name)
    varied = [requirement for requirement in origin.requirements if requirement.min_values > 1]
    if not varied:
        return found
    offers: dict[Labels, dict[Shape, Sequence[str]]] = defaultdict(dict)
    for offering_labels, by_shape in found.items():
        for shape, names in by_shape.items():
            if not unmet_min_values(_cheapest_first(view, names, offering_labels), varied):
                offers[offering_labels][shape] = names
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


def _cheapest_first(view: View, names: Iterable[str], offering_labels: Labels) -> tuple[InstanceType, ...]:
    here = (
        instance_type.with_offerings((offering,))
        for instance_type in map(view.named, names)
        for offering in instance_type.offerings
        if offering.labels == offering_labels
    )
    return tuple(
        sorted(
            here, key=lambda instance_type: (instance_type.offerings[0].price_per_hour, instance_type.name)
        )
    )

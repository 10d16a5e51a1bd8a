"""Which of a wide pool's shapes become groups.

A ladder is a fixed list of sizes, and each size takes the plainest shape that holds it. Neither prices nor
the number of types has a say, so the choice stays put as the catalog grows.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from tenon.model.errors import InvalidInput
from tenon.model.manifests import NodePool
from tenon.nodegroups.groups.shapes import Shape

SIZES_ANNOTATION = "tenon.sh/node-group-sizes"

_SIZE = re.compile(r"\s*([0-9]{1,4})x([0-9]{1,6})\s*")
# The pod limit that most types have, by the most vCPUs that have it.
_USUAL_PODS = ((1, 8), (2, 29), (8, 58), (48, 234))


class Size(NamedTuple):
    vcpus: int
    gib: int
    devices: int = 0


class Ladder(NamedTuple):
    sizes: tuple[Size, ...]
    # Climbed again by the shapes with nested virtualization, those with enclaves, and the largest arrays.
    special: tuple[Size, ...]
    # Climbed by each model, in a pool of accelerated types alone.
    accelerated: tuple[Size, ...]


def _sizes(vcpus: Iterable[int], gib_per_vcpu: Collection[int]) -> tuple[Size, ...]:
    return tuple(Size(count, count * gib) for count in vcpus for gib in gib_per_vcpu)


_TOP = Size(192, 1536)
_FEW = (*_sizes((2, 8, 32), [4]), _TOP)
_ONE, _EIGHT = Size(1, 1, 1), Size(1, 1, 8)

# Richest first. Each holds all of the next, so a pool that is thinned gains no new group.
LADDERS = (
    Ladder(
        (*_sizes((2, 4, 8, 16, 32), (2, 4, 8)), Size(64, 256), _TOP),
        _FEW,
        (_ONE, Size(16, 64, 1), Size(1, 1, 4), _EIGHT),
    ),
    Ladder((*_sizes((2, 8, 32), (2, 4, 8)), _TOP), _FEW, (_ONE, Size(1, 1, 4), _EIGHT)),
    Ladder(_FEW, (Size(8, 32), _TOP), (_ONE, _EIGHT)),
)

# For the room that the ladders leave, most useful first. A large node loses the least to the kubelet, to
# DaemonSets and to the gaps between pods.
_SPARE_SIZES = (*_sizes((96, 48), (4, 2, 8)), *_sizes((192, 128), (4, 2)), *_sizes([64], (2, 8)))


def annotated_ladders(pool: NodePool) -> list[Ladder | None]:
    """The pool's own choice, if it has made one. None stands for every shape."""
    text = pool.object_annotations.get(SIZES_ANNOTATION)
    if text is None:
        return []
    if text == "all":
        return [None]
    matches = [_SIZE.fullmatch(size) for size in text.split(",")]
    if not all(matches):
        problem = "must be `all`, or sizes in vCPUs and GiB such as 4x16,16x64"
        raise InvalidInput(
            problem, obj=f"NodePool/{pool.name}", field=f"metadata.annotations.{SIZES_ANNOTATION}"
        )
    sizes = tuple(Size(int(match[1]), int(match[2])) for match in matches if match)
    return [Ladder(sizes, sizes, sizes)]


# Zones, capacity types and pools often have the same shapes.
@lru_cache(maxsize=256)
def climb(shapes: frozenset[Shape], ladder: Ladder, accelerated: bool) -> frozenset[Shape]:
    """Takes either the accelerated shapes or the others."""
    chosen: set[Shape] = set()
    for line in _lines(shapes, accelerated):
        if accelerated:
            chosen |= _best_for(ladder.accelerated, line, _plainness)
            continue
        chosen |= _best_for(ladder.sizes, line, _plainness)
        chosen |= _best_for(ladder.special, [shape for shape in line if shape.nested], _plainness)
        chosen |= _best_for(ladder.special, [shape for shape in line if shape.enclaves], _plainness)
        chosen |= _best_for(ladder.special, [shape for shape in line if shape.array_gb], _roominess)
    return frozenset(chosen)


@lru_cache(maxsize=256)
def spare_shapes(shapes: frozenset[Shape], nvidia: frozenset[Shape]) -> dict[Shape, int]:
    """A wide pool's accelerated shapes and further sizes, each with its turn. NVIDIA's are most asked for."""
    lines = _lines((shape for shape in shapes if shape.devices), True)
    by_size = [
        sorted(
            (shape for line in lines for shape in _best_for([size], line, _plainness)),
            key=lambda shape: (shape not in nvidia, shape.arch, _bulk(shape), shape),
        )
        for size in LADDERS[0].accelerated
    ]
    in_order = dict.fromkeys(shape for found in by_size for shape in found)
    turns = {shape: turn for turn, shape in enumerate(in_order)}
    for turn, size in enumerate(_SPARE_SIZES):
        for line in _lines(shapes, False):
            [shape] = _best_for([size], line, _plainness)
            turns.setdefault(shape, turn)
    return turns


def _lines(shapes: Iterable[Shape], accelerated: bool) -> list[list[Shape]]:
    lines = defaultdict(list)
    for shape in shapes:
        if bool(shape.model) == accelerated:
            lines[shape.arch, shape.model, shape.overlaid].append(shape)
    return list(lines.values())


def _best_for(sizes: Iterable[Size], shapes: Collection[Shape], rank: Callable[[Shape], Any]) -> set[Shape]:
    """A size that no shape holds takes the largest."""
    if not shapes:
        return set()
    ranked = sorted(shapes, key=rank)
    largest = max(ranked, key=_bulk)
    return {next((shape for shape in ranked if _holds(shape, size)), largest) for size in sizes}


def _holds(shape: Shape, size: Size) -> bool:
    return shape.vcpus >= size.vcpus and shape.memory_mib >= size.gib * 1024 and shape.devices >= size.devices


def _bulk(shape: Shape) -> tuple[int, float]:
    # A vCPU costs about as much as 8 GiB.
    return shape.devices, shape.vcpus + shape.memory_mib / 8192


def _plainness(shape: Shape) -> tuple[Any, ...]:
    """The smallest first, and then the most usual, which has the most types and so the most spot pools."""
    usual_pods = next((pods for most, pods in _USUAL_PODS if shape.vcpus <= most), 737)
    usually_has_enclaves = shape.vcpus >= (2 if shape.arch == "arm64" else 4)
    return (
        shape.metal,
        _bulk(shape),
        not shape.array_gb,
        shape.burstable,
        shape.flex,
        abs(shape.pods - usual_pods),
        shape.enclaves != usually_has_enclaves,
        shape.nested,
        shape,
    )


def _roominess(shape: Shape) -> tuple[Any, ...]:
    return shape.metal, shape.vcpus, -shape.array_gb, _plainness(shape)

"""AWS's normalisation factors, by which a regional reservation covers other sizes of its family."""

import re
from functools import lru_cache

_NAMED = {"nano": 0.25, "micro": 0.5, "small": 1, "medium": 2, "large": 4, "xlarge": 8}
_MULTIPLE = re.compile(r"([1-9][0-9]*)xlarge|metal-([1-9][0-9]*)xl")
# A size of plain `metal` counts as the virtual size that it equals.
_METAL = {
    32: "a1",
    96: "m5zn x2iezn z1d",
    128: "c6g c6gd i3 m6g m6gd r6g r6gd x2gd",
    144: "c5n",
    192: "c5 c5d i3en m5 m5d m5dn m5n r5 r5b r5d r5dn r5n",
    256: "c6i c6id m6i m6id r6i r6id",
}
_METAL_BY_FAMILY = {family: factor for factor, families in _METAL.items() for family in families.split()}
# AWS gives these no size flexibility.
_INFLEXIBLE = re.compile(r"g4ad|g4dn|g5g?|g6[ef]?|gr6f?|hpc7a|p5|inf[12]|u7i-[68]tb")


def family_of(instance_type: str) -> str:
    return instance_type.partition(".")[0]


@lru_cache(maxsize=4096)
def normalised(instance_type: str) -> tuple[str, float]:
    """The family and the type's factor in it. A type that only its own reservations cover is its own unit."""
    family, _, size = instance_type.partition(".")
    if multiple := _MULTIPLE.fullmatch(size):
        factor: float | None = _NAMED["xlarge"] * int(multiple[1] or multiple[2])
    else:
        factor = _METAL_BY_FAMILY.get(family) if size == "metal" else _NAMED.get(size)
    return (family, factor) if factor and not _INFLEXIBLE.fullmatch(family) else (instance_type, 1)

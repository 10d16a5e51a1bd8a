"""Kubernetes quantities as exact integers: three 0.1-CPU pods must fit 0.3 CPU."""

import re
from collections.abc import Mapping
from functools import lru_cache

from tenon.model.errors import InvalidInput
from tenon.model.frozen import FrozenMap

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
STORAGE = "ephemeral-storage"
EFA = "vpc.amazonaws.com/efa"
HUGEPAGES_PREFIX = "hugepages-"

KI, MI, GI, TI = 1 << 10, 1 << 20, 1 << 30, 1 << 40

_BINARY = {unit: 1024**power for power, unit in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), 1)}
_EXPONENTS = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SYNTAX = re.compile(
    r"([+-]?)([0-9]{0,64})(?:\.([0-9]{0,64}))?(?:([KMGTPE]i)|[eE]([+-]?[0-9]{1,3})|([numkMGTPE]?))"
)
_LARGEST = (2**63 - 1) * 1000


def parse_milli(value: object) -> int:
    """Return thousandths of the quantity, rounded up as the API server does. Negatives are refused."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InvalidInput(f"expected a quantity such as 500m or 2Gi, not {type(value).__name__}")
    if isinstance(value, int) and abs(value) > _LARGEST:
        raise InvalidInput("the quantity is too large")
    return _parse(value if isinstance(value, str) else repr(value))


@lru_cache(maxsize=1 << 16)
def _parse(text: str) -> int:
    match = _SYNTAX.fullmatch(text.strip())
    if not match or not (match[2] or match[3]):
        raise InvalidInput(f"{text[:40]!r} is not a quantity; write it like 500m, 2, 1.5Gi or 1e3")
    sign, whole, fraction, binary, exponent, unit = match.groups("")
    digits = int(whole + fraction) * _BINARY.get(binary, 1)
    power = (int(exponent) if exponent else _EXPONENTS[unit]) + 3 - len(fraction)
    milli: int = digits * 10**power if power >= 0 else -(-digits // 10**-power)
    if sign == "-" and milli:
        raise InvalidInput(f"{text!r} is negative")
    if milli > _LARGEST:
        raise InvalidInput(f"{text!r} is too large")
    return milli


def from_milli(resource: str, milli: int) -> int:
    """Convert to the unit that kube-scheduler counts in: millicores, or whole units rounded up."""
    return milli if resource == CPU else -(-milli // 1000)


def parse_amount(resource: str, value: object) -> int:
    return from_milli(resource, parse_milli(value))


def is_bytes(resource: str) -> bool:
    return resource in (MEMORY, STORAGE) or resource.startswith(HUGEPAGES_PREFIX)


def format_amount(resource: str, amount: int) -> str:
    """Spell the amount exactly, in the shortest usual form."""
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and is_bytes(resource):
        units = {"Ti": TI, "Gi": GI, "G": 10**9, "Mi": MI, "M": 10**6, "Ki": KI}
        for unit, size in units.items():
            if amount % size == 0:
                return f"{amount // size}{unit}"
    return str(amount)


class Resources(FrozenMap[str, int]):
    """Amounts by resource name: millicores for cpu, bytes or counts for the rest. Absent means zero."""

    __slots__ = ()

    @classmethod
    def parse(cls, raw: Mapping[str, object], field: str = "") -> "Resources":
        amounts = {}
        for name, value in raw.items():
            try:
                amounts[name] = parse_amount(name, value)
            except InvalidInput as error:
                raise InvalidInput(error.problem, field=f"{field}.{name}" if field else name) from None
        return cls(amounts)

    def __missing__(self, resource: str) -> int:
        return 0

    def __add__(self, other: Mapping[str, int]) -> "Resources":
        return Resources({name: self[name] + other.get(name, 0) for name in {**self, **other}})

    def __sub__(self, other: Mapping[str, int]) -> "Resources":
        """Subtract from the resources that are here, stopping at zero."""
        return Resources({name: max(0, amount - other.get(name, 0)) for name, amount in self.items()})

    def holds(self, requests: Mapping[str, int]) -> bool:
        return all(amount <= self[name] for name, amount in requests.items())

    def without_zeros(self) -> "Resources":
        return Resources({name: amount for name, amount in self.items() if amount})

    def formatted(self) -> dict[str, str]:
        return {name: format_amount(name, amount) for name, amount in sorted(self.items())}

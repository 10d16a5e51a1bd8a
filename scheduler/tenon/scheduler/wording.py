"""Small pieces of the solver's sentences."""

import re
from collections.abc import Iterable

from tenon.model.quantity import GI, MI, format_amount, is_bytes
from tenon.scheduler.problem import Selector

_SHOWN = 6


def listing(values: Iterable[str]) -> str:
    ordered = sorted(
        set(values), key=lambda value: re.sub(r"[0-9]+", lambda n: n[0].zfill(20), value) + value
    )
    rest = len(ordered) - _SHOWN
    return ", ".join(ordered[:_SHOWN]) + (f" and {rest} more" if rest > 0 else "")


def selected_pods(selector: Selector | None) -> str:
    if selector is None:
        return "no pod (it has no labelSelector)"
    return "pods with " + " and ".join(map(str, selector)) if selector else "any pod"


def rounded_down(resource: str, amount: int) -> str:
    """An amount that is on offer, short enough to read and never more than the truth."""
    if is_bytes(resource) and amount >= MI:
        amount -= amount % (GI if amount >= 32 * GI else MI)
    return format_amount(resource, amount)

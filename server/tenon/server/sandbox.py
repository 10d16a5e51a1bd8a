"""The embedded AWS, as the server and the CLI use it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tenon.model.clock import Clock
from tenon.provider import Hardware, estimate_price

if TYPE_CHECKING:
    from tenon.sandbox.aws import Sandbox


def open_sandbox(prices: Mapping[str, float] | None, clock: Clock) -> "Sandbox":
    from tenon.sandbox.aws import Sandbox

    return Sandbox(prices, _estimate, clock=clock)


def _estimate(record: Mapping[str, Any]) -> float:
    """So that its fleets choose by the prices that Tenon shows."""
    hardware = Hardware.from_api(record)
    return estimate_price(hardware) if hardware else float("inf")

"""The embedded AWS, as the server and the CLI use it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tenon.model.clock import Clock
from tenon.provider import Hardware, estimate_price
from tenon.sandbox.geography import HOME, Geography

if TYPE_CHECKING:
    from tenon.sandbox.aws import Sandbox
    from tenon.sandbox.nodes.api import NodeApi


def open_sandbox(
    prices: Mapping[str, float] | None,
    clock: Clock,
    geography: Geography = HOME,
    *,
    lists_spot_prices: bool = True,
) -> "Sandbox":
    from tenon.sandbox.aws import Sandbox

    return Sandbox(prices, _estimate, clock=clock, geography=geography, lists_spot_prices=lists_spot_prices)


def connect_nodes(kubeconfig: str) -> "NodeApi":
    """Raises InvalidInput unless the kubeconfig's cluster is on loopback."""
    # Imported late: the Kubernetes library takes a second.
    from tenon.server.sandbox_nodes import KubeNodeApi

    return KubeNodeApi(kubeconfig)


def _estimate(record: Mapping[str, Any]) -> float:
    """Tenon's own estimate, so that the sandbox's fleets choose by the prices that Tenon shows."""
    hardware = Hardware.from_api(record)
    return estimate_price(hardware) if hardware else float("inf")

"""Simulations."""

from dataclasses import dataclass

from tenon.server.options.base import option


@dataclass(frozen=True)
class SimulationOptions:
    PANEL = "Simulations"

    max_concurrent_simulations: int = option(
        2, "Each takes a process of its own. Calls beyond this are refused.", min=1, max=64, metavar="N"
    )
    simulation_memory_mib: int = option(
        0,
        "For all simulations together. Default: what the container's limit leaves beside the server.",
        min=0,
        metavar="MIB",
    )
    warm_worker: bool = option(True, "Start a simulation process before the first call needs one.")

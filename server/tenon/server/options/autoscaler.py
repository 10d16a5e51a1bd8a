"""Cluster Autoscaler."""

from dataclasses import dataclass

from tenon.server.options.base import option


@dataclass(frozen=True)
class AutoscalerOptions:
    PANEL = "Cluster Autoscaler"

    max_node_groups: int = option(
        300,
        "The most node groups. Wide pools get fewer sizes to stay within it.",
        min=1,
        max=5000,
        metavar="N",
    )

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


@dataclass(frozen=True)
class ExpanderOptions:
    PANEL = AutoscalerOptions.PANEL

    expander_listen: str = option(
        "", "Serve Cluster Autoscaler's gRPC expander on this loopback address.", metavar="HOST:PORT"
    )
    expander_cert: str = option(
        "",
        "Where to keep the expander's certificate. It is made unless a valid one is there.",
        metavar="PATH",
    )
    expander_key: str = option(
        "", "Where to keep its key. Default: the certificate's path and `.key`.", metavar="PATH"
    )

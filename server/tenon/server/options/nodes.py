"""Instances that never become a Node."""

from dataclasses import dataclass

from tenon.server.options.base import option


@dataclass(frozen=True)
class NodeOptions:
    PANEL = "Nodes"

    registration_timeout: float = option(
        900.0, "How long an instance may go without a Node.", min=60, metavar="SECONDS"
    )
    terminate_unregistered: bool | None = option(
        None, "Terminate the instances that never became a Node. Default: on, with Kubernetes access."
    )

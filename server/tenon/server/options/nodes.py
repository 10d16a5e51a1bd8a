"""Instances that never become a Node."""

from dataclasses import dataclass

from tenon.server.options.base import option


@dataclass(frozen=True)
class NodeOptions:
    PANEL = "Nodes"

    registration_timeout: float = option(
        900.0, "How long an instance may go without a Node before it is reported.", min=60, metavar="SECONDS"
    )
    terminate_unregistered: bool = option(
        False, "Terminate the instances that never became a Node. Needs Kubernetes access."
    )

"""What the embedded AWS does beyond answering calls."""

from dataclasses import dataclass

from tenon.server.options.base import option


@dataclass(frozen=True)
class SandboxOptions:
    PANEL = "Sandbox"

    sandbox_register_nodes: bool = option(
        False, "Make a Ready Node for each instance, in the --kubeconfig cluster, which must be on loopback."
    )

"""Karpenter's core."""

from dataclasses import dataclass

from tenon.server.options.base import option


@dataclass(frozen=True)
class KarpenterOptions:
    PANEL = "Karpenter"

    karpenter: bool = option(
        False,
        "Serve Karpenter's core: watch manifests, pass interruptions to NodeClaims, and end their orphans.",
    )

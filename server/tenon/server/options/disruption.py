"""Taking nodes away as their NodePool says."""

from dataclasses import dataclass
from typing import Literal

from tenon.server.options.base import option


@dataclass(frozen=True)
class DisruptionOptions:
    PANEL = "Disruption"

    disruption: Literal["act", "report", "off"] = option(
        "off",
        "Replace and remove node groups' drifted, expired, empty, dear and unhealthy nodes, "
        "or only report which would go.",
    )
    min_saving_percent: float = option(
        5.0, "The least that a step must save, as a share of what its old nodes cost.", min=0, max=100
    )

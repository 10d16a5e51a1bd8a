"""Interruptions."""

from dataclasses import dataclass
from typing import Literal

from tenon.server.options.base import option


@dataclass(frozen=True)
class InterruptionOptions:
    PANEL = "Interruptions"

    interruption_queue: str = option(
        "", "The SQS queue to poll. With --sandbox, the sandbox's own.", metavar="NAME_OR_URL"
    )
    status_checks: bool = option(True, "Poll EC2 for failed status checks and scheduled events.")
    max_failing_percent: float = option(
        20.0,
        "Hold failed status checks back while more of the instances than this fail them.",
        min=0,
        max=100,
        metavar="PERCENT",
    )
    handle_interruptions: bool = option(False, "Cordon, drain and replace interrupted nodes.")
    on_rebalance: Literal["ignore", "cordon", "replace"] = option(
        "replace", "What a rebalance recommendation leads to, unless its NodePool says."
    )
    replace_interrupted: bool = option(
        False, "Launch a replacement while draining for a spot warning or a state change."
    )
    scheduled_change_lead_seconds: int = option(
        7200, "How long before a scheduled change its node is replaced.", min=0, metavar="SECONDS"
    )
    replacement_timeout_seconds: int = option(
        600, "How long a replacement has to become Ready.", min=1, metavar="SECONDS"
    )

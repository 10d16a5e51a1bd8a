"""Metrics, logs and leader election."""

from dataclasses import dataclass
from typing import Literal

from tenon.server.options.base import option


@dataclass(frozen=True)
class OperatingOptions:
    PANEL = "Operating"

    metrics_listen: str = option("", "Serve /metrics, /healthz and /readyz here.", metavar="HOST:PORT")
    log_level: Literal["debug", "info", "warning", "error"] = option("info", "The least that is logged.")
    log_format: Literal["json", "text"] = option("json", "One JSON object a line, or lines for people.")
    lease: str = option(
        "", "Act only while holding this Kubernetes Lease, and stand by otherwise.", metavar="NAMESPACE/NAME"
    )
    lease_seconds: int = option(
        15, "How long a silent leader keeps the Lease.", min=2, max=600, metavar="SECONDS"
    )
    pod_name: str = option(
        "", "This pod, in the Lease's namespace. It is labelled while it leads.", metavar="NAME"
    )

"""Metrics of what Tenon asks of AWS, and of what comes of it."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from prometheus_client import Counter, Gauge, Histogram

from tenon.model.errors import TenonError
from tenon.model.instances import Claim, Launch
from tenon.model.manifests import Manifests
from tenon.provider.aws.errors import THROTTLED
from tenon.provider.cloud import Cloud

CALLS = Counter("tenon_aws_calls", "Requests to AWS, retries included", ["action", "code"])
THROTTLES = Counter("tenon_aws_throttles", "Requests that AWS throttled", ["action"])
SECONDS = Histogram(
    "tenon_aws_call_seconds",
    "How long requests to AWS took",
    ["action"],
    buckets=(0.025, 0.1, 0.25, 1, 2.5, 10, 30),
)
LAUNCHES = Counter("tenon_launches", "Claims that have been answered", ["node_pool", "outcome"])
UNAVAILABLE = Gauge(
    "tenon_unavailable_offerings", "Offerings that are being avoided after a shortage", ["capacity_type"]
)
INSTANCES = Gauge("tenon_instances", "This cluster's instances that are not shutting down")

_SENT_AT = "tenon_sent_at"


def export_metrics(cloud: Cloud, manifests: Callable[[], Manifests]) -> None:
    events, shortages = cloud.clients.session.events, cloud.catalog.unavailable
    events.register("request-created", _note_start)
    events.register("response-received", _count_call)

    def count_launch(claim: Claim, result: Launch | TenonError) -> None:
        # Callers choose the name, and must not be able to make series without end.
        pool = claim.node_pool if claim.node_pool in manifests().pools else ""
        LAUNCHES.labels(pool, _outcome(result)).inc()

    def report_shortages(capacity_type: str) -> None:
        UNAVAILABLE.labels(capacity_type).set_function(
            lambda: sum(pool.capacity_type == capacity_type for pool in shortages.current().pools)
        )

    cloud.launch_listeners.append(count_launch)
    report_shortages("spot")
    report_shortages("on-demand")
    INSTANCES.set_function(lambda: len(cloud.inventory.live()))


def _outcome(result: Launch | TenonError) -> str:
    if isinstance(result, Launch):
        return "partial" if result.shortfall else "launched"
    # The kind's reason, of which there are few, rather than this error's own.
    return type(result).reason.lower()


def _note_start(request: Any, **_: object) -> None:
    request.context[_SENT_AT] = time.monotonic()


def _count_call(
    event_name: str, parsed_response: Mapping[str, Any] | None, context: Mapping[str, Any], **_: object
) -> None:
    action = ":".join(event_name.split(".")[1:])
    code = "NoAnswer" if parsed_response is None else parsed_response.get("Error", {}).get("Code", "OK")
    CALLS.labels(action, code or "Unknown").inc()
    THROTTLES.labels(action).inc(code in THROTTLED)
    SECONDS.labels(action).observe(time.monotonic() - context[_SENT_AT])

"""Scheduling settings that the core cannot follow."""

from collections.abc import Iterator

from tenon.provider import Finding, warn
from tenon.server.options.serve import ServeOptions


def default_spread(options: ServeOptions) -> Iterator[Finding]:
    if options.karpenter.karpenter and (keys := options.scheduling.policy.required_spread_keys):
        yield warn(
            f"Karpenter 1.14's core does not know of the default spread over {', '.join(sorted(keys))}, "
            "so it may launch nodes that kube-scheduler will not use",
            "state the constraint in the pods, or make it ScheduleAnyway",
        )

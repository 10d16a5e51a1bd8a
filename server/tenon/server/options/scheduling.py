"""Karpenter's settings for scheduling."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from tenon.server.options.base import option

if TYPE_CHECKING:
    from tenon.model.scheduling import SchedulingPolicy
    from tenon.v1 import scheduler_pb2 as pb


@dataclass(frozen=True)
class SchedulingOptions:
    """One that is unset is left to the server that is asked, if any is."""

    PANEL = "Scheduling"

    min_values_policy: Literal["Strict", "BestEffort"] | None = option(
        None, "BestEffort lowers a minValues that cannot be met. Default: Strict."
    )
    preference_policy: Literal["Respect", "Ignore"] | None = option(
        None, "Ignore plans without preferred affinities and ScheduleAnyway spreads. Default: Respect."
    )
    scheduler_config: str = option(
        "", "kube-scheduler's podTopologySpread.defaultConstraints, as YAML or JSON text.", metavar="TEXT"
    )

    @cached_property
    def policy(self) -> "SchedulingPolicy":
        from tenon.model.scheduling import SchedulingPolicy

        own = self.message()
        return SchedulingPolicy.parse(own.min_values_policy, own.preference_policy, own.scheduler_config)

    def message(self) -> "pb.SchedulingSettings":
        from tenon.v1 import scheduler_pb2 as pb

        return pb.SchedulingSettings(
            min_values_policy=self.min_values_policy or "",
            preference_policy=self.preference_policy or "",
            # An argument need not be UTF-8, and protobuf's strings must.
            scheduler_config=self.scheduler_config.encode(errors="replace").decode(),
        )

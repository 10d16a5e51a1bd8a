"""What AWS says it will do to an instance, and what a pool wants done about it."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from tenon.model.instances import Instance

ON_REBALANCE = "tenon.sh/on-rebalance"
REPLACE_INTERRUPTED = "tenon.sh/replace-interrupted"
# The NodePool annotations that choose a pool's handling, with the values that each takes.
POOL_CHOICES = {ON_REBALANCE: ("ignore", "cordon", "replace"), REPLACE_INTERRUPTED: ("true", "false")}


class InterruptionKind(StrEnum):
    SPOT_INTERRUPTION = "spot-interruption"
    REBALANCE_RECOMMENDATION = "rebalance-recommendation"
    SCHEDULED_CHANGE = "scheduled-change"
    STATE_CHANGE = "state-change"
    STATUS_CHECK_FAILED = "status-check-failed"
    RESERVATION_ENDING = "reservation-ending"

    @property
    def is_urgent(self) -> bool:
        """The instance is going, and there is no time to replace it first."""
        return self not in (InterruptionKind.REBALANCE_RECOMMENDATION, InterruptionKind.SCHEDULED_CHANGE)

    @property
    def warns_of_pool(self) -> bool:
        of_spot = (InterruptionKind.SPOT_INTERRUPTION, InterruptionKind.REBALANCE_RECOMMENDATION)
        return self in (*of_spot, InterruptionKind.RESERVATION_ENDING)


@dataclass(frozen=True, slots=True)
class Notice:
    """What one event says of one instance, which may be anyone's."""

    instance_id: str
    kind: InterruptionKind
    # The kind, and whatever tells two of that kind on one instance apart. Duplicates share it.
    key: str
    raised_at: datetime
    deadline: datetime | None = None
    # AWS's own word for it: the new state, the event's code, or the checks that fail.
    detail: str = ""
    # A scheduled change that is over or called off.
    closed: bool = False
    # Why nobody should act on it for now, as a clause. Only a polled source gives one.
    held_because: str = ""

    @property
    def id(self) -> str:
        return f"{self.instance_id}:{self.key}"


@dataclass(frozen=True, slots=True)
class Interruption:
    notice: Notice
    instance: Instance

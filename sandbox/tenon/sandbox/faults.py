"""The ways in which the sandbox can be told to misbehave.

Actions are named as IAM names them. They, instance types, zones and capacity types take shell wildcards.
"""

import math
import random
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal, TypeVar, get_args

from tenon.sandbox import seed
from tenon.sandbox.ec2 import hardware

CallFaultKind = Literal["throttle", "outage", "denied", "error", "lost-reply", "hang"]
_CODE = re.compile(r"[\w.]+", re.ASCII)


def _check_code(code: str) -> None:
    if not _CODE.fullmatch(code):
        raise ValueError(f"code must be an AWS error code, such as InternalError, not {code!r}")


def _check_action(action: str) -> None:
    # An action that no call can have is a slip, and would leave a test proving nothing.
    service, colon, _ = action.partition(":")
    known = any(fnmatchcase(name, service) for name in seed.SERVICES)
    if not (known if colon else "*" in action):
        services = ", ".join(seed.SERVICES)
        raise ValueError(f"action must be like ec2:CreateFleet, in one of {services}, not {action!r}")


def _check_share(share: float) -> None:
    if not 0 < share <= 1:
        raise ValueError(f"share must be above 0 and at most 1, not {share}")


@dataclass(frozen=True, slots=True)
class CallFault:
    """A fault that affects a share of the matching calls, and ends after `count` of them."""

    kind: CallFaultKind
    action: str = "*"
    share: float = 1.0
    count: int | None = None
    code: str = ""  # Of kind "error" alone.
    message: str = ""  # Of kinds "error" and "denied" alone.

    def __post_init__(self) -> None:
        _check_share(self.share)
        _check_action(self.action)
        if self.kind == "error":
            _check_code(self.code)
        elif self.code:
            raise ValueError(f"code must be left out of a fault of kind {self.kind}")
        if self.message and self.kind not in ("error", "denied"):
            raise ValueError(f"message must be left out of a fault of kind {self.kind}")
        if self.count is not None and self.count < 1:
            raise ValueError(f"count must be at least 1, not {self.count}")


@dataclass(frozen=True, slots=True)
class CapacityFault:
    """The matching pools share `remaining` more launches, and then fail with `code`."""

    instance_type: str = "*"
    zone: str = "*"
    capacity_type: str = "*"
    remaining: int = 0
    code: str = "InsufficientInstanceCapacity"
    message: str = ""
    kind: Literal["no-capacity"] = "no-capacity"

    def __post_init__(self) -> None:
        _check_code(self.code)
        if not any(fnmatchcase(name, self.instance_type) for name in hardware.instance_types()):
            raise ValueError(f"instance type must match one that exists, not {self.instance_type!r}")
        if self.remaining < 0:
            raise ValueError(f"remaining must not be negative, not {self.remaining}")
        if not any(fnmatchcase(name, self.zone) for name in seed.ZONE_IDS):
            raise ValueError(f"zone must be one of {seed.REGION}, such as {seed.ZONES[0]}, not {self.zone!r}")
        if not any(fnmatchcase(name, self.capacity_type) for name in ("spot", "on-demand")):
            raise ValueError(f"capacity type must be spot or on-demand, not {self.capacity_type!r}")

    def covers(self, instance_type: str, zone: str, capacity_type: str) -> bool:
        return (
            fnmatchcase(instance_type, self.instance_type)
            and fnmatchcase(zone, self.zone)
            and fnmatchcase(capacity_type, self.capacity_type)
        )


@dataclass(frozen=True, slots=True)
class ScarceSpot:
    """The matching spot pools still launch, but lower their zone's placement score."""

    instance_type: str = "*"
    zone: str = "*"
    kind: Literal["scarce-spot"] = "scarce-spot"

    def __post_init__(self) -> None:
        CapacityFault(self.instance_type, self.zone)  # It refuses patterns that match nothing.


@dataclass(frozen=True, slots=True)
class Lag:
    """New instances, launch templates and instance profiles stay unseen for this long."""

    seconds: float
    kind: Literal["lag"] = "lag"

    def __post_init__(self) -> None:
        if not 0 <= self.seconds < math.inf:
            raise ValueError(f"seconds must be 0 or more, not {self.seconds}")


@dataclass(frozen=True, slots=True)
class RateLimit:
    """Each matching action gets a token bucket of its own. What is left out is as EC2 has it."""

    action: str = "ec2:*"
    burst: int | None = None
    per_second: float | None = None
    kind: Literal["rate-limit"] = "rate-limit"

    def __post_init__(self) -> None:
        _check_action(self.action)
        if self.burst is not None and self.burst < 1:
            raise ValueError(f"burst must be at least 1, not {self.burst}")
        if self.per_second is not None and not 0 < self.per_second < math.inf:
            raise ValueError(f"per second must be above 0, not {self.per_second}")


@dataclass(frozen=True, slots=True)
class SlowFleets:
    """A new fleet launches but its caller times out, and for this long a repeat finds it in progress."""

    seconds: float
    kind: Literal["slow-fleets"] = "slow-fleets"

    def __post_init__(self) -> None:
        if not 0 < self.seconds < math.inf:
            raise ValueError(f"seconds must be above 0, not {self.seconds}")


@dataclass(frozen=True, slots=True)
class Duplicates:
    """This share of the messages sent to a queue arrives twice."""

    share: float = 1.0
    kind: Literal["duplicates"] = "duplicates"

    def __post_init__(self) -> None:
        _check_share(self.share)


@dataclass(frozen=True, slots=True)
class NodeFault:
    """Instances launched while this is in force never become working Nodes."""

    kind: Literal["never-registers", "never-ready"]


@dataclass(frozen=True, slots=True)
class LaunchFault:
    """Fleets return their instances, which EC2 then terminates with `code` as their StateReason."""

    code: str = "Client.InvalidKMSKey.InvalidState"
    kind: Literal["dies-at-launch"] = "dies-at-launch"

    def __post_init__(self) -> None:
        _check_code(self.code)


Fault = (
    CallFault
    | CapacityFault
    | ScarceSpot
    | Lag
    | RateLimit
    | SlowFleets
    | Duplicates
    | NodeFault
    | LaunchFault
)
KINDS: Mapping[str, type[Fault]] = {
    kind: fault_class
    for fault_class in get_args(Fault)
    for kind in get_args(fault_class.__annotations__["kind"])
}
_Setting = TypeVar("_Setting", Lag, SlowFleets, Duplicates, NodeFault, LaunchFault)


class FaultControls(ABC):
    """The same controls for a sandbox in this process and for one in another."""

    @abstractmethod
    def inject(self, fault: Fault) -> None: ...

    @abstractmethod
    def active(self) -> tuple[Fault, ...]: ...

    @abstractmethod
    def clear(self, kind: str | None = None) -> None: ...

    def no_capacity(
        self,
        instance_type: str = "*",
        zone: str = "*",
        capacity_type: str = "*",
        *,
        remaining: int = 0,
        code: str = "InsufficientInstanceCapacity",
        message: str = "",
    ) -> None:
        self.inject(CapacityFault(instance_type, zone, capacity_type, remaining, code, message))

    def throttle(self, action: str = "*", *, share: float = 1.0, count: int | None = None) -> None:
        self.inject(CallFault("throttle", action, share, count))

    def lose_replies(self, action: str = "*", *, share: float = 1.0, count: int | None = None) -> None:
        """Matching calls take effect, but get no response."""
        self.inject(CallFault("lost-reply", action, share, count))

    def hang(self, action: str = "*", *, share: float = 1.0, count: int | None = None) -> None:
        """Calls block until hangs are cleared or the sandbox closes, even once `count` is spent."""
        self.inject(CallFault("hang", action, share, count))

    def fail(
        self, action: str, code: str, *, share: float = 1.0, count: int | None = None, message: str = ""
    ) -> None:
        self.inject(CallFault("error", action, share, count, code, message))

    def outage(self, service: str) -> None:
        self.inject(CallFault("outage", f"{service}:*"))

    def deny(self, action: str, message: str = "") -> None:
        self.inject(CallFault("denied", action, message=message))

    def lag_reads(self, seconds: float) -> None:
        self.inject(Lag(seconds))

    def limit_rate(
        self, action: str = "ec2:*", *, burst: int | None = None, per_second: float | None = None
    ) -> None:
        self.inject(RateLimit(action, burst, per_second))

    def slow_fleets(self, seconds: float) -> None:
        self.inject(SlowFleets(seconds))

    def duplicate_messages(self, share: float = 1.0) -> None:
        self.inject(Duplicates(share))

    def never_register(self) -> None:
        self.inject(NodeFault("never-registers"))

    def never_ready(self) -> None:
        self.inject(NodeFault("never-ready"))

    def die_at_launch(self, code: str = "") -> None:
        self.inject(LaunchFault(code) if code else LaunchFault())


class Faults(FaultControls):
    """The faults in force, which the services consult on every call."""

    def __init__(self, seed: int = 0) -> None:
        self._lock = threading.RLock()
        self._hangs_cleared = threading.Event()
        self._closed = False
        self._random = random.Random(seed)
        self._faults: tuple[Fault, ...] = ()

    def inject(self, fault: Fault) -> None:
        adds_up = isinstance(fault, CallFault | CapacityFault | ScarceSpot | RateLimit)
        with self._lock:
            self._faults = (*(old for old in self._faults if adds_up or type(old) is not type(fault)), fault)

    def active(self) -> tuple[Fault, ...]:
        return self._faults

    def clear(self, kind: str | None = None) -> None:
        with self._lock:
            self._faults = tuple(fault for fault in self._faults if kind not in (None, fault.kind))
            if kind in (None, "hang"):
                self._hangs_cleared.set()
                self._hangs_cleared = threading.Event()

    def close(self) -> None:
        """Releases the calls that hang, and lets no more hang."""
        with self._lock:
            self._closed = True
            self._hangs_cleared.set()

    def wait_if_hung(self, action: str) -> None:
        with self._lock:
            if self._closed or not self._strike(action, "hang"):
                return
            cleared = self._hangs_cleared
        cleared.wait()

    def refusal(self, action: str) -> CallFault | None:
        """The fault, if any, that stops this call before it takes effect."""
        return self._strike(action, "throttle", "outage", "error")

    def denial(self, action: str) -> CallFault | None:
        return self._strike(action, "denied")

    def loses_reply(self, action: str) -> bool:
        return self._strike(action, "lost-reply") is not None

    def duplicates_message(self) -> bool:
        duplicates = self._setting(Duplicates)
        return duplicates is not None and self._random.random() < duplicates.share

    def lag(self) -> float:
        lag = self._setting(Lag)
        return lag.seconds if lag else 0.0

    def rate_limit_of(self, action: str) -> RateLimit | None:
        """The latest that matches."""
        limits = (fault for fault in reversed(self._faults) if isinstance(fault, RateLimit))
        return next((limit for limit in limits if fnmatchcase(action, limit.action)), None)

    def fleet_seconds(self) -> float:
        slow = self._setting(SlowFleets)
        return slow.seconds if slow else 0.0

    def node_fault(self) -> NodeFault | None:
        return self._setting(NodeFault)

    def launch_fault(self) -> LaunchFault | None:
        return self._setting(LaunchFault)

    def capacity_left(self, instance_type: str, zone: str, capacity_type: str) -> float:
        limits = self._limits(instance_type, zone, capacity_type)
        return min((limit.remaining for limit in limits), default=math.inf)

    def is_scarce(self, instance_type: str, zone: str) -> bool:
        scarce = (fault for fault in self._faults if isinstance(fault, ScarceSpot))
        return any(
            fnmatchcase(instance_type, own.instance_type) and fnmatchcase(zone, own.zone) for own in scarce
        )

    def take_capacity(self, instance_type: str, zone: str, capacity_type: str) -> CapacityFault | None:
        """Uses up one launch in the pool, or returns the fault that refuses it."""
        with self._lock:
            limits = self._limits(instance_type, zone, capacity_type)
            if spent := next((limit for limit in limits if not limit.remaining), None):
                return spent
            for limit in limits:
                self._swap(limit, replace(limit, remaining=limit.remaining - 1))
            return None

    def _limits(self, *pool: str) -> list[CapacityFault]:
        return [fault for fault in self._faults if isinstance(fault, CapacityFault) and fault.covers(*pool)]

    def _setting(self, kind: type[_Setting]) -> _Setting | None:
        return next((fault for fault in self._faults if isinstance(fault, kind)), None)

    def _strike(self, action: str, *kinds: CallFaultKind) -> CallFault | None:
        with self._lock:
            for fault in self._faults:
                if (
                    isinstance(fault, CallFault)
                    and fault.kind in kinds
                    and fnmatchcase(action, fault.action)
                    and self._random.random() < fault.share
                ):
                    if fault.count is not None:
                        self._swap(fault, replace(fault, count=fault.count - 1) if fault.count > 1 else None)
                    return fault
            return None

    def _swap(self, old: Fault, new: Fault | None) -> None:
        swapped = (new if fault is old else fault for fault in self._faults)
        self._faults = tuple(fault for fault in swapped if fault)

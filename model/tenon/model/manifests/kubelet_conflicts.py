"""The values, and the combinations of them, with which a kubelet refuses to start.

Only what every Kubernetes version refuses is here, so that no class that works is turned away.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

# The kubelet's own, for the settings that bear on another.
KUBELET_DEFAULTS: Mapping[str, Any] = {
    "imageGCHighThresholdPercent": 85,
    "imageGCLowThresholdPercent": 80,
    "imageMinimumGCAge": "2m",
    "cgroupsPerQOS": True,
    "enforceNodeAllocatable": ["pods"],
    "enableSystemLogHandler": True,
}
_DURATIONS = """
    containerLogMonitorInterval cpuCFSQuotaPeriod cpuManagerReconcilePeriod evictionPressureTransitionPeriod
    fileCheckFrequency httpCheckFrequency imageMaximumGCAge imageMinimumGCAge nodeStatusReportFrequency
    nodeStatusUpdateFrequency runtimeRequestTimeout shutdownGracePeriod shutdownGracePeriodCriticalPods
    streamingConnectionIdleTimeout syncFrequency volumeStatsAggPeriod
"""
_NOT_NEGATIVE = """
    eventBurst eventRecordQPS kubeAPIBurst kubeAPIQPS maxOpenFiles maxPods nodeLeaseDurationSeconds
    podsPerCore registryBurst registryPullQPS
"""
_RANGES: dict[str, tuple[int, int | None]] = {
    **dict.fromkeys(_NOT_NEGATIVE.split(), (0, None)),
    **dict.fromkeys(("port", "healthzPort", "readOnlyPort"), (0, 65535)),
    **dict.fromkeys(("imageGCHighThresholdPercent", "imageGCLowThresholdPercent"), (0, 100)),
    **dict.fromkeys(("iptablesDropBit", "iptablesMasqueradeBit"), (0, 31)),
    **dict.fromkeys(("containerLogMaxWorkers", "maxParallelImagePulls"), (1, None)),
    "containerLogMaxFiles": (2, None),
    "nodeStatusMaxImages": (-1, None),
    "oomScoreAdj": (-1000, 1000),
}
_CHOICES = {
    "cgroupDriver": ("systemd", "cgroupfs"),
    "configMapAndSecretChangeDetectionStrategy": ("Watch", "Cache", "Get"),
    "cpuManagerPolicy": ("none", "static"),
    "hairpinMode": ("hairpin-veth", "promiscuous-bridge", "none"),
    "memoryManagerPolicy": ("None", "Static"),
    "topologyManagerPolicy": ("none", "best-effort", "restricted", "single-numa-node"),
    "topologyManagerScope": ("container", "pod"),
}
_CGROUP_OF = {
    f"{name}-reserved{part}": f"{name}ReservedCgroup"
    for name in ("kube", "system")
    for part in ("", "-compressible")
}
_UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNIT_SECONDS)})"


class Conflict(NamedTuple):
    problem: str
    # The settings that bring it about, any of which could be changed.
    keys: tuple[str, ...]


def seconds_of(duration: object) -> float | None:
    """Read one of Go's durations, such as `1m30s`. None if it is not one."""
    if not isinstance(duration, str) or not re.fullmatch(f"[-+]?(0|({_DURATION_PART})+)", duration):
        return None
    length = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(_DURATION_PART, duration))
    return -length if duration.startswith("-") else length


def conflicts(config: Mapping[str, Any]) -> Iterator[Conflict]:
    """`config` is all that the kubelet is given, defaults included. Its values are of the right types."""
    yield from _single_values(config)
    yield from _images(config)
    yield from _shutdown(config)
    yield from _reservations(config)
    if config.get("enableSystemLogQuery") and not config["enableSystemLogHandler"]:
        keys = ("enableSystemLogQuery", "enableSystemLogHandler")
        yield Conflict("enableSystemLogQuery needs enableSystemLogHandler", keys)
    gates = config.get("featureGates", {})
    if config.get("serverTLSBootstrap") and gates.get("RotateKubeletServerCertificate") is False:
        keys = ("featureGates", "serverTLSBootstrap")
        yield Conflict("serverTLSBootstrap needs the feature gate RotateKubeletServerCertificate", keys)


def _single_values(config: Mapping[str, Any]) -> Iterator[Conflict]:
    for key, (least, most) in _RANGES.items():
        if key in config and (config[key] < least or (most is not None and config[key] > most)):
            allowed = f"at least {least}" if most is None else f"from {least} to {most}"
            yield Conflict(f"{key} must be {allowed}", (key,))
    for key, choices in _CHOICES.items():
        if config.get(key) and config[key] not in choices:
            yield Conflict(f"{key} must be one of {', '.join(choices)}", (key,))
    for key in _DURATIONS.split():
        if key in config and seconds_of(config[key]) is None:
            yield Conflict(f"{key} must be a duration, like 1m30s", (key,))
    if not 0 < config.get("memoryThrottlingFactor", 1) <= 1:
        yield Conflict("memoryThrottlingFactor must be above 0 and at most 1", ("memoryThrottlingFactor",))
    if not 0.001 <= (seconds_of(config.get("cpuCFSQuotaPeriod")) or 1) <= 1:
        yield Conflict("cpuCFSQuotaPeriod must be from 1ms to 1s", ("cpuCFSQuotaPeriod",))
    if (seconds_of(config.get("containerLogMonitorInterval")) or 3) < 3:
        yield Conflict("containerLogMonitorInterval must be at least 3s", ("containerLogMonitorInterval",))


def _images(config: Mapping[str, Any]) -> Iterator[Conflict]:
    high, low = keys = ("imageGCHighThresholdPercent", "imageGCLowThresholdPercent")
    if config[high] <= config[low]:
        yield Conflict(f"{high} ({config[high]}) must be above {low} ({config[low]})", keys)
    oldest, youngest = keys = ("imageMaximumGCAge", "imageMinimumGCAge")
    if (age := seconds_of(config.get(oldest))) and age <= (seconds_of(config[youngest]) or 0):
        yield Conflict(f"{oldest} must be above {youngest}", keys)
    if config.get("serializeImagePulls") and config.get("maxParallelImagePulls", 1) > 1:
        keys = ("maxParallelImagePulls", "serializeImagePulls")
        yield Conflict("maxParallelImagePulls above 1 needs serializeImagePulls to be false", keys)


def _shutdown(config: Mapping[str, Any]) -> Iterator[Conflict]:
    critical, whole = keys = ("shutdownGracePeriodCriticalPods", "shutdownGracePeriod")
    lengths = {key: seconds_of(config.get(key)) or 0 for key in keys}
    for key, length in lengths.items():
        if length and length < 1:
            yield Conflict(f"{key} must be 0s, or at least 1s", (key,))
        if length and config.get("shutdownGracePeriodByPodPriority"):
            both = ("shutdownGracePeriodByPodPriority", key)
            yield Conflict(f"shutdownGracePeriodByPodPriority cannot be combined with {key}", both)
    if lengths[critical] > lengths[whole]:
        yield Conflict(f"{critical} must be at most {whole} ({lengths[whole]:g}s)", keys)


def _reservations(config: Mapping[str, Any]) -> Iterator[Conflict]:
    enforce = "enforceNodeAllocatable"
    enforced = [str(name) for name in config[enforce]]
    for cgroup in ("kubeReservedCgroup", "systemReservedCgroup"):
        if config.get("reservedSystemCPUs") and config.get(cgroup):
            yield Conflict(
                f"reservedSystemCPUs cannot be combined with {cgroup}", (cgroup, "reservedSystemCPUs")
            )
        if not config.get(cgroup) and cgroup in map(_CGROUP_OF.get, enforced):
            problem = f"{enforce} needs a {cgroup} for this, which reservedSystemCPUs rules out"
            yield Conflict(
                problem if config.get("reservedSystemCPUs") else f"{enforce} needs a {cgroup}", (enforce,)
            )
    if enforced != ["none"] and not set(enforced) <= {"pods", *_CGROUP_OF}:
        yield Conflict(f"{enforce} takes none alone, or any of pods, {', '.join(_CGROUP_OF)}", (enforce,))
    if not config["cgroupsPerQOS"] and enforced not in ([], ["none"]):
        yield Conflict(f"cgroupsPerQOS may be false only if {enforce} is empty", ("cgroupsPerQOS", enforce))
    if config.get("memoryManagerPolicy") == "Static" and not config.get("reservedMemory"):
        keys = ("memoryManagerPolicy", "reservedMemory")
        yield Conflict("the memoryManagerPolicy Static needs reservedMemory", keys)

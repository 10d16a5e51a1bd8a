"""What a kubelet is started with, and how it reads its flags."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from tenon.sandbox.service import Record

_RESERVED_DOMAINS = (".kubernetes.io", ".k8s.io")
_OPEN_DOMAINS = (".kubelet.kubernetes.io", ".node.kubernetes.io")
_OPEN_KEYS = {
    "kubernetes.io/hostname",
    *(f"{beta}kubernetes.io/{name}" for beta in ("", "beta.") for name in ("os", "arch")),
    *(
        f"{old}.kubernetes.io/{name}"
        for old in ("topology", "failure-domain.beta")
        for name in ("zone", "region")
    ),
    "beta.kubernetes.io/instance-type",
}


class BootFailure(Exception):
    """Raised for user data with which a real instance would never join the cluster."""


@dataclass(slots=True)
class KubeletSettings:
    max_pods: int
    kube_reserved: dict[str, str]
    system_reserved: dict[str, str] = field(default_factory=dict)
    eviction_hard: dict[str, str] = field(
        default_factory=lambda: {"memory.available": "100Mi", "nodefs.available": "10%"}
    )
    pods_per_core: int = 0
    reserved_cpus: int = 0  # How many are named. They stand in for both CPU reservations.
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[Record] = field(default_factory=list)
    # The disk usage, in percent, at which image collection starts and stops.
    image_gc: dict[str, int] = field(default_factory=lambda: {"high": 85, "low": 80})
    config: Mapping[str, Any] = field(default_factory=dict)

    def configure(self, config: Mapping[str, Any]) -> None:
        """Applies a KubeletConfiguration drop-in, whose maps are merged key by key."""
        self.config = config
        for end, percent in self.image_gc.items():
            self.image_gc[end] = config.get(f"imageGC{end.title()}ThresholdPercent", percent)
        self.max_pods = int(config.get("maxPods", self.max_pods))
        self.pods_per_core = int(config.get("podsPerCore", self.pods_per_core))
        self.reserved_cpus = _count_cpus(str(config.get("reservedSystemCPUs", "")))
        self.kube_reserved |= config.get("kubeReserved", {})
        self.system_reserved |= config.get("systemReserved", {})
        self.eviction_hard |= config.get("evictionHard", {})
        self.taints = list(config.get("registerWithTaints", self.taints))

    def apply_flags(self, words: list[str]) -> None:
        """A flag wins over the configuration, and replaces a whole map. A repeated one adds to it."""
        maps: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for name, value in options(words):
            match name:
                case "--node-labels":
                    self.labels |= _pairs(value, "=")
                case "--register-with-taints":
                    self.taints = [taint(spec) for spec in value.split(",") if spec]
                case "--max-pods":
                    self.max_pods = int(value)
                case "--pods-per-core":
                    self.pods_per_core = int(value)
                case "--reserved-cpus":
                    self.reserved_cpus = _count_cpus(value)
                case "--image-gc-high-threshold" | "--image-gc-low-threshold":
                    self.image_gc[name.split("-")[-2]] = int(value)
                case "--kube-reserved-cgroup" | "--system-reserved-cgroup":
                    self.config = {**self.config, f"{name.split('-')[2]}ReservedCgroup": value}
                case "--kube-reserved":
                    self.kube_reserved = maps[name] = maps[name] | _pairs(value, "=")
                case "--system-reserved":
                    self.system_reserved = maps[name] = maps[name] | _pairs(value, "=")
                case "--eviction-hard":
                    self.eviction_hard = maps[name] = maps[name] | _pairs(value, "<")

    def check(self) -> None:
        if problem := next(self._invalid_combinations(), None):
            raise BootFailure(f"the kubelet's configuration is invalid: {problem}")
        if not all(isinstance(text, str) for entry in self.taints for pair in entry.items() for text in pair):
            raise BootFailure("a taint's fields must be text")
        for key in self.labels:
            domain = "." + key.rpartition("/")[0]
            if (
                domain.endswith(_RESERVED_DOMAINS)
                and not domain.endswith(_OPEN_DOMAINS)
                and key not in _OPEN_KEYS
            ):
                raise BootFailure(f"a kubelet may not give itself the label {key}")

    def _invalid_combinations(self) -> Iterator[str]:
        config = self.config
        if self.image_gc["low"] >= self.image_gc["high"]:
            yield "the low threshold of image collection must be under the high one"
        if self.reserved_cpus and (config.get("kubeReservedCgroup") or config.get("systemReservedCgroup")):
            yield "reserved CPUs cannot be used with reserved cgroups"
        whole = _seconds(config.get("shutdownGracePeriod", "0s"))
        if _seconds(config.get("shutdownGracePeriodCriticalPods", "0s")) > whole:
            yield "critical pods cannot have more than the whole shutdown grace period"
        if whole and config.get("shutdownGracePeriodByPodPriority"):
            yield "a shutdown grace period cannot be given both as a whole and by priority"
        if config.get("serializeImagePulls") and config.get("maxParallelImagePulls", 1) > 1:
            yield "image pulls cannot be both serial and parallel"


def _seconds(duration: str) -> float:
    units = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
    return sum(float(number) * units[unit] for number, unit in re.findall(r"([0-9.]+)([a-z]+)", duration))


def options(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each `-name=value` and `-name value`."""
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word.startswith("-"):
            name, equals, value = word.partition("=")
            yield name, value if equals else following


def taint(text: str) -> Record:
    """From `key=value:Effect`, in which the value is optional."""
    pair, _, effect = text.rpartition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect}


def _count_cpus(text: str) -> int:
    """From a list such as `0-2,7`."""
    spans = [span.split("-") for span in text.split(",") if span]
    return sum(int(span[-1]) - int(span[0]) + 1 for span in spans)


def _pairs(text: str, separator: str) -> dict[str, str]:
    pairs = [item.split(separator, 1) for item in text.split(",") if item]
    if any(len(pair) < 2 for pair in pairs):
        raise BootFailure(f"the kubelet cannot read {text!r}")
    return {key.strip(): value.strip() for key, value in pairs}

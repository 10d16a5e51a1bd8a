"""What the API server and EKS add to a new pod, or refuse it for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tenon.model import labels
from tenon.model.quantity import format_amount, from_milli
from tenon.scheduler.reading.fields import Fields
from tenon.scheduler.reading.objects import Object, Objects
from tenon.scheduler.reading.requests import Amounts, pod_total

WINDOWS_ADDRESS = "vpc.amazonaws.com/PrivateIPv4Address"
# Starts the reason of a pod that will never be created.
REFUSED = "the API server would refuse it"


class _Range(NamedTuple):
    name: str
    # Container or Pod.
    scope: str
    least: Amounts
    most: Amounts
    ratio: Amounts


class LimitRanges:
    def __init__(self, objects: Objects) -> None:
        self._ranges: dict[str, list[_Range]] = defaultdict(list)
        self._limits: dict[str, Amounts] = {}
        self._requests: dict[str, Amounts] = {}
        for _, found in sorted(objects.of("LimitRange").items()):
            for item in found.spec.children("limits"):
                least, most, scope = item.quantities("min"), item.quantities("max"), item.text("type")
                ratio = item.quantities("maxLimitRequestRatio")
                self._ranges[found.namespace].append(_Range(found.name, scope, least, most, ratio))
                if scope == "Container":
                    limits = most | item.quantities("default")
                    requests = least | limits | item.quantities("defaultRequest")
                    self._limits[found.namespace] = limits | self.default_limits(found.namespace)
                    self._requests[found.namespace] = requests | self.default_requests(found.namespace)

    def default_limits(self, namespace: str) -> Amounts:
        return self._limits.get(namespace, {})

    def default_requests(self, namespace: str) -> Amounts:
        return self._requests.get(namespace, {})

    def refusal(self, namespace: str, spec: Fields) -> str:
        """Why the pod would not be created, as a clause. Else empty."""
        fault = next(self._faults(namespace, spec), "") if namespace in self._ranges else ""
        return fault and f"{REFUSED}: {fault}"

    def _faults(self, namespace: str, spec: Fields) -> Iterator[str]:
        def limits(container: Fields) -> Amounts:
            return self.default_limits(namespace) | container.child("resources").quantities("limits")

        def requests(container: Fields) -> Amounts:
            own = container.child("resources")
            return self.default_requests(namespace) | own.quantities("limits") | own.quantities("requests")

        containers, inits = spec.children("containers"), spec.children("initContainers")
        sized = [
            ("Container", f"container `{container.text('name')}`", requests(container), limits(container))
            for container in (*containers, *inits)
        ]
        for _, subject, asked, capped in sized:
            for name, limit in self.default_limits(namespace).items():
                if asked[name] > capped[name] == limit:
                    yield (
                        f"{subject} requests {_shown(name, asked[name])}, "
                        f"above the limit of {_shown(name, limit)} that a LimitRange gives it"
                    )
        own = spec.child("resources")
        asked = pod_total(containers, inits, requests) | own.quantities("requests")
        sized.append(
            ("Pod", "the pod", asked, pod_total(containers, inits, limits) | own.quantities("limits"))
        )
        for allowed in self._ranges[namespace]:
            for scope, subject, asked, capped in sized:
                for breach in _breaches(allowed, asked, capped) if scope == allowed.scope else ():
                    yield f"LimitRange `{allowed.name}` holds {subject} to {breach}"


def is_admitted(owner: Object) -> bool:
    """Whether this is a Pod that a cluster has stored, so that its defaults are already in it."""
    return owner.kind == "Pod" and bool(
        owner.metadata.has("creationTimestamp") or owner.status.has("phase") or owner.spec.has("nodeName")
    )


def needs_windows_address(spec: Fields, node_selector: Mapping[str, str]) -> bool:
    systems = (value for key, value in node_selector.items() if labels.ALIASES.get(key, key) == labels.OS)
    return "windows" in systems and not spec.flag("hostNetwork")


def _breaches(allowed: _Range, requests: Amounts, limits: Amounts) -> Iterator[str]:
    for name, least in allowed.least.items():
        if min(requests.get(name, 0), limits.get(name, least)) < least:
            yield f"at least {_shown(name, least)}"
    for name, most in allowed.most.items():
        if name not in limits or max(limits[name], requests.get(name, 0)) > most:
            yield f"a limit of at most {_shown(name, most)}"
    for name, ratio in allowed.ratio.items():
        if not limits.get(name) or limits[name] * 1000 > ratio * requests.get(name, 0):
            yield f"a {name} limit of at most {ratio / 1000:g} times its request"


def _shown(name: str, milli: int) -> str:
    return f"{format_amount(name, from_milli(name, milli))} {name}"

"""What a pod asks of a node, after the API server's defaults, as kube-scheduler sums it."""

from collections.abc import Callable

from tenon.model.quantity import CPU, HUGEPAGES_PREFIX, MEMORY, Resources, from_milli
from tenon.scheduler.reading.fields import Fields

# Thousandths of each resource.
Amounts = dict[str, int]

_RESOURCES = frozenset({"requests", "limits"})


def is_sidecar(init_container: Fields) -> bool:
    return init_container.text("restartPolicy") == "Always"


def read_requests(
    spec: Fields,
    containers: list[Fields],
    inits: list[Fields],
    overhead: Amounts,
    status: Fields | None,
    defaults: Amounts | None = None,
) -> Resources:
    """`status` is a running pod's: while it is resized in place, it holds the larger of its two sizes."""
    total = pod_total(containers, inits, lambda container: (defaults or {}) | _own(container, status))
    if spec.has("resources"):
        total |= _pod_level(spec.child("resources"), total)
    return whole_units(_add(total, overhead))


def pod_total(containers: list[Fields], inits: list[Fields], amounts: Callable[[Fields], Amounts]) -> Amounts:
    """The most that the containers need at any one time. `amounts` must return a new dict."""
    total: Amounts = {}
    for container in containers:
        _add(total, amounts(container))
    sidecars: Amounts = {}
    peak: Amounts = {}
    for container in inits:
        own = amounts(container)
        if is_sidecar(container):
            _add(total, own)
            _add(sidecars, own)
        else:
            _raise(peak, _add(own, sidecars))
    return _raise(total, peak)


def whole_units(amounts: Amounts) -> Resources:
    return Resources({name: from_milli(name, milli) for name, milli in amounts.items() if milli})


def _own(container: Fields, status: Fields | None) -> Amounts:
    resources = container.child("resources")
    resources.check_spelling(_RESOURCES)
    asked = resources.quantities("limits") | resources.quantities("requests")
    return _resized(container.text("name"), asked, status) if status else asked


def _resized(name: str, asked: Amounts, status: Fields) -> Amounts:
    for seen in (*status.children("containerStatuses"), *status.children("initContainerStatuses")):
        if seen.text("name") == name and seen.has("resources"):
            held = _raise(
                seen.child("resources").quantities("requests"), seen.quantities("allocatedResources")
            )
            return held if held == asked or _is_infeasible(status) else _raise(held, asked)
    return asked


def _is_infeasible(status: Fields) -> bool:
    conditions = status.children("conditions")
    return any(
        (condition.text("type"), condition.text("reason")) == ("PodResizePending", "Infeasible")
        for condition in conditions
    )


def _pod_level(resources: Fields, of_containers: Amounts) -> Amounts:
    """A pod-level limit stands in for its request, unless containers ask for that CPU or memory."""
    resources.check_spelling(_RESOURCES)
    limits = resources.quantities("limits")
    asked = {name: limits[name] for name in limits if name not in (CPU, MEMORY) or name not in of_containers}
    asked |= resources.quantities("requests")
    return {name: asked[name] for name in asked if name in (CPU, MEMORY) or name.startswith(HUGEPAGES_PREFIX)}


def _add(total: Amounts, more: Amounts) -> Amounts:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount
    return total


def _raise(total: Amounts, floor: Amounts) -> Amounts:
    for name, amount in floor.items():
        total[name] = max(total.get(name, 0), amount)
    return total

"""Claims for devices (dynamic resource allocation), against the input's ResourceSlices."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

from tenon.scheduler.problem import Volume
from tenon.scheduler.reading.device_selectors import DeviceFacts, parse_selector
from tenon.scheduler.reading.fields import Fields
from tenon.scheduler.reading.objects import Object, Objects
from tenon.scheduler.reading.selectors import read_node_selector
from tenon.scheduler.reading.supplies import Supplies, Unit
from tenon.scheduler.reading.volumes import Mount

_IMPLICIT_RESOURCE = "deviceclass.resource.kubernetes.io/"
_BEYOND_IN_REQUEST = ("firstAvailable", "adminAccess", "capacity")
_BEYOND_IN_DEVICE = ("consumesCounters", "allowMultipleAllocations", "taints", "bindingConditions")

# How the name of a slot for a claim's devices begins.
FREE_DEVICES = "free devices"


class _Device(NamedTuple):
    unit: Unit
    facts: DeviceFacts
    # What it has that cannot be counted. Else empty.
    beyond: str


class _RefusedError(Exception):
    """Its text is a clause about a claim."""


class Devices:
    def __init__(self, objects: Objects, supplies: Supplies, lost_nodes: frozenset[str]) -> None:
        self._objects, self._supplies, self._lost_nodes = objects, supplies, lost_nodes
        self._slots: dict[tuple[str, ...], str] = {}
        # What each claim that has no devices yet will take, by its name in `Rules.shared_claims`.
        self.unallocated: dict[str, Mount] = {}

    def mounts(self, owner: Object, spec: Fields) -> list[Mount]:
        is_waiting = owner.kind == "Pod" and not spec.text("nodeName")
        statuses = owner.status.children("resourceClaimStatuses") if is_waiting else []
        made = {status.text("name"): status.text("resourceClaimName") for status in statuses}
        found = []
        for entry in spec.children("resourceClaims"):
            if name := entry.text("resourceClaimName") or made.get(entry.text("name")):
                found.append(self._of_claim(owner.namespace, name))
            elif name := entry.text("resourceClaimTemplateName"):
                found.append(self._of_template(owner.namespace, name))
            else:
                raise entry.error("needs a resourceClaimName or a resourceClaimTemplateName")
        return list(dict.fromkeys(mount for mount in found if mount.shared)) + [
            mount for mount in found if not mount.shared
        ]

    def _of_template(self, namespace: str, name: str) -> Mount:
        template = self._objects.of("ResourceClaimTemplate").get(f"{namespace}/{name}")
        if template is None:
            return Mount(blocked=f"its ResourceClaimTemplate `{name}` does not exist")
        return self._wanted(template.spec.child("spec"), f"ResourceClaimTemplate `{name}`")

    def _of_claim(self, namespace: str, name: str) -> Mount:
        title = f"ResourceClaim `{namespace}/{name}`"
        claim = self._objects.of("ResourceClaim").get(f"{namespace}/{name}")
        if claim is None or claim.is_deleted:
            return Mount(blocked=f"its {title} {'is being deleted' if claim else 'does not exist'}")
        allocation = claim.status.child("allocation")
        terms = read_node_selector(allocation, "nodeSelector")
        homes = {home for term in terms for requirement in term.fields for home in requirement.values}
        if claim.status.has("allocation") and not homes & self._lost_nodes:
            return Mount((Volume(title, terms),) if terms else ())
        self.unallocated[title] = self._wanted(claim.spec, title)._replace(shared=title)
        return self.unallocated[title]

    def _wanted(self, claim_spec: Fields, title: str) -> Mount:
        devices, slots = claim_spec.child("devices"), Counter[str]()
        try:
            if devices.children("constraints"):
                raise _beyond("constraints")
            for request in devices.children("requests"):
                # Before v1beta2, a request had these fields itself.
                exact = request.child("exactly") if request.has("exactly") else request
                if field := next((field for field in _BEYOND_IN_REQUEST if exact.data.get(field)), None):
                    raise _beyond(field)
                if exact.choice("allocationMode", ("ExactCount", "All"), "ExactCount") == "All":
                    raise _beyond("allocationMode All")
                slots[self._slot(exact)] += exact.integer("count", 1, least=1)
        except _RefusedError as refusal:
            return Mount(blocked=f"its {title} {refusal}")
        return Mount(slots=tuple(slots.items()))

    def _slot(self, request: Fields) -> str:
        name, own = request.required_text("deviceClassName"), _expressions(request)
        if (name, *own) not in self._slots:
            device_class = self._objects.of("DeviceClass").get(name)
            if device_class is None:
                raise _RefusedError(f"names the DeviceClass `{name}`, which does not exist")
            units = self._matching([*_expressions(device_class.spec), *own])
            # A new node's devices have a count and no attributes, so they meet no selector of a claim.
            declared = (device_class.spec.text("extendedResourceName"), _IMPLICIT_RESOURCE + name)
            units += (Unit("", resource) for resource in declared if resource and not own)
            description = f"{FREE_DEVICES} of class `{name}` that fit its claim"
            self._slots[name, *own] = self._supplies.slot(description, units)
        return self._slots[name, *own]

    def _matching(self, expressions: list[str]) -> list[Unit]:
        devices = self._free
        for expression in expressions:
            if (tests := parse_selector(expression)) is None:
                raise _beyond(f"the CEL selector `{' '.join(expression.split())[:200]}`")
            devices = [device for device in devices if all(test(device.facts) for test in tests)]
        if beyond := next((device.beyond for device in devices if device.beyond), None):
            raise _beyond(f"devices with {beyond}")
        return [device.unit for device in devices]

    @cached_property
    def _free(self) -> list[_Device]:
        taken = {
            "/".join(map(result.text, ("driver", "pool", "device")))
            for claim in self._objects.of("ResourceClaim").values()
            for result in claim.status.child("allocation").child("devices").children("results")
            if not result.flag("adminAccess") and not result.has("shareID")
        }
        specs = [found.spec for _, found in sorted(self._objects.of("ResourceSlice").items())]
        newest: dict[str, int] = {}
        for spec in specs:
            newest[_pool(spec)] = max(newest.get(_pool(spec), 0), _generation(spec))
        devices = (
            _device(spec, entry)
            for spec in specs
            if _generation(spec) == newest[_pool(spec)]
            for entry in spec.children("devices")
        )
        return [device for device in devices if device.unit.name not in taken]


def _beyond(what: str) -> _RefusedError:
    return _RefusedError(f"uses {what}, which Tenon does not model")


def _expressions(parent: Fields) -> list[str]:
    return [selector.child("cel").required_text("expression") for selector in parent.children("selectors")]


def _pool(spec: Fields) -> str:
    return f"{spec.required_text('driver')}/{spec.child('pool').text('name')}"


def _generation(spec: Fields) -> int:
    return spec.child("pool").integer("generation", most=2**63)


def _device(spec: Fields, entry: Fields) -> _Device:
    driver, body = spec.text("driver"), entry.child("basic") if entry.has("basic") else entry
    node = spec.text("nodeName") or body.text("nodeName")
    attributes, capacity = body.child("attributes"), body.child("capacity")

    def qualified(name: str) -> str:
        return name if "/" in name else f"{driver}/{name}"

    facts = DeviceFacts(
        driver,
        {qualified(name): _attribute(attributes.child(name)) for name in attributes.data},
        {qualified(name): capacity.child(name).quantity("value") for name in capacity.data},
    )
    beyond = next(
        (field for field in _BEYOND_IN_DEVICE if body.data.get(field)), "" if node else "no nodeName"
    )
    return _Device(Unit(node, f"{_pool(spec)}/{entry.required_text('name')}"), facts, beyond)


def _attribute(value: Fields) -> object:
    if value.has("int"):
        return value.integer("int", least=-(2**63), most=2**63)
    if value.has("bool"):
        return value.flag("bool")
    return value.text("string") if value.has("string") else None

"""ResourceQuotas: the API server refuses a pod that would take its namespace past one."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

from tenon.model.quantity import CPU, MEMORY, PODS, format_amount, from_milli
from tenon.model.requirements import Operator, Requirement, all_match
from tenon.scheduler.problem import PodTemplate
from tenon.scheduler.reading.fields import Fields
from tenon.scheduler.reading.grafts import Grafted
from tenon.scheduler.reading.objects import Object, Objects
from tenon.scheduler.reading.pods import Member, Owner
from tenon.scheduler.reading.requests import read_requests

_SCOPES = (
    *("Terminating", "NotTerminating", "BestEffort", "NotBestEffort"),
    *("PriorityClass", "CrossNamespacePodAffinity", "VolumeAttributesClass"),
)
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
# Under a quota on one of these, every container must state it.
_MANDATORY = frozenset(f"{side}.{name}" for side in ("requests", "limits") for name in (CPU, MEMORY))


class _Quota(NamedTuple):
    name: str
    # By `pods`, `requests.NAME` or `limits.NAME`.
    hard: dict[str, int]
    scopes: tuple[Requirement, ...]


class _Charge(NamedTuple):
    """What one pod takes, and of which quotas."""

    quotas: list[_Quota]
    amounts: dict[str, int]
    unstated: frozenset[str]


class Quotas:
    def __init__(self, objects: Objects) -> None:
        self._existing = objects.of("Pod")
        self._quotas: dict[str, list[_Quota]] = defaultdict(list)
        for _, quota in sorted(objects.of("ResourceQuota").items()):
            self._quotas[quota.namespace].append(_read_quota(quota))
        self._defaults: dict[str, dict[str, dict[str, object]]] = defaultdict(
            lambda: {"requests": {}, "limits": {}}
        )
        for limit_range in objects.of("LimitRange").values() if self._quotas else ():
            _add_defaults(self._defaults[limit_range.namespace], limit_range)
        priorities = objects.of("PriorityClass").items()
        self._default_class = next(
            (name for name, found in priorities if found.root.flag("globalDefault")), ""
        )
        self._charges: dict[tuple[Owner | None, int], _Charge] = {}

    def admitted(self, pods: list[Member]) -> list[Member]:
        """The same pods, with those blocked that are yet to be made and that a quota has no room for."""
        if not self._quotas:
            return pods
        used: dict[int, Counter[str]] = defaultdict(Counter)
        blocked: dict[tuple[int, str], PodTemplate] = {}
        result = list(pods)
        for index, pod in sorted(enumerate(pods), key=lambda entry: entry[1].spec is not None):
            is_virtual = pod.owner is not None and pod.owner[0] == "CapacityBuffer"
            if pod.terminating or is_virtual or pod.template.namespace not in self._quotas:
                continue
            charge = self._charge(pod)
            if pod.spec is not None and (reason := _refusal(charge, used)):
                key = id(pod.template), reason
                if key not in blocked:
                    blocked[key] = replace(pod.template, blocked=reason)
                result[index] = pod._replace(template=blocked[key], node="")
                continue
            for quota in charge.quotas:
                used[id(quota)].update(charge.amounts)
        return result

    def _charge(self, pod: Member) -> _Charge:
        if pod.spec is None:
            return self._read_charge(self._existing[pod.key].spec, pod.template)
        key = pod.owner, id(pod.template)
        if key not in self._charges:
            self._charges[key] = self._read_charge(pod.spec, pod.template)
        return self._charges[key]

    def _read_charge(self, spec: Fields, template: PodTemplate) -> _Charge:
        defaults = self._defaults[template.namespace]
        shared = spec.child("resources")
        stated: list[set[str]] = []

        def limits_of(container: Fields) -> Fields:
            resources = container.child("resources")
            limits = defaults["limits"] | resources.child("limits").data
            requests = {*limits, *defaults["requests"], *resources.child("requests").data}
            stated.append({f"limits.{name}" for name in limits} | {f"requests.{name}" for name in requests})
            return Grafted(container, container.data | {"resources": {"limits": limits}})

        # Limits add up over containers, sidecars and init containers just as requests do.
        containers, inits = (
            list(map(limits_of, spec.children(key))) for key in ("containers", "initContainers")
        )
        pod_level = Grafted(spec, {"resources": {"requests": shared.child("limits").data}})
        limits = read_requests(pod_level, containers, inits, {}, None)
        amounts = {PODS: 1} | {f"limits.{name}": amount for name, amount in limits.items()}
        amounts |= {f"requests.{name}": amount for name, amount in template.requests.items()}
        scopes = self._scopes(spec, is_best_effort=_MANDATORY.isdisjoint(amounts))
        quotas = [quota for quota in self._quotas[template.namespace] if all_match(quota.scopes, scopes)]
        unstated = frozenset() if shared.data else _MANDATORY - _MANDATORY.intersection(*stated)
        return _Charge(quotas, amounts, unstated)

    def _scopes(self, spec: Fields, is_best_effort: bool) -> dict[str, str]:
        """Those that the pod is in, as labels for a quota's scopes to select."""
        scopes = {
            "Terminating" if spec.has("activeDeadlineSeconds") else "NotTerminating": "",
            "BestEffort" if is_best_effort else "NotBestEffort": "",
        }
        if name := spec.text("priorityClassName", self._default_class):
            scopes["PriorityClass"] = name
        if _looks_across_namespaces(spec):
            scopes["CrossNamespacePodAffinity"] = ""
        return scopes


def _refusal(charge: _Charge, used: dict[int, Counter[str]]) -> str:
    for quota in charge.quotas:
        for name, hard in quota.hard.items():
            if name in charge.unstated:
                return f"ResourceQuota `{quota.name}` requires every container to set {name}"
            amount = charge.amounts.get(name, 0)
            if amount and used[id(quota)][name] + amount > hard:
                limit = format_amount(_resource(name), hard)
                return f"it would exceed ResourceQuota `{quota.name}`, which limits {name} to {limit}"
    return ""


def _resource(name: str) -> str:
    return name.removeprefix("requests.").removeprefix("limits.")


def _read_quota(quota: Object) -> _Quota:
    hard: dict[str, int] = {}
    for name, milli in quota.spec.quantities("hard").items():
        if name == "count/pods":
            name = PODS
        elif name in (CPU, MEMORY, "ephemeral-storage") or name.startswith("hugepages-"):
            name = f"requests.{name}"
        amount = from_milli(_resource(name), milli)
        hard[name] = min(amount, hard.get(name, amount))
    scopes = []
    for index, scope in enumerate(quota.spec.texts("scopes")):
        if scope not in _SCOPES:
            raise quota.spec.error(f"must be one of {', '.join(_SCOPES)}", "scopes", index)
        scopes.append(Requirement(scope, Operator.EXISTS, ()))
    for term in quota.spec.child("scopeSelector").children("matchExpressions"):
        operator = Operator(term.choice("operator", _OPERATORS))
        scopes.append(Requirement(term.choice("scopeName", _SCOPES), operator, tuple(term.texts("values"))))
    return _Quota(quota.name, hard, tuple(scopes))


def _add_defaults(defaults: dict[str, dict[str, object]], limit_range: Object) -> None:
    sides = (("default", "limits"), ("max", "limits"), ("defaultRequest", "requests"), ("min", "requests"))
    for item in limit_range.spec.children("limits"):
        for key, side in sides if item.text("type") == "Container" else ():
            defaults[side] = {name: item.child(key).data[name] for name in item.quantities(key)} | defaults[
                side
            ]


def _looks_across_namespaces(spec: Fields) -> bool:
    for kind in ("podAffinity", "podAntiAffinity"):
        rules = spec.child("affinity").child(kind)
        preferred = rules.children("preferredDuringSchedulingIgnoredDuringExecution")
        terms = rules.children("requiredDuringSchedulingIgnoredDuringExecution")
        terms += (term.child("podAffinityTerm") for term in preferred)
        if any(term.texts("namespaces") or term.has("namespaceSelector") for term in terms):
            return True
    return False

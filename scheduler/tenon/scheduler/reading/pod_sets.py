"""The sets of equal pods that one object asks for, as the table of kinds describes them."""

import re
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

from tenon.scheduler.reading.autoscalers import Autoscalers
from tenon.scheduler.reading.fields import INT32, Fields
from tenon.scheduler.reading.grafts import Grafted, as_workload
from tenon.scheduler.reading.kinds import Conditions, KindRule, Path, PodSetRule
from tenon.scheduler.reading.objects import Object
from tenon.scheduler.reading.rules import RULE_FIELDS

POD_FIELDS = (
    *RULE_FIELDS,
    "priorityClassName",
    "runtimeClassName",
    "schedulerName",
    "hostNetwork",
    "volumes",
)
_PLACEHOLDER = re.compile(r"\{(name|\.\w+)\}")


class PodSet(NamedTuple):
    workload: Object
    replicas: int
    # The labels that the operator gives these pods.
    marks: dict[str, str]


def pod_sets(owner: Object, kind: KindRule, autoscalers: Autoscalers) -> Iterator[PodSet]:
    if _is_stopped(owner.root, kind.stopped_if):
        return
    for rule in kind.pod_sets:
        for item in _items(owner.root, rule.at):
            replicas = 0 if _is_stopped(item, rule.stopped_if) else _replicas(owner, item, rule, autoscalers)
            if replicas > 0:
                yield _pod_set(owner, item, rule, replicas)


def _at(fields: Fields, path: Path) -> Fields:
    return reduce(lambda parent, key: parent.child(key), path, fields)


def _has(fields: Fields, path: Path) -> bool:
    return not path or _at(fields, path[:-1]).has(path[-1])


def _number(fields: Fields, path: Path | None) -> int | None:
    return _at(fields, path[:-1]).integer(path[-1]) if path and _has(fields, path) else None


def _is_stopped(fields: Fields, conditions: Conditions) -> bool:
    return any(_at(fields, path[:-1]).text(path[-1]) in values for path, values in conditions)


def _items(root: Fields, path: Path) -> list[Fields]:
    if path and isinstance(_at(root, path[:-1]).data.get(path[-1]), list):
        return _at(root, path[:-1]).children(path[-1])
    return [_at(root, path)] if _has(root, path) else []


def _replicas(owner: Object, item: Fields, rule: PodSetRule, autoscalers: Autoscalers) -> int:
    count = _number(item, rule.replicas)
    if (*rule.at, *(rule.replicas or ())) == ("spec", "replicas"):
        count = autoscalers.replicas(owner, count, rule.default_replicas)
    count = max(rule.default_replicas if count is None else count, _number(item, rule.min_replicas) or 0)
    most, switch = _number(item, rule.max_replicas), rule.autoscaled_if
    # The largest number stands for no maximum.
    if most is not None and most < INT32:
        grows = autoscalers.at_maximum and switch and _at(owner.root, switch[:-1]).flag(switch[-1])
        count = most if grows else min(count, most)
    times = _number(item, rule.times)
    return count * ((1 if times is None else times) - rule.times_less)


def _pod_set(owner: Object, item: Fields, rule: PodSetRule, replicas: int) -> PodSet:
    def filled(text: str) -> str:
        return _PLACEHOLDER.sub(
            lambda found: owner.name if found[1] == "name" else item.required_text(found[1][1:]), text
        )

    name, marks = filled(rule.name), {key: filled(value) for key, value in rule.labels.items()}
    labels: dict[str, str] = {}
    if rule.templates:
        template = _at(item, next((path for path in rule.templates if _has(item, path)), rule.templates[-1]))
        spec = template.child("spec")
        labels |= template.child("metadata").labels("labels")
    else:
        spec = _assembled_spec(item, rule)
    if rule.pod_labels:
        labels |= _at(item, rule.pod_labels[:-1]).labels(rule.pod_labels[-1])
    claims = []
    if rule.claim is not None and _has(item, rule.claim):
        claim = _at(item, rule.claim)
        # The default is the Prometheus operator's, so that the claims that it has made are found.
        metadata = {"name": claim.child("metadata").text("name", f"{name}-db")}
        claims.append(Grafted(claim, claim.data | {"metadata": metadata}))
    return PodSet(as_workload(owner, name, spec, labels | marks, claims), replicas, marks)


def _assembled_spec(item: Fields, rule: PodSetRule) -> Fields:
    """For a kind that has no pod template, but fields for resources, tolerations and the like."""
    fields = Grafted(item, {}) if rule.pod_fields is None else _at(item, rule.pod_fields)
    own: list[Fields] = [
        Grafted(item, {"name": rule.container}, resources=_at(item, path)) for path in rule.resources
    ]
    added = fields.children("containers")
    # A listed container of the operator's own name patches that one.
    if any(found.text("name") == rule.container and found.has("resources") for found in added):
        del own[0]
    inits = fields.children("initContainers")
    return Grafted(fields, fields.only(POD_FIELDS).data, containers=own + added, initContainers=inits)

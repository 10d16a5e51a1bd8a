"""The table of kinds that make pods through an operator: `kinds.yaml`, and the user's additions."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from tenon.model.documents import Document, parse_documents
from tenon.model.frozen import Labels
from tenon.model.manifests.schema import did_you_mean
from tenon.scheduler.reading.fields import Fields
from tenon.scheduler.reading.notes import Notes

# Field names from some mapping downwards. The empty path is that mapping itself.
Path = tuple[str, ...]
# Each path with the values at which there are no pods.
Conditions = tuple[tuple[Path, list[str]], ...]

_PATH = re.compile(r"\.|[\w-]+(\.[\w-]+)*")
_LESS = re.compile(r"(.*) - ([0-9]{1,9})")
_KIND_FIELDS = ("kind", "group", "owns", "stoppedIf", "pods")
_POD_FIELDS = (
    *("name", "at", "replicas", "defaultReplicas", "minReplicas", "maxReplicas", "autoscaledIf", "times"),
    *("stoppedIf", "template", "podFields", "container", "resources", "podLabels", "claim", "labels"),
)


class PodSetRule(NamedTuple):
    """Where an object describes some equal pods. Paths start at `at`, except `autoscaled_if`."""

    name: str
    at: Path
    replicas: Path | None
    default_replicas: int
    min_replicas: Path | None
    max_replicas: Path | None
    autoscaled_if: Path | None
    times: Path | None
    times_less: int
    stopped_if: Conditions
    templates: list[Path]
    pod_fields: Path | None
    container: str
    resources: list[Path]
    pod_labels: Path | None
    claim: Path | None
    labels: Labels


class KindRule(NamedTuple):
    owns: list[str]
    stopped_if: Conditions
    pod_sets: list[PodSetRule]


# By API group and kind.
KindTable = dict[tuple[str, str], KindRule]


def read_kinds(added: Iterable[Document]) -> KindTable:
    """An added entry takes the place of a built-in one."""
    return _built_in() | dict(map(_read_kind, added))


@cache
def _built_in() -> KindTable:
    text = files("tenon.scheduler.reading").joinpath("kinds.yaml").read_bytes()
    return dict(map(_read_kind, parse_documents(text, "kinds.yaml")))


def _read_kind(document: Document) -> tuple[tuple[str, str], KindRule]:
    entry = Fields(document.data, (), document, Notes())
    _refuse_unknown(entry, _KIND_FIELDS)
    pod_sets = list(map(_read_pod_set, entry.children("pods")))
    return (entry.text("group"), document.kind), KindRule(entry.texts("owns"), _conditions(entry), pod_sets)


def _read_pod_set(entry: Fields) -> PodSetRule:
    _refuse_unknown(entry, _POD_FIELDS)
    templates, resources = _paths(entry, "template"), _paths(entry, "resources")
    if bool(templates) == bool(resources):
        raise entry.error("needs either template or resources")
    less = _LESS.fullmatch(entry.text("times"))
    return PodSetRule(
        name=entry.text("name", "{name}"),
        at=_path(entry, "at") or (),
        replicas=_field(entry, "replicas"),
        default_replicas=entry.integer("defaultReplicas", 1),
        min_replicas=_field(entry, "minReplicas"),
        max_replicas=_field(entry, "maxReplicas"),
        autoscaled_if=_field(entry, "autoscaledIf"),
        times=_field(entry, "times", less[1] if less else ""),
        times_less=int(less[2]) if less else 0,
        stopped_if=_conditions(entry),
        templates=templates,
        pod_fields=_path(entry, "podFields"),
        container=entry.text("container", "main"),
        resources=resources,
        pod_labels=_field(entry, "podLabels"),
        claim=_path(entry, "claim"),
        labels=entry.labels("labels"),
    )


def _refuse_unknown(entry: Fields, known: tuple[str, ...]) -> None:
    for key in entry.data:
        if key not in known:
            raise entry.error(f"unknown field{did_you_mean(key, known)}", key)


def _conditions(entry: Fields) -> Conditions:
    stopped = entry.child("stoppedIf")
    return tuple((_field(stopped, key, key) or (key,), stopped.texts(key)) for key in stopped.data)


def _path(entry: Fields, key: str, text: str = "") -> Path | None:
    text = text or entry.text(key)
    if not text:
        return None
    if not _PATH.fullmatch(text):
        raise entry.error("expected field names joined by dots, such as spec.replicas", key)
    return tuple(filter(None, text.split(".")))


def _field(entry: Fields, key: str, text: str = "") -> Path | None:
    path = _path(entry, key, text)
    if path == ():
        raise entry.error("must name a field", key)
    return path


def _paths(entry: Fields, key: str) -> list[Path]:
    texts = entry.texts(key) if isinstance(entry.data.get(key), list) else [entry.text(key)]
    return [_path(entry, key, text) or () for text in texts if text]

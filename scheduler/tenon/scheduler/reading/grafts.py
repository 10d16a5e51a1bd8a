"""Workloads put together from parts of other objects. Errors still name where each part was written."""

from collections.abc import Mapping, Sequence
from typing import Any

from tenon.scheduler.reading.fields import Fields
from tenon.scheduler.reading.objects import Object


class Grafted(Fields):
    """A mapping at the place of `base`, some of whose members are from elsewhere."""

    __slots__ = ("_grafts",)

    def __init__(self, base: Fields, data: dict[str, Any], **grafts: Fields | list[Fields]) -> None:
        grafted = {
            key: graft.data if isinstance(graft, Fields) else [item.data for item in graft]
            for key, graft in grafts.items()
        }
        super().__init__(data | grafted, base._path, base._document, base._notes)
        self._grafts = grafts

    def child(self, key: str) -> Fields:
        graft = self._grafts.get(key)
        return graft if isinstance(graft, Fields) else super().child(key)

    def children(self, key: str) -> list[Fields]:
        graft = self._grafts.get(key)
        return graft if isinstance(graft, list) else super().children(key)


def as_workload(
    owner: Object, name: str, pod_spec: Fields, labels: Mapping[str, str], claims: Sequence[Fields] = ()
) -> Object:
    """Some of the owner's pods, in the shape of a StatefulSet."""
    template = Grafted(owner.root, {"metadata": {"labels": dict(labels)}}, spec=pod_spec)
    spec = Grafted(owner.root, {}, template=template, volumeClaimTemplates=list(claims))
    return owner._replace(name=name, key=f"{owner.namespace}/{name}", root=Grafted(owner.root, {}, spec=spec))

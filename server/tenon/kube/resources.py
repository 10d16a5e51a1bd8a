"""The kinds of object that Tenon reads, and the form in which it keeps each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

import orjson

from tenon.kube.client import KubeClient, Object

T = TypeVar("T")


@dataclass(frozen=True)
class Resource(Generic[T]):
    api_version: str
    plural: str
    kind: str
    # Makes what is kept of an object. None leaves the object out.
    convert: Callable[[Object], T | None]
    field_selector: str = ""

    @property
    def path(self) -> str:
        return f"/{'apis' if '/' in self.api_version else 'api'}/{self.api_version}/{self.plural}"

    @property
    def query(self) -> dict[str, str]:
        return {"fieldSelector": self.field_selector} if self.field_selector else {}

    def kept(self, raw: Object) -> T | None:
        # The items of a list do not say what they are.
        return self.convert({"apiVersion": self.api_version, "kind": self.kind} | raw)

    def fetch(self, kube: KubeClient) -> Iterator[T]:
        """List the objects from the API server."""
        converted = map(self.kept, kube.items(self.path, self.query))
        return (value for value in converted if value is not None)


def as_json(raw: Object) -> bytes:
    """As bytes an object is several times smaller, and costs the garbage collector nothing."""
    raw["metadata"].pop("managedFields", None)
    # orjson's result keeps the whole buffer that it was written into.
    return bytes(memoryview(orjson.dumps(raw)))

"""One Kubernetes object, with the file and the place that it was read from."""

from dataclasses import dataclass, field
from typing import Any

from tenon.model.documents.source import FieldPath, Source, format_path
from tenon.model.errors import InvalidInput


@dataclass(frozen=True, slots=True)
class Document:
    """`data` may share parts with other documents through YAML aliases, so it is never changed."""

    data: dict[str, Any] = field(repr=False)
    file: str = ""
    source: Source | None = field(default=None, compare=False)
    # The path to this object within its source, if it is an item of a List.
    within: tuple[str | int, ...] = field(default=(), compare=False)

    @property
    def kind(self) -> str:
        kind = self.data.get("kind")
        return kind if isinstance(kind, str) else ""

    @property
    def name(self) -> str:
        metadata = self.data.get("metadata")
        name = metadata.get("name") if isinstance(metadata, dict) else None
        return str(name) if isinstance(name, str | int | float) else ""

    def line_of(self, path: FieldPath = ()) -> int:
        """Zero for an object that came from no file."""
        return self.source.line_of((*self.within, *path)) if self.source else 0

    def error(self, path: FieldPath, problem: str) -> InvalidInput:
        obj = "/".join(part[:253] for part in (self.kind, self.name) if part)
        return InvalidInput(
            problem, file=self.file, line=self.line_of(path), obj=obj, field=format_path(path)
        )

"""The manifests to read."""

from dataclasses import dataclass

from tenon.server.options.base import option


@dataclass(frozen=True)
class InputOptions:
    filename: tuple[str, ...] = option(
        (), "A manifest file, a folder of them, or - for standard input. Repeatable.", "-f", metavar="PATH"
    )

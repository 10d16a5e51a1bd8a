"""Finds the example manifests that come with Tenon."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[2]


def examples_folder() -> Path:
    """A wheel has the examples inside the package, and a checkout at its root."""
    installed = _PACKAGE / "examples"
    return installed if installed.is_dir() else _PACKAGE.parents[1] / "examples"


def names_an_example(path: str) -> bool:
    """Whether `tenon examples`, run in the current folder, would create this path."""
    return Path(path).parts[:1] == ("examples",) and (examples_folder().parent / path).exists()

"""`tenon examples`."""

from pathlib import Path
from typing import Annotated

import typer

from tenon.cli.output import printable, warn
from tenon.model.errors import InvalidInput


def register(cli: typer.Typer) -> None:
    cli.command()(examples)


def examples(
    folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="Where to write them.")] = Path(
        "examples"
    ),
) -> None:
    """Write the manual's example manifests to a folder.

    A file that is already there is never overwritten.
    """
    from tenon.server.inputs.examples import examples_folder

    source = examples_folder()
    for example in sorted(path for kind in ("yaml", "csv", "py") for path in source.rglob(f"*.{kind}")):
        target = folder / example.relative_to(source)
        content = example.read_bytes()
        if _write_if_missing(target, content) == content:
            print(printable(str(target)))
        else:
            warn([f"{target} differs from the example and was kept; delete it to get the example"])


def _write_if_missing(target: Path, content: bytes) -> bytes:
    """Returns what the file holds afterwards."""
    try:
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("xb") as stream:
                stream.write(content)
        return target.read_bytes()
    except OSError as error:
        raise InvalidInput(f"cannot be written: {error.strerror}", file=str(target)) from None

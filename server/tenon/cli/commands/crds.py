"""`tenon crds`."""

from typing import Annotated

import typer

from tenon.model.errors import InvalidInput


def register(cli: typer.Typer) -> None:
    cli.command()(crds)


def crds(
    kinds: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KIND]...", help="EC2NodeClass, NodePool or NodeOverlay. By default, all three."
        ),
    ] = None,
) -> None:
    """Print the CustomResourceDefinitions that --watch-manifests needs.

    Under Karpenter's core, take only EC2NodeClass from here, and the others from `tenon-karpenter crds`.
    """
    import yaml

    from tenon.model.manifests.definitions import DEFINED_KINDS, definition_of

    known = {kind.lower(): kind for kind in DEFINED_KINDS}
    if unknown := [kind for kind in kinds or () if kind.lower() not in known]:
        raise InvalidInput(f"{unknown[0]!r} is not one of {', '.join(DEFINED_KINDS)}")
    chosen = dict.fromkeys(known[kind.lower()] for kind in kinds or DEFINED_KINDS)
    print(yaml.safe_dump_all(map(definition_of, chosen), explicit_start=True, sort_keys=False), end="")

"""`tenon validate`."""

import typer

from tenon.cli.output import warn
from tenon.model.errors import InvalidInput
from tenon.server.options.base import with_options
from tenon.server.options.inputs import InputOptions


def register(cli: typer.Typer) -> None:
    cli.command()(validate)


@with_options
def validate(inputs: InputOptions) -> None:
    """Check NodePools, EC2NodeClasses and NodeOverlays, without calling AWS."""
    from tenon.server.inputs.files import read_files
    from tenon.server.inputs.manifests import read_manifests, warnings_about

    if not inputs.filename:
        raise InvalidInput("name the manifests to check with -f PATH")
    manifests = read_manifests(read_files(inputs.filename))
    orphans = [pool for pool in manifests.pools.values() if pool.node_class not in manifests.classes]
    warn(f"NodePool/{p.name} names EC2NodeClass/{p.node_class}, which is not in these files" for p in orphans)
    warn(warnings_about(manifests))
    if not manifests.pools and not manifests.classes and not manifests.overlays:
        warn(["these files hold no NodePool or EC2NodeClass"])
    for kind, names in (
        ("NodePool", manifests.pools),
        ("EC2NodeClass", manifests.classes),
        ("NodeOverlay", manifests.overlays),
    ):
        for name in names:
            print(f"{kind}/{name} is valid")

"""`tenon validate`."""

import typer

from tenon.cli.output import printable, warn
from tenon.model.errors import InvalidInput
from tenon.server.options.aws import DiscountFiles
from tenon.server.options.base import with_options
from tenon.server.options.inputs import InputOptions


def register(cli: typer.Typer) -> None:
    cli.command()(validate)


def _check_discounts(files: DiscountFiles) -> None:
    from tenon.model.clock import Clock
    from tenon.model.commitments.kinds import in_force
    from tenon.server.inputs.discounts import read_commitments, read_price_overrides

    commitments, prices = read_commitments(files.commitments), read_price_overrides(files.price_overrides)
    current = in_force(commitments, Clock().now())
    warn(f"the commitment {own.name} has ended, and is left out" for own in commitments if own not in current)
    for own in current:
        print(printable(f"Commitment {own.name}, at ${own.price_per_hour:.4f} an hour, is valid"))
    for name, price in prices.items():
        print(f"Price of {name}, at ${price:.4f} an hour, is valid")


@with_options
def validate(inputs: InputOptions, discounts: DiscountFiles) -> None:
    """Check NodePools, EC2NodeClasses, NodeOverlays and discounts, without calling AWS."""
    from tenon.server.inputs.files import read_files
    from tenon.server.inputs.manifests import read_manifests, warnings_about

    if discounts.commitments or discounts.price_overrides:
        _check_discounts(discounts)
        if not inputs.filename:
            return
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

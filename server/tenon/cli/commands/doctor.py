"""`tenon doctor`."""

import typer

from tenon.model.errors import InvalidInput
from tenon.server.options.base import with_options
from tenon.server.options.serve import ServeOptions


def register(cli: typer.Typer) -> None:
    cli.command()(doctor)


@with_options
def doctor(options: ServeOptions) -> None:
    """Check the AWS account, the cluster and the manifests, and say how to mend each fault.

    Give it the options of `tenon serve`. It changes nothing.
    """
    from tenon.cli.doctor.checks import examine
    from tenon.cli.doctor.report import print_report
    from tenon.model.clock import Clock
    from tenon.server.aws import open_aws
    from tenon.server.inputs.files import read_files
    from tenon.server.inputs.live import read_live
    from tenon.server.inputs.manifests import read_manifests
    from tenon.server.inputs.store import with_defaults

    given = read_manifests(read_files(options.inputs.filename))
    kube = options.kube.connect()
    if kube and options.watches_manifests:
        given = read_live(kube).overlaid(given)
    aws = open_aws(options.aws, options.launch, policy=options.scheduling.policy)
    if not aws.cloud.cluster.name:
        raise InvalidInput("required, unless you try --sandbox", field="--cluster-name")
    lines = examine(options, aws.cloud, with_defaults(given, aws.defaults), kube, Clock())
    raise typer.Exit(print_report(lines))

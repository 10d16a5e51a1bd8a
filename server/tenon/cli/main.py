"""The entry point."""

import io
import os
import sys
import traceback
from typing import Annotated, NoReturn

import typer

from tenon.cli.commands import (
    adopt,
    cleanup,
    crds,
    diff,
    doctor,
    examples,
    instance_types,
    instances,
    interruptions,
    node_groups,
    sandbox,
    savings,
    serve,
    simulate,
    validate,
    why,
)
from tenon.cli.exits import BAD_INPUT, FAULT, OUTPUT_CLOSED, exit_status
from tenon.cli.help import use_plain_help
from tenon.cli.output import printable
from tenon.model import errors

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for module in (
    serve,
    savings,
    diff,
    why,
    simulate,
    instance_types,
    validate,
    instances,
    interruptions,
    node_groups,
    doctor,
    adopt,
    cleanup,
    sandbox,
    crds,
    examples,
):
    module.register(cli)
use_plain_help(cli)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tenon {version('tenon-provider-aws')}")
        raise typer.Exit


@cli.callback()
def tenon(
    _: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """The cloud half of a Kubernetes node autoscaler, for AWS.

    Each option is also an environment variable: --cluster-name is TENON_CLUSTER_NAME.
    """
    from tenon.server.logs import log_for_command

    log_for_command()


def main() -> None:
    # gRPC's core writes its own lines to standard error unless it is told not to.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")  # Users' names may not fit the locale.
    try:
        _run()
    except errors.TenonError as error:
        _fail(str(error), exit_status(error))
    except BrokenPipeError:
        os._exit(OUTPUT_CLOSED)  # Python would try to flush again.
    except Exception as error:
        if isinstance(error, UnicodeEncodeError) and error.encoding == "utf-8":
            _fail(f"{error.object[:80]!r} is not valid UTF-8", BAD_INPUT)
        traceback.print_exc()
        _fail("a fault in Tenon; please report it with the lines above", FAULT)


def _run() -> None:
    try:
        cli(prog_name="tenon")
    except SystemExit as ending:
        # typer turns a closed pipe, as after `| head`, into status 1.
        if isinstance(ending.__context__, BrokenPipeError):
            raise ending.__context__ from None
        sys.stdout.flush()
        raise


def _fail(problem: str, status: int) -> NoReturn:
    print(f"error: {printable(problem)}", file=sys.stderr)
    sys.exit(status)

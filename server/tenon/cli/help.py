"""`--help` as plain text in sections. typer's boxes cut long flags short at 80 columns."""

from inspect import getdoc
from typing import Any

import typer
from typer.core import TyperCommand


class _InSections(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                plain = "Arguments" if parameter.param_type_name == "argument" else "Options"
                sections.setdefault(getattr(parameter, "rich_help_panel", None) or plain, []).append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def use_plain_help(cli: typer.Typer) -> None:
    cli.rich_markup_mode = None
    for command in cli.registered_commands:
        command.cls = _InSections
        # Without one, the list of commands cuts each summary off at the line's end.
        command.short_help = (getdoc(command.callback) or "").partition("\n\n")[0]
    for group in cli.registered_groups:
        if group.typer_instance:
            group.short_help = group.typer_instance.info.help
            use_plain_help(group.typer_instance)

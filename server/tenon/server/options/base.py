"""Options as frozen dataclasses, which several commands can share and tests can build."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import field, fields, is_dataclass
from functools import wraps
from typing import Annotated, Any, TypeVar, cast, get_origin, get_type_hints

import typer

T = TypeVar("T")


def option(default: T, help: str, *aliases: str, **settings: Any) -> T:
    """The field `cluster_name` becomes `--cluster-name` and `TENON_CLUSTER_NAME`. `settings` are typer's."""
    metadata = {"aliases": aliases, "settings": {"help": help, **settings}}
    return field(default_factory=lambda: default, metadata=metadata)


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Lets typer see each parameter that is a group of options as the options themselves."""
    hints = get_type_hints(command, include_extras=True)
    given = inspect.signature(command).parameters
    groups = {name: hints[name] for name in given if is_dataclass(hints[name])}
    plain = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name, parameter in given.items()
        if name not in groups
    ]
    parameters = [*plain, *(parameter for group in groups.values() for parameter in _parameters(group))]

    @wraps(command)
    def expanded(**values: Any) -> None:
        built = {name: _build(group, values) for name, group in groups.items()}
        command(**built, **{parameter.name: values[parameter.name] for parameter in plain})

    cast(Any, expanded).__signature__ = inspect.Signature(parameters)
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded


def _parameters(group: Any) -> Iterator[inspect.Parameter]:
    hints = get_type_hints(group)
    for member in fields(group):
        kind = hints[member.name]
        if is_dataclass(kind):
            yield from _parameters(kind)
            continue
        default, flag = cast(Any, member.default_factory)(), member.name.replace("_", "-")
        if get_origin(kind) is tuple:
            kind, default = list[str], []
        described = typer.Option(
            f"--{flag}/--no-{flag}" if default is True or kind == bool | None else f"--{flag}",
            *member.metadata["aliases"],
            envvar=f"TENON_{member.name.upper()}",
            show_envvar=False,
            show_default=bool(default),
            rich_help_panel=getattr(group, "PANEL", None),
            **member.metadata["settings"],
        )
        annotation = Annotated[kind, described]  # type: ignore[valid-type]
        yield inspect.Parameter(
            member.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
        )


def _build(group: Any, values: dict[str, Any]) -> Any:
    def value(name: str, kind: Any) -> Any:
        if is_dataclass(kind):
            return _build(kind, values)
        return tuple(values[name] or ()) if get_origin(kind) is tuple else values[name]

    hints = get_type_hints(group)
    return group(**{member.name: value(member.name, hints[member.name]) for member in fields(group)})

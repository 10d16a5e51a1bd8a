"""Fills in a page's template."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from tenon.cli.plan import figures


def render(template: str, **values: object) -> str:
    """`template` is a path under the package `tenon.cli`."""
    environment = Environment(
        loader=PackageLoader("tenon.cli", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(f=figures, share=_share)
    return environment.get_template(template).render(values)


def _share(part: float, whole: float) -> str:
    """A CSS length from 0 to 100%."""
    return f"{100 * min(1, max(0, part / whole)) if whole else 0:.2f}%"

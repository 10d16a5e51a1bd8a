"""Reads the `--prices` file, a CSV of on-demand prices."""

import csv
import io
import math
import re

from tenon.model import labels
from tenon.model.documents import decode
from tenon.model.errors import InvalidInput
from tenon.model.frozen import FrozenMap
from tenon.provider.settings import Platform

_TYPE, _PRICE = "instance_type", "on_demand_usd_per_hour"
# These columns, and any cell in them, may be left out.
_PLATFORMS = {
    "windows_usd_per_hour": Platform(is_windows=True),
    "dedicated_usd_per_hour": Platform(tenancy=labels.DEDICATED),
    "windows_dedicated_usd_per_hour": Platform(is_windows=True, tenancy=labels.DEDICATED),
}
_TYPE_NAME = re.compile(r"[a-z][a-z0-9-]*\.[a-z0-9-]+")
_NUMBER = re.compile(r"\$?\s*((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?)")


def parse_prices(content: bytes, file: str) -> FrozenMap[str, float]:
    """Those of Linux on shared hardware."""
    if not (prices := _column(content, file, _PRICE)):
        raise InvalidInput("holds no prices", file=file)
    return prices


def parse_platform_prices(content: bytes, file: str) -> FrozenMap[Platform, FrozenMap[str, float]]:
    found = {platform: _column(content, file, column) for column, platform in _PLATFORMS.items()}
    return FrozenMap({platform: prices for platform, prices in found.items() if prices})


def _column(content: bytes, file: str, column: str) -> FrozenMap[str, float]:
    lines = io.StringIO(decode(content, file), newline=None).readlines()
    skipped, delimiter, columns = _find_header(lines, file)
    rows = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True)
    prices: dict[str, float] = {}
    try:
        for row in rows if column in columns else ():
            if "".join(row).strip() and not row[0].startswith("#"):
                name, price = _read_row(columns, row, column, decimal_comma=delimiter != ",")
                if price and prices.setdefault(name, price) != price:
                    raise InvalidInput(f"{name} is listed with two prices", field=column)
    except csv.Error as error:
        raise InvalidInput(f"not CSV: {error}", file=file, line=skipped + rows.line_num) from None
    except InvalidInput as error:
        raise InvalidInput(
            error.problem, file=file, line=skipped + rows.line_num, field=error.field
        ) from None
    return FrozenMap(prices)


def _find_header(lines: list[str], file: str) -> tuple[int, str, list[str]]:
    """Spreadsheets put titles above the header, and choose the delimiter by locale."""
    for number, line in enumerate(lines[:20], 1):
        for delimiter in ",;\t":
            columns = [
                re.sub(r"[ -]", "_", cell.strip().strip('"').lower()) for cell in line.split(delimiter)
            ]
            if _TYPE in columns and _PRICE in columns:
                return number, delimiter, columns
    raise InvalidInput(f"needs a header line of {_TYPE},{_PRICE}", file=file, line=1)


def _read_row(columns: list[str], row: list[str], column: str, decimal_comma: bool) -> tuple[str, float]:
    if "".join(row[len(columns) :]).strip():
        raise InvalidInput("has more cells than the header; write prices with a point", field=_PRICE)
    cells = dict(zip(columns, map(str.strip, row), strict=False))
    name, text = cells.get(_TYPE, "").lower(), cells.get(column, "")
    if not _TYPE_NAME.fullmatch(name):
        raise InvalidInput(f"{name[:40]!r} is not an instance type", field=_TYPE)
    if not text and column in _PLATFORMS:
        return name, 0
    number = _NUMBER.fullmatch(text.replace(",", ".") if decimal_comma else text)
    if not number or not 0 < float(number[1]) < math.inf:
        raise InvalidInput(f"{text[:40]!r} is not a price above zero, such as 0.096", field=column)
    return name, float(number[1])

"""`tenon diff`."""

from dataclasses import dataclass
from typing import Literal

from tenon.server.options.base import option


@dataclass(frozen=True)
class DiffOptions:
    output: Literal["table", "json", "markdown"] = option("table", "The output's form.", "-o")

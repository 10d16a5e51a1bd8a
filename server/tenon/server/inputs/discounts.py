"""The files that say what the user pays below list price. An empty path stands for none."""

from tenon.model.commitments.file import parse_commitments
from tenon.model.commitments.kinds import Commitments
from tenon.model.frozen import FrozenMap
from tenon.provider import parse_prices
from tenon.server.inputs.files import read_file


def read_commitments(path: str) -> Commitments:
    return parse_commitments(read_file(path), path) if path else ()


def read_price_overrides(path: str) -> FrozenMap[str, float]:
    return parse_prices(read_file(path), path) if path else FrozenMap()

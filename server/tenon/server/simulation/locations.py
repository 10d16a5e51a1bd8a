"""Where the input's Nodes are, which tells a sandbox what region it stands in for."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from tenon.model import labels
from tenon.model.documents import Document
from tenon.sandbox import seed
from tenon.sandbox.geography import HOME, Geography

_REGION = re.compile(r"[a-z]{2,4}(-[a-z]{1,12}){1,3}?-[0-9]{1,2}")
_MOST_ZONES = 100


class Location(NamedTuple):
    """As a Node's labels have it. Any part may be empty."""

    region: str
    zone: str
    zone_id: str


# How many Nodes are in each.
Locations = Counter[Location]


def locations_of(documents: Iterable[Document]) -> Locations:
    """Of two Nodes of one name, the later counts."""
    by_name = {document.name: _location(document) for document in documents if document.kind == "Node"}
    return Counter(location for location in by_name.values() if location.region or location.zone)


def _location(node: Document) -> Location:
    """What is malformed is skipped here, and reported when the Node is read."""
    metadata = node.data.get("metadata")
    given = metadata.get("labels") if isinstance(metadata, dict) else None
    pairs = given.items() if isinstance(given, dict) else ()
    valid = {key: value for key, value in pairs if isinstance(value, str) and labels.is_value(value)}
    found = {labels.ALIASES.get(key, key): value for key, value in valid.items()} | valid
    zone = found.get(labels.ZONE, "")
    region = _REGION.fullmatch(found.get(labels.REGION, "")) or _REGION.match(zone)
    return Location(region[0] if region else "", zone, found.get(labels.ZONE_ID, ""))


def geography_for(locations: Locations) -> tuple[Geography, list[str]]:
    """The region that has the most Nodes, with their zones. Also warnings."""
    if not locations:
        return HOME, []
    regions = Counter[str]()
    for location, nodes in sorted(locations.items()):
        if location.region:
            regions[location.region] += nodes
    region = regions.most_common(1)[0][0] if regions else seed.REGION
    # Sorting puts a zone's id after the lack of one.
    zones = {at.zone: at.zone_id for at in sorted(locations) if at.zone and at.region in ("", region)}
    warnings = []
    if len(regions) > 1:
        warnings.append(f"the Nodes are in {len(regions)} regions; new ones are planned in {region} alone")
    if len(zones) > _MOST_ZONES:
        warnings.append(f"the Nodes are in {len(zones):,} zones; the sandbox has the first {_MOST_ZONES}")
    return Geography.including(region, dict(list(zones.items())[:_MOST_ZONES])), warnings

"""The configuration of Cluster Autoscaler's priority expander."""

import re
from collections import defaultdict
from collections.abc import Iterable

from tenon.model import labels
from tenon.nodegroups.groups.group import id_prefix
from tenon.v1 import node_groups_pb2 as pb

_CONFIG_MAP = "cluster-autoscaler-priority-expander"
# More than there can be groups, so that no price reaches into the next tier.
_TIER = 10_000
# Above the tier of any weight.
_WITHOUT_DEVICES = 10_000
# The shape in an id, if it has no GPU or accelerator: only a device's memory puts a bare number after a dot.
_PLAIN_SHAPE = r"[^_.]+(\.[0-9]*[a-z][^_.]*)?_"


def priorities(groups: Iterable[pb.NodeGroup], by_price: bool) -> dict[int, list[str]]:
    """Regexes on group ids, highest first: GPUs last, by weight, capacity type, and perhaps price."""
    found, priced = defaultdict(set), defaultdict(list)
    for group in (
        group
        for group in groups
        if group.state not in (pb.NODE_GROUP_STATE_RETIRED, pb.NODE_GROUP_STATE_STATIC)
    ):
        tier = (
            10 * group.weight + len(labels.CAPACITY_TYPES) - labels.CAPACITY_TYPES.index(group.capacity_type)
        )
        any_shape, plain = tier * _TIER, (tier + _WITHOUT_DEVICES) * _TIER
        # Cluster Autoscaler never picks a group that matches nothing, so later ones need a tier too.
        found[any_shape].add(_regex(group.node_pool, group.capacity_type))
        found[plain].add(_regex(group.node_pool, group.capacity_type) + _PLAIN_SHAPE)
        if by_price:
            priced[plain if re.fullmatch(_PLAIN_SHAPE, id_prefix(group.shape)) else any_shape].append(group)
    for floor, members in priced.items():
        dearest_first = sorted({member.price_per_hour for member in members}, reverse=True)
        ranks = {price: rank for rank, price in enumerate(dearest_first, 1)}
        for member in members:
            regex = _regex(member.node_pool, member.capacity_type, member.shape, member.zone)
            found[floor + ranks[member.price_per_hour]].add(regex)
    return {priority: sorted(found[priority]) for priority in sorted(found, reverse=True)}


def _regex(*parts: str) -> str:
    return "^" + id_prefix(*parts).replace(".", r"\.")


def config_map(ranked: dict[int, list[str]]) -> str:
    """As YAML, with no namespace: it belongs in Cluster Autoscaler's."""
    lines = [
        "apiVersion: v1",
        "kind: ConfigMap",
        "metadata:",
        f"  name: {_CONFIG_MAP}",
        "data:",
        "  priorities: |",
    ]
    for priority, regexes in ranked.items():
        lines += [f"    {priority}:", *(f"      - '{regex}'" for regex in regexes)]
    return "\n".join(lines)

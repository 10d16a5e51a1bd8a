"""The configuration of Cluster Autoscaler's priority expander."""

from collections import defaultdict
from collections.abc import Iterable

from tenon.model import labels
from tenon.nodegroups.groups.group import id_prefix
from tenon.v1 import node_groups_pb2 as pb

_CONFIG_MAP = "cluster-autoscaler-priority-expander"
# More than there can be groups, so that no price reaches into the next tier.
_TIER = 10_000


def priorities(groups: Iterable[pb.NodeGroup], by_price: bool) -> dict[int, list[str]]:
    """Regexes on group ids, highest priority first: by pool weight, then spot, then the cheapest node."""
    tiers = defaultdict(list)
    for group in groups:
        if group.state != pb.NODE_GROUP_STATE_RETIRED:
            tiers[(10 * group.weight + (2 if group.capacity_type == labels.SPOT else 1)) * _TIER].append(
                group
            )
    found = defaultdict(set)
    for floor, members in tiers.items():
        dearest_first = sorted({member.price_per_hour for member in members}, reverse=True)
        ranks = {price: rank for rank, price in enumerate(dearest_first, 1)}
        for member in members:
            # Cluster Autoscaler never picks a group that matches nothing, so later ones need a tier too.
            found[floor].add(_regex(member.node_pool, member.capacity_type))
            if by_price:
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

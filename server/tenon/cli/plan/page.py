"""The plan as one HTML page that loads nothing else."""

from collections import Counter, defaultdict
from typing import NamedTuple

from tenon.cli.pages.rendering import render
from tenon.model.quantity import CPU, MEMORY
from tenon.v1 import scheduler_pb2 as pb

_COLOURS = 12
# For each zone. A browser takes many seconds over tens of thousands of cards.
MAX_CARDS = 1000


class _Card(NamedTuple):
    node: pb.Node
    is_new: bool
    pods: list[str]


def render_page(plan: pb.SimulateResponse) -> str:
    sizes: Counter[str] = Counter()
    for node in (*plan.nodes, *plan.existing_nodes):
        for group in node.pod_groups:
            sizes[group.name] += group.count
    return render(
        "plan/page.html.j2",
        plan=plan,
        zones=_cards_by_zone(plan),
        max_cards=MAX_CARDS,
        legend=sizes.most_common(_COLOURS),
        colours={name: rank % _COLOURS for rank, (name, _) in enumerate(sizes.most_common())},
        bars={CPU: "CPU", MEMORY: "Memory"},
    )


def _cards_by_zone(plan: pb.SimulateResponse) -> list[tuple[str, list[_Card]]]:
    pods = defaultdict(list)
    for placement in plan.placements:
        pods[placement.node].append(placement.pod)
    zones = defaultdict(list)
    for nodes, is_new in ((plan.nodes, True), (plan.existing_nodes, False)):
        for node in nodes:
            zones[node.zone].append(_Card(node, is_new, pods[node.name]))
    return sorted(zones.items())

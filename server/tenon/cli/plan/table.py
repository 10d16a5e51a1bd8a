"""The plan for a terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tenon.cli.output import print_table, printable
from tenon.cli.plan import figures
from tenon.cli.plan.figures import counted, dollars
from tenon.model import labels
from tenon.model.quantity import CPU, MEMORY
from tenon.v1 import scheduler_pb2 as pb

# Beyond this many, nodes of one kind share a line, and so do a workload's pods.
MAX_LISTED = 40
_BAR_CELLS = 10
_MAX_NAMED = 4
_NODE_HEADS = ("POOL", "TYPE", "ZONE", "CAPACITY", "CPU", "MEMORY", "PODS", "HOURLY")


def print_plan(plan: pb.SimulateResponse, unicode: bool) -> None:
    cells = "█░" if unicode else "#."
    for title, nodes in (("NEW NODE", plan.nodes), ("EXISTING NODE", plan.existing_nodes)):
        if nodes:
            _print_nodes(title, nodes, cells)
            print()
    if plan.placements:
        print_table(("PODS", "COUNT", "EACH REQUESTS", "ON"), _pod_rows(plan), right=["COUNT"])
        print()
    _print_refusals("UNSCHEDULABLE", plan)
    if plan.HasField("rollout"):
        _print_rollout(plan)
    print("\n".join(_summary(plan)))


def _print_nodes(title: str, nodes: Sequence[pb.Node], cells: str) -> None:
    one_by_one = len(nodes) <= MAX_LISTED
    kinds = defaultdict(list)
    for node in nodes:
        name = node.name if one_by_one else ""
        kinds[name, node.node_pool, node.instance_type, node.zone, figures.capacity(node)].append(node)
    rows = (
        [
            name or f"{len(alike):,}",
            *kind,
            *(_bar(figures.utilisation(alike, resource), cells) for resource in (CPU, MEMORY)),
            f"{sum(group.count for node in alike for group in node.pod_groups):,}",
            _price(alike),
        ]
        for (name, *kind), alike in (kinds.items() if one_by_one else sorted(kinds.items()))
    )
    print_table((title if one_by_one else f"{title}S", *_NODE_HEADS), rows, right=_NODE_HEADS[-2:])


def _bar(share: float, cells: str) -> str:
    full = min(_BAR_CELLS, round(share * _BAR_CELLS))
    return f"{cells[0] * full}{cells[1] * (_BAR_CELLS - full)} {share:4.0%}"


def _price(nodes: list[pb.Node]) -> str:
    total = sum(node.price_per_hour for node in nodes)
    if not total:
        return "paid" if nodes[0].capacity_type == labels.RESERVED else ""
    return dollars(total, any(node.price_is_estimate for node in nodes))


def _pod_rows(plan: pb.SimulateResponse) -> Iterator[list[str]]:
    places: dict[tuple[str, str], dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for node in (*plan.nodes, *plan.existing_nodes):
        for group in node.pod_groups:
            places[group.name, figures.size_of(group.requests)][node.name] += group.count
    ranked = sorted(places.items(), key=lambda item: (-sum(item[1].values()), item[0]))
    for (name, size), counts in ranked[:MAX_LISTED]:
        named = ", ".join(node if count == 1 else f"{node} ({count})" for node, count in counts.items())
        where = named if len(counts) <= _MAX_NAMED else counted(len(counts), "node")
        yield [name, f"{sum(counts.values()):,}", size, where]
    if rest := ranked[MAX_LISTED:]:
        yield ["others", f"{sum(sum(counts.values()) for _, counts in rest):,}", "", "see -o json or -o html"]


def _print_refusals(title: str, plan: pb.SimulateResponse) -> None:
    refusals = figures.refusals(plan)
    if not refusals:
        return
    print(title)
    for refusal in refusals[:MAX_LISTED]:
        print(f"{printable(refusal.who)} ({refusal.cause}):", "\n    ".join(map(printable, refusal.clauses)))
    if rest := refusals[MAX_LISTED:]:
        print(
            f"and {counted(sum(len(refusal.pods) for refusal in rest), 'more pod')}; see -o json or -o html"
        )
    print()


def _print_rollout(plan: pb.SimulateResponse) -> None:
    for rollout in plan.rollout.deployments:
        print(f"Rollout of {printable(rollout.deployment)}: {figures.pace(rollout)}")
    heads = ("STAGE", "PLACED", "UNSCHEDULABLE", "NEW NODES", "HOURLY")
    rows = (
        [
            name + (" (shown here)" if stage is plan else ""),
            *(f"{len(listed):,}" for listed in (stage.placements, stage.unschedulable, stage.nodes)),
            dollars(stage.price_per_hour, stage.price_is_estimate),
        ]
        for name, stage in figures.stages(plan)
    )
    print_table(heads, rows, right=heads[1:])
    print()
    for name, stage in figures.stages(plan)[1:]:
        _print_refusals(f"UNSCHEDULABLE {name.upper()}", stage)


def _summary(plan: pb.SimulateResponse) -> Iterator[str]:
    if not plan.placements and not plan.unschedulable:
        yield "No pod is pending, so no node is needed."
        yield "`tenon savings` says what the cluster costs, and `tenon diff` what a change would do."
        return
    existing = f" and {counted(len(plan.existing_nodes), 'existing node')}" if plan.existing_nodes else ""
    refused = f"; {len(plan.unschedulable):,} unschedulable" if plan.unschedulable else ""
    placed, new = counted(len(plan.placements), "pod"), counted(len(plan.nodes), "new node")
    yield f"{placed} placed on {new}{existing}{refused}."
    if not plan.nodes:
        return
    hourly = dollars(plan.price_per_hour, plan.price_is_estimate)
    yield f"Cost: {hourly} an hour, {figures.monthly(plan)} a month."
    if plan.volume_price_per_hour:
        yield f"Root volumes: a further {figures.volumes(plan)}, at us-east-1's list prices."
    if gap := figures.gap(plan):
        bound = dollars(plan.lower_bound_per_hour, plan.price_is_estimate)
        yield f"Lower bound: {bound} an hour; {gap}."
    if plan.price_is_estimate:
        yield f"{figures.ESTIMATES} --prices gives real ones."

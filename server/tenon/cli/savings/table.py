"""Savings for a terminal."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from tenon.cli.output import print_table, printable
from tenon.cli.plan import figures
from tenon.cli.plan.figures import counted, dollars
from tenon.model.volume_prices import HOURS_PER_MONTH
from tenon.v1 import scheduler_pb2 as pb

_MOST_LINES = 15
_MOST_NAMED = 3


def print_savings(reply: pb.SavingsResponse) -> None:
    if not (reply.nodes or reply.nodes_after):
        print("There is no Node, so there is nothing to save. Give the cluster's with --cluster or --dump.")
        return
    _print_lines("POOL", reply.current.by_pool, reply)
    _print_lines("CAPACITY", reply.current.by_capacity_type, reply)
    idle = pb.BillLine(name="(idle)", per_hour=reply.current.idle_per_hour)
    _print_lines("NAMESPACE", [*_shortened(reply.current.by_namespace), idle], reply)
    if reply.current.by_commitment:
        print_table(
            ("COMMITMENT", "HOURLY", "UNUSED", "UNUSED AFTER"),
            _commitment_rows(reply),
            right=("HOURLY", "UNUSED", "UNUSED AFTER"),
        )
        print()
    if reply.steps:
        print_table(
            ("STEP", "SAVES HOURLY", "PODS", "REMOVE", "ADD"),
            _step_rows(reply),
            right=("SAVES HOURLY", "PODS"),
        )
        _print_rest(len(reply.steps), "more step")
    if reply.blocked:
        print_table(("CANNOT GO", "WHY"), ([own.node, own.reason] for own in reply.blocked[:_MOST_LINES]))
        _print_rest(len(reply.blocked), "more node")
    print("\n".join(map(printable, summary(reply))))


def summary(reply: pb.SavingsResponse) -> Iterator[str]:
    def cost(per_hour: float) -> str:
        monthly = dollars(per_hour * HOURS_PER_MONTH, reply.price_is_estimate, 0)
        return f"{dollars(per_hour, reply.price_is_estimate)} an hour, {monthly} a month"

    now, after = reply.current_per_hour, reply.after_per_hour
    idle = f", {reply.current.idle_per_hour / now:.0%} of it idle" if now else ""
    yield f"Today:       {cost(now)}, on {counted(len(reply.nodes), 'node')}{idle}."
    if reply.steps:
        change = f": {abs(1 - after / now):.0%} {'less' if after <= now else 'more'}" if now else ""
        yield f"After:       {cost(after)}, on {counted(len(reply.nodes_after), 'node')}{change}."
    else:
        yield "After:       the same, since no step would save enough."
    yield f"Lower bound: {cost(reply.lower_bound_per_hour)}."
    if reply.unschedulable:
        yield f"Left out: {counted(len(reply.unschedulable), 'pending pod')} that no node could take."
    if reply.price_is_estimate:
        yield f"{figures.ESTIMATES} --prices gives real ones."


def types_of(nodes: Iterable[pb.Node]) -> str:
    """As in `2 x m5.large, 1 x spot c6a.xlarge`."""
    prefixes = {"spot": "spot ", "reserved": "reserved "}
    counts = Counter(prefixes.get(node.capacity_type, "") + node.instance_type for node in nodes)
    return ", ".join(f"{count} x {name}" for name, count in counts.most_common())


def _shortened(lines: Sequence[pb.BillLine]) -> list[pb.BillLine]:
    if len(lines) <= _MOST_LINES:
        return list(lines)
    rest = lines[_MOST_LINES - 1 :]
    others = pb.BillLine(name=f"({len(rest):,} others)", per_hour=sum(line.per_hour for line in rest))
    return [*lines[: _MOST_LINES - 1], others]


def _print_lines(title: str, lines: Sequence[pb.BillLine], reply: pb.SavingsResponse) -> None:
    def row(line: pb.BillLine) -> list[str]:
        share = line.per_hour / reply.current_per_hour if reply.current_per_hour else 0
        idle = f"{line.idle_per_hour / line.per_hour:.0%}" if line.per_hour else ""
        cells = [line.name, dollars(line.per_hour, reply.price_is_estimate), f"{share:.0%}"]
        return cells if title == "NAMESPACE" else [*cells, f"{line.nodes:,}", idle]

    heads = (title, "HOURLY", "SHARE", *(() if title == "NAMESPACE" else ("NODES", "IDLE")))
    print_table(heads, map(row, lines), right=heads[1:])
    print()


def _commitment_rows(reply: pb.SavingsResponse) -> Iterator[list[str]]:
    after = {line.name: line.idle_per_hour for line in reply.after.by_commitment}
    for line in reply.current.by_commitment:
        unused = (dollars(own, reply.price_is_estimate) for own in (line.idle_per_hour, after[line.name]))
        yield [line.name, dollars(line.per_hour, False), *unused]


def _step_rows(reply: pb.SavingsResponse) -> Iterator[list[str]]:
    known = {node.name: node for node in reply.nodes}
    for number, step in enumerate(reply.steps[:_MOST_LINES], 1):
        old = ", ".join(step.remove_nodes)
        if len(step.remove_nodes) > _MOST_NAMED:
            old = types_of(known[name] for name in step.remove_nodes)
        saving = (
            f"{'-' * (step.saving_per_hour < 0)}{dollars(abs(step.saving_per_hour), reply.price_is_estimate)}"
        )
        yield [str(number), saving, f"{step.pods:,}", old, types_of(step.add_nodes)]


def _print_rest(count: int, noun: str) -> None:
    if count > _MOST_LINES:
        print(f"and {counted(count - _MOST_LINES, noun)}; see -o json")
    print()

"""Savings as one HTML page."""

from typing import NamedTuple

from tenon.cli.pages.comparison import compare
from tenon.cli.pages.rendering import render
from tenon.cli.savings.table import types_of
from tenon.v1 import scheduler_pb2 as pb


class _Line(NamedTuple):
    name: str
    today: pb.BillLine
    after: pb.BillLine


def render_page(reply: pb.SavingsResponse) -> str:
    known = {node.name: node for node in reply.nodes}
    notes = {}
    for number, step in enumerate(reply.steps, 1):
        known |= {node.name: node for node in step.add_nodes}
        for name in (*step.remove_nodes, *(node.name for node in step.add_nodes)):
            notes[name] = f"Step {number}"
    return render(
        "savings/page.html.j2",
        reply=reply,
        sides=compare(reply.nodes, reply.nodes_after, reply.blocked, notes),
        bills={
            "Pool": _lines(reply, "by_pool"),
            "Capacity type": _lines(reply, "by_capacity_type"),
            "Commitment": _lines(reply, "by_commitment"),
            "Namespace": _lines(reply, "by_namespace", with_idle=True),
        },
        types_of=types_of,
        removed_by=lambda step: [known[name] for name in step.remove_nodes],
    )


def _lines(reply: pb.SavingsResponse, grouping: str, with_idle: bool = False) -> list[_Line]:
    def by_name(bill: pb.Bill) -> dict[str, pb.BillLine]:
        idle = pb.BillLine(name="(idle)", per_hour=bill.idle_per_hour, idle_per_hour=bill.idle_per_hour)
        return {line.name: line for line in (*[idle] * with_idle, *getattr(bill, grouping))}

    today, after, nothing = by_name(reply.current), by_name(reply.after), pb.BillLine()
    return [_Line(name, today.get(name, nothing), after.get(name, nothing)) for name in today | after]

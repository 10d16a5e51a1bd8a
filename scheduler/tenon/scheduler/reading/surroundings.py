"""What the rest of the cluster does to the nodes and pods before kube-scheduler places any."""

from dataclasses import replace

from tenon.scheduler.problem import Problem
from tenon.scheduler.reading.admission import REFUSED
from tenon.scheduler.reading.arrivals import missing_daemons, without_preempted
from tenon.scheduler.reading.claims import Claims
from tenon.scheduler.reading.notes import Notes
from tenon.scheduler.reading.objects import Objects
from tenon.scheduler.reading.pods import Member
from tenon.scheduler.reading.starting_nodes import StartingNodes
from tenon.scheduler.reading.templates import TemplateReader


def settled(
    empty: Problem, pods: list[Member], objects: Objects, templates: TemplateReader
) -> tuple[Problem, list[Member]]:
    """`empty` is the problem without its pods, and `pods` are those of one moment."""
    notes = Notes()
    nodes = tuple(map(StartingNodes(objects, empty.pools, notes).started, empty.nodes))
    daemon_sets = []
    for daemon_set in empty.daemon_sets:
        if daemon_set.template.blocked.startswith(REFUSED):
            notes.add(f"DaemonSet {daemon_set.name}", f"gets no pod, since {daemon_set.template.blocked}")
        else:
            daemon_sets.append(daemon_set)
    pods = [*without_preempted(pods), *missing_daemons(objects, daemon_sets, nodes, pods)]
    empty = replace(
        empty, nodes=nodes, daemon_sets=tuple(daemon_sets), warnings=(*empty.warnings, *notes.lines())
    )
    return Claims(objects, templates.storage, templates.devices, pods).settled(empty)

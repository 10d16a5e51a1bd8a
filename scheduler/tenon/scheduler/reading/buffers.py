"""CapacityBuffers: pods that an autoscaler keeps room for, and that are never made."""

from tenon.model.quantity import from_milli
from tenon.scheduler.reading.grafts import as_workload
from tenon.scheduler.reading.notes import Notes
from tenon.scheduler.reading.objects import Object, Objects
from tenon.scheduler.reading.pods import WORKLOAD_KINDS, Member
from tenon.scheduler.reading.templates import TemplateReader
from tenon.scheduler.reading.workloads import Workloads


def buffer_pods(
    objects: Objects, workloads: Workloads, templates: TemplateReader, notes: Notes
) -> list[Member]:
    pods = []
    for _, buffer in sorted(objects.of("CapacityBuffer").items()):
        kind, name = _reference(buffer)
        known = objects.of(kind) if kind in ("PodTemplate", *WORKLOAD_KINDS) else {}
        source = known.get(f"{buffer.namespace}/{name}")
        if source is None:
            notes.add_unread(buffer.title, f"its {kind} `{name}` is not among the objects read")
            continue
        template = (source.root if kind == "PodTemplate" else source.spec).child("template")
        spec, labels = template.child("spec"), template.child("metadata").labels("labels")
        counts = [buffer.spec.integer("replicas")] if buffer.spec.has("replicas") else []
        if buffer.spec.has("percentage") and kind != "PodTemplate":
            counts.append(-(-buffer.spec.integer("percentage") * workloads.wanted(source) // 100))
        requests = templates.pending(buffer, spec, labels).requests
        caps = [
            from_milli(resource, milli) // requests[resource]
            for resource, milli in buffer.spec.quantities("limits").items()
            if requests[resource]
        ]
        if not counts and not caps:
            raise buffer.root.error(
                "needs replicas, a percentage, or limits on what its pods request", "spec"
            )
        size = min([max(counts), *caps] if counts else caps)
        workloads.count_towards_limit(buffer, size)
        pods += workloads.make(as_workload(buffer, buffer.name, spec, labels), size)
    return pods


def _reference(buffer: Object) -> tuple[str, str]:
    if buffer.spec.has("podTemplateRef") == buffer.spec.has("scalableRef"):
        raise buffer.root.error("needs either podTemplateRef or scalableRef", "spec")
    if buffer.spec.has("podTemplateRef"):
        return "PodTemplate", buffer.spec.child("podTemplateRef").required_text("name")
    scalable = buffer.spec.child("scalableRef")
    return scalable.required_text("kind"), scalable.required_text("name")

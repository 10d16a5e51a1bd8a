"""The pods that the kinds in the table have yet to make, and the objects whose pods are unknown."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from tenon.model.frozen import Labels
from tenon.scheduler.reading import spark
from tenon.scheduler.reading.autoscalers import Autoscalers
from tenon.scheduler.reading.grafts import Grafted
from tenon.scheduler.reading.kinds import KindTable
from tenon.scheduler.reading.notes import Notes
from tenon.scheduler.reading.objects import Object, Objects
from tenon.scheduler.reading.ownership import Ownership
from tenon.scheduler.reading.pod_sets import PodSet, pod_sets
from tenon.scheduler.reading.pods import WORKLOAD_KINDS, Member, Owner
from tenon.scheduler.reading.unread import may_make_pods
from tenon.scheduler.reading.workloads import Workloads, has_ended

_STRIMZI, _STRIMZI_CLUSTER = "kafka.strimzi.io", "strimzi.io/cluster"


class Operators:
    """What such an object already has in the input is read as usual, and only the rest is added."""

    def __init__(
        self, objects: Objects, kinds: KindTable, workloads: Workloads, autoscalers: Autoscalers, notes: Notes
    ) -> None:
        self._objects, self._kinds, self._workloads = objects, kinds, workloads
        self._autoscalers, self._notes = autoscalers, notes
        self._others = [
            (group, kind, found)
            for (group, kind, _), found in sorted(objects.others.items())
            if not found.is_deleted and ((group, kind) in kinds or may_make_pods(group, found))
        ]
        self._pooled = {
            f"{found.namespace}/{found.metadata.labels('labels').get(_STRIMZI_CLUSTER)}"
            for group, kind, found in self._others
            if (group, kind) == (_STRIMZI, "KafkaNodePool")
        }
        # The labels of the pods under each owner.
        self._pods_under: dict[Owner, Counter[Labels]] = defaultdict(Counter)
        # Those of the pods whose owners do not lead to an object of the table, by namespace and label.
        self._strays: dict[tuple[str, str, str], Counter[Labels]] = defaultdict(Counter)

    def missing_pods(self, pods: list[Member]) -> list[Member]:
        if not self._others:
            return []
        listed = {
            (kind, found.key): (self._kinds[group, kind], group, found)
            for group, kind, found in self._others
            if (group, kind) in self._kinds
        }
        makers = {(owned, owner[1]): owner for owner, (rule, *_) in listed.items() for owned in rule.owns}
        ownership = Ownership(self._objects, makers)
        self._count_pods(pods, ownership, listed)
        self._note_unread(ownership, listed)
        made = []
        # A RayJob's RayCluster goes before the RayJob, which then finds its pods made.
        for owner in sorted(listed, key=lambda owner: -len(ownership.above(*owner))):
            rule, group, found = listed[owner]
            complete = self._completed(group, found)
            sets = list(pod_sets(complete, rule, self._autoscalers)) if complete else []
            for pod_set, missing in zip(sets, self._missing(owner, found.namespace, sets), strict=True):
                self._workloads.count_towards_limit(found, missing)
                made += self._workloads.make(pod_set.workload, missing)
                for above in ownership.above(*owner):
                    self._pods_under[above][self._workloads.labels(pod_set.workload)] += missing
        return made

    def _count_pods(self, pods: list[Member], ownership: Ownership, listed: Mapping[Owner, object]) -> None:
        groups = Counter(
            (pod.owner or ("Pod", pod.key), pod.template.namespace, pod.template.labels)
            for pod in pods
            if not pod.terminating
        )
        for job in self._objects.of("Job").values():
            # A JobSet does not run a finished Job again, and a CronJob does.
            if has_ended(job) and all(kind != "CronJob" for kind, _ in ownership.above("Job", job.key)):
                size = job.spec.integer("parallelism", 1)
                groups[("Job", job.key), job.namespace, self._workloads.labels(job)] += size
        for (nearest, namespace, labels), count in groups.items():
            owners = ownership.above(*nearest)
            for owner in owners:
                self._pods_under[owner][labels] += count
            if not any(owner in listed for owner in owners):
                for key, value in labels.items():
                    self._strays[namespace, key, value][labels] += count

    def _missing(self, owner: Owner, namespace: str, sets: list[PodSet]) -> list[int]:
        """Each pod goes to the first set whose marks it has, and the object's other pods to any set."""
        owned, claimed = self._pods_under[owner].copy(), set()
        name, missing = owner[1].partition("/")[2], []
        for pod_set in sets:
            marks = (pod_set.marks or self._workloads.labels(pod_set.workload)).items()
            have = sum(owned.pop(labels) for labels in list(owned) if marks <= labels.items())
            # Only a mark that holds the object's name tells its pods from those of its neighbours.
            named = (self._strays[namespace, *mark] for mark in pod_set.marks.items() if name in mark[1])
            for labels, count in min(named, key=len, default=Counter()).items():
                if labels not in claimed and marks <= labels.items():
                    claimed.add(labels)
                    have += count
            missing.append(max(0, pod_set.replicas - have))
        unmatched = owned.total()
        for index, count in enumerate(missing):
            missing[index], unmatched = max(0, count - unmatched), max(0, unmatched - count)
        return missing

    def _note_unread(self, ownership: Ownership, listed: Mapping[Owner, object]) -> None:
        with_workloads = {
            owner
            for kind in ("DaemonSet", *WORKLOAD_KINDS)
            for key in self._objects.of(kind)
            for owner in ownership.above(kind, key)
        }
        for group, kind, found in self._others:
            owner = kind, found.key
            if (group, kind) in self._kinds or owner in with_workloads or self._pods_under[owner]:
                continue
            if not any(above in listed for above in ownership.above(*owner)):
                self._notes.add_unread(found.title, "its kind is unknown; --workload-kinds can describe it")

    def _completed(self, group: str, found: Object) -> Object | None:
        """The object with what its operator works out or takes from another. None if that one is absent."""
        spec = found.spec
        match group, found.kind:
            case "sparkoperator.k8s.io", "SparkApplication":
                spec = spark.with_templates(spec)
            case "sparkoperator.k8s.io", "ScheduledSparkApplication" if not spec.flag("suspend"):
                spec = spark.with_templates(spec.child("template"))
            case "argoproj.io", "Rollout" if spec.has("workloadRef"):
                name = spec.child("workloadRef").required_text("name")
                source = self._objects.of("Deployment").get(f"{found.namespace}/{name}")
                if source is None:
                    self._notes.add_unread(found.title, f"its Deployment `{name}` is not in the input")
                    return None
                spec = Grafted(spec, spec.data, template=source.spec.child("template"))
            case "kafka.strimzi.io", "Kafka" if found.key in self._pooled:
                spec = Grafted(spec, spec.data | {"kafka": None})
            case "kafka.strimzi.io", "KafkaNodePool":
                cluster = found.metadata.child("labels").text(_STRIMZI_CLUSTER, "kafka")
                kafka = self._objects.others.get((_STRIMZI, "Kafka", f"{found.namespace}/{cluster}"))
                shared = kafka.spec.child("kafka") if kafka else spec
                inherited = {key: shared.child(key) for key in ("resources", "template") if not spec.has(key)}
                spec = Grafted(spec, spec.data | {"cluster": cluster}, **inherited)
        return found._replace(root=Grafted(found.root, found.root.data, spec=spec))

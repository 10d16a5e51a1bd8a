"""Seeded small clusters that mix all the placement rules, with few labels so that the rules meet."""

import random

from tenon.model import labels
from tenon.scheduler.problem import Options
from tests.support.manifests import pool_manifest, requirement
from tests.support.problems import TYPES, ZONES, catalog, problem_of
from tests.support.random_claims import random_claims

RACK, TEAM = "example.com/rack", "example.com/team"
APPS = ("web", "db", "cache")
NAMESPACES = {"default": {}, "other": {"stage": "live"}}
PRIORITIES = {"high": 1000, "low": -10}
_KEYS = (*[labels.ZONE] * 4, *[labels.HOSTNAME] * 4, labels.CAPACITY_TYPE, RACK, labels.ARCH)
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def random_cluster(seed):
    """The Kubernetes objects, and the problem that they are read as. Odd seeds are placed freely."""
    dice = _Dice(seed)
    nodes = [dice.node(f"node-{i}") for i in range(dice.choice((0, 0, 1, 2, 3, 4)))]
    objects = [
        *_fixtures(),
        *(dice.pool(f"pool{i}") for i in range(dice.choice((0, *[1] * 8, *[2] * 8, 3, 3, 3)))),
        *nodes,
        *(
            dice.bound_pod(f"{n['metadata']['name']}-pod{i}", n)
            for n in nodes
            for i in range(dice.randrange(3))
        ),
        *(dice.daemon_set(f"daemon{i}") for i in range(dice.choice((0, 0, 1, 1, 2)))),
        *(dice.deployment(f"app{i}") for i in range(dice.randint(2, 5))),
    ]
    shortage = dice.choice((0, 0, 0, 0.3, 0.9))
    types = catalog(TYPES, shortage and (lambda *_: dice.maybe(shortage)))
    objects += random_claims(seed, [node["metadata"]["name"] for node in nodes])
    if nodes and dice.maybe(0.2):
        nodes[0]["spec"]["taints"].append({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"})
    return objects, problem_of(objects, types, options=Options(free_placement=bool(seed % 2)))


def _object(version, kind, name, metadata=None, **rest):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **rest}


def _fixtures():
    """The same in every cluster, so that a control plane can keep them."""
    for name, own in NAMESPACES.items():
        yield _object("v1", "Namespace", name, {"labels": own})
    for name, value in PRIORITIES.items():
        yield _object("scheduling.k8s.io/v1", "PriorityClass", name, value=value)
    yield _object(
        "node.k8s.io/v1", "RuntimeClass", "heavy", handler="heavy", overhead={"podFixed": {"cpu": "400m"}}
    )
    for namespace in NAMESPACES:
        for zone, key in zip(ZONES, (labels.ZONE, labels.EBS_ZONE, labels.ZONE), strict=True):
            name, size, modes = f"{namespace}-{zone}", {"storage": "1Gi"}, ["ReadWriteMany"]
            volume = {
                "capacity": size,
                "accessModes": modes,
                "csi": {"driver": "shared.example.com", "volumeHandle": name},
                "claimRef": {"namespace": namespace, "name": zone},
                "nodeAffinity": {
                    "required": {"nodeSelectorTerms": [{"matchExpressions": [requirement(key, zone)]}]}
                },
            }
            yield _object("v1", "PersistentVolume", name, spec=volume)
            claim = {"accessModes": modes, "resources": {"requests": size}, "volumeName": name}
            yield _object("v1", "PersistentVolumeClaim", zone, {"namespace": namespace}, spec=claim)


class _Dice(random.Random):
    def maybe(self, chance):
        return self.random() < chance

    def some(self, values):
        return self.sample(values, self.randint(1, len(values)))

    def sometimes(self, **chances):
        """Keep each `name=(chance, value)` with its chance."""
        return {name: value for name, (chance, value) in chances.items() if self.maybe(chance)}

    def taints(self, chance):
        effect = self.choice(("NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"))
        return [{"key": TEAM, "value": self.choice("ab"), "effect": effect}] if self.maybe(chance) else []

    def pool(self, name):
        chances = (
            (0.4, requirement(labels.ZONE, *self.some(ZONES))),
            (0.5, requirement(labels.CAPACITY_TYPE, self.choice(("spot", "on-demand")))),
            (0.3, requirement(labels.ARCH, "amd64")),
            (0.4, requirement(labels.SIZE, *self.some(("large", "xlarge", "2xlarge")))),
            (0.12, requirement(labels.FAMILY, operator="Exists", minValues=self.randint(2, 3))),
            (0.45, requirement(RACK, *self.some(("r1", "r2", "r3")))),
            (0.1, requirement(RACK, operator="Exists")),
        )
        limits = self.choice(({"cpu": self.choice((2, 4, 8, 12))}, {"memory": "32Gi"}, {"nodes": 2}))
        return pool_manifest(
            name,
            requirements=[each for chance, each in chances if self.maybe(chance)],
            taints=self.taints(0.25),
            **self.sometimes(
                labels=(0.4, {TEAM: self.choice("ab")}),
                weight=(0.4, self.choice((10, 50))),
                limits=(0.25, limits),
                startupTaints=(0.1, [{"key": "example.com/starting", "effect": "NoSchedule"}]),
            ),
        )

    def node(self, name):
        zone, cores = self.choice(ZONES), self.choice((1, 2, 4))
        own = {labels.ARCH: self.choice(("amd64", "amd64", "arm64")), labels.INSTANCE_CPU: str(cores)}
        for chance, more in (
            (0.97, {labels.HOSTNAME: name}),
            (0.9, {labels.ZONE: zone, labels.EBS_ZONE: zone}),
            (0.8, {labels.CAPACITY_TYPE: self.choice(("spot", "on-demand"))}),
            (0.5, {RACK: self.choice(("r1", "r2", "r4"))}),
            (0.3, {TEAM: self.choice("ab")}),
            (0.5, {labels.NODE_POOL: "pool0"}),
        ):
            own |= more if self.maybe(chance) else {}
        room = {"cpu": str(cores), "memory": f"{cores * 3}Gi", "ephemeral-storage": "10Gi"}
        room["pods"] = self.choice(("3", "20"))
        spec = {"taints": self.taints(0.2), "unschedulable": self.maybe(0.1)}
        return _object(
            "v1", "Node", name, {"labels": own}, spec=spec, status={"capacity": room, "allocatable": room}
        )

    def metadata(self):
        own = {"app": self.choice(APPS), "version": self.choice(("v1", "v1", "v2"))}
        return {"namespace": "other" if self.maybe(0.15) else "default", "labels": own}

    def container(self, name="main", ports=0.0):
        amounts = {
            "cpu": self.choice(("100m", "250m", "500m", "900m", "1500m", "3")),
            "memory": self.choice(("128Mi", "512Mi", "2Gi", "5Gi")),
        }
        amounts |= {"ephemeral-storage": "6Gi"} if self.maybe(0.06) else {}
        resources = {"limits" if self.maybe(0.15) else "requests": amounts} if self.maybe(0.95) else {}
        if self.maybe(0.03):
            resources.setdefault("limits", {})["nvidia.com/gpu"] = "1"
        port = {"containerPort": 80, "hostPort": self.choice((80, 80, 81))}
        port |= self.sometimes(protocol=(0.2, "UDP"), hostIP=(0.3, self.choice(("10.0.0.1", "10.0.0.2"))))
        return {"name": name, "image": "app", "resources": resources, **self.sometimes(ports=(ports, [port]))}

    def tolerations(self):
        exact = {"key": TEAM, "operator": "Equal", "value": self.choice("ab")}
        by_effect = {"key": TEAM, "operator": "Exists", "effect": "NoSchedule"}
        return self.choice(([], [], [exact], [by_effect], [{"operator": "Exists"}]))

    def node_requirement(self):
        return self.choice(
            (
                requirement(labels.ZONE, *self.some(ZONES)),
                requirement(labels.ZONE, self.choice(ZONES), operator="NotIn"),
                requirement(labels.ARCH, self.choice(("amd64", "arm64"))),
                requirement(labels.CAPACITY_TYPE, self.choice(("spot", "on-demand"))),
                requirement(labels.INSTANCE_CPU, "3", operator=self.choice(("Gt", "Lt"))),
                requirement(labels.FAMILY, *self.some(("m5", "m6i", "c6i"))),
                requirement(RACK, *self.some(("r1", "r2")), operator=self.choice(("In", "NotIn"))),
                requirement(self.choice((TEAM, RACK)), operator=self.choice(("Exists", "DoesNotExist"))),
            )
        )

    def node_term(self):
        if self.maybe(0.06):
            return {
                "matchFields": [requirement("metadata.name", "node-0", operator=self.choice(("In", "NotIn")))]
            }
        return {"matchExpressions": [self.node_requirement() for _ in range(self.choice((1, 1, 2)))]}

    def selecting(self, app, own_chance):
        app = app if self.maybe(own_chance) else self.choice(APPS)
        several = requirement("app", *self.some(APPS), operator=self.choice(("In", "NotIn")))
        selector = self.choice(
            (*[{"matchLabels": {"app": app}}] * 12, *[{"matchExpressions": [several]}] * 2, {})
        )
        keys = self.sometimes(matchLabelKeys=(0.2, ["version"]))
        return {"topologyKey": self.choice(_KEYS), "labelSelector": selector, **keys}

    def pod_terms(self, app, own_chance):
        def term():
            found = self.selecting(app, own_chance) | self.sometimes(
                namespaces=(0.1, self.some(list(NAMESPACES))),
                namespaceSelector=(0.12, self.choice(({}, {"matchLabels": NAMESPACES["other"]}))),
            )
            return found | self.sometimes(
                mismatchLabelKeys=(0.08 * ("matchLabelKeys" not in found), ["version"])
            )

        if self.maybe(0.3):
            return {_PREFERRED: [{"weight": self.randint(1, 100), "podAffinityTerm": term()}]}
        return {_REQUIRED: [term() for _ in range(self.choice((1, 1, 1, 2)))]}

    def spreads(self, app):
        found = {}
        for _ in range(self.choice((1, 1, 2))):
            hard = self.maybe(0.8)
            spread = self.selecting(app, 0.85) | self.sometimes(
                minDomains=(0.2 * hard, self.randint(2, 4)),
                nodeAffinityPolicy=(0.4, self.choice(("Honor", "Ignore"))),
                nodeTaintsPolicy=(0.4, self.choice(("Honor", "Ignore"))),
            )
            when = "DoNotSchedule" if hard else "ScheduleAnyway"
            found[spread["topologyKey"]] = spread | {
                "maxSkew": self.choice((1, 1, 2)),
                "whenUnsatisfiable": when,
            }
        return list(found.values())

    def node_affinity(self):
        return self.sometimes(
            **{
                _REQUIRED: (
                    0.7,
                    {"nodeSelectorTerms": [self.node_term() for _ in range(self.choice((1, 1, 2)))]},
                ),
                _PREFERRED: (0.4, [{"weight": self.randint(1, 100), "preference": self.node_term()}]),
            }
        )

    def deployment(self, name):
        metadata = self.metadata()
        app = metadata["labels"]["app"]
        init = self.container("init") | self.sometimes(restartPolicy=(0.5, "Always"))
        affinity = self.sometimes(
            nodeAffinity=(0.35, self.node_affinity()),
            podAffinity=(0.22, self.pod_terms(app, 0.5)),
            podAntiAffinity=(0.25, self.pod_terms(app, 0.6)),
        )
        claim = {"name": "data", "persistentVolumeClaim": {"claimName": self.choice(ZONES)}}
        spec = {
            "containers": [self.container(ports=0.1)],
            "tolerations": self.tolerations(),
            "affinity": affinity,
        }
        spec |= self.sometimes(
            topologySpreadConstraints=(0.5, self.spreads(app)),
            nodeSelector=(
                0.1,
                self.choice(({TEAM: self.choice("ab")}, {RACK: "r1"}, {labels.ARCH: "amd64"})),
            ),
            initContainers=(0.12, [init]),
            volumes=(0.1, [claim]),
            priorityClassName=(0.25, self.choice(list(PRIORITIES))),
            runtimeClassName=(0.05, "heavy"),
        )
        return self.controller("Deployment", name, metadata, spec, replicas=self.choice((1, 1, 2, 3, 4, 6)))

    def daemon_set(self, name):
        metadata = self.metadata()
        metadata["labels"] |= {} if self.maybe(0.3) else {"app": name}
        container = self.container(ports=0.15) | {
            "resources": {"requests": {"cpu": "150m", "memory": "200Mi"}}
        }
        terms = {"nodeSelectorTerms": [{"matchExpressions": [self.node_requirement()]}]}
        affinity = self.sometimes(
            nodeAffinity=(0.4, {_REQUIRED: terms}), podAntiAffinity=(0.05, self.pod_terms("web", 0))
        )
        spec = {"containers": [container], "tolerations": self.tolerations(), "affinity": affinity}
        return self.controller("DaemonSet", name, metadata, spec)

    def bound_pod(self, name, node):
        metadata = self.metadata() | self.sometimes(deletionTimestamp=(0.12, "2026-01-01T00:00:00Z"))
        spec = {"nodeName": node["metadata"]["name"], "containers": [self.container(ports=0.1)]}
        spec |= self.sometimes(affinity=(0.15, {"podAntiAffinity": self.pod_terms("web", 0)}))
        return _object(
            "v1", "Pod", name, metadata, spec=spec, **self.sometimes(status=(0.08, {"phase": "Succeeded"}))
        )

    @staticmethod
    def controller(kind, name, metadata, spec, **fields):
        template = {"metadata": {"labels": metadata["labels"]}, "spec": spec}
        fields |= {"selector": {"matchLabels": metadata["labels"]}, "template": template}
        return _object("apps/v1", kind, name, {"namespace": metadata["namespace"]}, spec=fields)

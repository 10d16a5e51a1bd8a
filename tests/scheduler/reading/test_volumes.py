import pytest

from tenon.model import labels
from tests.scheduler.reading.objects import node, obj, owned_by, pod, problem, template, workload

DATA = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


def claim(name="data", metadata=None, **spec):
    return obj("PersistentVolumeClaim", name, metadata, spec=spec)


def volume(name, zone, **spec):
    term = {"matchExpressions": [{"key": labels.EBS_ZONE, "operator": "In", "values": [zone]}]}
    return obj(
        "PersistentVolume", name, spec={"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}, **spec}
    )


def storage_class(zones=(), **fields):
    allowed = [{"matchLabelExpressions": [{"key": labels.ZONE, "values": list(zones)}]}] if zones else None
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    fields = {"volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": allowed} | fields
    return obj("StorageClass", "gp3", default, **fields)


def places(found):
    terms = (term for mounted in found.rules.volumes for term in mounted.terms)
    return [
        value
        for term in terms
        for requirement in (*term.labels, *term.fields)
        for value in requirement.values
    ]


LOCAL = storage_class(provisioner="kubernetes.io/no-provisioner")


@pytest.mark.parametrize(
    ("objects", "allowed"),
    [
        pytest.param([claim(volumeName="v"), volume("v", "b")], ["b"], id="bound"),
        pytest.param(
            [claim(volumeName="v"), obj("PersistentVolume", "v", {"labels": {labels.ZONE: "a__b"}})],
            ["a", "b"],
            id="zones in a label",
        ),
        pytest.param([claim(volumeName="v"), obj("PersistentVolume", "v")], [], id="network volume"),
        pytest.param(
            [claim(), volume("v", "b", claimRef={"namespace": "default", "name": "data"})],
            ["b"],
            id="reserved",
        ),
        pytest.param([claim(), storage_class("ac")], ["a", "c"], id="default class"),
        pytest.param([claim(storageClassName="other"), storage_class("ac")], [], id="unknown class"),
        pytest.param(
            [claim("data", {"annotations": {"volume.kubernetes.io/selected-node": "n1"}})],
            ["n1"],
            id="chosen node",
        ),
        pytest.param([claim(), LOCAL, volume("v", "b", storageClassName="gp3")], ["b"], id="static volumes"),
    ],
)
def test_a_claim_limits_where_its_pod_runs(objects, allowed):
    found = template(pod(volumes=DATA), *objects)
    assert (places(found), found.blocked) == (allowed, "")


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        pytest.param([], "claim `data` does not exist", id="no claim"),
        pytest.param([claim("data", {"deletionTimestamp": "x"})], "being deleted", id="deleted claim"),
        pytest.param([claim(volumeName="v")], "not in the input", id="no volume"),
        pytest.param(
            [claim(), storage_class(volumeBindingMode=None)], "not bound yet", id="immediate binding"
        ),
        pytest.param([claim(), LOCAL], "no free volume", id="static volumes used up"),
        pytest.param(
            [claim(accessModes=["ReadWriteOncePod"]), node(), pod("user", volumes=DATA, nodeName="n1")],
            "another pod uses",
            id="exclusive claim in use",
        ),
    ],
)
def test_a_claim_that_cannot_be_mounted_blocks_its_pod(objects, words):
    assert words in template(pod(volumes=DATA), *objects).blocked


def test_only_one_replica_gets_an_exclusive_claim():
    found = problem(workload(replicas=2, pods={"volumes": DATA}), claim(accessModes=["ReadWriteOncePod"]))
    assert [bool(pending.template.blocked) for pending in found.pending] == [False, True]


@pytest.mark.parametrize(
    ("mode", "replicas", "strategy", "held"),
    [
        pytest.param("ReadWriteOnce", 2, "Recreate", True, id="two replicas"),
        pytest.param("ReadWriteOnce", 1, "RollingUpdate", True, id="a new pod beside the old one"),
        pytest.param("ReadWriteOnce", 1, "Recreate", False, id="the old pod goes first"),
        pytest.param("ReadWriteMany", 2, "RollingUpdate", False, id="a volume for many nodes"),
    ],
)
def test_pods_that_share_a_claim_for_one_node_are_held_together(mode, replicas, strategy, held):
    old = pod("old", owned_by("Deployment", "web"), nodeName="n1", volumes=DATA)
    live = [workload(), old, node(), claim(accessModes=[mode]), storage_class()]
    found = problem(
        workload(replicas=replicas, strategy={"type": strategy}, pods={"volumes": DATA}), live=live
    )
    assert {new.template.rules.shared_claims for new in found.pending} == {("claim `default/data`",) * held}


def test_an_ephemeral_volume_follows_its_class():
    volumes = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}]
    assert places(template(pod(volumes=volumes), storage_class("a"))) == ["a"]


STATEFUL = workload(
    "StatefulSet", replicas=3, pods={"volumes": DATA}, volumeClaimTemplates=[{"metadata": {"name": "data"}}]
)
KEPT = [claim("data-web-1", volumeName="v"), volume("v", "b"), storage_class("ac")]


def test_a_stateful_set_reuses_the_claims_that_exist():
    first, second, third = (pending.template for pending in problem(STATEFUL, *KEPT).pending)
    assert (places(first), places(second), first.blocked) == (["a", "c"], ["b"], "")
    assert first is third


def test_the_successor_of_a_terminating_pod_gets_its_claim():
    leaving = pod("web-1", owned_by("StatefulSet", "web") | {"deletionTimestamp": "x"}, nodeName="n1")
    found = problem(STATEFUL, *KEPT, node(), leaving)
    assert [places(pending.template) for pending in found.pending] == [["a", "c"], ["b"], ["a", "c"]]


def test_a_terminating_pod_does_not_keep_an_exclusive_claim_from_its_successor():
    metadata = owned_by("StatefulSet", "web") | {"deletionTimestamp": "x"}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data-web-1"}}]
    leaving = pod("web-1", metadata, nodeName="n1", volumes=volumes)
    kept = claim("data-web-1", accessModes=["ReadWriteOncePod"])
    found = problem(STATEFUL, kept, storage_class(), node(), leaving)
    assert [pending.template.blocked for pending in found.pending] == ["", "", ""]

"""What Karpenter 1.14 launches is accepted, and the manual's tables list what is not."""

import re
from datetime import timedelta

import pytest

from tenon.model import labels
from tenon.model.errors import InvalidInput
from tenon.model.manifests.node_class import MAX_TAGS
from tenon.server.inputs.files import File
from tenon.server.inputs.manifests import read_manifests, warnings_about
from tests.support.cloud import World
from tests.support.manifests import (
    DISCOVERY,
    as_text,
    class_manifest,
    make_class,
    make_pool,
    overlay_manifest,
    pool_manifest,
    requirement,
)
from tests.support.server import ROOT

BOTTLEROCKET = "bottlerocket@latest"
SIGNAL, TAGS = "memory.available", {"team": "a"}
TAINT = {"key": "a", "effect": "NoSchedule"}
DISK = {"deviceName": "/dev/xvda", "ebs": {"volumeSize": "20Gi"}}
CARDS = [{"networkCardIndex": 0, "deviceIndex": n, "interfaceType": "interface"} for n in (0, 1)]


def read(*objects):
    return read_manifests([File("test.yaml", as_text(*objects).encode())])


def images(*terms):
    return class_manifest(amiFamily="AL2023", amiSelectorTerms=list(terms))


def requiring(*arguments, **fields):
    return pool_manifest(requirements=[requirement(*arguments, **fields)])


def tagged(count):
    return class_manifest(tags={"Name": "web"} | {f"tag-{n}": "x" for n in range(count)})


HONOURED = {
    "a tag that older releases of Karpenter set": class_manifest(tags={"karpenter.sh/managed-by": "a"}),
    "an empty owner": images({"name": "a", "owner": ""}),
    "all of an owner's images": images({"tags": {}, "owner": "self"}),
    "a grace period left to the pods": class_manifest(kubelet={"evictionMaxPodGracePeriod": -1}),
    "any duration of Go's": class_manifest(
        kubelet={"evictionSoft": {SIGNAL: "5%"}, "evictionSoftGracePeriod": {SIGNAL: ".5m"}}
    ),
    "a year in seconds": pool_manifest(expireAfter="31536000s"),
    "a duration of many parts": pool_manifest(terminationGracePeriod="1h1h1m1s"),
    "many taints": pool_manifest(taints=[TAINT | {"key": f"k{n}"} for n in range(101)]),
    "an overlay's long name": overlay_manifest("a" * 100, price="1"),
    "a resource of Kubernetes' own": overlay_manifest("a", capacity={"kubernetes.io/batch-cpu": "4"}),
    "a fraction of a device": overlay_manifest("a", capacity={"fuse": "1500m"}),
}
WARNED_OF = {
    "kubelet.podsPerCore": class_manifest(alias=BOTTLEROCKET, kubelet={"podsPerCore": 2}),
    "kubelet.clusterDNS": class_manifest(
        alias="al2@latest", kubelet={"clusterDNS": ["10.0.0.1", "10.0.0.2"]}
    ),
    "amiSelectorTerms[0]": images({"ssmParameter": "/a", "name": "b", "owner": "self"}),
    "securityGroupSelectorTerms[1]": class_manifest(
        securityGroupSelectorTerms=[*DISCOVERY, {"name": "a", "tags": TAGS}]
    ),
    "capacityReservationSelectorTerms[0]": class_manifest(capacityReservationSelectorTerms=[{"tags": {}}]),
    "tags": tagged(31),
    "template.spec.requirements[0].values": requiring(labels.CAPACITY_TYPE, "spot", "ondemand"),
    "requirements[0].values": overlay_manifest("a", requirement("a", "b", operator="Exists")),
    "limits": pool_manifest(limits={"no such": 1}),
}
# By how each row of the manual's two tables begins.
REFUSED = {
    "`amiFamily: Ubuntu`": [class_manifest(amiFamily="Ubuntu")],
    "`kubelet.registerWithTaints`": [class_manifest(kubelet={"registerWithTaints": [TAINT]})],
    "CEL expressions": [class_manifest(kubelet={"maxPods": "vcpus * 8"})],
    "`kubelet` settings beyond": [class_manifest(alias=BOTTLEROCKET, kubelet={"podPidsLimit": 9})],
    "A label or requirement": [
        requiring(labels.HOSTNAME, "a"),
        pool_manifest(labels={"karpenter.sh/a": "b"}),
    ],
    "`tags` that are": [
        class_manifest(tags={key: "a"}) for key in (labels.NODE_POOL, "eks:eks-cluster-name")
    ],
    "An image's `id`": [
        images({"id": "ami-1", "name": "a"}),
        class_manifest(subnetSelectorTerms=[{"id": "subnet-1", "tags": TAGS}]),
        class_manifest(securityGroupSelectorTerms=[{"name": "a", "tags": TAGS}]),
        class_manifest(capacityReservationSelectorTerms=[{"id": "cr-1", "tags": TAGS}]),
    ],
    "Two taints": [pool_manifest(taints=[TAINT], startupTaints=[TAINT])],
    "`weight`": [pool_manifest(replicas=1, weight=1), pool_manifest(replicas=1, limits={"cpu": 1})],
    "An overlay's `capacity`": [overlay_manifest("a", capacity={"pods": 1})],
    "A block device": [
        class_manifest(blockDeviceMappings=devices) for devices in ([{"deviceName": "a"}], [DISK, DISK])
    ],
    "`associatePublicIPAddress": [class_manifest(associatePublicIPAddress=True, networkInterfaces=CARDS)],
    "An `aws:*` tag": [class_manifest(tags={"aws:a": "b"}), class_manifest(userData="x" * 70_000)],
    "An id, owner": [images({"name": "a", "owner": "12"}), class_manifest(role="a b")],
    "A term with no value": [
        images({"tags": {}}),
        class_manifest(subnetSelectorTerms=[{"tags": {}}]),
        class_manifest(securityGroupSelectorTerms=[*DISCOVERY, {"tags": {}}]),
    ],
    "A pool's or class's name": [pool_manifest("a" * 64), pool_manifest(taints=[TAINT | {"value": "a/b"}])],
    "A `nodeClassRef`": [pool_manifest(nodeClassRef={"name": "a", "group": "eks.amazonaws.com"})],
    "A negative limit": [pool_manifest(limits={"cpu": -1})],
    "[Kubelet settings]": [
        class_manifest(kubelet=own) for own in ({"imageGCHighThresholdPercent": 70}, {"clusterDNS": ["dns"]})
    ],
    "`RAID0`": [
        class_manifest(alias="bottlerocket@v1.21.0", instanceStorePolicy="RAID0"),
        class_manifest(alias=BOTTLEROCKET, userData="#!/bin/sh\necho a"),
    ],
    "A budget's `schedule`": [
        pool_manifest(disruption={"budgets": [{"schedule": "0 0 31 2 *", "duration": "1h"}]})
    ],
}


@pytest.mark.parametrize("case", HONOURED)
def test_what_karpenter_honours_is_accepted_without_a_word(case):
    assert warnings_about(read(HONOURED[case])) == []


@pytest.mark.parametrize("field", WARNED_OF)
def test_what_karpenter_passes_over_is_accepted_with_a_warning(field):
    (warning,) = warnings_about(read(WARNED_OF[field]))
    assert f": spec.{field}: " in warning


def test_each_row_of_the_manuals_tables_is_refused():
    section = (ROOT / "docs/manifests.md").read_text().split("## Refused fields")[1].split("### Accepted")[0]
    rows = re.findall(r"^\| (?!Field|Value|---)(.*)", section, re.MULTILINE)
    for row, (beginning, objects) in zip(rows, REFUSED.items(), strict=True):
        assert row.startswith(beginning)
        for own in objects:
            with pytest.raises(InvalidInput):
                read(own)


def test_what_has_no_effect_reaches_neither_a_launch_nor_a_hash():
    kubelet = {"podsPerCore": 2, "clusterDNS": ["10.0.0.1", "10.0.0.2"]}
    written, meant = (
        make_class(alias=BOTTLEROCKET, kubelet=k) for k in (kubelet, {"clusterDNS": ["10.0.0.1"]})
    )
    assert (written.kubelet, written.drift_fields()) == (meant.kubelet, meant.drift_fields())
    beta = read(pool_manifest(version="v1beta1", kubelet=kubelet), class_manifest(alias=BOTTLEROCKET))
    assert beta.bind("default")[1].kubelet == meant.kubelet


@pytest.mark.parametrize(
    ("field", "written", "meant"),
    [
        ("subnetSelectorTerms", {"id": "subnet-1", "tags": TAGS}, [{"id": "subnet-1"}]),
        ("securityGroupSelectorTerms", {"name": "a", "tags": TAGS}, [{"name": "a"}]),
        ("amiSelectorTerms", {"id": "ami-1", "ssmParameter": "/a"}, [{"id": "ami-1"}]),
        ("capacityReservationSelectorTerms", {"id": "cr-1", "tags": TAGS}, [{"id": "cr-1"}, {"tags": TAGS}]),
    ],
)
def test_a_mixed_term_selects_what_it_does_in_karpenter(field, written, meant):
    one, other = (make_class(amiFamily="AL2023", **{field: [*own, *DISCOVERY]}) for own in ([written], meant))
    assert one.model_dump() == other.model_dump()


def test_a_duration_too_long_for_a_date_is_cut():
    assert make_pool(expireAfter="9" * 20 + "h").expire_after < timedelta(days=300 * 365)


def test_the_most_tags_that_are_accepted_are_the_most_that_launch():
    world = World(tagged(MAX_TAGS), families=("m5",))
    assert f"tag-{MAX_TAGS - 1}" in world.truth(world.launch()).tags
    with pytest.raises(InvalidInput, match="1 too many for EC2"):
        world.launch("marked", marks={"one": "more"})
    with pytest.raises(InvalidInput, match=f"at most {MAX_TAGS}"):
        read(tagged(MAX_TAGS + 1))

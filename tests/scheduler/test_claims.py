"""Volumes and devices that kube-scheduler counts outside a node's allocatable."""

from dataclasses import replace

import pytest

from tenon.model.quantity import Resources
from tenon.scheduler.plan import Cause
from tests.scheduler.clusters import ZONE, A, B, C, app, homes, node, planned, pool, spread
from tests.support.claims import (
    EBS,
    GPUS,
    RESOURCE,
    attach_limit,
    bound,
    claim,
    claiming,
    device_claim,
    device_class,
    device_slice,
    local_volume,
    reporting_class,
    storage_class,
    volume,
)
from tests.support.problems import ATTACHABLE, catalog


def stateful(replicas, class_name, size=1, **spec):
    found = app(replicas=replicas, cpu="100m", **spec) | {"kind": "StatefulSet"}
    found["spec"]["volumeClaimTemplates"] = [claim("data", size, storageClassName=class_name)]
    return found


def nodes_of(plan):
    return {pod.removeprefix("default/"): name for pod, name in plan.placements}


def reasons(plan):
    return [refused.reason for refused in plan.unschedulable]


@pytest.mark.parametrize(
    ("limits", "new_nodes"),
    [
        pytest.param([attach_limit("old", 1)], 1, id="full"),
        pytest.param([attach_limit("old", 2)], 0, id="two pods' one claim counts once"),
        pytest.param([attach_limit("old", 1, "other.example.com")], 0, id="another driver's limit"),
        pytest.param([], 0, id="no CSINode"),
    ],
)
def test_an_existing_node_attaches_no_more_than_its_count(limits, new_nodes):
    running = [claiming(name, "held", nodeName="old") for name in ("one", "two")]
    plan = planned(pool(), node(), *limits, *bound("held"), *running, *bound("new"), claiming("late", "new"))
    assert (len(plan.placements), len(plan.nodes)) == (1, new_nodes)


def test_a_new_node_attaches_no_more_than_its_type_can():
    plan = planned(pool(), storage_class("gp3", EBS), stateful(2 * ATTACHABLE + 1, "gp3"))
    assert (len(plan.nodes), max(homes(plan).values())) == (3, ATTACHABLE)
    assert set(plan.nodes[0].resources) == {"cpu", "memory", "pods"}


def test_a_pod_with_too_many_volumes_is_told_the_limit():
    names = [f"disk-{number}" for number in range(ATTACHABLE + 1)]
    disks = [obj for name in names for obj in bound(name)]
    [reason] = reasons(planned(pool(), node(), attach_limit("old", 1), *disks, claiming("p", *names)))
    assert f"needs {len(names)} of the volume attachments of {EBS}; the most" in reason
    assert f"1 existing node: too few volume attachments of {EBS}" in reason


@pytest.mark.parametrize("mode", ["ReadWriteOnce", "ReadWriteMany"])
def test_a_claim_that_is_already_attached_takes_no_attachment(mode):
    pods = [claiming("first", "data", nodeName="old"), claiming("second", "data"), claiming("third", "data")]
    assert homes(planned(pool(), node(), attach_limit("old", 1), *bound("data", mode=mode), *pods)) == {
        "old": 2
    }


def test_a_claim_for_many_nodes_avoids_a_full_one_and_is_attached_once():
    pods = [claiming(f"p{number}", "data") for number in range(ATTACHABLE + 2)]
    plan = planned(pool(), node(), attach_limit("old", 0), *bound("data", mode="ReadWriteMany"), *pods)
    assert homes(plan) == {"default-1": len(pods)}


def test_pods_that_share_a_claim_get_one_node_that_holds_them_all():
    pods = [claiming(f"p{number}", "data", cpu="1500m") for number in range(3)]
    assert homes(planned(pool(), node(), *bound("data", A), *pods)) == {"default-1": 3}


def test_a_pod_waits_for_room_beside_the_holder_of_its_claim():
    pods = [claiming("holder", "data", cpu="3", nodeName="old"), claiming("p", "data", cpu="2")]
    plan = planned(pool(), node(), *bound("data"), *pods)
    assert not plan.nodes
    assert "shares claim `default/data` with pods on one node" in reasons(plan)[0]


def test_local_volumes_go_to_the_claims_that_they_fit():
    disks = [local_volume("small", "b", 50), local_volume("large", "a", 900)]
    sizes = {"tiny": 10, "huge": 400, "third": 10}
    claims = [claim(name, size, storageClassName="local") for name, size in sizes.items()]
    pods = [claiming(name, name) for name in sizes]
    plan = planned(pool(), node("a"), node("b"), storage_class(), *disks, *claims, *pods)
    assert nodes_of(plan) == {"huge": "a", "tiny": "b"}
    assert "2 existing nodes: too few free volumes of class `local` that fit its claim" in reasons(plan)[0]


@pytest.mark.parametrize(
    "wanted",
    [
        pytest.param({"size": 51}, id="size"),
        pytest.param({"mode": "ReadWriteMany"}, id="access mode"),
        pytest.param({"volumeMode": "Block"}, id="volume mode"),
        pytest.param({"selector": {"matchLabels": {"disk": "fast"}}}, id="selector"),
    ],
)
def test_a_claim_that_no_volume_fits_blocks_its_pod(wanted):
    own = claim("data", storageClassName="local", **wanted)
    plan = planned(node(), storage_class(), local_volume("disk", "old", 50), own, claiming("p", "data"))
    assert reasons(plan) == ["its claim `data` is unbound, and no free volume of class `local` fits"]


def test_zonal_static_volumes_are_each_used_once():
    disks = [volume(f"disk-{zone}", place=(ZONE, zone), storageClassName="local") for zone in (A, B, C)]
    plan = planned(pool(), storage_class(), *disks, stateful(4, "local", **spread()))
    assert homes(plan, ZONE) == {A: 1, B: 1, C: 1}
    assert reasons(plan) == ["other pods take all the free volumes of class `local` that fit its claim"]
    selective = planned(pool(), storage_class(), *disks, stateful(1, "local", nodeSelector={ZONE: C}))
    assert homes(selective, ZONE) == {C: 1}


def test_static_volumes_take_attachments_too():
    pods = ATTACHABLE + 1
    disks = [volume(f"disk-{number}", place=(ZONE, A), storageClassName="local") for number in range(pods)]
    assert len(planned(pool(), storage_class(), *disks, stateful(pods, "local")).nodes) == 2


@pytest.mark.parametrize(("size", "placed"), [(10, {"a": 1}), (300, {"b": 1}), (900, {})])
def test_a_new_volume_goes_where_its_driver_reports_room(size, placed):
    reports = reporting_class("lvm", a=20, b=800)
    assert homes(planned(pool(), node("a"), node("b"), *reports, stateful(1, "lvm", size))) == placed


def test_an_ephemeral_claim_that_is_bound_holds_its_pod():
    pod = claiming("p")
    pod["spec"]["volumes"] = [{"name": "work", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}]
    assert homes(planned(pool(), *bound("p-work", C), pod), ZONE) == {C: 1}


GPU_NODES = [node("a"), node("b"), device_class(), device_slice("a", "t4"), device_slice("b", "t4", "a100")]
MODEL, MEMORY = f'device.attributes["{GPUS}"].model', f'device.capacity["{GPUS}"].memory'


@pytest.mark.parametrize(
    ("count", "selector", "placed"),
    [
        (1, "", {"a": 1}),
        (2, "", {"b": 1}),
        (3, "", {}),
        (1, f'{MODEL} == "a100"', {"b": 1}),
        (1, f"{MODEL} in ['h100', 'a100']", {"b": 1}),
        (1, f'({MODEL} != "a100") && device.attributes["{GPUS}"]["index"] > 0', {}),
        (1, f'{MEMORY}.compareTo(quantity("40Gi")) >= 0', {"a": 1}),
        (1, f'{MEMORY}.isGreaterThan(quantity("40Gi"))', {}),
    ],
)
def test_a_device_claim_goes_where_enough_devices_match(count, selector, placed):
    plan = planned(pool(), *GPU_NODES, device_claim("card", count, selector), claiming("p", devices=["card"]))
    assert homes(plan) == placed
    assert all(f"free devices of class `{GPUS}`" in reason for reason in reasons(plan))


def test_each_replica_gets_its_own_devices_of_those_not_allocated():
    result = {"driver": GPUS, "pool": "b", "device": "gpu-0"}
    home = {
        "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b"]}]}]
    }
    held = device_claim("held") | {
        "status": {"allocation": {"devices": {"results": [result]}, "nodeSelector": home}}
    }
    template = {
        "apiVersion": RESOURCE,
        "kind": "ResourceClaimTemplate",
        "metadata": {"name": "one"},
        "spec": {"spec": held["spec"]},
    }
    replicas = app(replicas=3, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "one"}])
    plan = planned(*GPU_NODES, held, template, replicas, claiming("user", devices=["held"]))
    assert homes(plan, prefix="web") == {"a": 1, "b": 1}
    assert nodes_of(plan)["user"] == "b"


def test_pods_that_share_a_device_claim_take_one_device_on_one_node():
    pods = [claiming(name, devices=["card"]) for name in ("p", "q")]
    assert homes(planned(*GPU_NODES, device_claim("card"), *pods)) == {"a": 2}


def test_a_shared_device_claim_takes_all_its_pods_to_the_devices():
    objects = [*GPU_NODES, device_claim("card", 2), claiming("q", devices=["card"], cpu="2")]
    assert homes(planned(claiming("p", devices=["card"]), *objects)) == {"b": 2}
    assert "a" not in homes(planned(claiming("p", devices=["card"], cpu="9"), *objects))


def test_claims_and_requests_share_the_devices_that_a_new_node_declares():
    pods = [claiming("p", devices=["card"]), app(more={"nvidia.com/gpu": "1"})]
    plan = planned(pool(), device_class(extendedResourceName="nvidia.com/gpu"), device_claim("card"), *pods)
    assert [new.instance_type for new in plan.nodes] == ["g5.xlarge"] * 2


def test_a_new_node_declares_devices_under_the_name_of_their_class():
    plain, other = catalog(("m5.large", "m5.xlarge"))
    declared = Resources({**other.allocatable, f"deviceclass.resource.kubernetes.io/{GPUS}": 2})
    objects = [pool(), device_class(), device_claim("card", 2), claiming("p", devices=["card"])]
    plan = planned(*objects, types=(plain, replace(other, allocatable=declared)))
    assert [new.instance_type for new in plan.nodes] == ["m5.xlarge"]


@pytest.mark.parametrize(
    ("claims", "words"),
    [
        ([], "ResourceClaim `default/card` does not exist"),
        ([device_claim("card", class_name="other")], "DeviceClass `other`, which does not exist"),
        ([device_claim("card", allocationMode="All")], "uses allocationMode All"),
        ([device_claim("card", adminAccess=True)], "uses adminAccess"),
        ([device_claim("card", selector=f'{MODEL}.matches("a.*")')], "uses the CEL selector `device.attr"),
        ([device_claim("card", selector=f'{MODEL} == "a" || {MODEL} == "b"')], "uses the CEL selector"),
    ],
)
def test_a_device_claim_that_cannot_be_counted_is_refused_by_name(claims, words):
    [refused] = planned(pool(), *GPU_NODES, *claims, claiming("p", devices=["card"])).unschedulable
    assert words in refused.reason
    assert refused.cause is Cause.BLOCKED

"""From the class and the pool, through the launch template, to the instance."""

import base64
import email
import random
from collections import defaultdict
from types import SimpleNamespace

import pytest
import yaml

from tenon.model import labels
from tenon.model.cluster import Cluster
from tenon.model.errors import InvalidInput
from tests.support.cloud import World
from tests.support.manifests import class_manifest, pool_manifest, requirement

LARGE = "node.kubernetes.io/instance-type=m5.large"
THREE_FAMILIES = requirement(labels.FAMILY, "m5", "m6i", "m8i")


def node_config(instance):
    last = email.message_from_string(instance.user_data).get_payload()[-1]
    return yaml.safe_load(last.get_payload(decode=True))["spec"]


def registered_labels(instance):
    (flag,) = (flag for flag in node_config(instance)["kubelet"]["flags"] if flag.startswith("--node-labels"))
    return dict(pair.split("=") for pair in flag.partition("=")[2].strip('"').split(","))


def families(world):
    return {name.partition(".")[0] for name in world.offered_types()}


def test_requiring_nested_virtualization_selects_capable_types_and_warns_that_it_is_off():
    capable = requirement(labels.NESTED_VIRTUALIZATION, "true")
    world = World(pool_manifest(requirements=[THREE_FAMILIES, capable]))
    launch = world.create()
    assert families(world) == {"m8i"}
    assert not world.truth(launch.instances[0]).nested_virtualization
    assert ["/dev/kvm" in warning for warning in launch.warnings] == [True]


def test_enabling_nested_virtualization_filters_the_types_and_turns_it_on():
    world = World(
        pool_manifest(requirements=[THREE_FAMILIES]),
        class_manifest(cpuOptions={"nestedVirtualization": "enabled"}),
    )
    launch = world.create()
    assert (families(world), launch.warnings) == ({"m8i"}, ())
    assert world.truth(launch.instances[0]).nested_virtualization


def test_enabling_enclaves_filters_the_types_and_turns_them_on():
    world = World(
        pool_manifest(requirements=[THREE_FAMILIES]), class_manifest(enclaveOptions={"enabled": True})
    )
    assert world.truth(world.launch()).enclaves
    assert not [name for name in world.offered_types() if name.endswith(".large")]
    with pytest.raises(InvalidInput, match="no Nitro Enclaves"):
        world.launch("b", LARGE)


@pytest.mark.parametrize(
    ("instance_type", "storage", "array"),
    [("c6gd.medium", 59 * 10**9, True), ("m7g.medium", 20 * 2**30, False)],
)
def test_raid0_is_set_up_on_the_types_that_have_disks(instance_type, storage, array):
    world = World(class_manifest(instanceStorePolicy="RAID0"))
    instance = world.launch(selector=f"{labels.INSTANCE_TYPE}={instance_type}")
    assert instance.capacity["ephemeral-storage"] == storage
    strategy = node_config(world.truth(instance)).get("instance", {}).get("localStorage", {}).get("strategy")
    assert (strategy == "RAID0") == array


@pytest.mark.parametrize("winner", ["m5.large", "m6i.xlarge", "m8i.large", "m7g.medium", "t3.small"])
def test_whichever_type_ec2_picks_registers_as_described(winner):
    taints = [{"key": "team", "value": "a", "effect": "NoSchedule"}]
    startup = [{"key": "cni", "effect": "NoExecute"}]
    open_label = requirement("example.com/tier", "gold", "silver")
    world = World(
        pool_manifest(labels={"team": "a"}, taints=taints, startupTaints=startup, requirements=[open_label])
    )
    for name in world.cloud.catalog.region.hardware.keys() - {winner}:
        world.aws.faults.no_capacity(name)
    selector = f"{labels.GENERATION}>2,example.com/tier=silver,{labels.CAPACITY_TYPE}=on-demand"
    instance = world.launch(selector=selector)
    found, kubelet = registered_labels(world.truth(instance)), node_config(world.truth(instance))["kubelet"]
    assert instance.instance_type == winner
    assert found.items() <= instance.labels.items()
    owed = {*labels.CAPABILITIES, labels.GENERATION, labels.CAPACITY_TYPE, labels.NODE_POOL, "team"}
    assert owed <= found.keys() and found["example.com/tier"] == "silver"
    assert kubelet["config"]["maxPods"] == instance.capacity["pods"]
    assert {taint["key"] for taint in kubelet["config"]["registerWithTaints"]} == {"team", "cni"}
    assert [taint.key for taint in instance.taints] == ["team"]


def test_a_claim_that_selects_among_many_values_stays_within_fifty_templates():
    world = World(families=None)
    instance = world.launch(selector=f"{labels.FAMILY},{labels.SIZE},{labels.CAPACITY_TYPE}=on-demand")
    assert len(world.fleets()[-1]["LaunchTemplateConfigs"]) == 50
    assert registered_labels(world.truth(instance))[labels.FAMILY] == instance.labels[labels.FAMILY]


def test_the_class_reaches_the_template():
    ebs = {"volumeSize": "100G", "volumeType": "io2", "iops": 4000, "encrypted": False}
    world = World(
        class_manifest(
            role=None,
            instanceProfile="sandbox-node",
            blockDeviceMappings=[{"deviceName": "/dev/xvda", "ebs": ebs}],
            metadataOptions={"httpPutResponseHopLimit": 2},
            detailedMonitoring=True,
            associatePublicIPAddress=False,
            connectionTracking={"udpTimeout": 40},
            tags={"cost-center": "42", "Name": "mine"},
        )
    )
    truth = world.truth(world.launch(selector=f"{LARGE},{labels.TENANCY}=dedicated"))
    data = truth.template_data
    volume = {
        "VolumeSize": 94,
        "VolumeType": "io2",
        "Iops": 4000,
        "Encrypted": False,
        "DeleteOnTermination": True,
    }
    assert data["BlockDeviceMappings"] == [{"DeviceName": "/dev/xvda", "Ebs": volume}]
    assert data["MetadataOptions"]["HttpPutResponseHopLimit"] == 2
    assert data["MetadataOptions"]["HttpTokens"] == "required"
    assert (data["Monitoring"], data["Placement"]) == ({"Enabled": True}, {"Tenancy": "dedicated"})
    assert data["IamInstanceProfile"] == {"Name": "sandbox-node"}
    (interface,) = data["NetworkInterfaces"]
    assert interface["AssociatePublicIpAddress"] is False
    assert interface["ConnectionTrackingSpecification"] == {"UdpTimeout": 40}
    assert (truth.tags["cost-center"], truth.tags["Name"]) == ("42", "mine")


def test_an_ipv6_cluster_gets_an_address_and_its_dns():
    world = World(cluster=Cluster("sandbox", "", "", "fd00:1::/108", "", ""))
    truth = world.truth(world.launch(selector=LARGE))
    assert truth.template_data["NetworkInterfaces"][0]["Ipv6AddressCount"] == 1
    assert node_config(truth)["kubelet"]["config"]["clusterDNS"] == ["fd00:1::a"]


def test_efa_is_attached_and_reported_only_when_asked_for():
    world, selector = World(), f"{labels.INSTANCE_TYPE}=g5.8xlarge"
    for name, asked, kind in (("plain", 0, None), ("efa", 1, "efa")):
        instance = world.launch(name, selector, resources={"vpc.amazonaws.com/efa": asked})
        assert world.truth(instance).template_data["NetworkInterfaces"][0].get("InterfaceType") == kind
        assert instance.allocatable["vpc.amazonaws.com/efa"] == asked


def test_user_data_over_the_limit_launches_nothing():
    world = World(class_manifest(userData="#!/bin/bash\n" + "# secret\n" * 1800))
    with pytest.raises(InvalidInput, match="userData") as caught:
        world.launch(selector=LARGE)
    assert "secret" not in str(caught.value)
    assert not world.templates()


def test_a_restarted_server_uses_the_same_templates():
    world = World()
    world.launch("a")
    before = world.templates()
    world.restart()
    world.launch("b")
    assert world.templates() == before


def test_a_vanished_template_is_rebuilt():
    world = World()
    world.launch("a", LARGE)
    (name,) = world.templates()
    world.ec2.delete_launch_template(LaunchTemplateName=name)
    world.launch("b", LARGE)
    assert (world.templates(), len(world.running())) == ({name}, 2)


def test_a_first_launch_waits_for_its_template_and_profile_to_show():
    world = World()
    world.aws.faults.lag_reads(5)
    assert [world.launch(selector=LARGE).id] == [running.id for running in world.running()]


def test_idle_templates_are_deleted_also_after_a_restart_and_others_are_left():
    world = World()
    world.ec2.create_launch_template(
        LaunchTemplateName="tenon/theirs", LaunchTemplateData={"ImageId": "ami-1"}
    )
    world.launch("idle", f"{labels.INSTANCE_TYPE}=m7g.large")
    world.restart()
    world.run_task("launch-templates")
    world.clock.advance(500)
    busy = world.truth(world.launch("busy", LARGE)).template_name
    world.clock.advance(101)
    world.run_task("launch-templates")
    assert world.templates() == {"tenon/theirs", busy}


def test_claims_of_assorted_sizes_share_their_templates():
    world, dice = World(families=None), random.Random(0)
    for number in range(40):
        world.launch(
            f"n{number}", resources={"cpu": dice.randint(1, 32), "memory": f"{dice.randint(1, 128)}Gi"}
        )
    by_pair = defaultdict(list)
    for call in world.aws.calls.recent("ec2:CreateLaunchTemplate"):
        data = call.params["LaunchTemplateData"]
        node = SimpleNamespace(user_data=base64.b64decode(data["UserData"]).decode())
        capabilities = tuple(map(registered_labels(node).get, labels.CAPABILITIES))
        by_pair[data["ImageId"], node_config(node)["kubelet"]["config"]["maxPods"]].append(capabilities)
    # Only the capability labels, which a node must have from its start, tell a pair's templates apart.
    assert all(len(found) == len(set(found)) for found in by_pair.values())
    assert len(world.templates()) <= 2 * len(by_pair)

"""Reservations in user data, judged by what the sandbox's kubelet makes of the launch."""

import json

import pytest

from tenon.model.manifests.sizing import sizing_of
from tenon.model.quantity import CPU, MEMORY, MI, PODS, STORAGE, Resources
from tenon.sandbox.ec2.hardware import instance_types
from tenon.sandbox.nodes.bootstrap import boot
from tenon.sandbox.nodes.resources import resources
from tests.support.cloud import World
from tests.support.hardware import described
from tests.support.manifests import class_manifest, make_class

TYPE = "m6i.xlarge"
BOTTLEROCKET = {"alias": "bottlerocket@latest"}
CUSTOM = {"amiFamily": "Custom"}
# An m6i.xlarge's default reserve of memory, and its default eviction threshold.
RESERVE, THRESHOLD = 893 * MI, 100 * MI


def node_config(**kubelet):
    return json.dumps(
        {"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": {"kubelet": kubelet}}
    )


def mime(*configs):
    parts = "".join(f"--B\nContent-Type: application/node.eks.aws\n\n{config}\n" for config in configs)
    return f'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="B"\n\n{parts}--B--\n'


def kept(found):
    return tuple(found.capacity[name] - found.allocatable[name] for name in (CPU, MEMORY))


@pytest.mark.parametrize(
    ("spec", "cpu", "memory"),
    [
        pytest.param(
            BOTTLEROCKET | {"userData": '[settings.kubernetes.eviction-hard]\n"memory.available" = "1Gi"'},
            80,
            RESERVE + 1024 * MI,
            id="Bottlerocket's threshold",
        ),
        pytest.param(
            BOTTLEROCKET
            | {
                "userData": 'settings.kubernetes.kube-reserved = {cpu = "1", memory = "2Gi"}',
                "kubelet": {"kubeReserved": {"cpu": "300m"}},
            },
            300,
            2048 * MI + THRESHOLD,
            id="the class beats TOML key by key",
        ),
        pytest.param(
            BOTTLEROCKET | {"userData": 'settings.kubernetes.reserved-cpus = "0-1"'},
            2000,
            RESERVE + THRESHOLD,
            id="Bottlerocket's reserved CPUs",
        ),
        pytest.param(
            {
                "userData": mime(
                    node_config(config={"systemReserved": {"cpu": "1", "memory": "1Gi"}}),
                    node_config(config={"systemReserved": {"cpu": "500m"}}),
                )
            },
            580,
            RESERVE + THRESHOLD + 1024 * MI,
            id="a later MIME part adds to an earlier one",
        ),
        pytest.param(
            {
                "userData": node_config(config={"kubeReserved": {"cpu": "1", "memory": "2Gi"}}),
                "kubelet": {"kubeReserved": {"cpu": "300m"}},
            },
            300,
            2048 * MI + THRESHOLD,
            id="the class beats a NodeConfig key by key",
        ),
        pytest.param(
            {
                "userData": node_config(
                    config={"kubeReserved": {"memory": "2Gi"}}, flags=["--kube-reserved cpu=1"]
                )
            },
            1000,
            THRESHOLD,
            id="a flag replaces the whole map",
        ),
        pytest.param(
            {
                "userData": node_config(flags=['--system-reserved="cpu=1,memory=1Gi"']),
                "kubelet": {"systemReserved": {"cpu": "20m"}},
            },
            100,
            RESERVE + THRESHOLD + 1024 * MI,
            id="the class's flag adds to the user's",
        ),
        pytest.param(
            {"userData": node_config(flags=["--eviction-hard=memory.available<500Mi,imagefs.available<5%"])},
            80,
            RESERVE + 500 * MI,
            id="a threshold as a flag",
        ),
        pytest.param(
            {"userData": node_config(config={"maxPods": 7, "podsPerCore": 5})},
            80,
            RESERVE + THRESHOLD,
            id="pod limits",
        ),
    ],
)
def test_the_catalog_and_the_instance_promise_what_the_node_gets(spec, cpu, memory):
    world = World(class_manifest(**spec), families=("m6i",))
    instance = world.launch(selector=f"node.kubernetes.io/instance-type={TYPE}")
    truth, machine = world.truth(instance), instance_types()[TYPE]
    of_node = Resources.parse(resources(truth, machine, boot(truth.user_data, machine))[1])
    listed = world.cloud.view(world.manifests.classes["default"]).named(TYPE)
    world.restart()
    assert kept(listed) == (cpu, memory)
    for promised in (listed, world.cloud.get(instance.provider_id)):
        assert {name: promised.allocatable[name] for name in (CPU, MEMORY, STORAGE, PODS)} == of_node


@pytest.mark.parametrize(
    "user_data",
    [
        pytest.param(node_config(config={"maxPods": 7, "systemReserved": {"cpu": "1"}}), id="NodeConfig"),
        pytest.param('[settings.kubernetes]\nmax-pods = 7\nsystem-reserved.cpu = "1"', id="TOML"),
        pytest.param(
            "#!/bin/sh\n/etc/eks/bootstrap.sh c --use-max-pods false \\\n"
            "  --kubelet-extra-args '--max-pods=7 --system-reserved cpu=1'\n# --max-pods=9\n",
            id="script",
        ),
    ],
)
def test_custom_user_data_beats_the_class(user_data):
    found = described(TYPE, userData=user_data, kubelet={"maxPods": 50}, **CUSTOM)
    assert (found.capacity[PODS], kept(found)[0]) == (7, 1080)


@pytest.mark.parametrize("value", ['"lots"', "7", "[1]", '{cpu = "-1"}', "{cpu = 1979-05-27}", "{cpu = nan}"])
def test_a_value_that_cannot_be_read_is_not_counted(value):
    found = described(TYPE, userData=f"settings.kubernetes.kube-reserved = {value}", **BOTTLEROCKET)
    assert kept(found) == (80, RESERVE + THRESHOLD)


def test_user_data_stays_out_of_the_sizing_that_names_node_groups():
    reserving = make_class(userData=node_config(config={"systemReserved": {"cpu": "1"}}))
    assert sizing_of(reserving) == sizing_of(make_class())

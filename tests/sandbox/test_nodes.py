import pytest

from tenon.sandbox.nodes.kubelet import BootFailure
from tenon.sandbox.nodes.node import node_for
from tests.sandbox.account import B
from tests.sandbox.user_data import BOTTLEROCKET, al2023, multipart

ENCLAVES = {"EnclaveOptions": {"Enabled": True}}
NESTED = {"CpuOptions": {"NestedVirtualization": "enabled"}}
FLAGS = '--node-labels="team=a,tier=" --register-with-taints=gpu=yes:NoSchedule,new:NoExecute --max-pods 7'
TAINTS = [
    {"key": "gpu", "value": "yes", "effect": "NoSchedule"},
    {"key": "new", "value": "", "effect": "NoExecute"},
]
ALLOCATOR = (
    "printf 'memory_mib: 1536\ncpu_count: 2' > allocator.yaml; systemctl start nitro-enclaves-allocator"
)
WITH_PLUGIN = al2023(ALLOCATOR, flags=["--node-labels=aws-nitro-enclaves-k8s-dp=enabled"])
WITH_KVM = al2023(flags=["--node-labels=example.com/kvm=true"])
BOTTLEROCKET_RAID0 = """
[settings.bootstrap-commands.disks]
commands = [["apiclient", "ephemeral-storage", "init"], ["apiclient", "ephemeral-storage", "bind"]]
"""


def node(aws, user_data, instance_type="m5.large", **data):
    image = aws.image("arm64" if instance_type.startswith("c6g") else "x86_64")
    aws.launch((instance_type, B), template=aws.template(user_data, ImageId=image, **data))
    return node_for(aws.sandbox.instances()[-1])


@pytest.mark.parametrize(
    "user_data",
    [
        pytest.param(
            al2023(flags=["--node-labels=team=a,tier="], registerWithTaints=TAINTS, maxPods=7), id="AL2023"
        ),
        pytest.param(
            al2023(
                {"kubelet": {"flags": ["--node-labels=team=b,tier="], "config": {"maxPods": 7}}},
                flags=["--node-labels=team=a"],
                registerWithTaints=TAINTS,
            ),
            id="AL2023 merges parts, and the last wins",
        ),
        pytest.param(
            al2023({"kubelet": {"flags": [FLAGS]}}, maxPods=50, registerWithTaints=[]),
            id="an earlier flag beats later configuration",
        ),
        pytest.param(
            multipart(
                f"/etc/eks/bootstrap.sh c \\\n --kubelet-extra-args '{FLAGS}'", "# /etc/eks/bootstrap.sh x"
            ),
            id="AL2",
        ),
        pytest.param(
            f"#!/bin/bash\n/etc/eks/bootstrap.sh c --kubelet-extra-args '{FLAGS}'", id="a bare script"
        ),
        pytest.param(
            BOTTLEROCKET
            + 'max-pods = 7\nnode-labels = {team = "a", tier = ""}\n'
            + 'node-taints = {gpu = ["yes:NoSchedule"], new = ":NoExecute"}',
            id="Bottlerocket",
        ),
        pytest.param(
            f"<powershell>\n& $Script -EKSClusterName 'c' -KubeletExtraArgs '{FLAGS}'\n</powershell>",
            id="Windows",
        ),
    ],
)
def test_each_family_registers_what_its_user_data_says(aws, user_data):
    made = node(aws, user_data)
    assert {key: value for key, value in made["metadata"]["labels"].items() if "/" not in key} == {
        "team": "a",
        "tier": "",
    }
    assert (made["spec"]["taints"], made["status"]["allocatable"]["pods"]) == (TAINTS, "7")


def test_the_kubelet_and_the_cloud_controller_add_labels_that_win(aws):
    made = node(aws, al2023(flags=["--node-labels=topology.kubernetes.io/zone=wrong"]), "c6g.large")
    [instance] = aws.sandbox.instances()
    assert made["spec"]["providerID"] == f"aws:///us-east-1b/{instance.id}"
    assert (
        made["metadata"]["labels"].items()
        >= {
            "kubernetes.io/hostname": "ip-10-101-0-4.ec2.internal",
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "arm64",
            "node.kubernetes.io/instance-type": "c6g.large",
            "topology.kubernetes.io/region": "us-east-1",
            "topology.kubernetes.io/zone": "us-east-1b",
            "topology.k8s.aws/zone-id": "use1-az1",
        }.items()
    )


@pytest.mark.parametrize(
    ("instance_type", "user_data", "data", "expected"),
    [
        pytest.param(
            "c6gd.medium",
            al2023(raid0=True),
            {},
            {"cpu": "940m", "memory": "1392Mi", "pods": "8", "ephemeral-storage": "52026258176"},
            id="RAID0",
        ),
        pytest.param(
            "m5ad.4xlarge",
            al2023(),
            {},
            {"cpu": "15890m", "memory": "57691Mi", "pods": "234", "ephemeral-storage": "17Gi"},
            id="local disks left alone",
        ),
        pytest.param(
            "d2.xlarge", al2023(raid0=True), {}, {"ephemeral-storage": "17Gi"}, id="disks that are not NVMe"
        ),
        pytest.param(
            "c6gd.medium",
            BOTTLEROCKET + BOTTLEROCKET_RAID0,
            {},
            {"ephemeral-storage": "52026258176"},
            id="RAID0 on Bottlerocket",
        ),
        pytest.param(
            "m5.large",
            BOTTLEROCKET + "max-pods = 10",
            {"BlockDeviceMappings": [{"DeviceName": "/dev/xvdb", "Ebs": {"VolumeSize": 100}}]},
            {"memory": "7112Mi", "ephemeral-storage": "89Gi"},
            id="Bottlerocket reserves by its pods, and uses its second volume",
        ),
        pytest.param(
            "m5.large",
            al2023(maxPods=10),
            {},
            {"memory": "6903Mi"},
            id="Amazon Linux reserves by its interfaces",
        ),
        pytest.param(
            "m5.large",
            al2023(
                kubeReserved={"cpu": "200m"},
                systemReserved={"cpu": "0.1"},
                evictionHard={"memory.available": "1Gi"},
                podsPerCore=3,
            ),
            {},
            {"cpu": "1700m", "memory": "5979Mi", "pods": "6"},
            id="configured reservations",
        ),
        pytest.param(
            "m5.2xlarge",
            al2023(reservedSystemCPUs="0-1,5", kubeReservedCgroup="", systemReservedCgroup=""),
            {},
            {"cpu": "5000m"},
            id="named CPUs",
        ),
        pytest.param(
            "m5.large",
            al2023("sysctl -w vm.nr_hugepages=64"),
            {},
            {"hugepages-2Mi": "128Mi", "memory": "6775Mi"},
            id="hugepages by sysctl",
        ),
        pytest.param(
            "m5.large",
            al2023("echo 2 > /sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages"),
            {},
            {"hugepages-1Gi": "2Gi"},
            id="hugepages by file",
        ),
        pytest.param(
            "m5.xlarge",
            WITH_PLUGIN,
            ENCLAVES,
            {
                "cpu": "1920m",
                "hugepages-1Gi": "1Gi",
                "hugepages-2Mi": "512Mi",
                "aws.ec2.nitro/nitro_enclaves": "4",
            },
            id="the enclave allocator and plugin",
        ),
        pytest.param(
            "m5.xlarge",
            WITH_PLUGIN,
            {},
            {"cpu": "3920m", "hugepages-1Gi": None, "aws.ec2.nitro/nitro_enclaves": None},
            id="neither works with enclaves off",
        ),
        pytest.param(
            "m5.xlarge",
            al2023(ALLOCATOR),
            ENCLAVES,
            {"cpu": "1920m", "aws.ec2.nitro/nitro_enclaves": None},
            id="no enclave plugin without its label",
        ),
        pytest.param(
            "m8i.large",
            WITH_KVM,
            NESTED,
            {"example.com/kvm": "100", "devices.kubevirt.io/kvm": "1000"},
            id="KVM",
        ),
        pytest.param("m8i.large", WITH_KVM, {}, {"example.com/kvm": None}, id="no KVM with nesting off"),
        pytest.param("g5.12xlarge", al2023(), {}, {"nvidia.com/gpu": "4"}, id="GPUs"),
        pytest.param(
            "inf2.xlarge",
            al2023(),
            {},
            {"aws.amazon.com/neuron": "1", "aws.amazon.com/neuroncore": "2"},
            id="Neuron devices",
        ),
    ],
)
def test_allocatable_follows_the_hardware_and_the_user_data(aws, instance_type, user_data, data, expected):
    allocatable = node(aws, user_data, instance_type, **data)["status"]["allocatable"]
    assert {name: allocatable.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("user_data", "reason"),
    [
        pytest.param(
            "apiVersion: node.eks.aws/v1\nspec: " + "[" * 1000, "cannot be read", id="endless nesting"
        ),
        pytest.param(
            al2023(registerWithTaints=[{"key": "a", "value": True}]),
            "must be text",
            id="a taint that is no text",
        ),
        pytest.param("", "no bootstrap", id="no user data"),
        pytest.param(
            multipart({"cluster": {"name": "c"}}), "lacks spec.cluster.apiServerEndpoint", id="half a cluster"
        ),
        pytest.param("[settings\n[settings.kubernetes]", "cannot be read", id="broken TOML"),
        pytest.param(al2023(kubeReserved="much"), "cannot be read", id="a setting of the wrong type"),
        pytest.param(
            al2023(flags=["--node-labels=node-role.kubernetes.io/web="]),
            "may not give itself",
            id="a forbidden label",
        ),
        pytest.param(
            al2023(kubeReserved={"memory": "1Ti"}), "reserves more memory", id="too large a reservation"
        ),
        pytest.param(al2023(kubeReserved={"cpu": "lots"}), "cannot read the quantity", id="no quantity"),
        pytest.param(al2023(kubeReserved={"cpu": "NaN"}), "cannot read the quantity", id="not a number"),
    ],
)
def test_user_data_that_would_not_boot_makes_no_node(aws, user_data, reason):
    with pytest.raises(BootFailure, match=reason):
        node(aws, user_data)

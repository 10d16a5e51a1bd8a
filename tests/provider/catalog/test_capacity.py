import pytest

from tenon.model.quantity import CPU, GI, MEMORY, MI, PODS, STORAGE
from tenon.provider.catalog.capacity import uses_raid0
from tenon.provider.catalog.describe import Sizing, describe
from tests.support.hardware import described, hardware
from tests.support.manifests import make_class

RAID0 = {"instanceStorePolicy": "RAID0"}
AL2 = {"alias": "al2@latest"}
BOTTLEROCKET = {"alias": "bottlerocket@latest"}
WINDOWS = {"alias": "windows2022@latest"}
CUSTOM = {"amiFamily": "Custom"}
POD_ENI = "vpc.amazonaws.com/pod-eni"


def volumes(root=None, **sizes):
    """Sizes by device name; None leaves one to a snapshot."""
    mappings = [
        {
            "deviceName": f"/dev/{name}",
            "rootVolume": name == root,
            "ebs": {"volumeSize": size} if size else {"snapshotID": "snap-1"},
        }
        for name, size in sizes.items()
    ]
    return {"blockDeviceMappings": mappings}


def basics(resources):
    spelled = resources.formatted()
    return tuple(spelled[name] for name in (CPU, MEMORY, PODS, STORAGE))


def test_a_small_graviton_with_raid0():
    found = described("c6gd.medium", **RAID0)
    assert basics(found.capacity) == ("1", "1835Mi", "8", "59G")
    assert basics(found.allocatable) == ("940m", "1392Mi", "8", "52026258176")


def test_a_large_type_with_and_without_raid0():
    assert basics(described("m5ad.4xlarge").allocatable) == ("15890m", "57691Mi", "234", "17Gi")
    assert described("m5ad.4xlarge", **RAID0).allocatable[STORAGE] == 538_926_258_176


@pytest.mark.parametrize(
    ("name", "spec", "size"),
    [
        pytest.param("m5d.large", {}, 20 * GI, id="local disks need the policy"),
        pytest.param(
            "m5d.large", RAID0 | volumes("xvda", xvda="200Gi"), 75 * 10**9, id="the array beats volumes"
        ),
        pytest.param("m5.large", RAID0 | volumes(xvda="64Gi"), 64 * GI, id="no local disks"),
        pytest.param("d2.xlarge", RAID0, 20 * GI, id="disks that are not NVMe"),
        pytest.param("m5d.large", RAID0 | WINDOWS, 50 * GI, id="Windows assembles nothing"),
        pytest.param("m5d.large", RAID0 | CUSTOM, 75 * 10**9, id="Custom counts the array"),
        pytest.param("m5.large", volumes("xvdc", xvda="30Gi", xvdc="70G"), 70 * 10**9, id="the root volume"),
        pytest.param(
            "m5.large", volumes("xvdc", xvda="30Gi", xvdc=None), 30 * GI, id="a root volume of no size"
        ),
        pytest.param("m5.large", volumes(xvdz="99Gi"), 20 * GI, id="only an extra volume"),
        pytest.param(
            "m5.large", BOTTLEROCKET | volumes(xvdb="80Gi", xvda="4Gi"), 80 * GI, id="Bottlerocket's data"
        ),
        pytest.param("m5.large", WINDOWS | volumes(sda1="90Gi"), 90 * GI, id="Windows' system volume"),
        pytest.param(
            "m5.large", CUSTOM | volumes(xvda="30Gi", sdf="40Gi"), 40 * GI, id="Custom's last volume"
        ),
        pytest.param(
            "m5.large", CUSTOM | volumes(xvda="30Gi", sdf=None), 20 * GI, id="Custom's last has no size"
        ),
        pytest.param("m5.large", CUSTOM, 20 * GI, id="Custom without volumes"),
    ],
)
def test_ephemeral_storage_is_the_disk_that_pods_write_to(name, spec, size):
    assert described(name, **spec).capacity[STORAGE] == size


@pytest.mark.parametrize(
    ("name", "spec", "assembled"),
    [
        pytest.param("m5d.large", RAID0, True, id="AL2023"),
        pytest.param("m5d.large", RAID0 | AL2, True, id="AL2"),
        pytest.param("m5d.large", RAID0 | BOTTLEROCKET, True, id="Bottlerocket"),
        pytest.param("m5d.large", RAID0 | WINDOWS, False, id="Windows"),
        pytest.param("m5d.large", RAID0 | CUSTOM, False, id="Custom"),
        pytest.param("m5d.large", {}, False, id="no policy"),
        pytest.param("m5.large", RAID0, False, id="no disks"),
        pytest.param("d2.xlarge", RAID0, False, id="not NVMe"),
    ],
)
def test_user_data_assembles_only_an_array_that_the_image_can(name, spec, assembled):
    assert uses_raid0(hardware(name), make_class(**spec)) == assembled


@pytest.mark.parametrize(
    ("name", "reserved_enis", "spec", "pods"),
    [
        pytest.param("m5.large", 0, {}, 29, id="by addresses"),
        pytest.param("m5.large", 1, {}, 20, id="a reserved interface"),
        pytest.param("m5.large", 3, {}, 0, id="every interface reserved"),
        pytest.param("p5.48xlarge", 0, {}, 100, id="only the default card"),
        pytest.param("m5.large", 3, {"kubelet": {"maxPods": 58}}, 58, id="maxPods wins"),
        pytest.param("m5.large", 0, {"kubelet": {"podsPerCore": 4}}, 8, id="podsPerCore lowers"),
        pytest.param("m5.large", 0, {"kubelet": {"podsPerCore": 40}}, 29, id="podsPerCore never raises"),
        pytest.param("m5.large", 0, WINDOWS, 110, id="Windows"),
    ],
)
def test_pod_limit(name, reserved_enis, spec, pods):
    assert described(name, Sizing("r", reserved_enis), **spec).capacity[PODS] == pods


# An m5.xlarge has 4 vCPUs, 15155Mi and addresses for 58 pods, so it reserves 80m and 893Mi.
@pytest.mark.parametrize(
    ("family", "kubelet", "resource", "kept"),
    [
        pytest.param({}, {}, CPU, 80, id="default cpu"),
        pytest.param({}, {}, MEMORY, 993 * MI, id="default memory"),
        pytest.param({}, {"maxPods": 10}, MEMORY, 993 * MI, id="Amazon Linux ignores maxPods"),
        pytest.param(BOTTLEROCKET, {"maxPods": 10}, MEMORY, 465 * MI, id="Bottlerocket follows maxPods"),
        pytest.param({}, {"kubeReserved": {"cpu": "500m"}}, CPU, 500, id="kubeReserved replaces"),
        pytest.param({}, {"kubeReserved": {"cpu": 0}}, CPU, 0, id="kubeReserved of zero"),
        pytest.param({}, {"kubeReserved": {"cpu": 1}}, MEMORY, 993 * MI, id="other keys keep their default"),
        pytest.param({}, {"systemReserved": {"cpu": 0.5, "pid": 100}}, CPU, 580, id="systemReserved adds"),
        pytest.param(
            {}, {"reservedSystemCPUs": "0-1,1", "kubeReserved": {"cpu": 1}}, CPU, 2000, id="whole CPUs"
        ),
        pytest.param({}, {"evictionHard": {"memory.available": "1Gi"}}, MEMORY, 1917 * MI, id="threshold"),
        pytest.param({}, {"evictionHard": {"memory.available": "20%"}}, MEMORY, 3924 * MI, id="percentage"),
        pytest.param({}, {"evictionHard": {"nodefs.available": "100%"}}, STORAGE, GI, id="100% is off"),
        pytest.param(
            {},
            {
                "evictionSoft": {"memory.available": "2Gi"},
                "evictionSoftGracePeriod": {"memory.available": "1m"},
            },
            MEMORY,
            993 * MI,
            id="soft thresholds do not count",
        ),
    ],
)
def test_what_the_kubelet_keeps_from_pods(family, kubelet, resource, kept):
    found = described("m5.xlarge", kubelet=kubelet, **family)
    assert found.capacity[resource] - found.allocatable[resource] == kept


@pytest.mark.parametrize(
    ("name", "spec", "resource", "amount"),
    [
        pytest.param("g5.12xlarge", {}, "nvidia.com/gpu", 4, id="GPUs"),
        pytest.param("g6f.large", {}, "nvidia.com/gpu", 1, id="a share of a GPU"),
        pytest.param("i4i.xlarge", {}, POD_ENI, 6, id="fewer branch interfaces than the rule gives"),
        pytest.param("g4dn.xlarge", {}, POD_ENI, 39, id="more branch interfaces than the rule gives"),
        pytest.param("inf2.24xlarge", {}, "aws.amazon.com/neuron", 6, id="Neuron devices"),
        pytest.param("inf2.24xlarge", {}, "aws.amazon.com/neuroncore", 12, id="Neuron cores"),
        pytest.param("p4d.24xlarge", {}, "vpc.amazonaws.com/efa", 4, id="EFA"),
        pytest.param("m5.large", WINDOWS, "vpc.amazonaws.com/PrivateIPv4Address", 9, id="Windows addresses"),
        pytest.param("m5.large", {}, "vpc.amazonaws.com/PrivateIPv4Address", None, id="none on Linux"),
        pytest.param("m5.large", {}, POD_ENI, 9, id="branch interfaces"),
        pytest.param("m6i.8xlarge", {}, POD_ENI, 84, id="more of them from the sixth generation"),
        pytest.param("c7g.12xlarge", {}, POD_ENI, 54, id="fewer on Graviton"),
        pytest.param("m7i-flex.large", {}, POD_ENI, 3, id="fewer on flex"),
        pytest.param("t3.large", {}, POD_ENI, None, id="none on burstable types"),
        pytest.param("m4.large", {}, POD_ENI, None, id="none on Xen"),
        pytest.param("m8i.large", {"extendedResources": {"a.io/kvm": "1k"}}, "a.io/kvm", 1000, id="declared"),
        pytest.param(
            "g5.xlarge", {"extendedResources": {"nvidia.com/gpu": 8}}, "nvidia.com/gpu", 8, id="sliced"
        ),
    ],
)
def test_devices_are_allocatable_in_full(name, spec, resource, amount):
    found = described(name, **spec)
    assert (found.capacity.get(resource), found.allocatable.get(resource)) == (amount, amount)


@pytest.mark.parametrize(("maker", "resource"), [("AMD", "amd.com/gpu"), ("Habana", "habana.ai/gaudi")])
def test_a_gpu_is_named_for_its_maker(maker, resource):
    machine = hardware("m5.large", GpuInfo={"Gpus": [{"Name": "X", "Manufacturer": maker, "Count": 2}]})
    assert describe(machine, make_class(), Sizing("r")).allocatable[resource] == 2


def test_hugepages_come_out_of_allocatable_memory_but_not_capacity():
    plain, found = described("m5.xlarge"), described("m5.xlarge", hugepages={"2Mi": "512Mi", "1Gi": "2Gi"})
    pages = {"hugepages-2Mi": 512 * MI, "hugepages-1Gi": 2 * GI}
    assert found.capacity == plain.capacity + pages
    assert found.allocatable == plain.allocatable + pages - {MEMORY: 2560 * MI}


@pytest.mark.parametrize(
    ("declared", "pages"),
    [
        pytest.param(None, {"hugepages-1Gi": 2 * GI, "hugepages-2Mi": 256 * MI}, id="largest pages first"),
        pytest.param({"2Mi": "3Gi"}, {"hugepages-2Mi": 3 * GI}, id="declared pages include the allocator's"),
    ],
)
def test_the_enclave_allocator_takes_cpus_and_memory(declared, pages):
    options = {"enabled": True, "allocator": {"cpus": 2, "memory": "2304Mi"}}
    plain, found = described("m5.xlarge"), described("m5.xlarge", enclaveOptions=options, hugepages=declared)
    assert found.capacity[CPU] == 2000
    assert found.allocatable == plain.allocatable + pages - {CPU: 2000, MEMORY: sum(pages.values())}


def test_the_memory_overhead_is_a_setting():
    assert described("m5.large", Sizing("r", memory_overhead=0.25)).capacity[MEMORY] == 6 * GI


def test_a_real_nodes_memory_replaces_the_estimate():
    found = describe(hardware("c6gd.medium"), make_class(), Sizing("r"), observed_memory=1839 * MI)
    assert (found.capacity[MEMORY], found.allocatable[MEMORY]) == (1839 * MI, 1396 * MI)


@pytest.mark.parametrize(
    ("name", "spec", "count"),
    [
        pytest.param("m6i.large", {}, 25, id="a shared limit loses the root volume and an interface"),
        pytest.param("m6id.large", {}, 24, id="a local disk shares it too"),
        pytest.param("m7i.large", {}, 31, id="a dedicated limit loses only the root volume"),
        pytest.param("m7i.large", BOTTLEROCKET, 30, id="Bottlerocket has two volumes"),
        pytest.param("m7i.large", volumes(xvdf="1Gi"), 30, id="a mapping adds to the image's volume"),
        pytest.param("m7i.large", CUSTOM, 31, id="any image has a root volume"),
    ],
)
def test_attachable_volumes(name, spec, count):
    assert described(name, **spec).attachable_volumes == count


@pytest.mark.parametrize(
    ("resource", "with_hardware", "without"),
    [
        ("nvidia.com/gpu", "g6f.large", "m6i.xlarge"),
        ("nvidia.com/mig-1g.5gb", "p4d.24xlarge", "inf2.xlarge"),
        ("aws.amazon.com/neuroncore", "inf2.xlarge", "g5.xlarge"),
        ("vpc.amazonaws.com/efa", "c5n.18xlarge", "c5n.large"),
    ],
)
def test_a_vendors_device_can_be_declared_only_on_its_hardware(resource, with_hardware, without):
    declared = {"extendedResources": {resource: 7}}
    assert described(with_hardware, **declared).allocatable[resource] == 7
    assert resource not in described(without, **declared).capacity


@pytest.mark.parametrize("resource", ["amd.com/gpu", "habana.ai/gaudi"])
def test_one_makers_gpu_does_not_stand_for_anothers(resource):
    assert resource not in described("g5.xlarge", extendedResources={resource: 2}).capacity

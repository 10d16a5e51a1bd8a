import pytest

from tenon.model import labels
from tenon.model.manifests import AmiFamily
from tenon.provider.catalog.labels import TypeName, type_labels
from tests.support.hardware import all_hardware, described, hardware


def labels_of(machine):
    return type_labels(machine, AmiFamily.AL2023, "us-east-1")


def test_a_type_has_exactly_these_labels():
    own = {
        "instance-category": "c",
        "instance-family": "c6gd",
        "instance-generation": "6",
        "instance-size": "medium",
        "instance-cpu": "1",
        "instance-memory": "2048",
        "instance-cpu-manufacturer": "aws",
        "instance-cpu-sustained-clock-speed-mhz": "2500",
        "instance-hypervisor": "nitro",
        "instance-tenancy": "default",
        "instance-encryption-in-transit-supported": "false",
        "instance-ebs-bandwidth": "4750",
        "instance-network-bandwidth": "500",
        "instance-local-nvme": "59",
        "instance-capability-flex": "false",
        "instance-capability-nested-virtualization": "false",
        "instance-capability-nitro-enclaves": "false",
        "nitro-sandbox": "false",
    }
    assert described("c6gd.medium").labels == {
        "node.kubernetes.io/instance-type": "c6gd.medium",
        "kubernetes.io/arch": "arm64",
        "kubernetes.io/os": "linux",
        "topology.kubernetes.io/region": "us-east-1",
        **{f"karpenter.k8s.aws/{key}": value for key, value in own.items()},
    }


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        pytest.param("t2.micro", labels.ARCH, "amd64", id="i386 listed first is passed over"),
        pytest.param("m5.metal", labels.HYPERVISOR, "", id="metal has an empty hypervisor"),
        pytest.param("m1.small", labels.CPU_CLOCK, "0", id="an unknown clock is zero"),
        pytest.param("t2.micro", labels.EBS_BANDWIDTH, None, id="no EBS bandwidth without optimization"),
        pytest.param("d2.xlarge", labels.LOCAL_NVME, None, id="disks that are not NVMe"),
        pytest.param("m5.large", labels.LOCAL_NVME, None, id="no disks"),
        pytest.param("m7i-flex.large", labels.FLEX, "true", id="flex"),
        pytest.param("g7e.2xlarge", labels.GPU_NAME, "rtx-pro-server-6000", id="GPU name in kebab case"),
        pytest.param("g5.12xlarge", labels.GPU_COUNT, "4", id="GPU count"),
        pytest.param("p4d.24xlarge", labels.GPU_MEMORY, "40960", id="GPU memory is that of one"),
        pytest.param("g6f.large", labels.GPU_COUNT, "0", id="a share of a GPU counts as none"),
        pytest.param(
            "inf2.xlarge", labels.ACCELERATOR_NAME, "inferentia2", id="accelerator listed twice by EC2"
        ),
        pytest.param("trn1.2xlarge", labels.ACCELERATOR_MANUFACTURER, "aws", id="Neuron devices are AWS's"),
        pytest.param("m8i.large", labels.NESTED_VIRTUALIZATION, "true", id="nested virtualization"),
        pytest.param("m6i.large", labels.NESTED_VIRTUALIZATION, "false", id="no feature list"),
        pytest.param("m8i.metal-48xl", labels.NESTED_VIRTUALIZATION, "false", id="metal does not nest"),
        pytest.param("c7i.xlarge", labels.NITRO_ENCLAVES, "true", id="enclaves"),
        pytest.param("c7i.large", labels.NITRO_ENCLAVES, "false", id="enclaves vary by size"),
    ],
)
def test_a_label_follows_the_api(name, key, value):
    assert labels_of(hardware(name)).get(key) == value


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        pytest.param("inf2.xlarge", ("inf2", "xlarge", "inf", "2"), id="long category"),
        pytest.param("m7i-flex.large", ("m7i-flex", "large", "m", "7"), id="hyphen in the family"),
        pytest.param(
            "u-6tb1.112xlarge", ("u-6tb1", "112xlarge", "u", "1"), id="terabytes before the generation"
        ),
        pytest.param("u7i-12tb.224xlarge", ("u7i-12tb", "224xlarge", "u", "7"), id="terabytes after it"),
        pytest.param("c10g.metal-24xl", ("c10g", "metal-24xl", "c", "10"), id="two-digit generation"),
        pytest.param("odd", ("", "", "", ""), id="a name that fits no pattern"),
    ],
)
def test_a_name_splits_into_its_parts(name, parts):
    assert TypeName.parse(name) == parts


def test_capabilities_come_from_the_api_and_not_from_the_name():
    processor = {"SupportedArchitectures": ["x86_64"], "SupportedFeatures": ["nested-virtualization"]}
    found = labels_of(hardware("m5.large", ProcessorInfo=processor, NitroEnclavesSupport="supported"))
    assert (found[labels.NESTED_VIRTUALIZATION], found[labels.NITRO_ENCLAVES]) == ("true", "true")


def test_two_gpu_models_get_no_gpu_labels():
    gpus = [{"Name": name, "Manufacturer": "NVIDIA", "Count": 1} for name in ("T4", "L4")]
    assert not [key for key in labels_of(hardware("m5.large", GpuInfo={"Gpus": gpus})) if "gpu" in key]


def test_a_windows_class_sets_the_system_and_its_build():
    found = described("m5.large", alias="windows2022@latest").labels
    assert (found[labels.OS], found[labels.WINDOWS_BUILD]) == ("windows", "10.0.20348")


@pytest.mark.parametrize(
    ("name", "api_fields"),
    [
        pytest.param("mac2.metal", {}, id="a Mac"),
        pytest.param("m1.small", {"SupportedVirtualizationTypes": ["paravirtual"]}, id="no HVM"),
        pytest.param("m5.large", {"MemoryInfo": {}}, id="unknown memory"),
    ],
)
def test_a_type_that_can_be_no_node_is_left_out(name, api_fields):
    assert hardware(name, **api_fields) is None


def test_capacity_blocks_are_not_a_way_to_buy():
    assert hardware("p5.48xlarge").usage_classes == ("on-demand", "spot")


def test_every_label_in_the_catalog_is_well_known_and_valid():
    pairs = {pair for machine in all_hardware() for pair in labels_of(machine).items()}
    assert len(pairs) > 1000
    assert [pair for pair in pairs if pair[0] not in labels.WELL_KNOWN or not labels.is_value(pair[1])] == []

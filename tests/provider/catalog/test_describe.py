from dataclasses import replace

import pytest

from tenon.model import labels
from tenon.provider.catalog.describe import Sizing, describe
from tests.support.hardware import all_hardware, described, hardware
from tests.support.manifests import make_class

NESTED = {"cpuOptions": {"nestedVirtualization": "enabled"}}
ENCLAVES = {"enclaveOptions": {"enabled": True}}


def allocator(cpus, memory):
    return {"enclaveOptions": {"enabled": True, "allocator": {"cpus": cpus, "memory": memory}}}


@pytest.mark.parametrize(
    ("spec", "suits", "does_not", "reason"),
    [
        pytest.param(
            NESTED, "m8i.large", "m6i.large", "no nested virtualization", id="nested virtualization"
        ),
        pytest.param(ENCLAVES, "c7i.xlarge", "c7i.large", "no Nitro Enclaves", id="enclaves"),
        pytest.param(
            {"alias": "windows2019@latest"}, "m5.large", "m6g.large", "Windows", id="Windows on Arm"
        ),
        pytest.param(
            {"connectionTracking": {"udpTimeout": 30}}, "m5.large", "m4.large", "Nitro", id="tracking"
        ),
        pytest.param({"ipPrefixCount": 1}, "m5.metal", "m4.large", "Nitro", id="prefixes"),
        pytest.param({"sizing": Sizing("r", ipv6=True)}, "m5.metal", "m4.large", "IPv6", id="IPv6"),
        pytest.param(
            {"sizing": Sizing("r", reserved_enis=2)}, "m5.large", "t3.micro", "no pods", id="interfaces"
        ),
        pytest.param(allocator(1, "512Mi"), "m6g.large", "m5.xlarge", "whole cores", id="half a core"),
        pytest.param(allocator(4, "512Mi"), "m5.2xlarge", "m5.xlarge", "no CPU", id="every CPU"),
        pytest.param(allocator(2, "7Gi"), "m5.xlarge", "c5.xlarge", "of memory", id="the allocator's memory"),
        pytest.param(
            {"hugepages": {"1Gi": "4Gi"}}, "m5.large", "c5.large", "hugepages", id="too many hugepages"
        ),
        pytest.param({"hugepages": {"32Mi": "64Mi"}}, "m6g.large", "m5.large", "2Mi and 1Gi", id="page size"),
        pytest.param(
            {"kubelet": {"kubeReserved": {"cpu": 2}}}, "m5.xlarge", "m5.large", "of cpu", id="reserved"
        ),
        pytest.param(
            {"kubelet": {"reservedSystemCPUs": "3"}}, "m5.xlarge", "m5.large", "lacks", id="absent CPU"
        ),
    ],
)
def test_a_class_says_why_it_cannot_launch_a_type(spec, suits, does_not, reason):
    assert described(suits, **spec).unsuitable == ""
    assert reason in described(does_not, **spec).unsuitable


def test_al2023_does_not_suit_the_first_graviton():
    first = replace(hardware("m6g.large"), name="a1.large")
    assert "AL2023" in describe(first, make_class(), Sizing("r")).unsuitable
    assert describe(first, make_class(alias="bottlerocket@latest"), Sizing("r")).unsuitable == ""


@pytest.mark.parametrize(
    ("spec", "label"),
    [
        pytest.param(NESTED, labels.NESTED_VIRTUALIZATION, id="nested virtualization"),
        pytest.param(ENCLAVES, labels.NITRO_ENCLAVES, id="enclaves"),
    ],
)
def test_an_option_keeps_exactly_the_types_with_its_label(spec, label):
    node_class = make_class(**spec)
    types = [describe(machine, node_class, Sizing("r")) for machine in all_hardware()]
    assert {(instance_type.labels[label], not instance_type.unsuitable) for instance_type in types} == {
        ("true", True),
        ("false", False),
    }


def test_options_that_are_off_leave_out_no_type():
    node_class = make_class(
        cpuOptions={"nestedVirtualization": "disabled"}, enclaveOptions={"enabled": False}
    )
    assert [
        machine.name for machine in all_hardware() if describe(machine, node_class, Sizing("r")).unsuitable
    ] == []

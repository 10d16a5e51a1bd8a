from pathlib import Path

import pytest

from tenon.model.documents import parse_documents
from tenon.model.manifests import Manifests
from tenon.model.quantity import Resources
from tenon.model.requirements import all_match
from tenon.provider.catalog.describe import Sizing, describe
from tenon.provider.userdata import check_user_data, registration_warnings
from tests.support.hardware import all_hardware

EXAMPLES = Path(__file__).parents[3] / "examples"


def documents(name):
    return parse_documents((EXAMPLES / name).read_bytes(), name)


def bound(name):
    manifests = Manifests.from_documents(documents(f"pools/{name}.yaml"))
    return manifests.bind(*manifests.pools)


@pytest.mark.parametrize(
    ("pool_file", "pod_file"), [("enclaves", "enclave"), ("nested-virtualization", "kvm"), ("raid0", "raid0")]
)
def test_an_example_pod_fits_its_own_pool_and_not_the_default(pool_file, pod_file):
    resources = documents(f"pods/{pod_file}.yaml")[0].data["spec"]["template"]["spec"]["containers"][0][
        "resources"
    ]
    requests = Resources.parse(resources.get("requests") or resources["limits"])

    def fits(pool, node_class):
        wanted = [
            requirement for requirement in pool.requirements if not requirement.key.endswith("capacity-type")
        ]
        types = (describe(machine, node_class, Sizing("r")) for machine in all_hardware())
        return any(
            not t.unsuitable and all_match(wanted, t.labels) and t.allocatable.holds(requests) for t in types
        )

    pool, node_class = bound(pool_file)
    check_user_data(node_class)
    assert registration_warnings(pool, node_class) == []
    assert fits(pool, node_class)
    assert not fits(*bound("default"))


def test_the_enclave_example_declares_what_its_user_data_allocates():
    _, node_class = bound("enclaves")
    allocator = node_class.enclave_allocator
    assert f"memory_mib: {allocator.memory >> 20}\ncpu_count: {allocator.cpus}\n" in node_class.user_data

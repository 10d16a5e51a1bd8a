"""Release 0.1.0 added a line break to a block scalar that ended a large file with no final line break.

So one manifest has two hashes in the field, and an instance with either has not drifted.
"""

import pytest

from tenon.v1 import cloud_provider_pb2 as pb
from tests.support.server import running_server
from tests.upgrade.release import FINAL_BLOCKS, INSTANCES, POOLS, run_instance

PADDING = {"small": "", "large": "# padding\n" * 10_000}

every_ending = pytest.mark.parametrize("case", FINAL_BLOCKS, ids=lambda case: case["name"])


def manifests(case, size):
    pool, node_class = (POOLS / "default.yaml").read_text().split("---\n")
    documents = [node_class, pool] if case["lastKind"] == "NodePool" else [pool, node_class]
    return PADDING[size] + "---\n".join(documents) + case["ending"]


@pytest.fixture(scope="module")
def server():
    """Its `ids` hold an instance of the default pool for each ending and each size of file."""
    held, ids = INSTANCES[0]["ec2"], {}

    def launch(app):
        for case in FINAL_BLOCKS:
            for size in PADDING:
                tags = held["tags"] | case[size] | {"tenon:name": f"old-{len(ids)}"}
                ids[case["name"], size] = run_instance(app.aws.sandbox, held | {"tags": tags})

    with running_server(prepare=launch) as running:
        running.ids = ids
        yield running


def drift(server, case, launched_from, text):
    request = pb.IsDriftedRequest(provider_id=server.ids[case["name"], launched_from], manifests=text)
    return server.provider.IsDrifted(request).reason


@every_ending
def test_neither_hash_drifts_whatever_the_size_of_the_file(server, case):
    reasons = [drift(server, case, then, manifests(case, now)) for then in PADDING for now in PADDING]
    assert reasons == [""] * 4


@every_ending
def test_an_edit_of_the_block_drifts_both(server, case):
    text = manifests(case, "large")
    edited = text.replace("hello", "goodbye") if "hello" in text else text + "   echo hello"
    expected = "NodePoolDrifted" if case["lastKind"] == "NodePool" else "NodeClassDrift"
    assert [drift(server, case, then, edited) for then in PADDING] == [expected] * 2


@every_ending
def test_a_new_instance_gets_the_small_files_hashes_at_any_size(server, case):
    for size in PADDING:
        name = f"new-{FINAL_BLOCKS.index(case)}-{size}"
        server.provider.Create(
            pb.CreateRequest(name=name, node_pool="default", manifests=manifests(case, size))
        )
        tags = server.aws.instances()[-1].tags
        assert {key: tags[key] for key in case["small"]} == case["small"]

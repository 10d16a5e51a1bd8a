"""CloudProviderService over a real connection."""

import threading

import grpc
import pytest
from google.rpc import error_details_pb2
from grpc import StatusCode
from grpc_status import rpc_status

from tenon.model import labels
from tenon.server.services.instance_types import build_reply
from tenon.v1 import cloud_provider_pb2 as pb
from tests.support.manifests import as_text, class_manifest, pool_manifest, requirement
from tests.support.programs import eventually
from tests.support.server import refusal, running_server

LARGE = [requirement(labels.INSTANCE_TYPE, "m5.large")]
TOO_LONG = [requirement(labels.ARCH, "é" * 9000)]
NOWHERE = "aws:///us-east-1a/i-0123456789abcdef0"


@pytest.fixture(scope="module")
def server():
    pools = [
        pool_manifest(),
        pool_manifest("paged", expireAfter="Never"),
        pool_manifest("lost", node_class="gone"),
    ]
    with running_server(*pools, pool_manifest("full", limits={"cpu": 1}, requirements=LARGE)) as running:
        yield running


def types(server, **request):
    reply = server.provider.GetInstanceTypes(pb.GetInstanceTypesRequest(**request))
    return {each.name: each for each in reply.instance_types}


def test_an_instance_from_create_to_delete(server):
    created = server.provider.Create(
        pb.CreateRequest(name="life", node_pool="default", requirements=LARGE, resources={"cpu": "1500m"})
    ).instance
    assert created.allocatable == types(server, node_pool="default")["m5.large"].allocatable
    assert created.expire_time.seconds - created.launch_time.seconds == 720 * 3600
    found = server.provider.Get(pb.GetRequest(provider_id=created.provider_id)).instance
    assert (found.name, found.labels, found.image_id) == ("life", created.labels, created.image_id)
    assert not server.provider.IsDrifted(pb.IsDriftedRequest(provider_id=created.provider_id)).drifted
    edited = as_text(class_manifest(detailedMonitoring=True))
    drift = server.provider.IsDrifted(pb.IsDriftedRequest(provider_id=created.provider_id, manifests=edited))
    assert (drift.drifted, drift.reason) == (True, "NodeClassDrift")
    server.provider.Delete(pb.DeleteRequest(provider_id=created.provider_id))
    assert "life" not in [each.name for each in server.provider.List(pb.ListRequest()).instances]


def test_the_whole_catalog_has_both_capability_labels(server):
    found = types(server)
    assert len(found) > 900
    for key in (labels.NESTED_VIRTUALIZATION, labels.NITRO_ENCLAVES):
        assert {each.labels[key] for each in found.values()} == {"true", "false"}


def test_six_zones_fit_a_default_client(server):
    catalog = server.app.cloud.catalog
    before, catalog.zone_ids = catalog.zone_ids, type(catalog.zone_ids)()
    try:
        reply = build_reply(catalog.plain_view(), (), True)
    finally:
        catalog.zone_ids = before
    listed = pb.GetInstanceTypesResponse.FromString(reply).instance_types
    assert len({offering.zone for each in listed for offering in each.offerings}) == 6
    assert len(reply) < 4 << 20


def test_a_pool_in_a_placement_group_fits_a_default_client():
    grouped = class_manifest(placementGroupSelector={"name": "sandbox-partition"})
    with running_server(pool_manifest(), grouped) as running:
        found = types(running, node_pool="default")
    assert len(found) > 500
    assert found["m5.large"].labels[labels.PLACEMENT_GROUP_ID].startswith("pg-")
    offerings = found["m5.large"].offerings
    assert len({(own.zone, own.capacity_type) for own in offerings}) == len(offerings)
    assert [(list(own.partitions), dict(own.labels)) for own in offerings] == [([1, 2, 3], {})] * len(
        offerings
    )


def test_requirements_narrow_types_and_offerings(server):
    asked = [*LARGE, requirement(labels.ZONE, "us-east-1b"), requirement(labels.CAPACITY_TYPE, "spot")]
    (found,) = types(server, node_pool="default", requirements=asked).values()
    assert [(o.zone, o.capacity_type, o.available) for o in found.offerings] == [("us-east-1b", "spot", True)]


def test_the_whole_catalog_can_be_had_in_dedicated_tenancy(server):
    found = types(server, requirements=[*LARGE, requirement(labels.TENANCY, "dedicated")])
    assert found["m5.large"].labels[labels.TENANCY] == "dedicated"


def test_inline_manifests_hold_for_one_call(server):
    text = as_text(class_manifest(enclaveOptions={"enabled": True}))
    assert "m5.large" not in types(server, node_pool="default", manifests=text)
    listed = types(server, node_pool="default", manifests=text, include_unsuitable=True)["m5.large"]
    assert "Enclaves" in listed.unsuitable and not any(each.available for each in listed.offerings)
    assert "m5.large" in types(server, node_pool="default")


def test_selecting_a_capability_that_is_off_earns_a_warning(server):
    request = pb.GetInstanceTypesRequest(
        node_pool="default", requirements=[requirement(labels.NITRO_ENCLAVES, "true")]
    )
    reply = server.provider.GetInstanceTypes(request)
    assert reply.instance_types and ["enclaveOptions" in each for each in reply.warnings] == [True]


def test_pages_hold_every_instance_once(server):
    created = server.provider.Create(pb.CreateRequest(name="paged", node_pool="paged", count=7)).instances
    assert not created[0].HasField("expire_time")
    found, token = [], ""
    for size in (3, 3, 1):
        page = server.provider.List(pb.ListRequest(node_pool="paged", page_size=3, page_token=token))
        assert len(page.instances) == size
        found, token = found + [each.provider_id for each in page.instances], page.next_page_token
    assert (sorted(found), token) == (sorted(each.provider_id for each in created), "")


def create(**fields):
    return "Create", pb.CreateRequest(**{"name": "refused", "node_pool": "default"} | fields)


@pytest.mark.parametrize(
    ("call", "status", "reason", "text"),
    [
        (create(node_pool=""), StatusCode.INVALID_ARGUMENT, "INVALID_INPUT", "nodePool: required"),
        (create(node_pool="nope"), StatusCode.INVALID_ARGUMENT, "UNKNOWN_NODE_POOL", "'nope'"),
        (create(count=-1), StatusCode.INVALID_ARGUMENT, "INVALID_INPUT", "count"),
        (create(resources={"cpu": "lots"}), StatusCode.INVALID_ARGUMENT, "INVALID_INPUT", "resources.cpu"),
        (create(resources={"cpu": "9999"}), StatusCode.INVALID_ARGUMENT, "UNSATISFIABLE", "9999 cpu"),
        (create(resources={"": "1"}), StatusCode.INVALID_ARGUMENT, "INVALID_INPUT", "not a resource name"),
        (create(requirements=TOO_LONG), StatusCode.INVALID_ARGUMENT, "UNSATISFIABLE", "no instance type"),
        (create(requirements=[{"key": "a"}]), StatusCode.INVALID_ARGUMENT, "INVALID_INPUT", "[0].operator"),
        (create(manifests="a: [b"), StatusCode.INVALID_ARGUMENT, "INVALID_INPUT", "manifests:"),
        (create(node_pool="lost"), StatusCode.FAILED_PRECONDITION, "NODE_CLASS_NOT_READY", "'gone'"),
        (create(node_pool="full"), StatusCode.RESOURCE_EXHAUSTED, "LIMIT_EXCEEDED", "spec.limits"),
        (("Get", pb.GetRequest(provider_id=NOWHERE + "z")), StatusCode.NOT_FOUND, "NOT_FOUND", "i-0123"),
        (("Delete", pb.DeleteRequest(provider_id=NOWHERE)), StatusCode.NOT_FOUND, "NOT_FOUND", "i-0123"),
        (("Delete", pb.DeleteRequest()), StatusCode.INVALID_ARGUMENT, "INVALID_INPUT", "providerId"),
        (("List", pb.ListRequest(page_token="x")), StatusCode.INVALID_ARGUMENT, "INVALID_INPUT", "pageToken"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_have_their_code_and_reason(server, call, status, reason, text):
    error = refusal(getattr(server.provider, call[0]), call[1], metadata=[("x-request-id", "mine-1")])
    assert (error.status, error.reason, error.details["requestId"]) == (status, reason, "mine-1")
    assert text in str(error)


def test_no_capacity_says_when_to_try_again(server):
    server.aws.faults.no_capacity("m6i.large")
    with pytest.raises(grpc.RpcError) as caught:
        server.provider.Create(create(requirements=[requirement(labels.INSTANCE_TYPE, "m6i.large")])[1])
    retry = error_details_pb2.RetryInfo()
    assert caught.value.code() == StatusCode.RESOURCE_EXHAUSTED
    assert any(each.Unpack(retry) for each in rpc_status.from_call(caught.value).details)
    assert retry.retry_delay.seconds > 0


def test_a_fault_in_tenon_is_internal_and_tells_the_caller_nothing_of_it(server, monkeypatch):
    monkeypatch.setattr(server.app.cloud, "instances", lambda _: {}["secret"])
    error = refusal(server.provider.List, pb.ListRequest())
    assert error.status == StatusCode.INTERNAL and "secret" not in str(error)


def test_bytes_that_are_no_request_are_refused(server):
    call = server.channel.unary_unary("/tenon.v1.CloudProviderService/Get")
    assert refusal(call, b"\xff\xff").status == StatusCode.INVALID_ARGUMENT


def test_calls_are_unavailable_until_the_server_has_loaded():
    loaded = threading.Event()
    with running_server(
        prepare=lambda app: app.aws.sandbox.calls.subscribe(lambda _: loaded.wait()), wait=False
    ) as server:
        try:
            error = refusal(server.provider.List, pb.ListRequest(), wait_for_ready=True)
            assert (error.status, error.reason, server.is_serving()) == (
                StatusCode.UNAVAILABLE,
                "STARTING",
                False,
            )
        finally:
            loaded.set()
        eventually(server.is_serving)

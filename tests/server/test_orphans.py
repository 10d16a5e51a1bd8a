"""Instances whose NodePool has been renamed or removed."""

from grpc import StatusCode
from prometheus_client import REGISTRY

from tenon.cli.doctor.checks import examine
from tenon.model.clock import Clock
from tenon.v1 import cloud_provider_pb2 as pb
from tests.support.manifests import as_text, pool_manifest, requirement
from tests.support.programs import eventually
from tests.support.server import refusal, running_server, tenon


def pool(name):
    return pool_manifest(name, requirements=[requirement("node.kubernetes.io/instance-type", "m5.large")])


def gauge(name):
    return REGISTRY.get_sample_value("tenon_instances_orphaned", {"node_pool": name})


def orphaned(server):
    return {
        instance.name for instance in server.provider.List(pb.ListRequest()).instances if instance.orphaned
    }


def test_a_renamed_pools_instances_show_as_orphaned_and_a_callers_own_do_not():
    with running_server(pool("kept"), pool("old")) as server:
        made = {
            name: server.provider.Create(pb.CreateRequest(name=name, node_pool=name, manifests=text)).instance
            for name, text in {"kept": "", "old": "", "inline": as_text(pool("inline"))}.items()
        }
        assert orphaned(server) == set()

        server.file.write_text(as_text(pool("kept"), pool("new")))
        eventually(lambda: gauge("old") == 1, "the gauge")
        assert (gauge("kept"), gauge("inline")) == (0, None)
        # From here on only EC2's tags say where each pool came from.
        server.app.cloud.refresh_instances()
        assert orphaned(server) == {"old"}
        rows = tenon("instances", "list", "--server", server.address).stdout.splitlines()[1:]
        assert {row.split()[1]: row.split()[7] for row in rows} == {
            "kept": "-",
            "old": "Orphaned",
            "inline": "-",
        }
        app = server.app
        lines = examine(app.options, app.cloud, app.manifests.current, None, Clock())
        (finding,) = [finding for subject, finding in lines if subject == "instances"]
        assert (finding.verdict, "'old'" in finding.text) == ("warn", True)
        asked = pb.IsDriftedRequest(provider_id=made["old"].provider_id)
        assert refusal(server.provider.IsDrifted, asked).status == StatusCode.FAILED_PRECONDITION

        server.provider.Delete(pb.DeleteRequest(provider_id=made["old"].provider_id))
        eventually(lambda: gauge("old") is None, "the series to go")

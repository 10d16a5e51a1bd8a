"""Karpenter's real core launches, replaces and removes nodes through Tenon, with the chart's rights."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from benchmarks.workloads import controller
from tenon.kube.client import rfc3339
from tenon.model import labels
from tests.support.karpenter import PATIENCE, on
from tests.support.karpenter_proofs import (
    Scenarios,
    assert_nothing_is_left,
    claim_of,
    installed_core,
    instance_under,
    print_logs,
    quiet_pool,
    run_on,
)
from tests.support.manifests import class_manifest, overlay_manifest, requirement
from tests.support.programs import eventually
from tests.support.server import ROOT, tenon

pytestmark = pytest.mark.timeout(600)

SCENARIOS = Scenarios()


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    values = {"simulateCluster": True, "karpenter": {"featureGates": {"nodeRepair": True}}}
    with installed_core(tmp_path_factory.mktemp("chart"), **values) as live:
        yield live


@pytest.fixture(autouse=True)
def logs(live):
    yield
    print_logs(live)


def run_example(live, pools, pods):
    """One pod of the example's workload, on the example's pool. Returns its instance and its Node."""
    manifests = list(yaml.safe_load_all((ROOT / "examples/pools" / pools).read_text()))
    manifests[0]["spec"]["disruption"] = {"consolidateAfter": "Never"}
    live.edit(*manifests)
    example = next(yaml.safe_load_all((ROOT / "examples/pods" / pods).read_text()))
    name, spec = example["metadata"]["name"], example["spec"]["template"]["spec"]
    spec |= {"restartPolicy": "Always", "nodeSelector": on(manifests[0]["metadata"]["name"])}
    live.cluster.must(
        "POST", "/apis/apps/v1/namespaces/default/deployments", controller("Deployment", name, spec)
    )
    instance = instance_under(live, name)
    assert live.instances_of(instance.tags["tenon:node-pool"]) == [instance.id]
    return instance, live.nodes()[instance.private_dns_name]


@SCENARIOS.add
def a_virtual_machine_gets_nested_virtualization(live):
    instance, node = run_example(live, "nested-virtualization.yaml", "kvm.yaml")
    assert instance.nested_virtualization
    assert node["metadata"]["labels"]["karpenter.k8s.aws/instance-capability-nested-virtualization"] == "true"


@SCENARIOS.add
def an_enclave_gets_a_node_that_runs_one(live):
    instance, node = run_example(live, "enclaves.yaml", "enclave.yaml")
    assert instance.enclaves
    assert node["status"]["allocatable"]["hugepages-2Mi"] == "768Mi"


@SCENARIOS.add
def a_build_gets_local_disks_as_its_ephemeral_storage(live):
    _, node = run_example(live, "raid0.yaml", "raid0.yaml")
    assert int(node["metadata"]["labels"]["karpenter.k8s.aws/instance-local-nvme"]) > 90


@SCENARIOS.add
def hugepages_come_off_the_memory_once(live):
    script = "#!/bin/bash\nsysctl -w vm.nr_hugepages=1024\n"
    live.edit(class_manifest("huge", hugepages={"2Mi": "2Gi"}, userData=script))
    # An m5.large has about 6.8 GiB for pods, and 4.8 beside these pages.
    instance = run_on(live, quiet_pool("huge", "m5.large", "m5.xlarge", node_class="huge"), mebibytes=4096)
    assert instance.instance_type == "m5.large"
    assert live.nodes()[instance.private_dns_name]["status"]["capacity"]["hugepages-2Mi"] == "2Gi"


@SCENARIOS.add
def a_node_registers_with_the_value_that_the_core_chose_for_an_open_label(live):
    pool = quiet_pool("teams", "m5.large", more=[requirement("example.com/team", *"abcdefgh")])
    instance = run_on(live, pool)
    chosen = claim_of(live, instance)["metadata"]["labels"]["example.com/team"]
    assert f"example.com/team={chosen}" in instance.user_data
    assert "karpenter.sh/unregistered" in instance.user_data
    assert not live.nodes()[instance.private_dns_name]["spec"].get("taints")


@SCENARIOS.add
def a_claim_of_no_pool_gets_a_node(live):
    spec = quiet_pool("", "m5d.large")["spec"]["template"]["spec"]
    own = {"example.com/alone": "true", labels.DO_NOT_SYNC_TAINTS: "true"}
    claim = {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": {"name": "alone", "labels": own},
    }
    live.edit(claim | {"spec": spec})
    live.deploy("alone", 1, nodeSelector=own)
    assert claim_of(live, instance_under(live, "alone"))["metadata"]["name"] == "alone"


@SCENARIOS.add
def an_overlay_sets_the_price_and_adds_capacity(live):
    only_here = requirement(labels.NODE_POOL, "overlaid"), requirement(labels.INSTANCE_TYPE, "m6i.xlarge")
    live.edit(overlay_manifest("cheap", *only_here, price="0.001", capacity={"example.com/widget": "3"}))
    instance = run_on(live, quiet_pool("overlaid", "m6i.large", "m6i.xlarge"))
    assert instance.instance_type == "m6i.xlarge"
    assert claim_of(live, instance)["status"]["capacity"]["example.com/widget"] == "3"


@SCENARIOS.add
def a_node_that_is_too_large_is_consolidated(live):
    pool = quiet_pool("shrinking", "m5.large", "m5.2xlarge", disruption={"consolidateAfter": "0s"})
    large = run_on(live, pool, 5, millicores=1400)
    live.scale("shrinking", 1)
    live.wait_until_gone(large.private_dns_name)
    assert (large.instance_type, instance_under(live, "shrinking").instance_type) == (
        "m5.2xlarge",
        "m5.large",
    )


@SCENARIOS.add
def savings_advises_and_takes_nothing_away(live):
    pool = quiet_pool("advised", "r5.large", "r5.2xlarge", disruption={"consolidateAfter": "1h"})
    large = run_on(live, pool, 5, millicores=1400)
    live.scale("advised", 1)
    result = tenon("savings", "--server", live.tenon.address, "-o", "json")
    assert result.stdout, result.stderr
    steps = json.loads(result.stdout)["steps"]
    assert [step["savingPerHour"] > 0 for step in steps if large.private_dns_name in step["removeNodes"]] == [
        True
    ]
    assert live.instances_of("advised") == [large.id]


@SCENARIOS.add
def a_pool_with_no_capacity_gives_way_to_the_next(live):
    live.aws.faults.no_capacity("t3.large")
    either = {"example.com/either": "true"}
    live.edit(quiet_pool("scarce", "t3.large", labels=either, weight=50))
    wait_until_ready(live, "NodePool", "scarce")
    live.edit(quiet_pool("plenty", "t3a.large", labels=either))
    live.deploy("either", 1, nodeSelector=either)
    assert instance_under(live, "either").instance_type == "t3a.large"
    events = live.cluster.kube.items("/api/v1/events", {"fieldSelector": "reason=InsufficientCapacityError"})
    assert [event["involvedObject"]["name"].partition("-")[0] for event in events] == ["scarce"]
    assert not live.claims("scarce")


def wait_until_ready(live, kind, name, status="True"):
    def probe():
        conditions = live.objects(kind)[name].get("status", {}).get("conditions", ())
        return [own for own in conditions if (own["type"], own["status"]) == ("Ready", status)]

    return eventually(probe, f"Ready={status} on the {kind} {name}", pause=0.3)[0]


@SCENARIOS.add
def a_class_that_cannot_launch_stops_no_other_pool_and_works_once_mended(live):
    live.edit(class_manifest("bad", userData="#" * 15_000), quiet_pool("bad", "m5.large", node_class="bad"))
    live.deploy("bad", 1, nodeSelector=on("bad"), wait=False)
    assert "user data" in wait_until_ready(live, "EC2NodeClass", "bad", "False")["message"]
    wait_until_ready(live, "NodePool", "bad", "False")
    run_on(live, quiet_pool("good", "m5.large"))
    assert (live.claims("bad"), live.instances_of("bad")) == ({}, [])
    live.edit(class_manifest("bad"))
    assert [instance_under(live, "bad").id] == live.instances_of("bad")


@SCENARIOS.add
def a_static_pool_keeps_its_replicas(live):
    for count in (2, 1):
        live.edit(quiet_pool("static", "m5.large", replicas=count))
        eventually(
            lambda count=count: len(live.instances_of("static")) == len(live.claims("static")) == count,
            f"{count} static nodes",
            PATIENCE,
            pause=0.5,
        )


@SCENARIOS.add
def an_unhealthy_node_is_repaired_by_tenons_policies(live):
    old = run_on(live, quiet_pool("unhealthy", "m5.large"))
    since = rfc3339(datetime.now(UTC) - timedelta(minutes=31))
    conditions = live.nodes()[old.private_dns_name]["status"]["conditions"]
    broken = {"type": "KernelReady", "status": "False", "lastTransitionTime": since}
    live.patch_node(old.private_dns_name, status={"conditions": [*conditions, broken]})
    live.wait_until_gone(old.private_dns_name)
    assert instance_under(live, "unhealthy").id != old.id


@pytest.fixture(scope="module")
def outcomes(live):
    return SCENARIOS.run(live)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_side_by_side(outcomes, scenario):
    outcomes[scenario].result()


def test_a_new_image_replaces_the_node_of_a_pool_that_is_at_its_limit(live):
    live.edit(class_manifest("rolled"))
    pool = quiet_pool("rolled", "m5.large", node_class="rolled", limits={"cpu": "2"})
    old = run_on(live, pool, 2, min_available=1)
    with live.watching() as seen:
        live.change_image("rolled")
        live.wait_until_gone(old.private_dns_name)
    assert instance_under(live, "rolled").image_id != old.image_id
    assert (seen.fewest_ready["rolled"], seen.evictions["rolled"]) == (1, 2)


def test_nothing_is_left(live):
    assert "registration error" not in live.core_log()
    assert_nothing_is_left(live)

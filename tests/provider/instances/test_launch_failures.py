"""An instance that EC2 terminates before it runs says why, wherever a user looks."""

import pytest
from prometheus_client import REGISTRY
from structlog.testing import capture_logs

from tenon.model.errors import NameUsed, NotFound
from tests.server.doctor.clinic import Clinic
from tests.support.cloud import World

KEY = "Client.InvalidKMSKey.InvalidState"
SMALL = "node.kubernetes.io/instance-type=m5.large"


@pytest.fixture
def world():
    return World(families=("m5",))


def failed_launch(world, code=KEY):
    world.aws.faults.die_at_launch(code)
    instance = world.launch(selector=SMALL)
    world.run_task("changing-instances")
    return instance


def counted():
    return REGISTRY.get_sample_value("tenon_launch_failures_total", {"code": KEY}) or 0


@pytest.mark.parametrize("restarts", [False, True])
def test_get_and_a_repeated_create_give_the_reason(world, restarts):
    instance = failed_launch(world)
    if restarts:
        world.restart()
    with pytest.raises(NotFound, match=f"at its launch: {KEY}: The KMS key .*kmsKeyID"):
        world.cloud.get(instance.provider_id)
    with pytest.raises(NameUsed, match=f"at its launch .{KEY}"):
        world.create(selector=SMALL)


def test_it_is_logged_and_counted_once(world):
    before, instance = counted(), failed_launch(world)
    world.aws.faults.clear()
    with capture_logs() as lines:
        world.run_task("failed-launches")
        world.launch("other", SMALL)
        world.run_task("instances")
        world.run_task("failed-launches")
    (line,) = (line for line in lines if line["log_level"] == "error")
    assert (line["instance"], line["node_class"]) == (instance.id, "default")
    assert KEY in line["error"]
    assert counted() == before + 1


def test_a_late_shortage_closes_its_offering(world):
    instance = failed_launch(world, "Server.InsufficientInstanceCapacity")
    world.run_task("failed-launches")
    assert instance.capacity_pool in world.cloud.catalog.unavailable.current().pools


def test_a_deletion_that_comes_before_the_listing_does_not_hide_the_reason(world):
    world.aws.faults.die_at_launch()
    instance = world.launch(selector=SMALL)
    with pytest.raises(NotFound):
        world.cloud.delete(instance.provider_id)
    assert world.cloud.known(instance.id).launch_failure.code == KEY


def test_an_instance_that_shuts_itself_down_did_not_fail_to_launch(world):
    instance = world.launch(selector=SMALL)
    world.aws.interrupt("state-change", instance.id)
    world.run_task("instances")
    ended = world.cloud.known(instance.id)
    assert (ended.state, ended.launch_failure) == ("terminated", None)


@pytest.mark.parametrize("witness", ["memory", "mark"])
def test_an_instance_that_ran_until_its_host_failed_did_not_either(world, witness):
    instance = world.launch(selector=SMALL)
    world.run_task("instances")
    if witness == "mark":
        world.cloud.mark([instance.id], {"registered": "true"})
    world.aws.interrupt("state-change", instance.id, reason="Server.InternalError")
    if witness == "mark":
        world.restart()
    for _ in range(2):
        world.run_task("instances")
        ended = world.cloud.known(instance.id)
        assert (ended.state, ended.launch_failure) == ("terminated", None)


def test_doctor_warns_of_it():
    clinic = Clinic()
    clinic.aws.faults.die_at_launch()
    clinic.launch()
    (finding,) = clinic.examine()
    assert finding.startswith("warn launches:")
    assert KEY in finding

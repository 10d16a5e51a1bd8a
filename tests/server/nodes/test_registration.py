"""Instances that never become a Node. The checks are run by hand here, so that each sees a known state."""

from contextlib import contextmanager, suppress
from uuid import uuid4

import pytest
from prometheus_client import REGISTRY
from structlog.testing import capture_logs

from tenon.controllers.nodes.registration import Registrations
from tenon.kube.cache import ClusterCache
from tenon.kube.client import KubeClient
from tenon.model.errors import InvalidInput, Unavailable
from tenon.model.instances import Claim
from tenon.model.requirements import Requirement
from tenon.runtime.manager import Manager, Stage
from tenon.server.aws import open_aws
from tenon.server.options.aws import AwsOptions
from tenon.server.wiring import build_server
from tests.server.nodes.joining import join, launch
from tests.support.clock import SkippingClock
from tests.support.programs import eventually
from tests.support.server import running_server, serve_options

TIMEOUT = 900


class Link:
    """The way to the API server, on which a test can break or hang the watch."""

    def __init__(self, kube):
        self.kube, self.down, self.hung = kube, False, False

    def pages(self, path, query=None):
        if self.down:
            raise Unavailable("down")
        return self.kube.pages(path)

    def items(self, path):
        return (item for page in self.pages(path) for item in page["items"])

    def close_watches(self):
        """The link is shared by each start, so its watches are left to lapse."""

    @contextmanager
    def watch(self, path, version, query):
        with self.kube.watch(path, version, query) as events:
            yield self._filtered(events)

    def _filtered(self, events):
        for event in events:
            if self.down:
                raise Unavailable("down")
            if not self.hung:
                yield event


class World:
    def __init__(self, cluster, aws, clock):
        self.cluster, self.aws, self.clock, self.manager = cluster, aws, clock, Manager()
        self.link = Link(KubeClient.connect(str(cluster.kubeconfig_for("tenon"))))

    def start(self, terminate=True):
        """As a new process would, with nothing but what EC2 and Kubernetes hold."""
        self.manager.stop(Stage.REPLICA, seconds=0)
        self.manager = Manager()
        self.aws.cloud.inventory.refresh()
        self.nodes = ClusterCache(self.link, self.manager).nodes
        informer = self.nodes.informer
        self.registrations = Registrations(
            self.aws.cloud, self.link, informer, self.clock, TIMEOUT, terminate
        )
        informer.start()
        self.manager.start(Stage.REPLICA)
        eventually(lambda: informer.is_synced)
        self.check()

    def launch(self):
        small = (Requirement.one_of("node.kubernetes.io/instance-type", "m5.large"),)
        (made,) = self.aws.cloud.create(Claim(uuid4().hex, "default", small), self.aws.defaults).instances
        self.aws.cloud.inventory.refresh()
        return self.aws.cloud.get(made.provider_id)

    def join(self, instance):
        path = join(self.cluster, instance.provider_id)
        eventually(lambda: self.nodes.of(instance.provider_id))
        return path

    def come_and_go(self, instance):
        self.cluster.must("DELETE", self.join(instance))
        eventually(lambda: not self.nodes.of(instance.provider_id))

    def break_watch(self):
        self.link.down = True
        join(self.cluster, "")
        eventually(lambda: not self.nodes.informer.is_synced)

    def check(self, after=0):
        """Return the provider ids that were reported."""
        self.clock.advance(after)
        with capture_logs() as logs:
            self.registrations.check()
        return [line["provider_id"] for line in logs if "provider_id" in line]

    def truth(self, instance):
        return next(each for each in self.aws.sandbox.instances() if each.id == instance.id)

    def survives(self, instance):
        return self.truth(instance).state in ("pending", "running")


@pytest.fixture(scope="module")
def account():
    clock = SkippingClock()
    aws = open_aws(AwsOptions(sandbox=True), clock=clock)
    aws.cloud.load()
    return aws, clock


@pytest.fixture
def world(cluster, account):
    world = World(cluster, *account)
    yield world
    world.manager.stop(Stage.REPLICA, seconds=0)
    world.aws.sandbox.faults.clear()
    for instance in world.aws.cloud.instances():
        world.aws.cloud.delete(instance.provider_id)


def unregistered():
    return REGISTRY.get_sample_value("tenon_unregistered_instances", {"node_pool": "default"})


def test_by_default_an_instance_without_a_node_is_reported_once_and_kept(world):
    world.start(terminate=False)
    instance = world.launch()
    assert world.check(after=TIMEOUT - 120) == []
    assert world.check(after=120) == [instance.provider_id]
    assert (world.check(), unregistered(), world.survives(instance)) == ([], 1, True)
    world.join(instance)
    assert (world.check(), unregistered()) == ([], 0)


def test_only_the_overdue_instance_without_a_node_is_terminated(world):
    world.start()
    lost, joined = world.launch(), world.launch()
    world.join(joined)
    world.check(after=TIMEOUT / 2)
    young = world.launch()
    world.check(after=TIMEOUT / 2)
    assert [world.survives(each) for each in (lost, joined, young)] == [False, True, True]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(lambda instance: instance.private_dns_name, id="named by its address"),
        pytest.param(lambda instance: f"{instance.id}.ec2.internal", id="named by its id"),
    ],
)
def test_a_node_that_still_lacks_its_provider_id_counts(world, name):
    instance = world.launch()
    path = join(world.cluster, "", name=name(instance))
    world.start()
    assert (world.check(after=TIMEOUT), world.survives(instance)) == ([], True)
    world.cluster.must("DELETE", path)


def test_a_node_that_came_and_went_between_two_checks_counts_also_after_a_restart(world):
    world.start()
    instance = world.launch()
    world.come_and_go(instance)
    assert world.check(after=TIMEOUT) == []
    assert world.truth(instance).tags["tenon:mark/registered"] == "true"
    world.start()
    assert (world.check(after=TIMEOUT), world.survives(instance)) == ([], True)


def test_an_instance_whose_mark_was_never_written_survives_a_restart(world):
    world.start()
    instance = world.launch()
    world.come_and_go(instance)
    world.aws.sandbox.faults.deny("ec2:CreateTags")
    with pytest.raises(Exception, match="ec2:CreateTags"):
        world.check(after=60)
    world.start()
    assert (world.check(after=TIMEOUT), world.survives(instance)) == ([instance.provider_id], True)


def test_nothing_is_judged_while_the_watch_is_down_or_terminated_for_what_it_missed(world):
    world.start()
    instance = world.launch()
    world.break_watch()
    world.cluster.must("DELETE", join(world.cluster, instance.provider_id))
    assert world.check(after=TIMEOUT) == []
    world.link.down = False
    eventually(lambda: world.nodes.informer.is_synced)
    assert (world.check(), world.survives(instance)) == ([instance.provider_id], True)


@pytest.mark.parametrize("down", [False, True], ids=["the API server knows better", "it cannot be asked"])
def test_a_watch_that_hangs_without_a_sign_terminates_nothing(world, down):
    world.start()
    instance = world.launch()
    world.link.hung = True
    if not down:
        join(world.cluster, instance.provider_id)
    world.link.down = down
    with suppress(Unavailable):
        world.check(after=TIMEOUT)
    assert world.survives(instance)


def test_the_server_terminates_when_asked_to(cluster):
    clock, kubeconfig = SkippingClock(), str(cluster.kubeconfig_for("tenon"))
    with running_server(clock=clock, kubeconfig=kubeconfig, terminate_unregistered=True) as server:
        join(cluster, launch(server).provider_id)
        eventually(lambda: "tenon:mark/registered" in server.aws.instances()[0].tags)
        launch(server)
        clock.advance(TIMEOUT)
        eventually(lambda: server.aws.instances()[1].state in ("shutting-down", "terminated"))
        assert server.aws.instances()[0].state == "running"


def test_terminating_needs_kubernetes():
    with pytest.raises(InvalidInput, match="--terminate-unregistered: needs --kubeconfig"):
        build_server(serve_options(sandbox=True, terminate_unregistered=True))

"""`tenon cleanup`, as the last step of an uninstall."""

import pytest

from tenon.sandbox import seed
from tenon.v1 import cloud_provider_pb2 as pb
from tests.support.control_plane import control_plane
from tests.support.manifests import as_text, class_manifest, pool_manifest, requirement
from tests.support.sandbox_process import sandbox_process
from tests.support.server import running_server, tenon

MANIFESTS = as_text(
    class_manifest(),
    pool_manifest(requirements=[requirement("node.kubernetes.io/instance-type", "m5.large")]),
)
EVERYTHING = ("--terminate-instances", "--yes")


class Account:
    def __init__(self, aws, folder):
        self.aws, self.nobody = aws, f"unix:{folder}/absent"
        self.ec2, self.iam = (aws.session().client(service) for service in ("ec2", "iam"))

    def serving(self, name):
        cluster = {
            "cluster_endpoint": seed.CLUSTER_ENDPOINT,
            "cluster_ca_bundle": seed.CLUSTER_CA,
            "cluster_cidr": seed.SERVICE_CIDR,
            "kubernetes_version": seed.KUBERNETES_VERSION,
        }
        return running_server(sandbox=False, cluster_name=name, **cluster)

    def populate(self, name):
        with self.serving(name) as server:
            server.provider.Create(pb.CreateRequest(name="pair", count=2, manifests=MANIFESTS))

    def cleanup(self, name, *arguments, answer="", server=None):
        reach = ("--cluster-name", name, "--server", server or self.nobody)
        return tenon("cleanup", *reach, *arguments, environment=self.aws.environment, input=answer)

    def left_of(self, name):
        """How many instances, templates and profiles."""
        tagged = {"Name": "tag:tenon:cluster", "Values": [name]}
        live = {"Name": "instance-state-name", "Values": ["pending", "running"]}
        profiles = self.iam.list_instance_profiles()["InstanceProfiles"]
        return (
            len(self.ec2.describe_instances(Filters=[tagged, live])["Reservations"]),
            len(self.ec2.describe_launch_templates(Filters=[tagged])["LaunchTemplates"]),
            sum(raw["InstanceProfileName"][:-17] == f"tenon-{name}" for raw in profiles),
        )


@pytest.fixture(scope="module")
def account(tmp_path_factory):
    with sandbox_process() as aws, pytest.MonkeyPatch.context() as patch:
        for key, value in aws.environment.items():
            patch.setenv(key, value)
        yield Account(aws, tmp_path_factory.mktemp("sockets"))


def test_it_removes_one_clusters_things_and_only_when_told_to_twice(account):
    account.populate("prod")
    account.populate("prod-2")

    listed = account.cleanup("prod", "--dry-run", *EVERYTHING)
    kinds = [line.split()[0] for line in listed.stdout.splitlines()[1:]]
    assert (listed.returncode, kinds) == (0, ["instance", "instance", "launch-template", "instance-profile"])
    assert "one has launched in the last" in listed.stderr
    for arguments, advice in ((["--yes"], "--terminate-instances"), (["--terminate-instances"], "--yes")):
        refused = account.cleanup("prod", *arguments)
        assert refused.returncode == 2
        assert advice in refused.stderr.splitlines()[-1]
    assert account.left_of("prod") == (2, 1, 1)

    assert account.cleanup("prod", "--terminate-instances", answer="y\n").returncode == 0
    assert (account.left_of("prod"), account.left_of("prod-2")) == ((0, 0, 0), (2, 1, 1))
    again = account.cleanup("prod")
    assert (again.returncode, again.stdout) == (0, "Tenon has left nothing of prod in us-east-1\n")


@pytest.mark.parametrize(
    ("action", "left"),
    [
        pytest.param("ec2:DescribeInstances", (2, 1, 1), id="nothing goes while instances are unknown"),
        pytest.param("ec2:TerminateInstances", (2, 0, 1), id="instances that stay keep their profile"),
        pytest.param("iam:ListInstanceProfiles", (0, 0, 1), id="an older policy"),
    ],
)
def test_a_denial_is_named_and_a_repeat_finishes(account, action, left):
    name = action.partition(":")[2]
    account.populate(name)
    account.aws.faults.deny(action)
    denied = account.cleanup(name, *EVERYTHING)
    account.aws.faults.clear()
    assert (denied.returncode, account.left_of(name)) == (3, left)
    assert f"denied {action}" in denied.stderr
    assert account.cleanup(name, *EVERYTHING).returncode == 0
    assert account.left_of(name) == (0, 0, 0)


def test_it_warns_of_a_server_that_answers_and_of_the_clusters_pods(account):
    with control_plane() as cluster, account.serving("busy") as server:
        for name in ("busy", "other"):
            container = {"name": "tenon", "image": "tenon", "args": ["serve", f"--cluster-name={name}"]}
            metadata = {"name": name, "labels": {"app.kubernetes.io/name": "tenon"}}
            pods = "/api/v1/namespaces/default/pods"
            cluster.must("POST", pods, {"metadata": metadata, "spec": {"containers": [container]}})
            cluster.must("PATCH", f"{pods}/{name}/status", {"status": {"phase": "Running"}})
        result = account.cleanup("busy", "--kubeconfig", cluster.kubeconfig, server=server.address)
    signs = [line.partition("again: ")[2] for line in result.stderr.splitlines()]
    assert signs == [f"a server answers at {server.address}", "the pod default/busy is running"]

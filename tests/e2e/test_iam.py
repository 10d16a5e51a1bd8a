"""The IAM policy allows all that Tenon does, and nothing else."""

import json
import subprocess
import sys
from importlib.resources import files

import pytest

from tenon.cli.doctor.checks import examine
from tenon.model.clock import Clock
from tenon.model.manifests import Manifests
from tenon.provider.classes.unused_profiles import UNUSED_SECONDS
from tenon.provider.launch.templates import IDLE_SECONDS
from tenon.sandbox import seed
from tenon.sandbox.reserving import Wanted, reserve
from tenon.v1 import cloud_provider_pb2 as pb
from tests.server.adoption.scene import Scene
from tests.support.clock import SkippingClock
from tests.support.iam_policy import IN_SANDBOX, TEMPLATE, Stack, allowing, as_list, granted_actions
from tests.support.iam_requests import Questioner, asking_for, carrying, ec2_arn, iam_arn
from tests.support.manifests import class_manifest, pool_manifest, requirement
from tests.support.programs import eventually
from tests.support.server import ROOT, refusal, running_server

STATEMENTS = Stack(**IN_SANDBOX).statements()
WITH_ADOPTION = Stack(**IN_SANDBOX, AllowAdoption="true")
ADOPTING = WITH_ADOPTION.statements("AdoptionPolicy")
OURS, THEIRS = {"tenon:cluster": seed.CLUSTER}, {"tenon:cluster": "other"}


def tour(server, clock):
    """Everything that makes Tenon call AWS. Return the instances, which EC2 has forgotten by the end."""
    app, provider, small = (
        server.app,
        server.provider,
        requirement("karpenter.k8s.aws/instance-size", "large"),
    )
    for name in app.manifests.current.pools:
        instance = provider.Create(pb.CreateRequest(name=name, node_pool=name, requirements=[small])).instance
    refusal(provider.Delete, pb.DeleteRequest(provider_id="aws:///us-east-1a/i-0123456789abcdef0"))
    server.aws.interrupt("scheduled-change", instance.provider_id.rpartition("/")[2])
    (warning,) = provider.GetInterruptions(pb.GetInterruptionsRequest(wait_seconds=60)).interruptions
    clock.advance(10)
    eventually(lambda: server.aws.calls["sqs:ChangeMessageVisibilityBatch"], "a heartbeat")
    provider.AckInterruptions(pb.AckInterruptionsRequest(ids=[warning.id]))
    eventually(lambda: server.aws.calls["sqs:DeleteMessageBatch"], "the message to be deleted")
    list(examine(app.options, app.cloud, app.manifests.current, None, Clock()))
    provider.Delete(pb.DeleteRequest(provider_id=instance.provider_id))
    clock.advance(IDLE_SECONDS + 1)
    for chore in app.cloud.periodic_tasks():
        chore.run()
    for left in app.cloud.instances():
        app.cloud.delete(left.provider_id)
    instances = server.aws.instances()
    for _ in range(3):
        clock.advance(UNUSED_SECONDS)
        app.cloud.delete_unused_profiles(Manifests())
    return instances


@pytest.fixture(scope="module")
def questions():
    """What IAM would be asked over the tour."""
    calls, clock = [], SkippingClock()
    own = class_manifest(
        "own",
        role=None,
        instanceProfile=seed.INSTANCE_PROFILE,
        amiFamily="AL2023",
        amiSelectorTerms=[{"name": "*al2023*", "owner": "amazon"}],
        tags={"team": "web"},
        placementGroupSelector={"name": "sandbox-cluster"},
        capacityReservationSelectorTerms=[{"instanceMatchCriteria": "targeted"}],
    )
    pools = [
        pool_manifest(requirements=[requirement("karpenter.sh/capacity-type", "spot")]),
        pool_manifest(
            "own",
            node_class="own",
            requirements=[requirement("karpenter.sh/capacity-type", "reserved", "on-demand")],
        ),
    ]

    def listen(app):
        reserve(app.aws.sandbox.session().client("ec2"), Wanted("m5.large", "us-east-1a"))
        app.aws.sandbox.calls.subscribe(calls.append)

    with running_server(
        class_manifest(), own, *pools, clock=clock, prepare=listen, warm_worker=False, settle_seconds=600
    ) as server:
        questioner = Questioner(tour(server, clock))
    return [question for call in calls if call.by_tenon for question in questioner.about(call)]


def test_the_policy_allows_every_real_request_with_its_resources_and_tags(questions):
    assert [each for each in questions if not allowing(STATEMENTS, *each)] == []


def test_every_action_of_every_statement_is_used(questions):
    used = {(sid, each.action) for each in questions for sid in allowing(STATEMENTS, *each)}
    assert used == {(each["Sid"], action) for each in STATEMENTS for action in as_list(each["Action"])}


def test_every_resource_of_every_statement_is_used(questions):
    narrowed = [each | {"Resource": arn} for each in STATEMENTS for arn in as_list(each["Resource"])]
    assert [each for each in narrowed if not any(allowing([each], *asked) for asked in questions)] == []


def test_the_read_policy_changes_nothing():
    actions = [
        each
        for statement in Stack(**IN_SANDBOX).statements("ReadPolicy")
        for each in as_list(statement["Action"])
    ]
    assert actions and all(each.partition(":")[2].startswith(("Describe", "Get", "List")) for each in actions)


INSTANCE, TEMPLATE_ARN = ec2_arn("instance"), ec2_arn("launch-template")
PROFILE = iam_arn("instance-profile", "tenon-sandbox-0123456789abcdef")
TO_EC2 = {"iam:PassedToService": "ec2.amazonaws.com"}


@pytest.mark.parametrize(
    ("action", "resource", "context"),
    [
        pytest.param("ec2:TerminateInstances", INSTANCE, {}, id="terminate an untagged instance"),
        pytest.param("ec2:TerminateInstances", INSTANCE, carrying(THEIRS), id="terminate another cluster's"),
        pytest.param("ec2:CreateTags", INSTANCE, asking_for(OURS), id="claim an instance by tagging it"),
        pytest.param("ec2:CreateTags", INSTANCE, carrying(OURS) | asking_for(THEIRS), id="give one away"),
        pytest.param(
            "ec2:CreateTags", INSTANCE, asking_for({"tenon:mark/deleted": ""}), id="mark a stranger"
        ),
        pytest.param("ec2:RunInstances", INSTANCE, {}, id="launch without the tag"),
        pytest.param("ec2:CreateFleet", INSTANCE, asking_for(THEIRS), id="launch into another cluster"),
        pytest.param("ec2:CreateFleet", TEMPLATE_ARN, asking_for(OURS), id="use another's template"),
        pytest.param("ec2:CreateLaunchTemplate", TEMPLATE_ARN, {}, id="make an untagged template"),
        pytest.param(
            "ec2:DeleteLaunchTemplate", TEMPLATE_ARN, carrying(THEIRS), id="delete another's template"
        ),
        pytest.param("iam:PassRole", iam_arn("role", "admin"), TO_EC2, id="pass another role"),
        pytest.param("iam:PassRole", iam_arn("role", seed.ROLE), {}, id="pass the node role elsewhere"),
        pytest.param("iam:AddRoleToInstanceProfile", PROFILE, carrying(THEIRS), id="fill another's profile"),
        pytest.param("iam:RemoveRoleFromInstanceProfile", PROFILE, carrying(THEIRS), id="empty another's"),
        pytest.param("iam:DeleteInstanceProfile", PROFILE, {}, id="delete an untagged profile"),
        pytest.param(
            "iam:TagInstanceProfile",
            iam_arn("instance-profile", "web"),
            asking_for(OURS),
            id="claim a profile",
        ),
        pytest.param(
            "ssm:GetParameter",
            f"arn:aws:ssm:{seed.REGION}:{seed.ACCOUNT}:parameter/db",
            {},
            id="read a secret",
        ),
        pytest.param(
            "sqs:ReceiveMessage",
            f"arn:aws:sqs:{seed.REGION}:{seed.ACCOUNT}:jobs",
            {},
            id="read another queue",
        ),
    ],
)
def test_the_policy_does_not_let_tenon(action, resource, context):
    assert action in granted_actions()
    assert allowing(STATEMENTS, action, resource, context) == []


def test_adoption_and_release_need_the_option_and_use_all_of_it():
    scene, questions = Scene(), []
    scene.stock_node(), scene.own_node(), scene.member()

    def ask(call):
        # With the tags that each instance has just before the call.
        questions.extend(Questioner(scene.aws.instances()).about(call) if call.by_tenon else ())

    scene.aws.calls.subscribe(ask)
    scene.carry_out()
    scene.carry_out("release")
    assert [each for each in questions if not allowing(WITH_ADOPTION.statements(), *each)] == []
    beyond = [each for each in questions if not allowing(STATEMENTS, *each)]
    assert {allowing(ADOPTING, *each)[0] for each in beyond} == {each["Sid"] for each in ADOPTING}
    assert Stack(**IN_SANDBOX).properties("AdoptionPolicy") is None


IN_CLUSTER = {"eks:eks-cluster-name": seed.CLUSTER}
KARPENTERS = IN_CLUSTER | {"karpenter.k8s.aws/ec2nodeclass": "default"}


@pytest.mark.parametrize(
    ("action", "carried", "asked"),
    [
        pytest.param("CreateTags", IN_CLUSTER, OURS, id="take what Karpenter did not launch"),
        pytest.param(
            "CreateTags", KARPENTERS | {"eks:eks-cluster-name": "b"}, OURS, id="take another cluster's"
        ),
        pytest.param("CreateTags", KARPENTERS | THEIRS, OURS, id="take another Tenon's"),
        pytest.param("CreateTags", KARPENTERS, OURS | {"team": "x"}, id="write other tags"),
        pytest.param("CreateTags", OURS, KARPENTERS, id="give Karpenter what has no claim"),
        pytest.param("DeleteTags", OURS, OURS, id="disown what nobody would own"),
        pytest.param("DeleteTags", OURS | KARPENTERS, {"team": ""}, id="delete other tags"),
        pytest.param("DeleteTags", OURS | KARPENTERS, {}, id="delete every tag"),
    ],
)
def test_the_adoption_policy_does_not_let_tenon(action, carried, asked):
    context = carrying(carried) | asking_for(asked)
    assert allowing(WITH_ADOPTION.statements(), f"ec2:{action}", INSTANCE, context) == []


def test_existing_node_roles_may_be_passed_too():
    others = [iam_arn("role", "one"), iam_arn("role", "two")]
    statements = Stack(ClusterName="prod", OtherNodeRoleArns=",".join(others)).statements()
    for role in (*others, iam_arn("role", "tenon-node-prod")):
        assert allowing(statements, "iam:PassRole", role, TO_EC2)


def test_the_two_stacks_agree_on_the_queue():
    name = Stack(TEMPLATE.with_name("interruption-queue.yaml"), ClusterName="prod").properties("Queue")[
        "QueueName"
    ]
    queue = f"arn:aws:sqs:{seed.REGION}:{seed.ACCOUNT}:{name}"
    assert allowing(Stack(ClusterName="prod").statements(), "sqs:ReceiveMessage", queue, {})


def test_only_tenons_service_account_may_assume_the_role():
    identity, irsa = Stack(ClusterName="prod"), Stack(ClusterName="prod", OidcProvider="issuer/id/1")
    (trust,) = identity.properties("TenonRole")["AssumeRolePolicyDocument"]["Statement"]
    cluster = f"arn:aws:eks:{seed.REGION}:{seed.ACCOUNT}:cluster/prod"
    assert list(trust["Condition"]["StringEquals"].values()) == [cluster, "tenon", "tenon"]
    (trust,) = json.loads(irsa.properties("TenonRole")["AssumeRolePolicyDocument"])["Statement"]
    assert trust["Condition"]["StringEquals"]["issuer/id/1:sub"] == "system:serviceaccount:tenon:tenon"
    assert (bool(identity.properties("PodIdentity")), irsa.properties("PodIdentity")) == (True, None)


def test_the_policies_fit_iams_limit_with_the_longest_cluster_name():
    for name in ("ReadPolicy", "LaunchPolicy", "AdoptionPolicy"):
        document = Stack(ClusterName="c" * 90, AllowAdoption="true").properties(name)["PolicyDocument"]
        assert len(json.dumps(document, separators=(",", ":"))) <= 6144


def test_aws_knows_each_action_and_supports_its_resource_types_and_condition_keys():
    """By the copy of AWS's service reference that cfn-lint carries."""
    services = json.loads(files("cfnlint").joinpath("data/AdditionalSpecs/Policies.json").read_text())
    for statement in WITH_ADOPTION.statements():
        kinds = {arn.split(":")[-1].partition("/")[0] for arn in as_list(statement["Resource"])}
        keys = {key.partition("/")[0] for tests in statement.get("Condition", {}).values() for key in tests}
        supported = set()
        for service, _, name in (each.partition(":") for each in as_list(statement["Action"])):
            supported.update(services[service]["Actions"][name.lower()].get("Resources", ["*"]))
        # The reference has no resource type for a cluster in ARC, which goes by a condition key.
        assert service in ("sqs", "arc-zonal-shift") or kinds <= supported, statement["Sid"]
        for kind in kinds if service == "ec2" and kinds != {"*"} else ():
            known = {key.partition("/")[0] for key in services["ec2"]["Resources"][kind]["ConditionKeys"]}
            assert keys - {"ec2:CreateAction"} <= known, statement["Sid"]


def test_cfn_lint_accepts_the_template():
    import cfnlint.api

    assert cfnlint.api.lint(TEMPLATE.read_text()) == []


_OVERREACH = """
from tenon.provider.aws.clients import Clients
from tenon.sandbox.aws import Sandbox

def test_allowed():
    Clients(Sandbox().session()).sqs.get_queue_url(QueueName="sandbox")

def test_overreaching():
    Clients(Sandbox().session()).sqs.list_queues()
"""


def test_any_test_that_needs_an_action_which_the_policy_lacks_fails(tmp_path):
    (tmp_path / "test_calls.py").write_text(_OVERREACH)
    command = [sys.executable, "-m", "pytest", "-q", "-n", "1", "-p", "tests.conftest", str(tmp_path)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 1, result.stdout + result.stderr
    assert "does not allow sqs:ListQueues" in result.stdout
    assert "2 passed, 1 error" in result.stdout and "teardown of test_overreaching" in result.stdout

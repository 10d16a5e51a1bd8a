"""Each fault in the cluster shows with its remedy."""

from fnmatch import fnmatchcase

import pytest
import yaml

from tenon.sandbox import seed
from tenon.sandbox.services.iam import role_arn
from tests.server.doctor.clinic import QUEUE_URL, Clinic
from tests.server.nodes.joining import join
from tests.support.clock import SkippingClock
from tests.support.control_plane import control_plane
from tests.support.programs import free_port


@pytest.fixture(scope="module")
def cluster():
    with control_plane(rbac=True, users=["nobody"]) as started:
        yield started


@pytest.fixture
def clinic(cluster):
    clinic = Clinic()
    clinic.options["kubeconfig"] = str(cluster.kubeconfig)
    return clinic


@pytest.fixture
def apply(cluster):
    paths = []

    def create(folder, manifest):
        cluster.must("POST", folder, manifest)
        paths.append(f"{folder}/{manifest['metadata']['name']}")

    yield create
    for path in paths:
        cluster.must("DELETE", path)


def assert_findings(found, *patterns):
    assert len(found) == len(patterns) and all(map(fnmatchcase, found, patterns)), found


def test_each_missing_right_that_the_options_need_is_named(cluster, clinic):
    kubeconfig = str(cluster.kubeconfig_for("nobody"))
    clinic.options.update(kubeconfig=kubeconfig)
    labelling = "FAIL kubernetes: Tenon may not list, watch, patch nodes* -> grant * in a ClusterRole*"
    assert_findings(
        clinic.examine(),
        labelling,
        "warn kubernetes: the server cannot drain * -> grant *create on pods/eviction*",
        "warn kubernetes: simulations * -> *grant list on namespaces*",
    )

    clinic.options.update(lease="ops/tenon", pod_name="tenon-0", handle_interruptions=True)
    found = "\n".join(clinic.examine())
    for remedy in ("get, update on leases.coordination.k8s.io in a Role in ops", "create on pods/eviction"):
        assert f"grant {remedy}" in found


def test_a_token_that_is_refused(cluster, clinic):
    clinic.options.update(kubeconfig=str(cluster.kubeconfig_for("stranger")))
    assert_findings(clinic.examine(), "DOWN kubernetes: *rejected* -> renew*")


def test_an_api_server_that_does_not_answer(cluster, clinic, tmp_path):
    path = tmp_path / "kubeconfig"
    path.write_text(cluster.kubeconfig.read_text().replace(cluster.url, f"https://127.0.0.1:{free_port()}"))
    clinic.options.update(kubeconfig=str(path))
    assert_findings(clinic.examine(), "DOWN kubernetes: *did not answer* -> check the route*")


def test_instances_without_nodes(cluster, clinic):
    first, second = clinic.launch("first"), clinic.launch("second")
    assert clinic.examine() == []
    clinic.clock = SkippingClock()
    clinic.clock.advance(900)
    assert_findings(clinic.examine(), "warn nodes: 2 of 2 * -> check that the kubeconfig is that of sandbox*")
    join(cluster, first.provider_id)
    assert_findings(clinic.examine(), f"warn nodes: 1 of 2 *{second.id} -> see *get-console-output*")


KARPENTER = "registry.example/karpenter/controller:1.8.0@sha256:" + "0" * 64
HANDLER = "registry.example/aws-ec2/aws-node-termination-handler:v1.25.0"


@pytest.mark.parametrize(
    ("kind", "container", "spec", "findings"),
    [
        pytest.param(
            "deployments",
            {"image": KARPENTER},
            {},
            ["warn overlap: Karpenter runs * -> give each*"],
            id="Karpenter",
        ),
        pytest.param("deployments", {"image": KARPENTER}, {"replicas": 0}, [], id="Karpenter scaled to zero"),
        pytest.param("deployments", {"image": "example/karpenter-exporter:1"}, {}, [], id="a like name"),
        pytest.param(
            "deployments",
            {"image": KARPENTER, "env": [{"name": "INTERRUPTION_QUEUE", "value": seed.QUEUE}]},
            {},
            ["FAIL overlap: Karpenter * reads Tenon's queue* -> give Tenon a queue of its own*"],
            id="Karpenter on the same queue",
        ),
        pytest.param(
            "daemonsets",
            {"image": HANDLER},
            {},
            ["warn overlap: a termination handler * -> keep it off*"],
            id="a handler on every node",
        ),
        pytest.param(
            "deployments",
            {"image": HANDLER, "args": ["--queue-url", QUEUE_URL]},
            {},
            ["FAIL overlap: a termination handler * reads Tenon's queue*"],
            id="a handler on the same queue",
        ),
    ],
)
def test_a_tool_that_would_act_on_the_same_nodes(clinic, apply, kind, container, spec, findings):
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "main", **container}]}}
    spec = spec | {"selector": {"matchLabels": {"a": "b"}}, "template": template}
    apply(f"/apis/apps/v1/namespaces/kube-system/{kind}", {"metadata": {"name": "other"}, "spec": spec})
    assert_findings(clinic.examine(), *findings)


def mapping(*groups):
    return yaml.dump([{"rolearn": role_arn(seed.ROLE), "groups": list(groups)}])


UNMAPPED = "FAIL EC2NodeClass/default: neither * -> add arn:*:role/sandbox-node to mapRoles*"


@pytest.mark.parametrize(
    ("mode", "roles", "findings"),
    [
        pytest.param("CONFIG_MAP", mapping("system:bootstrappers", "system:nodes"), [], id="mapped"),
        pytest.param("CONFIG_MAP", mapping("viewers"), [UNMAPPED], id="mapped, but not as a node"),
        pytest.param("CONFIG_MAP", "- [", [UNMAPPED], id="broken"),
        pytest.param("API_AND_CONFIG_MAP", None, [UNMAPPED + "create-access-entry*"], id="absent"),
    ],
)
def test_a_role_without_an_access_entry_is_looked_up_in_aws_auth(clinic, apply, mode, roles, findings):
    clinic.client("eks").delete_access_entry(clusterName=seed.CLUSTER, principalArn=role_arn(seed.ROLE))
    clinic.rewrite(
        "eks.DescribeCluster", lambda r: r["cluster"]["accessConfig"].update(authenticationMode=mode)
    )
    if roles:
        auth = {"metadata": {"name": "aws-auth"}, "data": {"mapRoles": roles}}
        apply("/api/v1/namespaces/kube-system/configmaps", auth)
    assert_findings(clinic.examine(), *findings)

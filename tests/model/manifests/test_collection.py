import copy
from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tenon.model.documents import Document, parse_documents
from tenon.model.errors import InvalidInput, NodeClassNotReady
from tenon.model.manifests import Manifests
from tests.support.manifests import class_manifest, make_class, make_manifests, pool_manifest, requirement

POOLS = """\
kind: ConfigMap
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: web}
spec:
  template:
    spec:
      nodeClassRef: {name: default}
      taints:
        - key: a
          effect: Never
"""


def test_an_error_names_the_file_line_object_and_field():
    with pytest.raises(InvalidInput) as caught:
        Manifests.from_documents(parse_documents(POOLS, "pools.yaml"))
    assert str(caught.value) == (
        "pools.yaml:12: NodePool/web: spec.template.spec.taints[0].effect: "
        "must be 'NoSchedule', 'PreferNoSchedule' or 'NoExecute'"
    )


def test_what_kubectl_get_adds_is_passed_over():
    printed = pool_manifest() | {"status": {"nodes": 3}}
    applied = {"kubectl.kubernetes.io/last-applied-configuration": "{}"}
    printed["metadata"] |= {"uid": "1", "generation": 2, "managedFields": [{}], "annotations": applied}
    assert make_manifests(printed) == make_manifests(pool_manifest())


def test_a_name_is_defined_once_for_each_kind():
    with pytest.raises(
        InvalidInput, match=r"NodePool/default: metadata\.name: already defined in test\.yaml"
    ):
        make_manifests(class_manifest(), pool_manifest(), pool_manifest())


def test_an_overlay_stands_in_by_kind_and_name():
    served = make_manifests(class_manifest("a"), pool_manifest("a"), pool_manifest("b", weight=2))
    merged = served.overlaid(make_manifests(pool_manifest("a", weight=1)))
    assert {name: pool.weight for name, pool in merged.pools.items()} == {"a": 1, "b": 2}
    assert merged.classes == served.classes


def test_v1beta1_kubelet_settings_reach_only_their_own_pools_class():
    beta = pool_manifest("beta", version="v1beta1", kubelet={"maxPods": 9})
    manifests = make_manifests(class_manifest(), pool_manifest(), beta)
    assert [manifests.bind(name)[1].kubelet.max_pods for name in ("beta", "default")] == [9, None]


@pytest.mark.parametrize(
    ("name", "error", "words"),
    [
        pytest.param("betta", InvalidInput, "did you mean beta?", id="misspelt pool"),
        pytest.param("x", InvalidInput, "there are: beta, orphan", id="unknown pool"),
        pytest.param("orphan", NodeClassNotReady, "no EC2NodeClass is named 'gone'", id="missing class"),
        pytest.param(
            "beta", InvalidInput, "spec.template.spec.kubelet.podPidsLimit", id="unsuited to the family"
        ),
    ],
)
def test_a_pool_that_cannot_be_bound_says_why(name, error, words):
    manifests = make_manifests(
        class_manifest(alias="bottlerocket@latest"),
        pool_manifest("orphan", node_class="gone"),
        pool_manifest("beta", version="v1beta1", kubelet={"podPidsLimit": 2}),
    )
    with pytest.raises(error) as caught:
        manifests.bind(name)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    "kind", ["nodepool", "NodePools", "NodePool.", "Ec2NodeClass", "NodeClass", "\uff2eodePool"]
)
def test_a_misspelt_kind_is_not_skipped(kind):
    with pytest.raises(InvalidInput, match=r"kind: unknown kind; did you mean (NodePool|EC2NodeClass)\?"):
        make_manifests(pool_manifest() | {"kind": kind})


@pytest.mark.parametrize("kind", ["NodeClaim", "Provisioner", "AWSNodeTemplate"])
def test_karpenters_other_kinds_are_skipped(kind):
    assert make_manifests(pool_manifest() | {"kind": kind}) == Manifests()


def typed(field, text):
    """A class with one field written in YAML."""
    manifest = yaml.safe_dump(class_manifest(**{field: "VALUE"})).replace("VALUE", text)
    return Manifests.from_documents(parse_documents(manifest, "class.yaml")).classes["default"]


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        pytest.param("enclaveOptions", "{enabled: TRUE}", {"enabled": True}, id="a flag in capitals"),
        pytest.param("associatePublicIPAddress", "no", False, id="no for false"),
        pytest.param("ipPrefixCount", "'2'", 2, id="a quoted number"),
        pytest.param(
            "tags",
            "{a: 1.10, b: no, c: 007, d: true}",
            {"a": "1.10", "b": "no", "c": "007", "d": "true"},
            id="text keeps its spelling",
        ),
        pytest.param(
            "kubelet", "{featureGates: {A: True}}", {"featureGates": {"A": True}}, id="feature gates"
        ),
    ],
)
def test_a_scalar_is_read_as_its_field_needs(field, text, value):
    assert typed(field, text) == make_class(**{field: value})


def test_the_kubelet_gets_each_setting_in_its_own_type():
    written = "{failSwapOn: False, memoryThrottlingFactor: 0.90, cpuManagerPolicyOptions: {a: true}}"
    assert typed("kubelet", written).kubelet.config() == {
        "failSwapOn": False,
        "memoryThrottlingFactor": 0.9,
        "cpuManagerPolicyOptions": {"a": "true"},
    }


@pytest.mark.parametrize("text", ["{maxPods: 010}", "{kubeReserved: {cpu: 010}}"])
def test_a_number_that_kubectl_reads_as_octal_is_refused(text):
    with pytest.raises(InvalidInput, match="octal"):
        typed("kubelet", text)


FULL_CLASS = {
    "amiFamily": "AL2023",
    "tags": {"a": "b"},
    "userData": "ls",
    "blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "9Gi"}}],
    "metadataOptions": {"httpPutResponseHopLimit": 2},
    "enclaveOptions": {"enabled": True, "allocator": {"cpus": 2, "memory": "1Gi"}},
    "hugepages": {"1Gi": "1Gi"},
    "extendedResources": {"a.io/b": 1},
    "kubelet": {"clusterDNS": ["::1"], "evictionHard": {"pid.available": "5%"}, "logging": {"a": 1}},
}
FULL_POOL = {
    "labels": {"a": "b"},
    "requirements": [requirement("c", "1", operator="Gt")],
    "taints": [{"key": "a", "effect": "NoSchedule"}],
    "limits": {"cpu": 1},
    "expireAfter": "1h",
    "disruption": {"budgets": [{"nodes": "1"}]},
}
SAMPLES = [
    class_manifest(**FULL_CLASS),
    class_manifest(version="v1beta1", **FULL_CLASS),
    pool_manifest(**FULL_POOL),
    pool_manifest(version="v1beta1", kubelet={"maxPods": 1}, **FULL_POOL),
]
ODD_VALUES = [
    None,
    True,
    -1,
    10**30,
    1.5,
    float("nan"),
    "",
    "\0",
    "\ud800",
    "9" * 5000,
    [],
    [[]],
    {},
    {1: {}},
]


def paths(value, path=()):
    members = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, member in members:
        yield (*path, key)
        yield from paths(member, (*path, key))


def read_or_refuse(sample, path, value):
    data = parent = copy.deepcopy(sample)
    for step in path[:-1]:
        parent = parent[step]
    parent[path[-1]] = value
    with suppress(InvalidInput):
        manifests = Manifests.from_documents([Document(data)])
        for manifest in (*manifests.pools.values(), *manifests.classes.values()):
            assert {manifest: manifest.drift_fields()}[manifest]


@pytest.mark.parametrize(
    "sample", SAMPLES, ids=lambda manifest: f"{manifest['kind']} {manifest['apiVersion']}"
)
def test_an_odd_value_in_any_field_is_read_or_refused(sample):
    assert make_manifests(sample) != Manifests()
    for path in paths(sample):
        for value in ODD_VALUES:
            read_or_refuse(sample, path, value)


@settings(max_examples=200)
@given(
    st.sampled_from([(sample, path) for sample in SAMPLES for path in paths(sample)]),
    st.recursive(
        st.one_of(st.booleans(), st.integers(), st.floats(), st.text(max_size=8)),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
        max_leaves=3,
    ),
)
def test_any_value_in_any_field_is_read_or_refused(place, value):
    read_or_refuse(*place, value)

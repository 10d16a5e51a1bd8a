from datetime import timedelta

import pytest

from tenon.model import labels
from tenon.model.errors import InvalidInput
from tenon.model.manifests import capability_warnings
from tenon.model.quantity import GI
from tenon.model.requirements import Requirement, parse_selector
from tenon.model.taints import Taint
from tests.support.manifests import make_class, make_manifests, make_pool, pool_manifest, requirement

TAINT = {"key": "a", "effect": "NoSchedule"}


def requiring(*args, **rest):
    return {"requirements": [requirement(*args, **rest)]}


def test_a_pool_is_read_in_full():
    pool = make_pool(
        node_class="big",
        labels={"team": "web"},
        taints=[TAINT | {"value": "b"}],
        startupTaints=[{"key": "c", "effect": "NoExecute"}],
        limits={"cpu": 1.5, "memory": "2Gi", "nodes": 0},
        weight=7,
        disruption={
            "consolidateAfter": "1m",
            "budgets": [{"nodes": 0, "schedule": "@daily", "duration": "1h"}],
        },
        **requiring(labels.FAMILY, "m5", "c5", minValues=2),
    )
    assert (pool.node_class, pool.labels, pool.weight) == ("big", {"team": "web"}, 7)
    assert (pool.taints, pool.startup_taints) == ((Taint("a", "b"),), (Taint("c", "", "NoExecute"),))
    assert pool.limits == {"cpu": 1500, "memory": 2 * GI, "nodes": 0}
    assert pool.requirements == (Requirement.parse(labels.FAMILY, "In", ["m5", "c5"], 2),)


@pytest.mark.parametrize(
    ("fields", "selector"),
    [
        pytest.param(
            requiring("beta.kubernetes.io/arch", "arm64"), f"{labels.ARCH} in (arm64)", id="old key"
        ),
        pytest.param(
            requiring(labels.GENERATION, 4, operator="Gt"), f"{labels.GENERATION}>4", id="bare number"
        ),
        pytest.param(
            requiring(labels.NITRO_ENCLAVES, "true"), f"{labels.NITRO_ENCLAVES}=true", id="Tenon's label"
        ),
        pytest.param(
            {"labels": {labels.ARCH: "arm64", "a": "b"}}, f"{labels.ARCH}=arm64", id="a hardware label"
        ),
    ],
)
def test_requirements_are_put_in_one_form(fields, selector):
    assert make_pool(**fields).requirements == parse_selector(selector)


@pytest.mark.parametrize(
    ("fields", "expiry"),
    [
        pytest.param({}, timedelta(days=30), id="default"),
        pytest.param({"expireAfter": "1h30m"}, timedelta(minutes=90), id="v1"),
        pytest.param({"expireAfter": "Never"}, None, id="never"),
        pytest.param(
            {"version": "v1beta1", "disruption": {"expireAfter": "24h"}}, timedelta(days=1), id="v1beta1"
        ),
    ],
)
def test_expiry(fields, expiry):
    assert make_pool(**fields).expire_after == expiry


@pytest.mark.parametrize(
    ("fields", "field", "problem"),
    [
        pytest.param({"replicas": 1, "weight": 5}, "spec.weight", "static", id="static pool with a weight"),
        pytest.param({"replicas": 1, "limits": {"cpu": 4}}, "spec.limits.cpu", "static", id="static limits"),
        pytest.param(
            requiring(labels.CAPACITY_TYPE, "ondemand"), "values[0]", "on-demand", id="capacity type"
        ),
        pytest.param(
            requiring(labels.FAMILY + "s", "m5"), "key", f"did you mean {labels.FAMILY}?", id="misspelt"
        ),
        pytest.param(requiring(labels.HOSTNAME, "a"), "key", "may not choose", id="restricted key"),
        pytest.param(requiring("a", "b", operator="in"), "operator", "In, NotIn", id="unknown operator"),
        pytest.param(requiring("a", "b", operator="Gt"), "values", "one integer", id="Gt of text"),
        pytest.param(requiring("a", "b", minValues=2), "minValues", "cannot be had", id="minValues too high"),
        pytest.param({"labels": {"a": "b c"}}, "labels.a", "valid label value", id="bad label"),
        pytest.param({"taints": [{"key": "a"}]}, "taints[0].effect", "required", id="taint without effect"),
        pytest.param(
            {"taints": [TAINT], "startupTaints": [TAINT]}, "startupTaints[0]", "repeats", id="same taint"
        ),
        pytest.param({"limits": {"cpu": "lots"}}, "spec.limits.cpu", "quantity", id="bad limit"),
        pytest.param({"weight": 101}, "spec.weight", "at most 100", id="weight"),
        pytest.param({"expireAfter": "30d"}, "expireAfter", "h, m and s", id="days"),
        pytest.param(
            {"kubelet": {"maxPods": 9}}, "kubelet", "on the EC2NodeClass", id="v1beta1's kubelet in v1"
        ),
        pytest.param(
            {"disruption": {"expireAfter": "1h"}}, "expireAfter", "in v1", id="v1beta1's expiry in v1"
        ),
        pytest.param(
            {"nodeClassRef": {"name": "a", "kind": "AKSNodeClass"}}, "kind", "EC2NodeClass", id="other cloud"
        ),
        pytest.param({"version": "v1alpha5"}, "apiVersion", "karpenter.sh/v1 or", id="unknown version"),
    ],
)
def test_a_fault_is_named_by_its_field(fields, field, problem):
    with pytest.raises(InvalidInput) as caught:
        make_pool(**fields)
    assert caught.value.obj == "NodePool/default"
    assert caught.value.field.endswith(field)
    assert problem in caught.value.problem


@pytest.mark.parametrize(
    ("selector", "spec", "missing"),
    [
        pytest.param(
            f"{labels.NESTED_VIRTUALIZATION}=true", {}, ["/dev/kvm"], id="nested virtualization is off"
        ),
        pytest.param(f"{labels.NITRO_ENCLAVES}!=false", {}, ["enclave"], id="selected by exclusion"),
        pytest.param(
            f"{labels.NITRO_ENCLAVES}=true,{labels.NITRO_SANDBOX}=true", {}, ["enclave"], id="said once"
        ),
        pytest.param(
            f"{labels.NITRO_ENCLAVES}=true", {"enclaveOptions": {"enabled": True}}, [], id="it is on"
        ),
        pytest.param(f"{labels.NITRO_ENCLAVES}=false", {}, [], id="not wanted"),
        pytest.param(labels.NITRO_ENCLAVES, {}, [], id="either will do"),
    ],
)
def test_selecting_a_capability_that_is_off_earns_a_warning(selector, spec, missing):
    warnings = capability_warnings(make_class(**spec), parse_selector(selector), "NodePool/web")
    assert [warning.split("will have no ")[1].split(";")[0] for warning in warnings] == missing


def test_a_node_annotation_needs_a_key_that_kubernetes_takes():
    manifest = pool_manifest()
    manifest["spec"]["template"]["metadata"]["annotations"] = {"Example.com/Owner": "a b", "no spaces": ""}
    with pytest.raises(InvalidInput, match=r"no spaces.*valid annotation key"):
        make_manifests(manifest)

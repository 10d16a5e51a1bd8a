"""What Tenon accepts boots in the sandbox, and what a node would refuse is refused beforehand."""

import base64
import gzip
import json

import pytest

from tenon.model.errors import InvalidInput
from tenon.sandbox.ec2 import hardware
from tenon.sandbox.nodes.bootstrap import boot
from tenon.sandbox.nodes.kubelet import BootFailure
from tenon.server.inputs.manifests import inline_manifests
from tests.provider.userdata.node import multipart, user_data
from tests.sandbox import user_data as raw
from tests.support.manifests import as_text, class_manifest, pool_manifest

HEAD = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n"
HIGH, LOW = "imageGCHighThresholdPercent", "imageGCLowThresholdPercent"
BY_PRIORITY = {"shutdownGracePeriodByPodPriority": [{"priority": 0, "shutdownGracePeriodSeconds": 60}]}
PACKED = gzip.compress(f"{HEAD}spec: {{kubelet: {{flags: [--node-labels=packed=true]}}}}".encode())


def booted(text):
    return boot(text, hardware.instance_types()["m5.xlarge"]).kubelet


def own(**kubelet):
    return f"{HEAD}spec: {json.dumps({'kubelet': kubelet})}"


def encoded(body):
    headers = "application/node.eks.aws\nContent-Transfer-Encoding: base64"
    return multipart((headers, base64.encodebytes(body).decode()))


def refusal(family="al2023", **spec):
    with pytest.raises(InvalidInput) as caught:
        inline_manifests(as_text(class_manifest(alias=f"{family}@latest", **spec)))
    assert (caught.value.file, caught.value.obj) == ("manifests", "EC2NodeClass/default")
    return caught.value


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({"reservedSystemCPUs": "0"}, id="reserved CPUs"),
        pytest.param({"shutdownGracePeriod": "20s"}, id="a short shutdown"),
        pytest.param(BY_PRIORITY, id="a shutdown by priority"),
    ],
)
def test_nodeadms_defaults_give_way_to_a_setting_that_they_clash_with(settings):
    with pytest.raises(BootFailure, match="configuration is invalid"):
        booted(raw.al2023(**settings))
    for spec in ({"kubelet": settings}, {"userData": own(config=settings)}):
        assert settings.items() <= booted(user_data("al2023", **spec)).config.items()


def test_reserved_cpus_boot_as_a_flag_too():
    assert booted(user_data("al2023", userData=own(flags=["--reserved-cpus=0-1"]))).reserved_cpus == 2


@pytest.mark.parametrize("family", ["al2023", "al2", "bottlerocket", "windows2022"])
@pytest.mark.parametrize(("key", "percent"), [(HIGH, 70), (HIGH, 80), (LOW, 85)])
def test_one_image_threshold_must_agree_with_the_others_default(family, key, percent):
    with pytest.raises(BootFailure, match="threshold"):
        booted(raw.al2023(**{key: percent}))
    assert refusal(family, kubelet={key: percent}).field == f"spec.kubelet.{key}"


def test_so_must_that_of_a_v1beta1_pool():
    pool = pool_manifest(version="v1beta1", kubelet={HIGH: 70})
    with pytest.raises(InvalidInput, match=rf"NodePool/default: spec\.template\.spec\.kubelet\.{HIGH}"):
        inline_manifests(as_text(pool, class_manifest()))


@pytest.mark.parametrize(
    ("family", "text"),
    [
        pytest.param("al2023", own(config={LOW: 60}), id="in a NodeConfig"),
        pytest.param("al2023", own(flags=["--image-gc-low-threshold=60"]), id="as a flag"),
        pytest.param(
            "bottlerocket", "settings.kubernetes.image-gc-low-threshold-percent = '60'", id="in TOML"
        ),
    ],
)
def test_user_data_may_give_the_other_threshold(family, text):
    kubelet = booted(user_data(family, kubelet={HIGH: 70}, userData=text))
    assert kubelet.image_gc == {"high": 70, "low": 60}


def test_a_script_that_may_give_it_is_trusted():
    text = user_data("al2", kubelet={HIGH: 70}, userData=f"jq '.{LOW}=60' kubelet-config.json")
    assert "--image-gc-high-threshold=70" in text


@pytest.mark.parametrize(
    "settings",
    [
        {"imageMaximumGCAge": "1m"},
        {"maxParallelImagePulls": 5, "serializeImagePulls": True},
        {"shutdownGracePeriodCriticalPods": "5m"},
        BY_PRIORITY | {"shutdownGracePeriod": "1m"},
        {"kubeReservedCgroup": "/runtime", "reservedSystemCPUs": "0"},
        {"enforceNodeAllocatable": ["system-reserved"], "reservedSystemCPUs": "0"},
        {"enforceNodeAllocatable": ["pods", "none"]},
        {"cgroupsPerQOS": False},
        {"featureGates": {"RotateKubeletServerCertificate": False}},
        {"memoryManagerPolicy": "Static"},
        {"cpuManagerPolicy": "Static"},
        {"containerLogMaxFiles": 1},
        {"runtimeRequestTimeout": "2 minutes"},
    ],
    ids=" with ".join,
)
def test_other_settings_that_stop_the_kubelet_are_refused_wherever_they_are(settings):
    assert refusal(kubelet=settings).field == f"spec.kubelet.{next(iter(settings))}"
    error = refusal(userData=own(config=settings))
    assert error.field == "spec.userData"
    assert "the kubelet would not start" in error.problem


def test_a_gzipped_base64_part_reaches_nodeadm():
    assert booted(user_data("al2023", userData=encoded(PACKED))).labels["packed"] == "true"


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        pytest.param(HEAD.replace("v1alpha1", "v1"), "apiVersion", id="another version"),
        pytest.param(HEAD + "spec: {cluster: {name: 123}}", "spec.cluster.name", id="a number for text"),
        pytest.param(HEAD + "spec: {featureGates: {A: 'true'}}", "spec.featureGates", id="a quoted boolean"),
        pytest.param(HEAD + "spec: {containerd: {config: {a: b}}}", "containerd.config", id="TOML as YAML"),
        pytest.param(HEAD + "spec: {instance: {environment: {default: {A: on}}}}", "environment", id="on"),
        pytest.param(own(config={"podsPerCore": "9"}), "config.podsPerCore", id="a quoted number"),
        pytest.param(own(config={"kubeReserved": {"cpu": 1}}), "kubeReserved", id="an unquoted quantity"),
        pytest.param(PACKED[:-9], "damaged", id="cut-off gzip"),
    ],
)
def test_a_node_config_that_the_node_refuses_is_refused(body, problem):
    body = body if isinstance(body, bytes) else body.encode()
    part = f"--//\nContent-Type: application/node.eks.aws\n\n{base64.encodebytes(body).decode()}\n--//\n"
    with pytest.raises(BootFailure):
        booted(raw.al2023().replace("--//\n", part, 1))
    assert problem in refusal(userData=encoded(body)).problem


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ("{cluster: {name: y}}", "text"),
        ("{cluster: {name: 1e3}}", "text"),
        ("{cluster: {certificateAuthority: '-----BEGIN'}}", "base64"),
        ("{cluster: {enableOutpost: true}}", "needs spec.cluster.id"),
        ("{containerd: {config: '[plugins'}}", "TOML"),
        ("{instance: {localStorage: {strategy: RAID5}}}", "RAID0"),
    ],
)
def test_so_are_values_that_nodeadm_cannot_use(spec, problem):
    assert problem in refusal(userData=f"{HEAD}spec: {spec}").problem


@pytest.mark.parametrize(
    "spec",
    [
        "{kubelet: {config: {maxPods: 'replaced by Tenon'}}}",
        "{featureGates: {FastImagePull: yes}, unknown: [1], containerd: null}",
        "{cluster: {id: 2030-01-01}, instance: {environment: {default: {A: '1', B: 1.2.3}}}}",
        "{kubelet: {config: {memoryThrottlingFactor: 1, imageMinimumGCAge: 1.5h, newSetting: 1}}}",
    ],
)
def test_what_nodeadm_takes_is_passed_on(spec):
    assert spec in user_data("al2023", userData=f"{HEAD}spec: {spec}\n---\n")

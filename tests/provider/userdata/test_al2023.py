import base64
import gzip
import json
from dataclasses import replace

import pytest

from tenon.model.taints import Taint
from tests.provider.userdata.node import (
    CLUSTER,
    IPV6_CLUSTER,
    KUBELET,
    LABELS,
    TAINT_TEXTS,
    cloud_init_parts,
    kubelet_flags,
    multipart,
    nodeadm_spec,
    user_data,
)


def node_config(**spec):
    return json.dumps({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec})


def registration(text):
    """The labels, taints and pod limit that the kubelet ends up with. Flags beat its configuration."""
    kubelet = nodeadm_spec(text)["kubelet"]
    config, flags = kubelet["config"], kubelet_flags(" ".join(kubelet["flags"]))
    listed = ",".join(str(Taint(**taint)) for taint in config["registerWithTaints"])
    taints = set(flags.get("--register-with-taints", listed).split(",")) - {""}
    return flags["--node-labels"], taints, int(flags.get("--max-pods", config["maxPods"]))


def test_a_node_joins_the_cluster_as_described():
    text = user_data("al2023")
    spec = nodeadm_spec(text)
    assert spec["cluster"] == {
        "name": "prod",
        "apiServerEndpoint": "https://eks.invalid",
        "certificateAuthority": "Q0E=",
        "cidr": "10.100.0.0/16",
    }
    assert spec["kubelet"]["config"]["clusterDNS"] == ["10.100.0.10"]
    assert "instance" not in spec
    assert registration(text) == (LABELS, TAINT_TEXTS, 29)


def test_kubelet_settings_pass_through():
    settings = KUBELET | {"podsPerCore": 4, "featureGates": {"A": True}, "cpuManagerPolicy": "static"}
    config = nodeadm_spec(user_data("al2023", kubelet=settings))["kubelet"]["config"]
    assert {key: config[key] for key in settings} == settings


def test_an_ipv6_cluster_is_told_by_its_cidr():
    spec = nodeadm_spec(user_data("al2023", cluster=IPV6_CLUSTER))
    assert (spec["cluster"]["cidr"], spec["kubelet"]["config"]["clusterDNS"]) == (
        "fd30:1::/108",
        ["fd30:1::a"],
    )


def test_raid0_is_nodeadms_local_storage_strategy():
    assert nodeadm_spec(user_data("al2023", raid0=True))["instance"] == {
        "localStorage": {"strategy": "RAID0"}
    }


@pytest.mark.parametrize("taints", [(), (Taint("promised"),)], ids=["no taints", "a taint"])
@pytest.mark.parametrize(
    "kubelet",
    [
        pytest.param(
            {"config": {"maxPods": 7, "registerWithTaints": [{"key": "a", "effect": "NoExecute"}]}},
            id="config",
        ),
        pytest.param({"flags": ["--max-pods=7", '--register-with-taints="a:NoExecute"']}, id="flags"),
        pytest.param(
            {"flags": ["--v=2 --max-pods 7", "--register-with-taints", "a:NoExecute"]}, id="with spaces"
        ),
    ],
)
def test_tenons_settings_beat_the_classs_own_node_config(kubelet, taints):
    text = user_data("al2023", userData=node_config(kubelet=kubelet), taints=taints)
    assert registration(text) == (LABELS, set(map(str, taints)), 29)


def test_the_classs_other_settings_and_labels_survive():
    kubelet = {"config": {"podPidsLimit": 9}, "flags": ["--node-labels=team=other,own=yes"]}
    own = node_config(kubelet=kubelet, cluster={"name": "other"}, containerd={"config": "# café"})
    text = user_data("al2023", userData=own.replace("\\u00e9", "é"))
    spec = nodeadm_spec(text)
    assert registration(text)[0] == LABELS | {"own": "yes"}
    assert (spec["cluster"]["name"], spec["containerd"]["config"]) == ("prod", "# café")
    assert spec["kubelet"]["config"]["podPidsLimit"] == 9


def test_a_packed_node_config_is_read_and_kept():
    packed = base64.encodebytes(gzip.compress(node_config(kubelet={"flags": ["--max-pods=7"]}).encode()))
    own = multipart(("application/node.eks.aws", packed.decode()))
    (_, kept), (_, generated) = cloud_init_parts(user_data("al2023", userData=own))
    assert kept == packed
    assert b"--max-pods=29" in generated


@pytest.mark.parametrize("name", ["no", "null", "a: b\n#", "*x", "'\"\\", "\u2028é"])
def test_text_stays_text(name):
    assert nodeadm_spec(user_data("al2023", cluster=replace(CLUSTER, name=name)))["cluster"]["name"] == name


@pytest.mark.parametrize("value", ["y", "N", "1e3", "0o7", "089"])
def test_text_that_only_go_would_misread_is_quoted(value):
    assert f'value: "{value}"' in user_data("al2023", taints=(Taint("key", value),))

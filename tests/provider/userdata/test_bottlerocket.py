import tomllib
from dataclasses import replace

import pytest

from tests.provider.userdata.node import CLUSTER, IPV6_CLUSTER, KUBELET, LABELS, user_data

JOINING = {
    "cluster-name": "prod",
    "api-server": "https://eks.invalid",
    "cluster-certificate": "Q0E=",
    "cluster-dns-ip": "10.100.0.10",
    "max-pods": 29,
    "node-labels": LABELS,
    "node-taints": {"dedicated": [":NoExecute", "web:NoSchedule"]},
}
DIRECTORIES = ["--dirs", "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods"]


def settings(family="bottlerocket", **given):
    return tomllib.loads(user_data(family, **given))["settings"]


def test_a_node_joins_the_cluster_as_described():
    assert settings() == {"kubernetes": JOINING}
    assert settings(cluster=IPV6_CLUSTER)["kubernetes"]["cluster-dns-ip"] == "fd30:1::a"


def test_kubelet_settings_take_bottlerockets_names():
    assert settings(kubelet=KUBELET)["kubernetes"] == JOINING | {
        "cluster-dns-ip": "169.254.20.10",
        "kube-reserved": {"cpu": "200m", "memory": "1Gi"},
        "system-reserved": {"pid": "1000"},
        "eviction-hard": {"memory.available": "5%", "nodefs.available": "1Gi"},
        "eviction-soft": {"memory.available": "500Mi"},
        "eviction-soft-grace-period": {"memory.available": "1m30s"},
        "eviction-max-pod-grace-period": 0,
        "image-gc-high-threshold-percent": "80",
        "image-gc-low-threshold-percent": "0",
        "cpu-cfs-quota-enforced": False,
    }


def test_tenons_settings_win_and_the_classs_other_settings_survive():
    own = """
        [settings.kubernetes]
        cluster-name = "other"
        max-pods = 7
        pod-pids-limit = 9
        node-labels = {team = "other", own = "yes"}
        node-taints = {own = ["yes:NoSchedule"]}
        kube-reserved = {cpu = "1", pid = "5"}
        [settings.network]
        hosts = [["10.0.0.1", ["café.invalid"]]]
    """
    merged = {
        "pod-pids-limit": 9,
        "node-labels": LABELS | {"own": "yes"},
        "kube-reserved": {"cpu": "2", "pid": "5"},
    }
    assert settings(userData=own, kubelet={"kubeReserved": {"cpu": 2}}) == {
        "kubernetes": JOINING | merged,
        "network": {"hosts": [["10.0.0.1", ["café.invalid"]]]},
    }


@pytest.mark.parametrize(
    ("image", "directories"),
    [
        pytest.param({}, [], id="latest"),
        pytest.param({"family": "bottlerocket@v1.46.0"}, [], id="1.46"),
        pytest.param({"family": "bottlerocket@v1.45.9"}, DIRECTORIES, id="before 1.46"),
        pytest.param(
            {"amiFamily": "Bottlerocket", "amiSelectorTerms": [{"id": "ami-1"}]}, DIRECTORIES, id="unknown"
        ),
    ],
)
def test_raid0_is_a_bootstrap_command_beside_the_classs_own(image, directories):
    own = "settings.bootstrap-commands.mine.mode = 'once'"
    tool = ["apiclient", "ephemeral-storage"]
    assert settings(raid0=True, userData=own, **image)["bootstrap-commands"] == {
        "mine": {"mode": "once"},
        "000-mount-instance-storage": {
            "commands": [[*tool, "init"], [*tool, "bind", *directories]],
            "mode": "always",
            "essential": True,
        },
    }


@pytest.mark.parametrize("name", ['a"\n[settings.motd]', "\\u0041", "'''", "\x7fé"])
def test_text_stays_text(name):
    assert settings(cluster=replace(CLUSTER, name=name)) == {"kubernetes": JOINING | {"cluster-name": name}}

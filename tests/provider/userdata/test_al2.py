import subprocess
from dataclasses import replace

import pytest

from tests.provider.userdata.node import (
    CLUSTER,
    IPV6_CLUSTER,
    KUBELET,
    LABELS,
    TAINT_TEXTS,
    kubelet_flags,
    multipart,
    run_scripts,
    user_data,
)
from tests.support.programs import require


def test_a_node_joins_the_cluster_as_described(tmp_path):
    given = run_scripts(user_data("al2"), tmp_path)
    flags = kubelet_flags(given.pop("--kubelet-extra-args"))
    assert given == {
        "name": "prod",
        "--apiserver-endpoint": "https://eks.invalid",
        "--b64-cluster-ca": "Q0E=",
        "--dns-cluster-ip": "10.100.0.10",
        "--use-max-pods": "false",
    }
    assert set(flags.pop("--register-with-taints").split(",")) == TAINT_TEXTS
    assert flags == {"--node-labels": LABELS, "--max-pods": "29"}


def test_kubelet_settings_become_flags(tmp_path):
    given = run_scripts(
        user_data("al2", kubelet=KUBELET | {"podsPerCore": 4}, labels={}, taints=()), tmp_path
    )
    assert given["--dns-cluster-ip"] == "169.254.20.10"
    assert given["--kubelet-extra-args"].split() == [
        "--max-pods=29",
        "--pods-per-core=4",
        "--kube-reserved=cpu=200m,memory=1Gi",
        "--system-reserved=pid=1000",
        "--eviction-hard=memory.available<5%,nodefs.available<1Gi",
        "--eviction-soft=memory.available<500Mi",
        "--eviction-soft-grace-period=memory.available=1m30s",
        "--eviction-max-pod-grace-period=0",
        "--image-gc-high-threshold=80",
        "--image-gc-low-threshold=0",
        "--cpu-cfs-quota=false",
    ]


def test_a_real_kubelet_parses_the_flags(tmp_path):
    require("kubelet")

    def parses(*flags):
        # With --version it reads its flags and exits.
        return subprocess.run(["kubelet", *flags, "--version"], capture_output=True).returncode == 0

    assert parses(*run_scripts(user_data("al2", kubelet=KUBELET), tmp_path)["--kubelet-extra-args"].split())
    assert parses("--register-with-taints=a:NoExecute", "--register-with-taints=")
    assert not parses("--register-with-taints=a:Never")


def test_ipv6_and_raid0_are_options_of_the_script(tmp_path):
    given = run_scripts(user_data("al2", cluster=IPV6_CLUSTER, raid0=True), tmp_path)
    options = ("--ip-family", "--service-ipv6-cidr", "--dns-cluster-ip", "--local-disks")
    assert [given[option] for option in options] == ["ipv6", "fd30:1::/108", "fd30:1::a", "raid0"]


@pytest.mark.parametrize(
    "own",
    [
        pytest.param("#!/bin/bash\nls > seen\n", id="script"),
        pytest.param("ls > seen", id="no interpreter line"),
        pytest.param("\ufeff\r\n#!/bin/bash\r\nls > seen\r\n", id="saved on Windows"),
        pytest.param("#!/bin/bash\nls > seen\nexit 0\n", id="exits early"),
        pytest.param(
            "ls > seen\ngrep -c printf \\\n  /etc/eks/bootstrap.sh --", id="only reads bootstrap.sh"
        ),
        pytest.param(multipart(("text/x-shellscript", "#!/bin/sh\nls > seen")), id="MIME"),
    ],
)
def test_the_classs_own_script_runs_before_the_node_joins(own, tmp_path):
    assert run_scripts(user_data("al2", userData=own), tmp_path)["name"] == "prod"
    assert "arguments" not in (tmp_path / "seen").read_text()


@pytest.mark.parametrize("text", ["a b", "it's", '"$(echo x)"', "`echo x`;echo", "a\n--//\nb", "é\\"])
def test_text_stays_text(text, tmp_path):
    given = run_scripts(user_data("al2", cluster=replace(CLUSTER, name=text, endpoint=text)), tmp_path)
    assert (given["name"], given["--apiserver-endpoint"]) == (text, text)

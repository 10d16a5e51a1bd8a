import re
from dataclasses import replace

import pytest

from tenon.model.errors import InvalidInput
from tests.provider.userdata.node import CLUSTER, IPV6_CLUSTER, LABELS, TAINT_TEXTS, kubelet_flags, user_data

QUOTE = "['\u2018-\u201b]"
# A verbatim string in PowerShell's grammar: any of five quotes ends it, unless it is doubled.
PARAMETER = rf" -(\w+) {QUOTE}((?:{QUOTE}{{2}}|[^{QUOTE[1:]})*){QUOTE}"
CALL = r'& "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1"'


def read(text):
    """The class's own script, and the bootstrap script's parameters."""
    (block,) = re.findall(r"<powershell>(.*?)</powershell>", text, re.DOTALL)
    own, parameters = block.split(CALL)
    assert re.fullmatch(f"(?:{PARAMETER})+\n", parameters)
    return own.strip(), {
        name: re.sub(f"{QUOTE}({QUOTE})", r"\1", value) for name, value in re.findall(PARAMETER, parameters)
    }


@pytest.mark.parametrize("family", ["windows2019", "windows2022", "windows2025"])
def test_a_node_joins_the_cluster_as_described(family):
    own, given = read(user_data(family, kubelet={"evictionHard": {"memory.available": "5%"}}))
    flags = kubelet_flags(given.pop("KubeletExtraArgs"))
    assert own == ""
    assert given == {
        "EKSClusterName": "prod",
        "APIServerEndpoint": "https://eks.invalid",
        "Base64ClusterCA": "Q0E=",
        "DNSClusterIP": "10.100.0.10",
        "ServiceCIDR": "10.100.0.0/16",
    }
    assert set(flags.pop("--register-with-taints").split(",")) == TAINT_TEXTS
    assert flags == {"--node-labels": LABELS, "--max-pods": "29", "--eviction-hard": "memory.available<5%"}


@pytest.mark.parametrize(
    "own", ["Write-Host $x", "<PowerShell>\nWrite-Host $x\n</PowerShell>\n"], ids=["bare", "wrapped"]
)
def test_the_classs_own_script_comes_first_in_the_one_block(own):
    assert read(user_data("windows2022", userData=own))[0] == "Write-Host $x"


@pytest.mark.parametrize("name", ["it's", "it\u2019s; ls", '$(ls) `n "'])
def test_text_stays_text(name):
    assert read(user_data("windows2022", cluster=replace(CLUSTER, name=name)))[1]["EKSClusterName"] == name


def test_an_ipv6_cluster_is_refused():
    with pytest.raises(InvalidInput, match=r"EC2NodeClass/default: spec\.amiFamily: .*IPv6"):
        user_data("windows2022", cluster=IPV6_CLUSTER)

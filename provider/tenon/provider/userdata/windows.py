"""Windows: one PowerShell block, the class's own script and then the image's bootstrap script."""

import re

from tenon.model.cluster import Cluster
from tenon.model.manifests import NodeClass
from tenon.provider.userdata.kubelet_check import check_kubelet
from tenon.provider.userdata.node import NodeSetup, Unmergeable, cluster_dns, kubelet_arguments

_BOOTSTRAP = r'"$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1"'
_WRAPPED = re.compile(r"<powershell>(.*)</powershell>", re.DOTALL | re.IGNORECASE)
_TAG = re.compile(r"</?powershell>|\A<(script|persist)>", re.IGNORECASE)


def render(node_class: NodeClass, cluster: Cluster, setup: NodeSetup) -> str:
    check_kubelet(node_class, {}, node_class.user_data)
    options = {
        "-EKSClusterName": cluster.name,
        "-APIServerEndpoint": cluster.endpoint,
        "-Base64ClusterCA": cluster.ca_bundle,
        "-KubeletExtraArgs": kubelet_arguments(node_class, setup),
        "-DNSClusterIP": cluster_dns(node_class, cluster)[0],
        "-ServiceCIDR": cluster.cidr,
    }
    call = " ".join(["&", _BOOTSTRAP, *(f"{name} {_quoted(value)}" for name, value in options.items())])
    # The empty line ends any statement that the script leaves open with a backtick.
    script = "\n\n".join(filter(None, (_own_script(node_class.user_data), call)))
    return f"<powershell>\n{script}\n</powershell>\n"


def _own_script(user_data: str) -> str:
    script = user_data.lstrip("\ufeff").strip()
    if wrapped := _WRAPPED.fullmatch(script):
        script = wrapped[1].strip()
    if _TAG.search(script):
        raise Unmergeable("must be bare PowerShell, or one <powershell> block with nothing around it")
    return script


def _quoted(text: str) -> str:
    # PowerShell takes typographic quotes for plain ones.
    return "'" + re.sub("(['\u2018-\u201b])", r"\1\1", text) + "'"

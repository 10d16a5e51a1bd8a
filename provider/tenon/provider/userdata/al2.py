"""Amazon Linux 2: the class's own parts, then a script that calls the image's bootstrap.sh."""

import re
import shlex

from tenon.model.cluster import Cluster
from tenon.model.manifests import NodeClass
from tenon.provider.userdata.kubelet_check import check_kubelet
from tenon.provider.userdata.mime import NODE_CONFIG, SHELL_SCRIPT, Part, read_parts, write_parts
from tenon.provider.userdata.node import NodeSetup, Unmergeable, cluster_dns, kubelet_arguments

_BOOTSTRAP = "/etc/eks/bootstrap.sh"
_CALLS_BOOTSTRAP = re.compile(rf"(?<!\\\n)^[ \t]*((sudo|exec|bash) +)*{re.escape(_BOOTSTRAP)} ", re.MULTILINE)


def render(node_class: NodeClass, cluster: Cluster, setup: NodeSetup) -> str:
    parts = read_parts(node_class.user_data)
    for part in parts:
        if part.content_type == NODE_CONFIG:
            raise Unmergeable("AL2 does not read a NodeConfig; use AL2023")
        if _CALLS_BOOTSTRAP.search(part.text):
            raise Unmergeable(
                f"calls {_BOOTSTRAP}, so the node would register without its labels and taints; "
                "leave that call to Tenon, or use amiFamily: Custom"
            )
    check_kubelet(node_class, {}, "\n".join(part.text for part in parts))
    options = {
        "--apiserver-endpoint": cluster.endpoint,
        "--b64-cluster-ca": cluster.ca_bundle,
        "--dns-cluster-ip": cluster_dns(node_class, cluster)[0],
        "--use-max-pods": "false",
        "--kubelet-extra-args": kubelet_arguments(node_class, setup),
    }
    if cluster.is_ipv6:
        options |= {"--ip-family": "ipv6", "--service-ipv6-cidr": cluster.cidr}
    if setup.raid0:
        options["--local-disks"] = "raid0"
    command = shlex.join([_BOOTSTRAP, cluster.name, *(word for pair in options.items() for word in pair)])
    return write_parts([*parts, Part(SHELL_SCRIPT, f"#!/bin/bash -xe\n{command}\n".encode())])

"""Lines to try against a server that has just started."""

import json
import os
import shlex
import sys
from pathlib import Path

from cryptography import x509

from tenon.model import labels
from tenon.model.manifests import Manifests
from tenon.server.inputs.examples import examples_folder
from tenon.server.options.access import AccessOptions

_PODS = "workloads/shop.yaml"
_CLIENT_FILES = "Have a client's certificate in tls.crt, its key in tls.key, and the server's CA in ca.crt."


def hints(address: str, manifests: Manifests, access: AccessOptions) -> str:
    pool = "default" if "default" in manifests.pools else next(iter(manifests.pools), "default")
    # grpcurl takes unix:PATH as it is; its -unix flag fails in some releases.
    target = shlex.quote(address)
    # A virtual environment is not on the PATH of the reader's other terminal.
    beside = Path(sys.executable).with_name("tenon")
    tenon = _for_shell(beside) if beside.exists() else "tenon"
    grpcurl, server = "grpcurl -plaintext", f"--server {target}"
    if access.uses_tls:
        name = shlex.quote(_certified_name(access.tls_cert))
        grpcurl = f"grpcurl -cacert ca.crt -cert tls.crt -key tls.key -authority {name}"
        server += f" --server-name {name} --client-cert tls.crt --client-key tls.key --server-ca ca.crt"

    def call(method: str, request: object, data: str = "") -> str:
        data = data or shlex.quote(json.dumps(request))
        return f"{grpcurl} -d {data} {target} tenon.v1.CloudProviderService/{method}"

    some_types = {"key": labels.INSTANCE_TYPE, "operator": "In", "values": ["m7g.large", "m7i.large"]}
    steps = {
        "List instance types": call("GetInstanceTypes", {"nodePool": pool, "requirements": [some_types]}),
    }
    if not access.read_only:
        claim = {"name": "try-out", "nodePool": pool, "resources": {"cpu": "2", "memory": "4Gi"}}
        steps["Launch an instance"] = create = call("Create", claim)
        # The first id in List could be that of any other instance.
        its_id = f"$({create} | grep -m1 -o 'aws:///[a-z0-9/-]*')"
        steps["Delete it. A name launches once, so repeating Create gives its id"] = call(
            "Delete", None, """'{"providerId": "'""" + its_id + """'"}'"""
        )
    pods = _for_shell(examples_folder() / _PODS)
    steps["Plan nodes for some pods"] = f"{tenon} simulate {server} -f {pods}"
    if not access.read_only:
        steps["No grpcurl? The command does the same"] = f"{tenon} instances list {server}"
    body = "\n\n".join(f"  # {what}\n  {line}" for what, line in steps.items())
    files = f"\n{_CLIENT_FILES}\n" if access.uses_tls else ""
    return f"\nTenon is serving on {address}. In another terminal, try:\n\n{body}\n{files}"


def _for_shell(path: Path) -> str:
    """The path as a shell word, relative if it lies in a folder below the current one."""
    is_below = Path.cwd() in path.parent.parents
    return shlex.quote(os.path.relpath(path) if is_below else str(path))


def _certified_name(path: str) -> str:
    try:
        certificate = x509.load_pem_x509_certificates(Path(path).read_bytes())[0]
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        hosts = [*names.get_values_for_type(x509.DNSName), *names.get_values_for_type(x509.IPAddress)]
        return str(hosts[0]).replace("*", "tenon")
    except (OSError, ValueError, IndexError, x509.ExtensionNotFound):
        return "SERVER-NAME"

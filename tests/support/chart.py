"""Renders and installs the chart, and stands in for the controllers and the kubelet that would run it."""

import base64
import itertools
import json
import re
import shutil
import subprocess
from contextlib import contextmanager

import yaml

from tests.support.metrics import metrics_address
from tests.support.programs import require
from tests.support.server import ROOT, server_process

CHART = ROOT / "helm"

_NUMBERS = itertools.count()
# Moves the one path that --in-cluster reads, in Tenon's process and in its workers.
_SITE = """from kubernetes.config import incluster_config as config
config.SERVICE_TOKEN_FILENAME, config.SERVICE_CERT_FILENAME = {token!r}, {ca!r}
"""


def helm(*arguments, values):
    require("helm")
    command = ["helm", *map(str, arguments), str(CHART), "-f", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def rendered(*flags, release="tenon", **values):
    """The objects, by `Kind/name`."""
    result = helm("template", "-n", "home", "--kube-version", "1.34.3", *flags, release, values=values)
    assert result.returncode == 0, result.stderr
    objects = filter(None, yaml.load_all(result.stdout, yaml.CSafeLoader))
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}


class Release:
    """The release `tenon`, in a new namespace that enforces the restricted Pod Security level."""

    def __init__(self, cluster, folder, namespace, **values):
        self.cluster, self.folder, self.namespace = cluster, folder, namespace
        self.user = f"system:serviceaccount:{namespace}:tenon"
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        cluster.must("POST", "/api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}})
        self.upgrade(**values)

    def upgrade(self, **values):
        where = ["--kubeconfig", self.cluster.kubeconfig, "-n", self.namespace]
        result = helm("upgrade", "--install", *where, "tenon", values=values)
        assert result.returncode == 0, result.stderr
        assert "PodSecurity" not in result.stderr
        self.notes = result.stdout.partition("NOTES:")[2]

    def path(self, what, api="api/v1"):
        return f"/{api}/namespaces/{self.namespace}/{what}"

    def get(self, what, api="api/v1"):
        return self.cluster.must("GET", self.path(what, api))

    def files(self, what):
        """Of a ConfigMap or a Secret."""
        decode = base64.b64decode if what.startswith("secrets/") else str.encode
        return {name: decode(text) for name, text in self.get(what)["data"].items()}

    def behind(self, service):
        """The names of the pods that a Service selects."""
        selector = ",".join(map("=".join, self.get(f"services/{service}")["spec"]["selector"].items()))
        return [pod["metadata"]["name"] for pod in self.get(f"pods?labelSelector={selector}")["items"]]

    def new_pod(self):
        template = self.get("deployments/tenon", "apis/apps/v1")["spec"]["template"]
        template["metadata"]["name"] = f"tenon-{next(_NUMBERS)}"
        return Pod(self, self.cluster.must("POST", self.path("pods"), template))


class Pod:
    def __init__(self, release, pod):
        self._release, self._spec, self.name = release, pod["spec"], pod["metadata"]["name"]
        self.containers = {each["name"]: each for each in self._spec["containers"]}
        self.root = release.folder / self.name
        self.root.mkdir()
        account = release.path(f"serviceaccounts/{self._spec['serviceAccountName']}/token")
        self.token = release.cluster.must("POST", account, {"spec": {}})["status"]["token"]
        self.update_volumes()

    def update_volumes(self):
        """As the kubelet does it: links to a hidden folder, which is swapped as a whole."""
        for volume in self._spec["volumes"]:
            if "emptyDir" in volume:
                continue
            secret = volume.get("secret")
            source = (
                f"secrets/{secret['secretName']}" if secret else f"configmaps/{volume['configMap']['name']}"
            )
            folder = self.root / volume["name"]
            (version := folder / f"..{next(_NUMBERS)}").mkdir(parents=True)
            files = self._release.files(source)
            for name, content in files.items():
                (version / name).write_bytes(content)
            (folder / "..next").symlink_to(version.name)
            (folder / "..next").replace(folder / "..data")
            for name in files:
                if not (folder / name).is_symlink():
                    (folder / name).symlink_to(f"..data/{name}")

    def variables(self, container):
        given = self.containers[container].get("env", ())
        fields = {"metadata.name": self.name}
        return {
            each["name"]: each.get("value") or fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
            for each in given
        }

    def local(self, container, argument):
        """The argument with its variables filled in, and its path where the volume is here."""
        for mount in self.containers[container]["volumeMounts"]:
            if (inside := f"={mount['mountPath']}") in argument:
                return argument.replace(inside, f"={self.root / mount['name']}")
        return re.sub(r"\$\((\w+)\)", lambda match: self.variables(container)[match[1]], argument)

    def environment(self):
        cluster, variables = self._release.cluster, self.variables("tenon")
        if not self._spec["automountServiceAccountToken"]:
            return variables
        (self.root / "token").write_text(self.token)
        ca = shutil.copy(cluster.ca_file, self.root)
        (self.root / "sitecustomize.py").write_text(_SITE.format(token=str(self.root / "token"), ca=str(ca)))
        api = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(cluster.port)}
        return variables | api | {"PYTHONPATH": str(self.root)}

    @contextmanager
    def running(self, environment=None):
        """Tenon's container, as a `server_process` with `.metrics`. Its addresses move to loopback."""
        command, *arguments = (self.local("tenon", each) for each in self.containers["tenon"]["args"])
        assert command == "serve"
        arguments = [
            re.sub(r"^(--(metrics-|expander-)?listen)=.*", r"\1=127.0.0.1:0", each) for each in arguments
        ]
        with server_process(*arguments, environment=(environment or {}) | self.environment()) as server:
            server.metrics = metrics_address(server)
            yield server

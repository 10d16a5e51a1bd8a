"""Installs the chart with its defaults where no kubelet runs: its containers are started as processes."""

import base64
import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from benchmarks.workloads import Obj
from tests.support.chart import rendered
from tests.support.control_plane import ControlPlane, start_program
from tests.support.karpenter import CORE, core_definitions, core_settings, define
from tests.support.manifests import as_text
from tests.support.programs import eventually, free_port
from tests.support.server import Connection

# The namespace that `rendered` gives the release.
_NAMESPACE = "home"
_LOOPBACK_ADDRESS = re.compile(r"127\.0\.0\.1:\d+")
# Only waits and rates differ from the chart's.
_HURRY = """
    --address=127.0.0.1:0 --leader-elect=false --kube-client-qps=500 --kube-client-burst=500
    --scan-interval=5s --scale-down-delay-after-add=10s --scale-down-unneeded-time=20s
    --unremovable-node-recheck-timeout=10s --node-delete-delay-after-taint=0s
""".split()  # noqa: SIM905


def apply(cluster: ControlPlane, *objects: Obj) -> None:
    where = [f"--kubeconfig={cluster.kubeconfig}", f"--cache-dir={cluster.home}/cache"]
    command = ["kubectl", *where, "apply", "--server-side", "--force-conflicts", "-f", "-"]
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-400:]


class Installation:
    """Each container's log is NAME.log in the control plane's folder."""

    def __init__(self, stack: ExitStack, cluster: ControlPlane, mode: str, manifests: list[Obj]) -> None:
        self._stack, self._cluster = stack, cluster
        self._objects = rendered(sandbox=True, mode=mode, manifests=as_text(*manifests))
        self._pod = self._objects["Deployment/tenon"]["spec"]["template"]["spec"]
        self._processes: dict[str, subprocess.Popen] = {}
        # The pod's own addresses move to free ports, so that runs can share a machine.
        addresses = set(_LOOPBACK_ADDRESS.findall(json.dumps(self._objects)))
        self._addresses = {address: f"127.0.0.1:{free_port()}" for address in addresses}

    def start(self, prices: Path, tenon_flags: list[str]) -> None:
        apply(self._cluster, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": _NAMESPACE}})
        containers = {container["name"]: container for container in self._pod["containers"]}
        objects = [own for own in self._objects.values() if own["kind"] not in ("Deployment", "Job")]
        if "karpenter" in containers:
            own = [own for own in objects if own["kind"] == "CustomResourceDefinition"]
            define(self._cluster, core_definitions() + "\n---\n" + as_text(*own))
        apply(self._cluster, *objects)
        # Tenon is first, since it may write files that the others read.
        kubeconfig = f"--kubeconfig={self._cluster.kubeconfig}"
        flags = [kubeconfig, "--sandbox", "--sandbox-register-nodes", f"--prices={prices}", *tenon_flags]
        program = str(Path(sys.executable).with_name("tenon"))
        arguments = self._run(program, containers.pop("tenon"), [*flags, "--metrics-listen=127.0.0.1:0"])
        server = Connection(next(a for a in arguments if a.startswith("--listen=")).partition("=")[2])
        with server.channel:
            eventually(lambda: self.check() or server.is_serving(), "Tenon to serve", seconds=120, pause=0.5)
        if "karpenter" in containers:
            self._run(CORE, containers.pop("karpenter"), [], core_settings(self._cluster.kubeconfig))
        else:
            self._run("cluster-autoscaler", containers.pop("cluster-autoscaler"), [kubeconfig, *_HURRY])
        assert not containers, f"no way to run the containers {list(containers)}"

    def check(self) -> None:
        """Raises if a container has ended."""
        for name, process in self._processes.items():
            if process.poll() is not None:
                log = self._cluster.home / f"{Path(process.args[0]).name}.log"
                raise AssertionError(f"{name} ended: {log.read_text()[-600:]}")

    def _run(self, program: str, container: Obj, flags: list[str], settings: Obj | None = None) -> list[str]:
        mounts = {
            m["name"]: m["mountPath"] for m in container.get("volumeMounts", ()) if m["mountPath"] != "/tmp"
        }
        volumes = self._cluster.home / "volumes"
        moves = self._addresses | {path: str(volumes / name) for name, path in mounts.items()}
        pattern = re.compile("|".join(map(re.escape, sorted(moves, key=len, reverse=True))))

        def local(text: str) -> str:
            return pattern.sub(lambda found: moves[found[0]], text)

        for volume in (volume for volume in self._pod["volumes"] if volume["name"] in mounts):
            (folder := volumes / volume["name"]).mkdir(parents=True, exist_ok=True)
            for name, text in self._files(volume).items():
                (folder / name).write_text(local(text))
        arguments = [local(argument) for argument in container.get("args", ()) if argument != "--in-cluster"]
        variables = {entry["name"]: local(entry.get("value", "tenon")) for entry in container.get("env", ())}
        command = [program, *arguments, *flags]
        self._processes[container["name"]] = start_program(
            self._stack, self._cluster.home, *command, environment=os.environ | variables | (settings or {})
        )
        return arguments

    def _files(self, volume: Obj) -> dict[str, str]:
        if "secret" in volume:
            encoded = self._objects[f"Secret/{volume['secret']['secretName']}"]["data"]
            return {name: base64.b64decode(text).decode() for name, text in encoded.items()}
        if "configMap" in volume:
            return self._objects[f"ConfigMap/{volume['configMap']['name']}"].get("data", {})
        return {}

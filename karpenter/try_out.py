"""A whole Karpenter on loopback, to try with kubectl: `make karpenter`."""

import shlex
import shutil
import signal
import sys
import threading
from contextlib import suppress

import yaml

from tests.support.environment import isolate
from tests.support.karpenter import CORE, karpenter_cluster
from tests.support.server import ROOT

PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", CORE)
LINES = """Karpenter's core runs on the sandbox. Nothing real is launched. In another terminal:

  export KUBECONFIG={kubeconfig}
  kubectl create deployment web --image=web --replicas=0
  kubectl set resources deployment web --requests=cpu=1
  kubectl scale deployment web --replicas=5
  kubectl wait deployment web --for=jsonpath=.status.readyReplicas=5 --timeout=2m
  kubectl get ec2nodeclasses,nodepools,nodeclaims,nodes
  {python} -m tenon.cli sandbox interrupt spot-interruption --sandbox-url {sandbox}
  kubectl get nodeclaims --watch

The core logs to {log}. Ctrl-C ends and deletes all of it."""


def main() -> None:
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        sys.exit(f"error: not on PATH: {', '.join(missing)}; docs/karpenter.md says where to get them")
    isolate()
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    print("Starting a control plane, the sandbox, Tenon and the core", file=sys.stderr)
    with suppress(KeyboardInterrupt), karpenter_cluster() as live:
        live.start(*yaml.safe_load_all((ROOT / "examples/pools/default.yaml").read_text()))
        paths = {
            "kubeconfig": live.cluster.kubeconfig,
            "python": sys.executable,
            "log": live.cluster.home / f"{CORE}.log",
        }
        quoted = {name: shlex.quote(str(path)) for name, path in paths.items()}
        print(LINES.format(sandbox=live.aws.url, **quoted), flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()

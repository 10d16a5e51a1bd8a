"""What the proofs with Karpenter's core share: the chart's rights, and scenarios side by side."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tenon.model import labels
from tests.support.audit import audit_flags, requests_of
from tests.support.chart import Release
from tests.support.karpenter import PATIENCE, karpenter_cluster, on
from tests.support.manifests import as_text, class_manifest, pool_manifest, requirement
from tests.support.programs import eventually


def quiet_pool(name, *types, zones="a", capacity_type="on-demand", more=(), **fields):
    """One that the core does not consolidate, unless it is given a `disruption`."""
    requirements = [
        requirement(labels.INSTANCE_TYPE, *types),
        requirement(labels.ZONE, *(f"us-east-1{letter}" for letter in zones)),
        requirement(labels.CAPACITY_TYPE, capacity_type),
        *more,
    ]
    return pool_manifest(
        name, **{"requirements": requirements, "disruption": {"consolidateAfter": "Never"}} | fields
    )


def run_on(live, pool, replicas=1, **pod):
    """Makes the pool and a workload of its name. Returns its instance, once the core has initialized it."""
    name = pool["metadata"]["name"]
    live.edit(pool)
    live.deploy(name, replicas, nodeSelector=on(name), **pod)
    return instance_under(live, name)


def instance_under(live, workload):
    """The one on which all of its pods run."""
    [node] = set(
        eventually(lambda: live.placement(workload), f"pods of {workload}", PATIENCE, pause=0.5).values()
    )
    eventually(
        lambda: "karpenter.sh/initialized" in live.nodes()[node]["metadata"]["labels"], node, pause=0.3
    )
    return live.living()[node]


def claim_of(live, instance):
    claims = live.claims().values()
    [claim] = [own for own in claims if own.get("status", {}).get("providerID") == instance.provider_id]
    return claim


@contextmanager
def installed_core(folder, **values):
    """A started `KarpenterCluster`, with `release` and the class `default` from a first `helm install`.

    Both processes have the release's ServiceAccount, and neither holds an election.
    """
    plane = {
        "rbac": True,
        "flags": audit_flags(folder),
        "admission": ["OwnerReferencesPermissionEnforcement"],
    }
    with karpenter_cluster(defines_class=False, **plane) as live:
        # The Deployment's own pods would stay pending.
        values |= {"mode": "karpenter", "clusterName": "sandbox", "replicas": 0}
        live.release = Release(live.cluster, folder, "home", manifests=as_text(class_manifest()), **values)
        pod = live.release.new_pod()
        live.cluster.must("DELETE", live.release.path(f"pods/{pod.name}"))
        live.kubeconfig = live.cluster.kubeconfig_for("pod", pod.token)
        live.core_environment |= pod.variables("karpenter")
        live.start()
        yield live


def print_logs(live):
    """pytest shows them if the test has failed."""
    core = (line[:700] for line in live.core_log().splitlines() if '"message":"Starting' not in line)
    print("The core's log:", *core, "Tenon's log:", live.tenon.log() if live.is_running else "", sep="\n")


class Scenarios(list):
    """Functions of a cluster, each with pools and instance types of its own. They mostly wait.

    None may drift a node. The core's replacement for one also launches for any pod that is pending just then,
    and can so give another scenario two nodes.
    """

    def add(self, scenario):
        self.append(scenario)
        return scenario

    def run(self, live):
        """Each one's future, once all are done."""
        with ThreadPoolExecutor(len(self)) as threads:
            return {scenario: threads.submit(scenario, live) for scenario in self}


def assert_nothing_is_left(live):
    live.empty()
    assert live.living() == {}
    eventually(lambda: not live.nodes(), "the Nodes to go")
    assert requests_of(live.release)[1] == set()

"""The cluster cache against a real kube-apiserver."""

from contextlib import contextmanager

import pytest
from structlog.testing import capture_logs

from tenon.kube.cache import ClusterCache
from tenon.kube.client import KubeClient, KubeRefused
from tenon.kube.resources import Resource
from tenon.model.errors import AccessDenied
from tenon.runtime.manager import Manager, Stage
from tenon.v1 import scheduler_pb2 as pb
from tenon.v1.scheduler_pb2_grpc import SchedulerServiceStub
from tests.support.control_plane import control_plane
from tests.support.programs import eventually
from tests.support.server import running_server

RBAC = "/apis/rbac.authorization.k8s.io/v1"
MAPS = "/api/v1/namespaces/default/configmaps"
DATA = Resource(
    "v1", "configmaps", "ConfigMap", lambda raw: raw["data"].get("n"), "metadata.namespace=default"
)
NAMESPACES = Resource("v1", "namespaces", "Namespace", lambda raw: raw["metadata"]["name"])


@pytest.fixture(scope="module")
def cluster():
    with control_plane(rbac=True, users=["lister", "nobody"]) as cluster:
        rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}]
        cluster.must("POST", f"{RBAC}/clusterroles", {"metadata": {"name": "lister"}, "rules": rules})
        role, subject = {"kind": "ClusterRole", "name": "lister"}, {"kind": "User", "name": "lister"}
        binding = {"metadata": {"name": "lister"}, "roleRef": role, "subjects": [subject]}
        cluster.must("POST", f"{RBAC}/clusterrolebindings", binding)
        yield cluster


@pytest.fixture
def listed(monkeypatch):
    """The paths that are listed."""
    paths, pages = [], KubeClient.pages
    monkeypatch.setattr(
        KubeClient, "pages", lambda kube, *given: paths.append(given[0]) or pages(kube, *given)
    )
    return paths


@contextmanager
def cache_for(kubeconfig):
    manager = Manager()
    cache = ClusterCache(KubeClient.connect(str(kubeconfig)), manager)
    manager.start(Stage.REPLICA)
    try:
        yield cache
    finally:
        manager.stop(Stage.REPLICA, seconds=60)


def put(cluster, name, **data):
    cluster.must("POST", MAPS, {"metadata": {"name": name}, "data": data})


def test_any_kind_is_listed_once_and_then_followed(cluster, listed):
    put(cluster, "b", n="first")
    with cache_for(cluster.kubeconfig) as cache:
        assert cache.read(DATA) == ["first"]
        put(cluster, "left-out", other="")
        put(cluster, "a", n="second")
        eventually(lambda: cache.read(DATA) == ["second", "first"], "the new object, in the list's order")
        cluster.must("PATCH", f"{MAPS}/a", {"data": {"n": "changed"}})
        cluster.must("DELETE", f"{MAPS}/b")
        eventually(lambda: cache.read(DATA) == ["changed"], "the change and the deletion")
    assert listed == [DATA.path]
    cluster.must("DELETE", MAPS)


def test_without_the_right_to_watch_each_read_is_current_and_there_is_one_warning(cluster):
    with cache_for(cluster.kubeconfig_for("lister")) as cache, capture_logs() as logs:
        assert (cache.read(DATA), "default" in cache.read(NAMESPACES)) == ([], True)
        put(cluster, "c", n="new")
        assert cache.read(DATA) == ["new"]
    assert [line["event"] for line in logs] == ["what Tenon may not watch is listed again at each use"]
    cluster.must("DELETE", MAPS)


def test_a_kind_that_is_forbidden_or_unknown_fails_each_read(cluster):
    with cache_for(cluster.kubeconfig_for("nobody")) as cache:
        for _ in range(2):
            with pytest.raises(AccessDenied, match="cannot list"):
                cache.read(DATA)
    with cache_for(cluster.kubeconfig) as cache, pytest.raises(KubeRefused):
        cache.read(Resource("example.com/v1", "things", "Thing", dict))


def test_simulations_share_the_controllers_nodes_and_list_nothing_twice(cluster, listed):
    with running_server(kubeconfig=str(cluster.kubeconfig)) as server:

        def placed():
            plan = SchedulerServiceStub(server.channel).Simulate(pb.SimulateRequest(use_cluster=True))
            return [placement.pod for placement in plan.placements]

        assert placed() == []
        pod = {"metadata": {"name": "new"}, "spec": {"containers": [{"name": "app", "image": "app"}]}}
        cluster.must("POST", "/api/v1/namespaces/default/pods", pod)
        eventually(lambda: placed() == ["default/new"], "the new pod to be planned")
    # A kind whose CRD is missing is asked for again.
    built_in = [path for path in listed if not any(word in path for word in ("karpenter", "keda", "x-k8s"))]
    assert len(built_in) == len(set(built_in)) == 25

import pytest

from tests.support.live_cluster import live_cluster


@pytest.fixture(scope="module")
def shared_live_cluster():
    with live_cluster() as live:
        yield live


@pytest.fixture
def live(shared_live_cluster):
    """An empty `LiveCluster`. A test that fails shows the end of each Tenon's log."""
    yield shared_live_cluster
    for log in shared_live_cluster.clean():
        print("Tenon's log:", *log.splitlines()[-60:], sep="\n")

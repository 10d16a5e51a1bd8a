import pytest

from tenon.model.pools.limits import Headroom, largest

SMALL, LARGE, GPU = {"cpu": 2000, "memory": 8}, {"cpu": 8000, "memory": 4}, {"cpu": 4000, "gpu": 1}


@pytest.mark.parametrize(
    ("limits", "nodes", "capacity", "fit"),
    [
        pytest.param({}, [LARGE], SMALL, 10, id="no limit allows any number"),
        pytest.param({"cpu": 12000}, [LARGE], SMALL, 2, id="a limit may be reached exactly"),
        pytest.param({"cpu": 11999}, [LARGE], SMALL, 1, id="a node fits whole or not at all"),
        pytest.param({"cpu": 20000, "memory": 16}, [], SMALL, 2, id="the tightest limit decides"),
        pytest.param({"nodes": 3}, [SMALL, LARGE], LARGE, 1, id="every node counts as one node"),
        pytest.param({"gpu": 0}, [], GPU, 0, id="a limit of zero forbids the resource"),
        pytest.param({"gpu": 1}, [GPU], SMALL, 10, id="a full limit spares types that lack the resource"),
        pytest.param({"gpu": 1}, [GPU, GPU], SMALL, 0, id="a pool past a limit launches nothing"),
    ],
)
def test_limits_allow_as_many_nodes_as_fit_beside_those_there(limits, nodes, capacity, fit):
    headroom = Headroom.of(limits, nodes)
    assert headroom.nodes_that_fit(capacity, at_most=10) == fit
    allowed = [count for count in range(1, 11) if not headroom.exceeded_by(capacity, count)]
    assert allowed == list(range(1, fit + 1))


def test_nodes_use_headroom_and_give_it_back():
    empty = Headroom.of({"cpu": 10000, "nodes": 5})
    grown = empty.after(SMALL, 3)
    assert (grown.used("cpu"), grown.used("nodes")) == (6000, 3)
    assert grown.exceeded_by(LARGE) == ["cpu"]
    assert grown.after(SMALL, -3) == empty


def test_a_node_of_unknown_type_counts_as_the_largest_in_each_resource():
    assert largest([SMALL, LARGE, GPU]) == {"cpu": 8000, "memory": 8, "gpu": 1}

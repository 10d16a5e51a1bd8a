import pytest

from tenon.model import labels
from tenon.model.errors import InvalidInput
from tests.support.manifests import (
    class_manifest,
    make_manifests,
    overlay_manifest,
    pool_manifest,
    requirement,
)


@pytest.mark.parametrize(
    ("spec", "price"),
    [
        ({"price": "0.25"}, 0.25),
        ({"price": 0}, 0),
        ({"priceAdjustment": "+0.5"}, 2.5),
        ({"priceAdjustment": -0.5}, 1.5),
        ({"priceAdjustment": "-10%"}, 1.8),
        ({"priceAdjustment": "+150%"}, 5),
        ({"priceAdjustment": "-3"}, 0),
    ],
)
def test_what_two_dollars_become(spec, price):
    assert make_manifests(overlay_manifest("a", **spec)).overlays["a"].priced(2) == price


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ({"price": "-1"}, "spec.price: '-1' is not a price"),
        ({"priceAdjustment": "10%"}, "spec.priceAdjustment: '10%' is not a signed"),
        ({"price": "1", "priceAdjustment": "+1"}, "spec.priceAdjustment: cannot be set together"),
        ({"weight": 10_001}, "spec.weight: must be at most 10000"),
        ({"capacity": {"cpu": 4}}, "spec.capacity.cpu: 'cpu' is not an extended resource"),
        ({"requirements": [requirement("karpenter.sh/nodepol", "a")]}, "did you mean karpenter.sh/nodepool"),
        ({"requirements": [requirement("a", "b", operator="Is")]}, r"spec.requirements\[0\].operator"),
    ],
)
def test_a_fault_is_named(spec, problem):
    with pytest.raises(InvalidInput, match=rf"test.yaml:\d+: NodeOverlay/a: .*{problem}"):
        make_manifests(overlay_manifest("a", **spec))


@pytest.mark.parametrize(
    ("asked", "holds"),
    [
        pytest.param(requirement(labels.NODE_POOL, "web"), True, id="its name"),
        pytest.param(requirement(labels.NODE_POOL, "batch"), False, id="another name"),
        pytest.param(requirement("team", "a"), True, id="its label"),
        pytest.param(requirement("tier", "gold"), True, id="its only value"),
        pytest.param(requirement("other", operator="Exists"), False, id="a label that it lacks"),
        pytest.param(requirement(labels.ARCH, "arm64"), True, id="left to the types"),
    ],
)
def test_an_overlay_chooses_pools(asked, holds):
    pool = pool_manifest("web", labels={"team": "a"}, requirements=[requirement("tier", "gold")])
    _, node_class = make_manifests(pool, class_manifest(), overlay_manifest("a", asked, price=1)).bind("web")
    assert [overlay.name for overlay in node_class.overlays] == (["a"] if holds else [])

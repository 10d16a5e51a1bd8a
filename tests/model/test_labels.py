import pytest

from tenon.model import labels


@pytest.mark.parametrize(
    ("text", "is_key", "is_value"),
    [
        pytest.param("My_team.a-1", True, True, id="a name"),
        pytest.param("example.com/Team", True, False, id="a prefix"),
        pytest.param("", False, True, id="empty"),
        pytest.param("a" * 63, True, True, id="63 characters"),
        pytest.param("a" * 64, False, False, id="64 characters"),
        pytest.param("Example.com/a", False, False, id="capitals in the prefix"),
        pytest.param("/a", False, False, id="empty prefix"),
        pytest.param("a/b/c", False, False, id="two slashes"),
        pytest.param("a-", False, False, id="ends in a hyphen"),
        pytest.param("a\n", False, False, id="ends in a newline"),
    ],
)
def test_spelling(text, is_key, is_value):
    assert (labels.is_key(text), labels.is_value(text)) == (is_key, is_value)


@pytest.mark.parametrize(
    ("key", "allowed"),
    [
        pytest.param("team", True, id="no domain"),
        pytest.param(labels.NODE_POOL, True, id="Karpenter's"),
        pytest.param(labels.ZONE_ID, True, id="k8s.aws is not k8s.io"),
        pytest.param("notkubernetes.io/a", True, id="a look-alike domain"),
        pytest.param("node.kubernetes.io/lifecycle", True, id="the kubelet's own domain"),
        pytest.param("node-role.kubernetes.io/web", False, id="a role"),
        pytest.param("node-restriction.kubernetes.io/a", False, id="restricted"),
        pytest.param(labels.INSTANCE_TYPE, False, id="set by the cloud controller"),
        pytest.param(labels.WINDOWS_BUILD, False, id="set by the kubelet"),
    ],
)
def test_which_labels_user_data_may_carry(key, allowed):
    assert labels.kubelet_may_set(key) == allowed


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        pytest.param("karpenter.k8s.aws/instance-famly", labels.FAMILY, id="a typo"),
        pytest.param("karpenter.k8s.aws/capacity-type", labels.CAPACITY_TYPE, id="the wrong domain"),
        pytest.param("team", None, id="nothing close"),
    ],
)
def test_a_near_miss_gets_a_suggestion(text, meant):
    assert labels.suggestion(text, labels.WELL_KNOWN) == meant

import pytest

from tenon.model.taints import Taint, Toleration


@pytest.mark.parametrize(
    ("toleration", "tolerated"),
    [
        pytest.param(Toleration("gpu", "Equal", "a100", "NoSchedule"), True, id="exact"),
        pytest.param(Toleration("gpu", "Equal", "a100"), True, id="any effect"),
        pytest.param(Toleration("gpu", "Exists"), True, id="any value"),
        pytest.param(Toleration(operator="Exists"), True, id="everything"),
        pytest.param(Toleration("gpu"), False, id="Equal without the value"),
        pytest.param(Toleration("other", "Exists"), False, id="another key"),
        pytest.param(Toleration(operator="Exists", effect="NoExecute"), False, id="another effect"),
    ],
)
def test_a_toleration_must_match_key_value_and_effect(toleration, tolerated):
    assert toleration.tolerates(Taint("gpu", "a100", "NoSchedule")) == tolerated


def test_only_a_preference_is_soft():
    effects = ("NoSchedule", "NoExecute", "PreferNoSchedule")
    assert [Taint("a", effect=effect).is_hard for effect in effects] == [True, True, False]

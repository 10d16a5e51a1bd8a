"""The soak's verdict can go against Tenon."""

from types import SimpleNamespace

import pytest

from benchmarks.soak_load import ClientHistory
from benchmarks.soak_verdict import faults, memory_growth

WARNING = ("i-1", "spot-interruption")


@pytest.mark.parametrize(
    ("states", "told", "listed", "found"),
    [
        pytest.param(["running"], {}, {"i-1"}, [], id="all is well"),
        pytest.param(["running"], {"deleted": {"i-1"}}, {"i-1"}, ["leaked instances"], id="a lost Delete"),
        pytest.param(
            ["running", "terminated"], {}, {"i-1"}, ["names that launched twice"], id="a reaped twin"
        ),
        pytest.param(["terminated"], {}, set(), ["instances terminated unasked"], id="a wrong termination"),
        pytest.param(["running"], {}, set(), ["instances that List lacks"], id="a gap in List"),
        pytest.param(
            ["terminated"],
            {"deleted": {"i-1"}},
            {"i-1"},
            ["ended instances that List has"],
            id="a stale List",
        ),
        pytest.param(
            ["running"], {"sent": {WARNING}}, {"i-1"}, ["lost interruptions"], id="an unheard warning"
        ),
    ],
)
def test_each_kind_of_fault_is_told_apart(states, told, listed, found):
    truth = [
        SimpleNamespace(id=f"i-{n}", state=state, tags={"tenon:name": "a"})
        for n, state in enumerate(states, 1)
    ]
    verdict = faults(ClientHistory(launched={"a": {"i-1"}}, **told), truth, listed)
    assert [kind for kind, offenders in verdict.items() if offenders] == found


@pytest.mark.parametrize(
    ("size", "slope"),
    [
        pytest.param(lambda done: 3000 * done, 3000, id="a leak"),
        pytest.param(lambda done: 3000 * min(done, 5000), 0, id="caches that fill early"),
        pytest.param(lambda done: 10**8 * (done == 9900), 0, id="a passing peak"),
    ],
)
def test_only_lasting_growth_counts(size, slope):
    samples = [(done, 10**8 + size(done)) for done in range(4000, 10_001, 50)]
    assert memory_growth(samples)[2] == pytest.approx(slope)

import pytest

from tests.deterministic.episode import run_episode
from tests.deterministic.faults import FAULTS
from tests.deterministic.referee import Violation


@pytest.mark.parametrize("seed", range(4))
def test_nothing_leaks_doubles_passes_a_limit_or_is_lost(seed):
    counts, _ = run_episode(seed, 1000)
    assert all(counts[name] for name in ("instances", "deletes", "interruptions", "faults", "kills"))


def test_a_seed_gives_the_same_answers_again_and_through_botocore():
    assert run_episode(1, 200) == run_episode(1, 200, through_botocore=True) != run_episode(2, 200)


@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_is_found_when_its_fix_is_taken_out(kind):
    with FAULTS[kind](), pytest.raises(Violation, match=f"^{kind}:"):
        # Any seeds will do. The first two only save time.
        for seed in (19 if kind == "false shortage" else 3, 5, *range(6, 60)):
            run_episode(seed, 1000, only=kind)

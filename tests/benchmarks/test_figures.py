import pytest

from benchmarks.figures import Figure, report


@pytest.mark.parametrize(
    ("figure", "line", "status"),
    [
        pytest.param(Figure("start", "2 s", "3 s", True), "start 2 s met target 3 s", 0, id="met"),
        pytest.param(Figure("start", "4 s", "3 s", False), "start 4 s MISSED target 3 s", 1, id="missed"),
        pytest.param(Figure("start", "4 s"), "start 4 s", 0, id="no target"),
    ],
)
def test_every_figure_is_printed_and_any_miss_fails_the_run(capsys, figure, line, status):
    assert report([figure, Figure("last", "1")]) == status
    assert [" ".join(row.split()) for row in capsys.readouterr().out.splitlines()] == [line, "last 1"]

"""`tenon examples`, in a folder away from the checkout."""

import subprocess

import pytest

from tests.support.server import ROOT, TENON


@pytest.fixture
def tenon(tmp_path):
    def run(*arguments):
        return subprocess.run([*TENON, *arguments], cwd=tmp_path, capture_output=True, text=True)

    return run


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "folder"),
    [pytest.param([], "examples", id="by default"), pytest.param(["a/b"], "a/b", id="to a named folder")],
)
def test_every_example_is_written(tenon, tmp_path, arguments, folder):
    assert tenon("examples", *arguments).returncode == 0
    assert contents(tmp_path / folder) == contents(ROOT / "examples")


def test_a_changed_file_is_kept_and_a_missing_one_comes_back(tenon, tmp_path):
    tenon("examples")
    changed, missing = tmp_path / "examples/pools/default.yaml", tmp_path / "examples/pools/raid0.yaml"
    changed.write_text("mine")
    missing.unlink()
    result = tenon("examples")
    (warning,) = result.stderr.splitlines()
    assert "examples/pools/default.yaml differs" in warning
    assert (result.returncode, changed.read_text(), missing.exists()) == (0, "mine", True)


def test_a_folder_that_cannot_be_written_is_named(tenon, tmp_path):
    (tmp_path / "taken").touch()
    result = tenon("examples", "taken")
    assert result.returncode == 2
    assert result.stderr.startswith("error: taken/") and ".yaml: cannot be written" in result.stderr


@pytest.mark.parametrize(
    ("path", "is_suggested"),
    [("examples/pools", True), ("./examples/pools/raid0.yaml", True), ("examples/mine.yaml", False)],
)
def test_the_command_is_suggested_for_a_missing_path_that_it_would_write(tenon, path, is_suggested):
    result = tenon("validate", "-f", path)
    assert result.stderr.startswith(f"error: {path}: cannot be read")
    assert ("run `tenon examples`" in result.stderr) == is_suggested

import os

import pytest
from prometheus_client import REGISTRY

from tenon.model.errors import InvalidInput
from tenon.model.manifests import Manifests, default_manifests
from tenon.server.inputs.files import read_files
from tenon.server.inputs.manifests import inline_manifests
from tenon.server.inputs.store import ManifestStore
from tests.support.manifests import as_text, class_manifest, pool_manifest

GOOD = as_text(pool_manifest(weight=1), class_manifest())


@pytest.fixture
def file(tmp_path):
    (tmp_path / "pools.yaml").write_text(GOOD)
    return tmp_path / "pools.yaml"


def settle(store):
    store.reload()
    store.reload()
    return store.current.pools["default"].weight, REGISTRY.get_sample_value("tenon_manifests_valid")


def test_a_pipe_is_read_once_and_its_pools_outlast_a_reload(file):
    reading, writing = os.pipe()
    os.write(writing, as_text(pool_manifest("piped")).encode())
    os.close(writing)
    store = ManifestStore([str(file), f"/dev/fd/{reading}"], Manifests())
    assert (settle(store), list(store.current.pools)) == ((1, 1), ["default", "piped"])
    os.close(reading)


def test_an_edit_is_taken_once_it_has_held_still(file):
    store = ManifestStore([str(file)], Manifests())
    for weight in (2, 3):
        file.write_text(as_text(pool_manifest(weight=weight), class_manifest()))
        store.reload()
        assert store.current.pools["default"].weight == 1
    assert settle(store) == (3, 1)


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda file: file.write_text("a: [b"), id="not YAML"),
        pytest.param(
            lambda file: file.write_text(GOOD.replace('"weight": 1', '"wieght": 2')), id="a wrong field"
        ),
        pytest.param(lambda file: file.write_text(as_text(pool_manifest(weight=2))), id="the class removed"),
        pytest.param(lambda file: file.write_text(""), id="emptied"),
        pytest.param(lambda file: file.unlink(), id="deleted"),
    ],
)
def test_a_bad_edit_keeps_the_last_good_version_until_it_is_mended(file, spoil):
    store = ManifestStore([str(file)], Manifests())
    spoil(file)
    assert settle(store) == (1, 0)
    file.write_text(as_text(pool_manifest(weight=9), class_manifest()))
    assert settle(store) == (9, 1)


def test_a_mounted_config_map_is_read_once_and_followed(tmp_path):
    def publish(version, weight):
        (tmp_path / version).mkdir()
        (tmp_path / version / "pools.yaml").write_text(
            as_text(pool_manifest(weight=weight), class_manifest())
        )
        (tmp_path / "..next").symlink_to(version)
        (tmp_path / "..next").rename(tmp_path / "..data")

    publish("..1", 1)
    (tmp_path / "pools.yaml").symlink_to("..data/pools.yaml")
    store = ManifestStore([str(tmp_path)], Manifests())
    publish("..2", 2)
    assert settle(store) == (2, 1)


def test_a_file_that_is_named_twice_is_read_once(file):
    assert [each.name for each in read_files([str(file.parent), str(file)])] == [str(file)]


@pytest.mark.parametrize(
    ("objects", "pools", "classes"),
    [
        pytest.param([], ["default"], ["default"], id="nothing given"),
        pytest.param([pool_manifest("a")], ["a"], ["default"], id="a pool that names the default class"),
        pytest.param([pool_manifest("a", node_class="b"), class_manifest("b")], ["a"], ["b"], id="complete"),
    ],
)
def test_defaults_fill_only_what_is_missing(file, objects, pools, classes):
    file.write_text(as_text(*objects))
    current = ManifestStore([str(file)], default_manifests({"a": "b"}, "role")).current
    assert (list(current.pools), list(current.classes)) == (pools, classes)


def test_inline_manifests_have_a_limit():
    with pytest.raises(InvalidInput, match="manifests: larger than the limit of 1 MiB"):
        inline_manifests(" " * (1 << 20) + GOOD)

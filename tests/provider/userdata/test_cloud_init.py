"""cloud-init's own parser judges the user data. `.ci/run` unpacks it, and names it in CLOUD_INIT_PATH."""

import base64
import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tenon.model.frozen import FrozenMap
from tenon.model.manifests import AmiFamily
from tenon.provider.userdata import NodeSetup, render
from tenon.server.inputs.files import read_files
from tenon.server.inputs.manifests import read_manifests
from tests.provider.userdata.node import CLUSTER, multipart, user_data
from tests.support.server import ROOT

SHELL, NODE_CONFIG, CLOUD_CONFIG = "text/x-shellscript", "application/node.eks.aws", "text/cloud-config"
SCRIPT = "#!/bin/bash\necho 'café ☃'\n--//\n".encode()
CONFIG = b"apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n"


def encoded(content_type, body):
    return multipart(
        (f"{content_type}\nContent-Transfer-Encoding: base64", base64.encodebytes(body).decode())
    )


@pytest.fixture
def parse(tmp_path):
    """Each part's type and body, in the order in which cloud-init would run scripts."""
    path = os.environ.get("CLOUD_INIT_PATH", "")
    if not (path and Path(path, "cloudinit").is_dir()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("CLOUD_INIT_PATH does not hold cloudinit")

    def run(*texts):
        command = [sys.executable, Path(__file__).with_name("read_with_cloud_init.py"), tmp_path]
        environment = os.environ | {"PYTHONPATH": path, "PYTHONSAFEPATH": "1"}
        done = subprocess.run(
            command, input=json.dumps(texts), env=environment, capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (0, "")
        return [
            [(content_type, base64.b64decode(body)) for _, content_type, body in sorted(parts)]
            for parts in json.loads(done.stdout)
        ]

    return run


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        pytest.param(SCRIPT.decode(), (SHELL, SCRIPT), id="a script that is not ASCII"),
        pytest.param("echo hi\r\n", (SHELL, b"#!/bin/bash\necho hi\n"), id="a bare script from Windows"),
        pytest.param(
            "#cloud-config\na: é", (CLOUD_CONFIG, "#cloud-config\na: é".encode()), id="cloud-config"
        ),
        pytest.param(encoded(SHELL, SCRIPT), (SHELL, SCRIPT), id="base64"),
        pytest.param(
            encoded("application/gzip", gzip.compress(b"#!/bin/sh")), (SHELL, b"#!/bin/sh"), id="gzip"
        ),
        pytest.param(
            multipart((f'{SHELL}\nContent-Disposition: attachment; filename="z"', "#!/bin/sh")),
            (SHELL, b"#!/bin/sh"),
            id="a file name that sorts last",
        ),
    ],
)
def test_the_classs_part_arrives_whole_and_before_tenons(parse, own, expected):
    on_al2023, on_al2 = parse(user_data("al2023", userData=own), user_data("al2", userData=own))
    assert on_al2023[:-1] == on_al2[:-1] == [expected]
    assert on_al2023[-1][0] == NODE_CONFIG
    assert b"/etc/eks/bootstrap.sh prod" in on_al2[-1][1]


def test_a_gzipped_node_config_is_not_damaged(parse):
    (((_, kept), _),) = parse(user_data("al2023", userData=encoded(NODE_CONFIG, gzip.compress(CONFIG))))
    assert gzip.decompress(kept) == CONFIG


def test_the_example_classes_keep_their_scripts(parse):
    classes = read_manifests(read_files([str(ROOT / "examples/pools")])).classes.values()
    classes = [node_class for node_class in classes if node_class.family is AmiFamily.AL2023]
    setup = NodeSetup(FrozenMap(), (), 29, False)
    parsed = parse(*(render(node_class, CLUSTER, setup) for node_class in classes))
    assert any(node_class.user_data for node_class in classes)
    for node_class, (*own, generated) in zip(classes, parsed, strict=True):
        assert generated[0] == NODE_CONFIG
        assert bool(own) == bool(node_class.user_data)
        assert all(body.decode().strip() in node_class.user_data for _, body in own)

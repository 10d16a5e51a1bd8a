"""Each way to install Tenon serves the sandbox and simulates, in a folder of the user's own.

They share the environment that the Dockerfile's steps make, since the dependencies take long to install.
"""

import os
import shutil
import signal
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.support import dockerfile
from tests.support.metrics import logged
from tests.support.programs import eventually, require
from tests.support.server import ROOT

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    require("go", "tenon-karpenter")  # With the adapter built, Go's cache makes its stage quick.
    root = tmp_path_factory.mktemp("image")
    try:
        yield dockerfile.build(root)
    except dockerfile.StepFailed as failure:
        step, *_, said = str(failure).splitlines()
        if os.environ.get("CI") or ".lock" not in step:
            raise
        pytest.skip(f"the locked dependencies cannot be installed here: {said}")
    finally:
        shutil.rmtree(root)


def run(*command, **keywords):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **keywords)
    assert result.returncode == 0, result.stderr
    return result.stdout


def build(target, source, folder):
    run(sys.executable, "-m", "hatchling", "build", "--target", target, "--directory", folder, cwd=source)
    (built,) = folder.iterdir()
    return built


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build("wheel", ROOT, tmp_path_factory.mktemp("wheel"))


def files_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if ".dist-info/" not in name}


def assert_it_serves_and_simulates(image, folder):
    for name in ("model", "provider", "sandbox", "scheduler", "server"):
        (folder / f"{name}.py").write_text(f"raise SystemExit('imported the {name}.py of the user')")
    environment = image.environment | {"PYTHONPATH": str(folder)}
    settings = {"TENON_SANDBOX": "true", "TENON_LISTEN": "127.0.0.1:0", "TENON_HINTS": "true"}
    with (log := folder / "log").open("w") as stderr, (hints := folder / "hints").open("w") as stdout:
        server = subprocess.Popen(
            image.command(), cwd=folder, env=environment | settings, stdout=stdout, stderr=stderr
        )

    def tenon(line):
        return run(*image.command(*line.split()), cwd=folder, env=environment)

    def hinted_simulation():
        lines = hints.read_text().splitlines(keepends=True)
        return next((line for line in lines if " simulate " in line and line.endswith("\n")), None)

    def address():
        assert server.poll() is None, log.read_text()
        return next((entry["address"] for entry in logged(log.read_text()) if "address" in entry), None)

    try:
        remote = f"--server {eventually(address, 'the server to start', seconds=180)}"
        # In another terminal, which has neither the command on its PATH nor a copy of the examples.
        hinted = eventually(hinted_simulation, "the hints")
        assert "default-1" in run("sh", "-c", hinted, cwd=folder, env=environment | {"PATH": os.defpath})
        tenon("examples")
        assert "NodePool/raid0 is valid" in tenon("validate -f examples/pools")
        run("python", "-c", "import tenon.v1.cloud_provider_pb2_grpc", cwd=folder, env=environment)
        # As a page, whose template is not Python, so that a package could lack it. Status 0 is a full plan.
        page = tenon(f"simulate {remote} -f examples/workloads/shop.yaml -o html")
        assert ("</html>" in page, "us-east-1a" in page) == (True, True)
        server.send_signal(signal.SIGTERM)
        assert server.wait() == 0
    finally:
        server.kill()
        server.wait()


def reinstall(image, source):
    """With the check that the lock file satisfies what the package asks for."""
    pip = [sys.executable, "-m", "pip", "--python", image.workdir / "tenon"]
    run(*pip, "uninstall", "--yes", "tenon-provider-aws")
    assert not shutil.which("tenon", path=image.environment["PATH"])
    run(*pip, "install", "--constraint", ROOT / "requirements.lock", source)


def test_the_dockerfiles_steps(image, tmp_path):
    user, _, group = image.settings["USER"].partition(":")
    assert min(int(user), int(group)) > 0, "the kubelet can only tell from a number that it is not root"
    assert_it_serves_and_simulates(image, tmp_path)


def test_the_image_holds_the_adapter(image):
    assert "nodeclaims.karpenter.sh" in run("tenon-karpenter", "crds", env=image.environment)


def test_the_wheel_installs_one_name_with_the_stubs_and_the_examples(wheel):
    files = files_in(wheel)
    examples = {f"tenon/{path.relative_to(ROOT)}" for path in (ROOT / "examples").rglob("*.*")}
    assert {name.partition("/")[0] for name in files} == {"tenon"}
    assert "tenon/v1/cloud_provider_pb2.py" in files
    assert {name for name in files if name.startswith("tenon/examples/")} == examples


def test_the_sdist_builds_the_same_wheel(wheel, tmp_path):
    with tarfile.open(build("sdist", ROOT, tmp_path / "sdist")) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    (source,) = (tmp_path / "unpacked").iterdir()
    assert files_in(build("wheel", source, tmp_path / "wheel")) == files_in(wheel)


def test_a_wheel(image, wheel, tmp_path):
    reinstall(image, wheel)
    assert_it_serves_and_simulates(image, tmp_path)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no git checkout")
def test_pip_install_from_git(image, tmp_path):
    require("git")
    reinstall(image, f"git+{ROOT.as_uri()}")
    assert_it_serves_and_simulates(image, tmp_path)

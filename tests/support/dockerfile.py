"""Carries out the Dockerfile with no container engine: its /opt is a folder here, its Python this one."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.server import ROOT


class StepFailed(Exception):
    pass


@dataclass
class Stage:
    environment: dict
    workdir: Path
    # What each of USER, EXPOSE, ENTRYPOINT and CMD says.
    settings: dict = field(default_factory=dict)

    def command(self, *arguments):
        return [*json.loads(self.settings["ENTRYPOINT"]), *(arguments or json.loads(self.settings["CMD"]))]


def build(root):
    """Return the last stage. What it does not copy from the others is deleted."""
    context, stage, name = _context(root / "context"), None, ""
    (root / "earlier").mkdir()
    (root / "bin").mkdir()
    (root / "bin" / "python").symlink_to(os.path.realpath(sys.executable))
    # pip's own settings stay, but not the way to this checkout or to its environment.
    base = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "VIRTUAL_ENV"))
    }
    base["PATH"] = f"{root}/bin:{os.defpath}"
    for line in (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines():
        verb, _, rest = line.replace("/opt/", f"{root}/opt/").partition(" ")
        match verb, rest.split():
            case "" | "#" | "ARG", _:
                pass
            case "FROM", [image, *alias]:
                if stage:
                    (root / "opt").rename(root / "earlier" / name)
                (root / "opt").mkdir()
                stage, name = Stage(dict(base), root / "opt"), alias[-1] if alias else ""
                if image == "${GO}":
                    stage.environment["PATH"] += f":{Path(shutil.which('go')).parent}"
            case "ENV", pairs:
                path = stage.environment["PATH"]
                stage.environment |= dict(pair.replace("$PATH", path).split("=", 1) for pair in pairs)
            case "WORKDIR", [folder]:
                stage.workdir = Path(folder)
                stage.workdir.mkdir(parents=True)
            case "COPY", [origin, source, target] if origin.startswith("--from="):
                earlier = root / "earlier" / origin.removeprefix("--from=")
                (earlier / Path(source).relative_to(root / "opt")).rename(target)
            case "COPY", [*sources, "./"]:
                for source in sources:
                    # Of a folder, only its contents are copied.
                    _copy(context / source, stage.workdir)
            case "RUN", _:
                _run(rest, stage)
            case "USER" | "EXPOSE" | "ENTRYPOINT" | "CMD", _:
                stage.settings[verb] = rest
            case _:
                raise AssertionError(f"cannot carry out: {line}")
    shutil.rmtree(root / "earlier")
    return stage


def _context(folder):
    folder.mkdir()
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        if line.startswith("!"):
            _copy(ROOT / line[1:], folder / line[1:])
    return folder


def _copy(source, target):
    if source.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        shutil.copy(source, target)


def _run(script, stage):
    # To save time, what is downloaded is cached and only what runs is compiled.
    environment = {name: value for name, value in stage.environment.items() if name != "PIP_NO_CACHE_DIR"}
    environment["PIP_COMPILE"] = "0"
    result = subprocess.run(
        ["sh", "-c", script], cwd=stage.workdir, env=environment, capture_output=True, text=True
    )
    if result.returncode:
        raise StepFailed(f"{script}\n{result.stderr[-2000:] or result.returncode}")

"""Runs an installed yoke as a user would, far from the checkout, and checks the digits it reads."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from nets import assert_same, reference

ROOT = Path(__file__).parents[2]
DIGITS = ROOT / "examples/digits"
# A space and a letter outside ASCII, for the folders that yoke is installed in.
AWKWARD = "Zoë's tools"


def package(pattern):
    found = list((ROOT / "dist").glob(pattern))
    assert len(found) == 1, f"expected one dist/{pattern}; run scripts/package"
    return found[0]


def attempt(*command, cwd="/", **variables):
    """Runs a program that has no way to the build tree. Its messages are in `stderr`."""
    hidden = ("PYTHON", "YOKE_", "LD_LIBRARY_PATH", "VIRTUAL_ENV")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(hidden)}
    folders = os.environ["PATH"].split(":")
    environment["PATH"] = ":".join(f for f in folders if not Path(f).is_relative_to(ROOT))
    environment |= {key: str(value) for key, value in variables.items()}
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment)


def call(*command, **options):
    process = attempt(*command, **options)
    assert process.returncode == 0, process.stdout[-4000:] + process.stderr[-4000:]
    return process.stdout


def assert_right(probabilities):
    """They are of the sample digits, once or several times over."""
    labels = np.load(DIGITS / "labels.npy")
    (expected,) = reference(DIGITS / "digits.onnx", dict(np.load(DIGITS / "samples.npz")))
    assert len(probabilities) >= len(labels)
    for part in probabilities.reshape(-1, *expected.shape):
        np.testing.assert_array_equal(part.argmax(axis=1), labels)
        assert_same([part], [expected])


def listed(program, **options):
    return {d["name"]: d for d in json.loads(call(program, "devices", "--json", **options))}


def assert_works(program, prefix, job):
    """That `yoke` finds the plugins and programs under `prefix`, and does the demo's job."""
    devices = listed(program)
    for name in "cpu", "opencl", "npu":
        assert Path(devices[name]["manifest"]) == prefix.resolve() / f"lib/yoke/{name}.yaml"

    plan = json.loads(call(program, "explain", "deploy.yaml", "--json", cwd=job))
    assert {node["device"] for node in plan["nodes"]} >= {"cpu", "opencl"}
    call(program, "run", "deploy.yaml", "samples.npz", "-o", "out.npy", cwd=job)
    assert_right(np.load(job / "out.npy"))
    call(program, "check-plugin", "cpu", "--ops", "Relu", "--types", "float32", "--graphs", "1")


def binaries(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]


class Environment:
    """A new virtual environment, in which pip installs what it is given."""

    def __init__(self, folder, *arguments, **variables):
        call(sys.executable, "-m", "venv", folder)
        self.python, self.yoke = folder / "bin/python", folder / "bin/yoke"
        call(self.python, "-m", "pip", "install", "--no-compile", *arguments, **variables)
        (self.site,) = folder.glob("lib/python*/site-packages")
        self.prefix = self.site / "yoke"

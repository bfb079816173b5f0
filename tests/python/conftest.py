"""The devices, programs and test plugins that the tests run on."""

import os
from pathlib import Path

import onnx
import pytest
import yoke

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("YOKE_BUILD", ROOT / "build/release"))


@pytest.fixture(params=["cpu", "opencl"])
def device(request):
    return request.param


@pytest.fixture
def build():
    return BUILD


@pytest.fixture
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def manifest(tmp_path):
    """Writes a manifest for one of the build's plugin libraries, and gives its path."""

    def write(name="mock", library="tests/libyoke_mock.so", **options):
        path = tmp_path / f"{name}.yaml"
        path.write_text(f"name: {name}\nlibrary: {BUILD / library}\noptions: {options}\n")
        return path

    return write


@pytest.fixture
def as_onnx(manifest, tmp_path):
    """Gives the model that a plugin of that opset is shown first."""

    def write(model, opset=29):
        path = tmp_path / "shown.onnx"
        path.unlink(missing_ok=True)
        plugin = manifest("scribe", f"tests/libyoke_scribe_{opset}.so", path=str(path))
        yoke.Session(model, plugins=[plugin], devices=["scribe", "cpu"]).explain()
        onnx.checker.check_model(path, full_check=True)
        return onnx.load(path)

    return write


def pytest_report_header():
    return [f"{d.name}: {d.description or d.reason}" for d in yoke.devices()]

"""How the NPU plugin finds a vendor's libraries, and what it says without them."""

import json
import os
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest
import yoke
from npu_cases import BUILD, ROOT, devices_of, needs_emulator

from nets import Net, assert_same, reference

PLUGINS = "yoke/lib/yoke"


def folder_of(package):
    return Path(find_spec(package).origin).parent


@pytest.fixture
def site(tmp_path):
    """A folder of packages, with the plugin where pip puts it."""
    site = tmp_path / "site [packages]"
    (site / PLUGINS).mkdir(parents=True)
    (site / "yoke/__init__.py").touch()
    for file in "libyoke_npu.so", "npu.yaml":
        shutil.copy(BUILD / "lib/yoke" / file, site / PLUGINS)
    return site


@pytest.fixture
def listed(site, tmp_path):
    """What `yoke devices` says of that plugin, in an environment that leads to no Python."""
    program = shutil.copy(BUILD / "bin/yoke", site / "yoke")  # away from the build's own packages

    def run(**variables):
        variables |= {"XDG_CACHE_HOME": tmp_path / "cache", "YOKE_PLUGIN_PATH": site / PLUGINS}
        variables["LD_LIBRARY_PATH"] = BUILD / "lib"
        command = [program, "devices", "--json"]
        output = subprocess.check_output(command, env=variables, cwd=tmp_path)
        return next(device for device in json.loads(output) if device["name"] == "npu")

    return run


def link_vendors_packages(site):
    site.mkdir(parents=True, exist_ok=True)
    for package in "onnxruntime", "onnxruntime_qnn":
        (site / package).symlink_to(folder_of(package))


def test_without_the_libraries_it_says_what_to_install(listed):
    device = listed()
    assert not device["available"]
    assert "pip install 'yoke-runtime[npu]'" in device["reason"]


@needs_emulator
def test_installing_them_beside_yoke_is_all_the_setup(listed, site):
    assert not listed()["available"]
    link_vendors_packages(site)
    device = listed()
    assert device["available"]
    assert "tested on the emulator, not on hardware" in device["description"]


@needs_emulator
def test_an_active_environment_is_searched_and_the_working_directory_is_not(listed, tmp_path):
    link_vendors_packages(tmp_path)
    link_vendors_packages(tmp_path / "venv/lib/python3.12/site-packages")
    (tmp_path / "venv/bin").mkdir()
    assert not listed(PATH="venv/bin", PYTHONPATH=".:")["available"]
    assert listed(PATH=tmp_path / "venv/bin")["available"]


@needs_emulator
def test_a_manifest_can_give_the_path(listed, site):
    manifest = site / PLUGINS / "npu.yaml"
    path = f"{folder_of('onnxruntime_qnn')}/"
    manifest.write_text(manifest.read_text().replace("onnxruntime_qnn/", path))
    assert listed()["available"]


@needs_emulator
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"emulator": "none"}, "QNNExecutionProvider finds no npu here"),
        ({"hardware": "tpu"}, 'option "hardware": expected cpu or gpu or npu, got "tpu"'),
        ({"clock": "fast"}, 'unknown option "clock"'),
        ({"backend_library": "libAbsent.so"}, "libAbsent.so is not installed"),
        ({"backend_library": "__init__.py"}, "cannot load the backend"),
    ],
)
def test_a_bad_option_is_named(options, message):
    net = Net()
    model = net.bytes(net.Relu(net.input(net.random(3))))
    with pytest.raises(yoke.DeviceError, match=message):
        yoke.Session(model, devices=[{"name": "npu", "options": options}, "cpu"])


@pytest.mark.full
def test_another_vendor_needs_only_another_manifest(tmp_path, monkeypatch):
    if "VK_ICD_FILENAMES" not in os.environ:
        pytest.skip("set VK_ICD_FILENAMES to a Vulkan driver that WebGPU takes; see docs/npu.md")
    monkeypatch.setenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    text = (ROOT / "configs/plugins/webgpu.yaml").read_text()
    manifest = tmp_path / "webgpu.yaml"
    manifest.write_text(text.replace("libyoke_npu.so", str(BUILD / "lib/yoke/libyoke_npu.so")))

    net = Net()
    y = net.Relu(net.Conv(net.input(net.random(2, 3, 8, 8)), net.random(4, 3, 3, 3)))
    model = net.bytes(net.Softmax(net.Gemm(net.Flatten(y), 0.1 * net.random(144, 10))))
    session = yoke.Session(model, plugins=[manifest], devices=["webgpu"])
    assert devices_of(session, "Conv") == {"webgpu"}
    assert_same(session.run(None, net.feeds), reference(model, net.feeds))

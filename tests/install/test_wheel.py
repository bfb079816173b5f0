"""The wheel needs next to nothing of the system, and brings all that it offers."""

import json
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from installs import ROOT, Environment, assert_right, attempt, binaries, call, listed, package

# glibc, GCC's runtime and zlib.
SYSTEM = re.compile(r"(ld-linux[\w-]*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z))\.so.*")


def foreign(paths, wheel):
    return {
        path
        for path in map(Path, paths)
        if not (path.resolve().is_relative_to(wheel.site.resolve()) or SYSTEM.fullmatch(path.name))
    }


def test_no_file_links_another_library_of_the_system(wheel):
    files = binaries(wheel.prefix)
    assert {"yoke", "yoke-list", "yoke-check", "libyoke_opencl.so"} <= {path.name for path in files}
    printed = call("ldd", *files)
    assert "not found" not in printed
    assert foreign(re.findall(r" => (.*) \(0x", printed), wheel) == set()


def test_a_run_loads_no_other_library_of_the_system(wheel, job):
    def mapped(code):
        """The modules that a process has at its end, and the libraries."""
        report = "print(*sys.modules); print(open('/proc/self/maps').read())"
        printed = call(wheel.python, "-c", f"import sys\n{code}\n{report}", cwd=job)
        return printed.partition("\n")[0].split(), set(re.findall(r"/.*\.so[.\d]*$", printed, re.M))

    modules, libraries = mapped("""
import numpy, yoke
images = numpy.tile(numpy.load("samples.npz")["image"], (100, 1, 1, 1))
session = yoke.Session("digits.onnx", devices="cpu", threads=2)
numpy.save("out", *session.run(None, {"image": images}))
""")
    assert_right(np.load(job / "out.npy"))
    assert any("yoke_runtime.libs/libtbb-" in path for path in libraries)
    # Python's own modules bring some, such as libffi.
    _, pythons = mapped(f"for name in sys.stdlib_module_names & {set(modules)}: __import__(name)")
    assert foreign(libraries - pythons, wheel) == set()


def test_a_machine_without_an_opencl_driver(wheel, job, tmp_path):
    (tmp_path / "none").mkdir()
    there = {"cwd": job, "OCL_ICD_VENDORS": tmp_path / "none", "OCL_ICD_FILENAMES": ""}
    assert "no OpenCL driver is installed" in listed(wheel.yoke, **there)["opencl"]["reason"]
    call(wheel.yoke, "run", "digits.onnx", "samples.npz", "-o", "out.npy", **there)
    assert_right(np.load(job / "out.npy"))
    process = attempt(wheel.yoke, "run", "deploy.yaml", "samples.npz", **there)
    assert process.returncode == 1
    assert "no OpenCL driver is installed" in process.stderr


def test_it_brings_the_sdk(wheel, tmp_path):
    source = shutil.copytree(wheel.prefix / "share/yoke/example", tmp_path / "example")
    call("cmake", "-S", source, "-B", source / "build", f"-DCMAKE_PREFIX_PATH={wheel.prefix}")
    call("cmake", "--build", source / "build")
    call(wheel.yoke, "check-plugin", source / "build/example.yaml", "--ops", "Add", "--graphs", "1")


def test_each_library_has_its_notice(wheel):
    (folder,) = wheel.site.glob("yoke_runtime-*.dist-info/licenses/third-party")
    notices = {path.stem: path.read_text() for path in folder.glob("*.txt")}
    projects = {"OpenCL": "ocl-icd", "bz2": "bzip2", "crypto": "openssl"}
    bundled = re.findall(r"lib(\S+)-[0-9a-f]{8}\.so", call("ls", wheel.site / "yoke_runtime.libs"))
    assert "tbb" in bundled
    for name in [*bundled, "cli11", "highway", "nanobind", "nlohmann", "protozero", "robin-map"]:
        texts = [text for stem, text in notices.items() if projects.get(name, name) in stem]
        assert any("copyright" in text.lower() for text in texts), name
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in (folder / "LGPL-2.1").read_text()  # libexif's


@pytest.mark.full
def test_the_npu_extra(job, tmp_path):
    if find_spec("onnxruntime_qnn") is None:
        pytest.skip("Qualcomm's emulator is not published for this machine")
    program = Environment(tmp_path / "venv", f"{package('*.whl')}[npu]").yoke
    deployment = ROOT / "configs/three-devices.yaml"
    call(program, "run", deployment, "samples.npz", "-o", "out.npy", cwd=job, PATH="/usr/bin")
    assert list(np.load(job / "out.npy").argmax(axis=1)) == list(np.load(job / "labels.npy"))
    plan = json.loads(call(program, "explain", deployment, "--json", PATH="/usr/bin"))
    assert {node["device"] for node in plan["nodes"]} >= {"npu", "opencl", "cpu"}

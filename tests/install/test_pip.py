"""What pip installs works outside the checkout, from the wheel and from a git repository."""

import re
import sys
import sysconfig
import tarfile
from pathlib import Path

import numpy as np
import pytest

from installs import ROOT, assert_right, assert_works, attempt, call, package


def test_the_command(installed, job):
    assert_works(installed.yoke, installed.prefix, job)


def test_the_package(installed, job):
    code = """
import importlib.metadata, numpy, yoke
assert yoke.__version__ == importlib.metadata.version("yoke-runtime")
session = yoke.Session(config="deploy.yaml")
numpy.save("out", *session.run(None, dict(numpy.load("samples.npz"))))
print(yoke.__file__)"""
    printed = call(installed.python, "-c", code, cwd=job)
    assert Path(printed.strip()).parent == installed.prefix
    assert_right(np.load(job / "out.npy"))


def test_every_module_and_stub_is_there(installed):
    folder = ROOT / "framework/python/yoke"
    files = [path for pattern in ["*.py", "*.pyi", "py.typed"] for path in folder.rglob(pattern)]
    assert {"py.typed", "_native.pyi"} <= {path.name for path in files}
    assert [
        path for path in files if not (installed.prefix / path.relative_to(folder)).exists()
    ] == []


@pytest.mark.parametrize("step", [1, -1], ids=["before", "after"])
@pytest.mark.parametrize(
    "other", ["onnxruntime", "openvino", pytest.param("torch", marks=pytest.mark.full)]
)
def test_beside_another_runtime(installed, other, step, job):
    script = Path(__file__).with_name("beside.py")
    site = sysconfig.get_path("platlib")
    call(installed.python, script, ROOT, site, *["yoke", other][::step], cwd=job)
    assert_right(np.load(job / "yoke.npy"))
    theirs = np.load(job / f"{other}.npy")
    if other == "torch":
        sums = np.load(job / "samples.npz")["image"].sum(axis=(1, 2, 3))
        np.testing.assert_allclose(theirs.ravel(), np.tile(sums, 100), rtol=1e-5)
    else:
        assert_right(theirs)


def test_pip_compiles_only_the_extension_again(source, repository):
    """A change of flags or paths that hid the rest from ccache would double the time of CI."""
    log = (repository / "ccache.log").read_text()
    compiled = re.findall(r"^# (.*)\ncache_miss$", log, re.MULTILINE)
    assert "cache_hit" in log
    assert [path for path in compiled if not re.search("framework/python|nanobind", path)] == []


def test_missing_libraries_are_all_named(repository, tmp_path):
    process = attempt(
        *(sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-deps", repository),
        cwd=tmp_path,
        CMAKE_ARGS="-DCMAKE_DISABLE_FIND_PACKAGE_TBB=ON -DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON",
    )
    assert process.returncode != 0
    assert "apt-get install libhwy-dev libtbb-dev\n" in process.stderr


def test_the_source_archive_holds_the_sources_and_no_more():
    with tarfile.open(package("*.tar.gz")) as archive:
        held = {member.name.partition("/")[2] for member in archive if not member.isdir()}

    def files(*kinds):
        names = call("git", "ls-files", "-z", *kinds, cwd=ROOT).split("\0")
        return {name for name in names if (ROOT / name).is_file()}

    assert files("--cached") - held == set()
    assert held - files("--cached", "--others", "--exclude-standard") == {"PKG-INFO"}

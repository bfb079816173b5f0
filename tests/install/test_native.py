"""The Debian package and `cmake --install` give the command, and a library for C++ programs."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yoke

from installs import AWKWARD, ROOT, assert_right, assert_works, attempt, binaries, call, package

MAJOR, MINOR = map(int, yoke.__version__.split(".")[:2])
PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(app CXX)
find_package(yoke {} REQUIRED)
add_executable(app run_deployment.cpp)
target_link_libraries(app PRIVATE yoke::yoke)
"""


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moved")
    call("cmake", "--install", ROOT / "build/package", "--prefix", folder / "first")
    return (folder / "first").rename(folder / AWKWARD)


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    """Its prefix. Only a machine that is CI's, and has no yoke of its own, gets it installed."""
    is_present = attempt("dpkg", "--status", "yoke").returncode == 0
    if os.geteuid() != 0 or os.environ.get("CI") != "true" or is_present:
        folder = tmp_path_factory.mktemp("unpacked")
        call("dpkg-deb", "--extract", package("*.deb"), folder)
        yield folder / "usr"
        return
    try:
        call("dpkg", "--install", package("*.deb"))
        yield Path("/usr")
    finally:
        call("dpkg", "--purge", "yoke")
    assert not Path("/usr/lib/yoke").exists()


@pytest.fixture(params=["moved", "debian"])
def prefix(request):
    return request.getfixturevalue(request.param)


def configure(folder, prefix, version):
    shutil.copy(ROOT / "examples/cpp/run_deployment.cpp", folder)
    (folder / "CMakeLists.txt").write_text(PROJECT.format(version))
    return attempt("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=folder)


def test_the_command_through_a_link(prefix, job, tmp_path):
    (tmp_path / "yoke").symlink_to(prefix / "bin/yoke")
    assert_works(tmp_path / "yoke", prefix, job)


def test_a_program_finds_the_package(prefix, job):
    process = configure(job, prefix, f"{MAJOR}.{MINOR}")
    assert process.returncode == 0, process.stderr
    call("cmake", "--build", "build", cwd=job)
    found = re.search(rf"libyoke\.so\.{MAJOR}\.{MINOR} => (.*) \(", call("ldd", job / "build/app"))
    assert Path(found[1]).parent.samefile(prefix / "lib")
    call(job / "build/app", "deploy.yaml", "samples.npz", "out.npz", cwd=job)
    assert_right(*np.load(job / "out.npz").values())


def test_another_minor_version_is_not_taken(moved, tmp_path):
    process = configure(tmp_path, moved, f"{MAJOR}.{MINOR - 1}")
    assert process.returncode != 0
    assert f"version: {yoke.__version__}" in process.stderr


def test_no_library_is_looked_for_in_the_working_directory_or_the_checkout(moved):
    """An empty entry of a run path would mean the first."""
    built = [ROOT / "build/package" / folder for folder in ["bin", "lib"]]
    files = [path for folder in [moved, *built] for path in binaries(folder)]
    paths = re.findall(r"\(R\w*PATH\).*\[(.*)\]", call("readelf", "--dynamic", *files))
    entries = {entry for path in paths for entry in path.split(":")}
    assert entries == {"$ORIGIN/..", "$ORIGIN/../lib"}


def test_the_debian_package_keeps_to_usr_and_needs_no_headers():
    file = package("*.deb")
    names = [line.split()[5] for line in call("dpkg-deb", "--contents", file).splitlines()]
    assert [name for name in names if not name.startswith("./usr/")] == []
    assert {f"./usr/share/doc/yoke/{n}" for n in ["copyright", "third-party/cli11.txt"]} < {*names}
    needs = re.findall(r"(?:^|[,|] )([^\s,]+)", call("dpkg-deb", "--field", file, "Depends"))
    assert "libtbb12" in needs
    assert [name for name in needs if name.endswith("-dev")] == []

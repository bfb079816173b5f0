"""yoke as pip installs it from the files in dist/, and a copy of the demo's folder."""

import re
import shutil

import pytest

from installs import AWKWARD, DIGITS, ROOT, Environment, call, package


@pytest.fixture
def job(tmp_path):
    return shutil.copytree(DIGITS, tmp_path / "digits")


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("wheel") / AWKWARD, package("*.whl"))


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """Made from the source archive: it proves that one complete, and has uncommitted work too."""
    folder = tmp_path_factory.mktemp("repository")
    call("tar", "--extract", "--strip-components=1", "--file", package("*.tar.gz"), cwd=folder)
    author = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for command in ["init"], ["add", "--all"], [*author, "commit", "--no-verify", "-m", "yoke"]:
        call("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def source(repository, users_cache, tmp_path_factory):
    # With the flags of scripts/package, ccache has all but the extension.
    settings = (ROOT / "build/package/CMakeCache.txt").read_text()
    (werror,) = re.findall("^YOKE_WERROR:BOOL=(.*)", settings, re.MULTILINE)
    return Environment(
        tmp_path_factory.mktemp("source") / AWKWARD,
        f"--config-settings=cmake.define.YOKE_WERROR={werror}",
        f"git+{repository.as_uri()}",
        XDG_CACHE_HOME=users_cache,
        CCACHE_STATSLOG=repository / "ccache.log",
    )


@pytest.fixture(params=["wheel", "source"])
def installed(request):
    return request.getfixturevalue(request.param)

"""Writes the licence notices of the libraries that a package of yoke has within it."""

import argparse
import hashlib
import re
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

COMMON_LICENSE = re.compile(r"/usr/share/common-licenses/[\w.-]*\w")
INTRODUCTION = """\
This package holds code of the libraries below. Each has its notice in this folder, beside the
licences that the notices refer to. Those with a version are built from the system's source package
of that name, which `apt-get source NAME=VERSION` fetches.

"""


def copy_debian_notice(package: str, folder: Path) -> str:
    """Gives the name and version of its source package."""
    query = ["dpkg-query", "--show", "--showformat=${source:Package} ${source:Version}\n", package]
    name, version = subprocess.check_output(query, text=True).split()[:2]
    notice = Path("/usr/share/doc", package, "copyright").read_text(encoding="utf-8")
    (folder / f"{name}.txt").write_text(notice, encoding="utf-8")
    for path in COMMON_LICENSE.findall(notice):
        shutil.copy(path, folder)
    return f"{name} {version}"


def copy_extension_notices(folder: Path) -> list[str]:
    """nanobind has a hash table within it, whose notice opens its header."""
    files = {file.name: file for file in metadata.files("nanobind") or []}
    (folder / "nanobind.txt").write_text(files["LICENSE"].read_text(), encoding="utf-8")
    notice, end, _ = files["robin_map.h"].read_text().partition("*/\n")
    (folder / "robin-map.txt").write_text(notice + end, encoding="utf-8")
    return ["nanobind", "robin-map"]


def package_of(copy: Path) -> str:
    """The one that a library was copied from. auditwheel adds the original's digest to the name."""
    stem, _, rest = copy.name.rpartition("-")
    digest, _, suffix = rest.partition(".")
    search = ["dpkg-query", "--search", f"*/{stem}.{suffix}"]
    for line in subprocess.run(search, stdout=subprocess.PIPE, text=True).stdout.splitlines():
        package, _, path = line.partition(": ")
        if hashlib.sha256(Path(path).read_bytes()).hexdigest().startswith(digest):
            return package.partition(":")[0]
    raise SystemExit(f"{copy.name} is from no Debian package, so its licence is unknown")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("packages", nargs="+", help="Debian's, whose headers were compiled")
    parser.add_argument("--wheel", type=Path, help="the folder of the libraries that it bundles")
    arguments = parser.parse_args()

    arguments.folder.mkdir(parents=True)
    packages, listed = arguments.packages, set()
    if arguments.wheel:
        packages += map(package_of, arguments.wheel.iterdir())
        listed.update(copy_extension_notices(arguments.folder))
    listed.update(copy_debian_notice(package, arguments.folder) for package in packages)
    (arguments.folder / "README").write_text(INTRODUCTION + "\n".join(sorted(listed)) + "\n")


if __name__ == "__main__":
    main()

"""Includes point one way, as the map in docs/architecture.md has it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MAP = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
# For each folder of the framework, its row in the map.
ROWS = {name: row for row, cell in enumerate(MAP) for name in re.findall(r"`framework/(\w+)", cell)}
FOLDERS = sorted({path.parent.name for path in ROOT.glob("framework/*/*.cpp")})
THIN = ["cli", "python"]
STANDARD = r"<[a-z_]+>"
HEAVY = r"<(boost|CLI|nlohmann|oneapi|tbb|yaml-cpp)/.*"


def includes(folder, files="*.[chi]*"):
    """Each (file, header) below a folder. A header beside its file is left out."""
    sources = [path for path in (ROOT / folder).rglob(files) if path.is_file()]
    assert sources, folder
    return [
        (str(path.relative_to(ROOT)), header)
        for path in sources
        if path.suffix in (".c", ".cpp", ".h", ".hpp", ".inc")
        for header in re.findall(r'^\s*#\s*include\s*([<"].*?[>"])', path.read_text(), re.MULTILINE)
        if not (re.fullmatch(r'"[^/]*"', header) and (path.parent / header[1:-1]).exists())
    ]


def those(found, pattern):
    return [pair for pair in found if re.fullmatch(pattern, pair[1])]


def others(found, pattern):
    return [pair for pair in found if not re.fullmatch(pattern, pair[1])]


def test_the_map_has_every_folder():
    assert set(FOLDERS) <= set(ROWS)


@pytest.mark.parametrize("folder", [name for name in FOLDERS if name not in THIN])
def test_a_folder_includes_only_those_above_it(folder):
    above = "|".join(name for name in FOLDERS if name == folder or ROWS[name] < ROWS[folder])
    assert others(includes(f"framework/{folder}"), rf'<.*>|"({above})/[^/]*"') == []


@pytest.mark.parametrize("folder", THIN)
def test_the_cli_and_python_use_only_the_public_api(folder):
    assert those(includes(f"framework/{folder}"), r'".*"|<yoke_.*') == []


def test_the_public_api_needs_only_the_standard_library():
    assert others(includes("framework/include"), rf"{STANDARD}|<yoke/.*") == []


def test_the_sdk_needs_only_the_system():
    assert others(includes("plugin_sdk"), rf"{STANDARD}|<(sys/)?\w+\.h>|<yoke_sdk/.*") == []


def test_plugins_include_nothing_of_the_framework():
    assert those(includes("plugins"), r"<yoke/.*|.*\bframework/.*") == []


def test_no_header_of_the_library_includes_a_heavy_one():
    folders = [f"framework/{name}" for name in FOLDERS if name not in THIN and name != "lister"]
    assert [pair for folder in folders for pair in those(includes(folder, "*.hpp"), HEAVY)] == []

"""Version 1 of the plugin ABI is frozen: its plugins still run, and the header only appends."""

import hashlib
import logging
import subprocess
from pathlib import Path

import pytest
import yoke
from elftools.elf.elffile import ELFFile

from nets import Net, assert_same, reference
from test_conformance import check, passed

ROOT = Path(__file__).parents[2]
KEPT = ROOT / "tests/plugins/abi_1"
LIVE = ROOT / "plugin_sdk/include/yoke_plugin.h"
# They stand for what vendors have shipped. If a test here fails, mend yoke and not these.
DIGESTS = {
    "yoke_plugin.h": "f2f90d53981d29bd495f97eaa88021c60b6e7562c78cd5d55df88536aae149ce",
    "plugin.c": "2846462fb1f81efb320ef0c39d6c084fbf9b5b1b7e8d2a2df5eb3bb334ba27ef",
}
# What is no type becomes one, so that the compiler describes it too.
PROBE = """
enum { major = YOKE_ABI_MAJOR, late = YOKE_LATE };
typedef __typeof__(yoke_plugin_entry) entry;
"""


@pytest.fixture
def plugin(manifest):
    return manifest("old", "tests/libyoke_abi_1.so")


@pytest.mark.parametrize("name", DIGESTS)
def test_the_kept_files_are_unchanged(name):
    assert hashlib.sha256((KEPT / name).read_bytes()).hexdigest() == DIGESTS[name]


def test_the_old_plugin_passes_every_check(plugin):
    checks, failed = check(plugin, "--ops", "LeakyRelu,Sub", "--types", "float32")
    assert not failed
    assert passed(checks) >= {"LeakyRelu", "Sub", "cancellation", "leaks", "session"}


def test_the_old_plugin_shares_a_model_with_the_cpu(plugin, caplog):
    net = Net()
    x = net.input(net.random(3, 4), ["batch", 4])
    y = net.MatMul(x, net.LeakyRelu(net.Sub(net.input(net.random(4, 4)), net.random(4, 4))))
    model = net.bytes(net.Sub(net.LeakyRelu(y, alpha=0.3), x))
    with caplog.at_level(logging.INFO, "yoke"):
        session = yoke.Session(
            model, plugins=[plugin], devices=["old", "cpu"], strategy="first_accepts"
        )
        assert_same(session.run(None, net.feeds), reference(model, net.feeds))
    assert "the device of ABI 1.0 is open" in caplog.text
    places = {(node["op"], node["device"]) for node in session.explain()["nodes"]}
    assert places == {("Sub", "old"), ("LeakyRelu", "old"), ("MatMul", "cpu")}


def attribute(entry, name):
    found = entry.attributes.get(f"DW_AT_{name}")
    return found and (found.value.decode() if name == "name" else found.value)


def type_of(entry):
    """Spells out the type that an entry of DWARF refers to, down to structs and plain numbers."""
    if "DW_AT_type" not in entry.attributes:
        return "void"
    kind = entry.get_DIE_from_attribute("DW_AT_type")
    if kind.tag == "DW_TAG_typedef":
        return type_of(kind)
    if name := attribute(kind, "name"):
        return name
    parts = [attribute(part, "upper_bound") or type_of(part) for part in kind.iter_children()]
    return kind.tag, type_of(kind), parts


def describe(header, folder):
    """What the compiler makes of a header: facts by name, and the size of each struct."""
    path = folder / "header.o"
    command = ["cc", "-std=c99", "-g", "-fno-eliminate-unused-debug-types", "-xc", "-c", "-o", path]
    subprocess.run([*command, "-"], input=header + PROBE, text=True, check=True)
    facts, sizes = {}, {}
    with path.open("rb") as file:
        for entry in next(ELFFile(file).get_dwarf_info().iter_CUs()).iter_DIEs():
            name = attribute(entry, "name")
            if entry.tag == "DW_TAG_enumerator":
                facts[name] = attribute(entry, "const_value")
            elif entry.tag == "DW_TAG_typedef":
                facts[name] = type_of(entry)
            elif entry.tag == "DW_TAG_structure_type":
                sizes[name] = attribute(entry, "byte_size")
                for field in entry.iter_children():
                    offset = attribute(field, "data_member_location")
                    facts[f"{name}.{attribute(field, 'name')}"] = offset, type_of(field)
    return facts, sizes


def departures(header, folder):
    """The names that break ABI 1.0. A new field may only lie past the old end of a struct that
    states its size: one in the padding before that would seem to be there in old plugins too."""
    kept, kept_sizes = describe((KEPT / "yoke_plugin.h").read_text(), folder)
    live, _ = describe(header, folder)
    names = {name for name, fact in kept.items() if live.get(name) != fact}
    for name in live.keys() - kept.keys():
        struct = name.partition(".")[0]
        if struct in kept_sizes and not (
            f"{struct}.size" in kept and live[name][0] >= kept_sizes[struct]
        ):
            names.add(name)
    return names


def test_the_live_header_keeps_to_version_1(tmp_path):
    assert departures(LIVE.read_text(), tmp_path) == set()


@pytest.mark.parametrize(
    ("old", "new", "names"),
    [
        ("YOKE_REFUSED = 2", "YOKE_REFUSED = 6", ["YOKE_REFUSED"]),
        ("YOKE_LATE (-1)", "YOKE_LATE (-2)", ["late"]),
        ("message[1024]", "message[512]", ["yoke_error.message"]),
        (
            "abi_major, abi_minor",
            "abi_minor, abi_major",
            ["yoke_plugin.abi_major", "yoke_plugin.abi_minor"],
        ),
        ("double microseconds", "int64_t microseconds", ["yoke_answer.microseconds"]),
        ("size_t node, double begin", "double begin, size_t node", ["yoke_run.trace"]),
        ("} yoke_dim;", "int64_t more; } yoke_dim;", ["yoke_dim.more"]),
        ("} yoke_node;", "int32_t in_padding; } yoke_node;", ["yoke_node.in_padding"]),
        ("} yoke_node;", "int64_t appended; } yoke_node;", []),
        ("YOKE_HALF = 3", "YOKE_HALF = 3, YOKE_FP8 = 4", []),
    ],
)
def test_a_departure_is_noticed(old, new, names, tmp_path):
    header = (KEPT / "yoke_plugin.h").read_text()
    assert header.count(old) == 1
    assert departures(header.replace(old, new), tmp_path) == set(names)

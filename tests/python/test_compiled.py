"""Compiled files: they stand in for the model, and are rebuilt or refused when they cannot."""

import json
import os
import struct
import subprocess

import numpy as np
import pytest
import yoke

from command import PROGRAM
from digits import DIGITS
from nets import Net, assert_same, reference
from weighty import Weighty, flip, mapped_kib


@pytest.fixture
def model(tmp_path):
    return Weighty(tmp_path / "model.onnx")


@pytest.fixture
def compiled(model, tmp_path):
    yoke.compile(model.path, tmp_path / "model.yoke", devices="cpu", cache=False)
    model.path.unlink()
    return tmp_path / "model.yoke"


def devices_of(session):
    return {node["name"]: node["device"] for node in session.explain()["nodes"]}


@pytest.mark.parametrize("cached", [False, True])
def test_it_is_mapped_and_nothing_is_made_again(model, compiled, tmp_path, cached):
    copy = compiled.rename(tmp_path / "any name")
    session = model.check(copy, cache=cached and tmp_path / "cache")
    assert mapped_kib(copy) >= 1024
    copy.unlink()
    assert_same(session.run(None, model.feeds), model.expected)
    del session
    assert {entry.kind for entry in yoke.list_cache(cache=tmp_path / "cache")} <= {"index"}


def test_it_is_a_model_like_any_other(model, compiled, tmp_path):
    model.check(compiled.read_bytes())
    assert yoke.verify(compiled, model.feeds)
    loaded = yoke.Model(compiled)
    loaded.save(tmp_path / "back.onnx")
    assert_same(reference(tmp_path / "back.onnx", model.feeds), model.expected)
    loaded.add_output(model.hidden)
    results = yoke.Session(loaded).run(None, model.feeds)
    assert_same(results, reference(loaded.to_bytes(), model.feeds))


def test_it_can_be_replaced_under_a_session(model, compiled):
    session = model.check(compiled)
    yoke.compile(compiled, compiled, threads=1)
    assert_same(session.run(None, model.feeds), model.expected)
    model.check(compiled)


def test_another_instruction_set_rebuilds_the_program(model, compiled, tmp_path):
    baseline = [{"name": "cpu", "options": {"isa": "baseline"}}]
    model.check(compiled, devices=baseline, cache=tmp_path / "cache")
    assert "cpu" in {entry.kind for entry in yoke.list_cache(cache=tmp_path / "cache")}


def test_the_plan_is_kept_and_can_be_overridden(tmp_path):
    feeds = dict(np.load(DIGITS / "samples.npz"))
    yoke.compile(None, tmp_path / "digits.yoke", config=DIGITS / "deploy.yaml")
    session = yoke.Session(tmp_path / "digits.yoke", cache=False)
    assert devices_of(session) == devices_of(yoke.Session(config=DIGITS / "deploy.yaml"))
    assert {"cpu", "opencl"} <= set(devices_of(session).values())
    assert_same(session.run(None, feeds), reference(DIGITS / "digits.onnx", feeds))
    alone = yoke.Session(tmp_path / "digits.yoke", devices="cpu")
    assert set(devices_of(alone).values()) <= {"cpu", None}


def test_only_a_file_named_as_compiled_passes_options_to_a_plugin(tmp_path, manifest):
    net = Net()
    relu = net.Relu(net.input(net.random(4)), name="relu")
    plugins = [manifest("sim", "tests/libyoke_sim.so", emulated="true")]
    devices = [{"name": "sim", "options": {"refuse": "Relu"}}, "cpu"]
    yoke.compile(net.bytes(relu), tmp_path / "a.yoke", devices=devices, plugins=plugins)
    with pytest.raises(yoke.DeviceError, match="no plugin has that name"):
        yoke.Session(tmp_path / "a.yoke")
    assert devices_of(yoke.Session(tmp_path / "a.yoke", plugins=plugins)) == {"relu": "cpu"}
    disguised = (tmp_path / "a.yoke").rename(tmp_path / "a.onnx")
    assert devices_of(yoke.Session(disguised, plugins=plugins)) == {"relu": "sim"}


def test_preprocessing_is_built_in(tmp_path):
    net = Net()
    source = net.bytes(net.Neg(net.input(net.random(1, 3, 2, 2))))
    yoke.compile(source, tmp_path / "a.yoke", preprocess={"x0": {"type": "uint8", "scale": 4}})
    pixels = np.arange(12, dtype=np.uint8).reshape(1, 3, 2, 2)
    results = yoke.Session(tmp_path / "a.yoke").run(None, {"x0": pixels})
    assert_same(results, [pixels.astype(np.float32) / -4])


def test_a_changed_byte_is_never_misread(model, compiled):
    size = compiled.stat().st_size
    outcomes = set()
    for offset in [*range(0, 48, 8), 4100, *range(size // 24, size, size // 12), size - 1]:
        flip(compiled, offset)
        try:
            model.check(compiled, cache=False)
            outcomes.add("right")
        except yoke.Error as error:
            assert any(words in str(error) for words in ("Compile it again", "not an ONNX model"))
            outcomes.add("refused")
        flip(compiled, offset)
    assert outcomes == {"right", "refused"}


def test_damage_after_a_check_is_found(model, compiled, tmp_path):
    model.check(compiled, cache=tmp_path / "cache")
    model.check(compiled, cache=tmp_path / "cache")
    flip(compiled, compiled.read_bytes().index(model.table[2000].tobytes()))
    with pytest.raises(yoke.Error, match="damaged"):
        model.check(compiled, cache=tmp_path / "cache")


def test_a_damaged_table_leaves_no_half_made_weights_in_the_cache(tmp_path):
    net = Net()
    table = net.random(1024, 512)
    rows = net.Gather(table, net.input(np.array([7, 1000])))
    source = net.bytes(net.MatMul(rows, net.random(512, 8192)))
    path = tmp_path / "a.yoke"
    yoke.compile(source, path, devices="cpu", cache=False)
    # Another instruction set, so that the weights are packed while the table is checked.
    baseline = [{"name": "cpu", "options": {"isa": "baseline"}}]
    offset = path.read_bytes().index(table[500].tobytes())
    flip(path, offset)
    with pytest.raises(yoke.Error, match="damaged"):
        yoke.Session(path, devices=baseline, cache=tmp_path / "cache")
    flip(path, offset)
    mended = yoke.Session(path, devices=baseline, cache=tmp_path / "cache")
    assert_same(mended.run(None, net.feeds), reference(source, net.feeds))


@pytest.mark.parametrize("kept", [8, 47, 4096, -1])
def test_a_file_cut_short_is_refused(compiled, kept):
    os.truncate(compiled, kept % compiled.stat().st_size)
    with pytest.raises(yoke.ModelError, match="damaged"):
        yoke.Session(compiled)


def test_a_later_format_is_refused(compiled):
    with compiled.open("r+b") as file:
        assert file.read(16) == b"\x8fyoke\r\n\x1a" + struct.pack("<Q", 1)
        file.seek(8)
        file.write(struct.pack("<Q", 2))
    with pytest.raises(yoke.ModelError, match="format version 2, and this yoke reads 1"):
        yoke.Session(compiled)


def test_a_failure_leaves_the_files_alone(model, tmp_path):
    with pytest.raises(yoke.InputError, match="it holds the model"):
        yoke.compile(model.path, model.path)
    with pytest.raises(yoke.DeviceError):
        yoke.compile(model.path, tmp_path / "a.yoke", devices="absent")
    with pytest.raises(yoke.InputError, match="cannot write"):
        yoke.compile(model.path, tmp_path / "absent/a.yoke")
    assert list(tmp_path.iterdir()) == [model.path]
    model.check()


def test_the_command(model, tmp_path):
    def command(*words):
        return subprocess.check_output([PROGRAM, *words], cwd=tmp_path, text=True)

    report = json.loads(command("compile", "model.onnx", "--devices", "cpu", "--json"))
    assert report["bytes"] == (tmp_path / "model.yoke").stat().st_size
    assert report["entries"]["cpu"] >= 512 * 768 * 4
    model.path.unlink()
    np.savez(tmp_path / "feeds.npz", **model.feeds)
    command("run", "model.yoke", "feeds.npz", "-o", "y.npy")
    assert_same([np.load(tmp_path / "y.npy")], model.expected)

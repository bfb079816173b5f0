"""Once a session exists, nothing that happens to its model's files changes its results."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import yoke

from bench.scheduler.simulated import Simulated
from nets import BOOL, FLOAT, INT64, Net, assert_same, body, reference
from scheduling import FAST, SLOW, dense, used
from weighty import MIB, Weighty


def replace(path):
    path.with_name("new").write_bytes(bytes(path.stat().st_size))
    path.with_name("new").replace(path)


def overwrite(path):
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))


def truncate(path):
    os.truncate(path, 0)


CHANGES = [replace, overwrite, truncate, Path.unlink]
STORAGE = {
    "inside": {},
    "beside": {"save_as_external_data": True},
    "a file each": {"save_as_external_data": True, "all_tensors_to_one_file": False},
}


class Stored:
    """A model with a body, and with more weights than files that yoke keeps open."""

    def __init__(self, folder, **storage):
        net = Net()
        y = dense(net, net.input(net.random(1, 256), ["batch", 256], name="x"), 0, 256)
        for _ in range(40):
            y = net.Add(y, net.random(256))
        step = body(
            net, lambda _, on, x: [on, dense(net, x, 1, 256)], i=INT64, on=BOOL, carried=FLOAT
        )
        y = net.Loop(2, True, y, body=step)
        self.contents = net.bytes(y)
        (folder / "model").mkdir()
        self.path = net.save(folder / "model/model.onnx", y, **storage)

    def change(self, how):
        for path in list(self.path.parent.iterdir()):
            how(path)

    def check(self, session, rows=1):
        feeds = {"x": Net().random(rows, 256)}
        assert_same(session.run(None, feeds), reference(self.contents, feeds))


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("how", CHANGES)
def test_on_the_cpu(tmp_path, how, storage):
    model = Stored(tmp_path, **STORAGE[storage])
    session = yoke.Session(model.path, devices="cpu")
    model.change(how)
    model.check(session, 3)


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("how", CHANGES)
def test_a_lost_device_is_replaced(tmp_path, how, storage, cached):
    Simulated(tmp_path, "sim", emulated=True, fault_at="run", fault="lost")
    model = Stored(tmp_path, **STORAGE[storage])
    options = {"plugins": [tmp_path], "cache": cached and tmp_path / "cache"}
    session = yoke.Session(model.path, devices=["sim", "cpu"], **options)
    model.change(how)
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)
    model.check(session)
    assert used(session) == {"cpu"}


def test_other_sizes_get_their_own_plan(tmp_path):
    Simulated(tmp_path, "cpu", **SLOW)
    Simulated(tmp_path, "sim", **FAST | {"launch_us": 3000})
    model = Stored(tmp_path)
    session = yoke.Session(model.path, plugins=[tmp_path], devices=["sim", "cpu"])
    assert used(session) == {"cpu"}
    model.change(overwrite)
    model.check(session, 1024)
    assert used(session) == {"sim"}


def test_a_large_copy_without_a_cache_takes_no_memory(tmp_path):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    net = Net()
    table = np.arange(16 * MIB, dtype=np.int32).reshape(-1, 256)
    path = net.save(tmp_path / "model.onnx", net.Gather(table, net.input([7, 60_000])))
    Simulated(tmp_path, "sim", emulated=True, refuse="*")
    before = resident()
    session = yoke.Session(path, plugins=[tmp_path], devices=["sim", "cpu"], cache=False)
    assert resident() - before < table.nbytes / 2
    truncate(path)
    assert_same(session.run(None, net.feeds), [table[[7, 60_000]]])


@pytest.mark.parametrize("how", CHANGES)
def test_a_mapped_compiled_file_is_never_misread(tmp_path, how):
    model, path = Weighty(tmp_path / "model.onnx"), tmp_path / "model.yoke"
    yoke.compile(model.path, path, devices="cpu", cache=False)
    session = model.check(path, cache=False)
    how(path)
    if how in (overwrite, truncate):
        with pytest.raises(yoke.ModelError, match=r"model\.yoke has changed"):
            session.run(None, model.feeds)
    else:
        assert_same(session.run(None, model.feeds), model.expected)

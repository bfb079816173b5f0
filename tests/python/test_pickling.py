"""Sessions, models, errors and results go through pickle, and arrive as they were."""

import copy
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import yoke
from onnx import TensorProto

from digits import DIGITS
from nets import Net, assert_same, reference

EXTERNAL = {"save_as_external_data": True, "location": "weights.bin"}


def again(value):
    return pickle.loads(pickle.dumps(value))


def product(seed=0):
    net = Net(seed=seed)
    x = net.input(net.random(2, 32), ["batch", 32])
    return net, net.Relu(net.MatMul(x, net.random(32, 32)))


def devices_of(session):
    return {part["device"] for part in session.explain()["partitions"]}


def elsewhere(value, code, **environment):
    """What `code` prints in a new process, in another folder, where it has a copy of `value`."""
    program = f"import pickle, sys, numpy as np; value = pickle.load(sys.stdin.buffer); {code}"
    result = subprocess.run(
        [sys.executable, "-c", program],
        input=pickle.dumps(value),
        capture_output=True,
        cwd="/",
        env=os.environ | environment,
    )
    return (result.stdout + result.stderr).decode().strip()


@pytest.mark.parametrize("form", ["file", "external", "bytes", "model", "deployment", "compiled"])
@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_a_session_needs_none_of_its_files(form, fate, tmp_path, monkeypatch):
    def write(folder, seed):
        net, y = product(seed)
        folder.mkdir()
        net.save(folder / "m.onnx", y, **(EXTERNAL if form == "external" else {}))
        (folder / "m.yaml").write_text("model: m.onnx\ndevices: cpu")
        if form == "compiled":
            yoke.compile(folder / "m.onnx", folder / "m.yoke", devices="cpu")

    write(tmp_path / "first", 0)
    write(tmp_path / "second", 1)
    net, y = product()
    monkeypatch.chdir(tmp_path / "first")
    sources = {
        "bytes": net.bytes(y),
        "model": yoke.Model("m.onnx"),
        "deployment": "m.yaml",
        "compiled": "m.yoke",
    }
    session = yoke.Session(sources.get(form, "m.onnx"), devices="cpu")
    for file in list(Path().iterdir()):
        file.unlink() if fate == "deleted" else (tmp_path / "second" / file).replace(file)
    monkeypatch.chdir(tmp_path / "second")
    received = again(again(session))
    assert_same(received.run(None, net.feeds), reference(net.bytes(y), net.feeds))
    assert received.get_inputs() == session.get_inputs()


@pytest.mark.parametrize("name", ["m.onnx", "weights.bin"])
def test_a_file_that_was_written_into_is_never_another_model(name, tmp_path):
    net, y = product()
    session = yoke.Session(net.save(tmp_path / "m.onnx", y, **EXTERNAL), devices="cpu")
    with open(tmp_path / name, "r+b") as file:
        file.write(bytes(64))
    os.utime(tmp_path / name, (1, 1))
    with pytest.raises(yoke.ModelError, match=f"{name} has changed"):
        pickle.dumps(session)


def test_later_edits_do_not_reach_a_sessions_pickle():
    net, y = product()
    model = yoke.Model(net.bytes(y))
    session = yoke.Session(model, devices="cpu")
    model.remove_node("Relu1")
    assert_same(again(session).run(None, net.feeds), reference(net.bytes(y), net.feeds))


def test_options_travel_and_preprocessing_is_done_once(tmp_path, monkeypatch, manifest):
    net, y = product()
    monkeypatch.chdir(tmp_path)
    session = yoke.Session(
        net.bytes(y),
        plugins=[manifest().name],
        devices=["mock", "cpu"],
        placement={"op:Relu": "mock", "op:MatMul": "cpu"},
        preprocess={"x0": {"scale": 2}},
    )
    monkeypatch.chdir("/")
    received = again(session)
    assert devices_of(received) == {"mock", "cpu"}
    assert_same(received.run(None, net.feeds), reference(net.bytes(y), {"x0": net.feeds["x0"] / 2}))


def test_a_session_is_planned_for_the_receivers_devices(tmp_path, manifest):
    net, y = product()
    options = {"strategy": "first_accepts", "devices": [{"name": "mock", "optional": True}, "cpu"]}
    session = yoke.Session(net.bytes(y), **options)
    assert devices_of(session) == {"cpu"}
    code = "print('mock' in [part['device'] for part in value.explain()['partitions']])"
    environment = {
        "YOKE_PLUGIN_PATH": str(manifest().parent),
        "XDG_CACHE_HOME": str(tmp_path / "c"),
    }
    assert elsewhere(session, code, **environment) == "True"
    assert (tmp_path / "c/yoke").is_dir()


def test_a_device_that_the_receiver_lacks_is_an_error(manifest):
    net, y = product()
    plugin = manifest()
    content = pickle.dumps(yoke.Session(net.bytes(y), plugins=[plugin], devices=["mock", "cpu"]))
    plugin.unlink()
    with pytest.raises(yoke.Error, match="mock"):
        pickle.loads(content)


def test_a_compiled_files_options_travel(tmp_path):
    net, y = product()
    yoke.compile(net.bytes(y), tmp_path / "m.yoke", devices="cpu", shapes={"x0": [7, 32]})
    sessions = [again(yoke.Session(tmp_path / "m.yoke"))]
    sessions.append(yoke.Session(again(yoke.Model(tmp_path / "m.yoke"))))
    assert [session.explain()["shapes"] for session in sessions] == [{"x0": [7, 32]}] * 2


def test_models_finished_or_not():
    model = yoke.Model(DIGITS / "digits.onnx")
    assert again(model).to_bytes() == model.to_bytes()
    draft = again(yoke.Model.empty("draft"))
    draft.add_input("x", np.float32, ["n"])
    draft.add_initializer("w", np.float32([2]))
    draft = again(draft)
    draft.add_node(yoke.Node("Mul", ["x", "w"], ["y"]))
    draft.add_output("y")
    assert yoke.Session(draft).run(None, {"x": np.float32([1, 3])})[0].tolist() == [2, 6]


def test_unnamed_nodes_keep_their_names_after_an_edit():
    net = Net()
    y = net.Neg(net.Neg(net.Neg(net.input([1.0]), name=""), name=""), name="")
    model = yoke.Model(net.bytes(y))
    model.remove_node("Neg_0")
    assert again(model).node_names == ["Neg_1", "Neg_2"]


def test_a_process_that_is_spawned():
    feeds = dict(np.load(DIGITS / "samples.npz"))
    session = yoke.Session(DIGITS / "digits.onnx", devices="cpu")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        results = pool.submit(session.run, None, feeds).result(timeout=300)
        with pytest.raises(yoke.InputError, match='"image" is missing'):
            pool.submit(session.run, None, {}).result(timeout=300)
    assert_same(results, reference(DIGITS / "digits.onnx", feeds))


class Labelled(yoke.Session):
    def __init__(self, model, labels):
        super().__init__(model, devices="cpu")
        self.labels = labels


@pytest.mark.parametrize("duplicate", [again, copy.copy, copy.deepcopy])
def test_copies_of_a_subclass(duplicate):
    net, y = product()
    session = Labelled(net.bytes(y), ["a"])
    other = duplicate(session)
    assert (type(other), other.labels) == (Labelled, ["a"])
    assert (other.labels is session.labels) == (duplicate is copy.copy)
    del session
    assert_same(other.run(None, net.feeds), reference(net.bytes(y), net.feeds))


def using(op):
    model = yoke.Model.empty()
    model.add_input("x", np.float32, ["n"])
    model.add_node(yoke.Node(op, ["x"], ["y"]))
    model.add_output("y")
    return model


def test_custom_operators_travel_with_those_that_they_use():
    lock = threading.Lock()
    yoke.register_operator("sent.Unused", kernel=lambda x: lock and x)
    yoke.register_operator("sent.Inner", kernel=lambda x: x * 3)
    inner = using("sent.Inner")
    yoke.register_operator("sent.Outer", decompose=lambda dtype: inner)
    session = yoke.Session(using("sent.Outer"))
    assert elsewhere(session, "print(value.run(None, {'x': np.float32([2])})[0])") == "[6.]"


def test_a_session_keeps_its_operator_and_the_receiver_its_own():
    def result(session):
        return session.run(None, {"x": np.float32([1])})[0].item()

    yoke.register_operator("sent.Replaced", kernel=lambda x: x + 1)
    session = yoke.Session(using("sent.Replaced"))
    yoke.register_operator("sent.Replaced", kernel=lambda x: x + 2)
    assert result(again(session)) == 2
    assert result(yoke.Session(using("sent.Replaced"))) == 3


def test_an_operator_that_cannot_travel_is_named():
    lock = threading.Lock()
    yoke.register_operator("sent.Locked", kernel=lambda x: lock and x)
    with pytest.raises(yoke.Error, match=r'operator "sent\.Locked".*lock'):
        pickle.dumps(yoke.Session(using("sent.Locked")))


def test_errors_and_results():
    for name in ("Error", "ModelError", "ConfigError", "InputError", "DeviceError", "Cancelled"):
        error = again(getattr(yoke, name)("why"))
        assert (type(error), error.args) == (getattr(yoke, name), ("why",))
    net, y = product()
    session, trace = yoke.Session(net.bytes(y), devices="cpu"), yoke.Trace()
    (output,) = session.run(None, net.feeds, trace=trace)
    calibration = yoke.calibrate(net.bytes(y), net.feeds)
    results = [
        yoke.Tensor(output, name="y", layout="NC"),
        yoke.Shape(["n", 2]),
        yoke.Node("Relu", ["x"], ["y"]),
        yoke.verify(net.bytes(y), net.feeds, devices="cpu"),
        yoke.devices(),
        session.get_outputs(),
        session.get_modelmeta(),
        trace.events,
        calibration,
    ]
    assert again(results) == results
    quantized = [
        yoke.quantize(net.bytes(y), c).to_bytes() for c in (calibration, again(calibration))
    ]
    assert quantized[0] == quantized[1]


def test_what_belongs_to_one_process_says_so():
    net, y = product()
    tensor = yoke.Session(net.bytes(y), devices="cpu").to_device(net.feeds["x0"], "cpu")
    for value, advice in [(tensor, "numpy"), (yoke.Stop(), "process"), (yoke.Trace(), "events")]:
        with pytest.raises(yoke.Error, match=f"{type(value).__name__} cannot be pickled.*{advice}"):
            pickle.dumps(value)


@pytest.mark.full
def test_weights_of_over_two_gigabytes(tmp_path):
    rows, width = 550_000, 1024
    net = Net()
    last = net.random(width)
    with open(tmp_path / "weights.bin", "wb") as file:  # sparse: it takes little room
        file.seek((rows - 1) * width * 4)
        file.write(last.tobytes())
    table = TensorProto(name="table", dims=[rows, width], data_type=TensorProto.FLOAT)
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="weights.bin")
    net.initializers.append(table)
    (tmp_path / "m.onnx").write_bytes(net.bytes(net.Gather("table", net.input([rows - 1]))))
    session = again(yoke.Session(tmp_path / "m.onnx", devices="cpu", cache=False))
    assert_same(session.run(None, net.feeds), [last[None]])

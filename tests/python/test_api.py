"""The Python API: what it takes, what it gives, and what it raises."""

import gc
import logging
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
import yoke
from onnx import helper

from nets import Net, onnxruntime, reference

ROOT = Path(__file__).parents[2]
DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
SAMPLES = dict(np.load(DIGITS.with_name("samples.npz")))


def identity(dtype=np.float32, shape=("n", "m"), name="x"):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [helper.make_node("Identity", [name], ["y"])],
        "identity",
        [helper.make_tensor_value_info(name, code, shape)],
        [helper.make_tensor_value_info("y", code, shape)],
    )
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)


@pytest.fixture(scope="module")
def expected():
    return reference(DIGITS, SAMPLES)[0]


@pytest.fixture(scope="module")
def echo():
    return yoke.Session(identity())


@pytest.mark.parametrize(
    "form",
    [
        str,
        Path,
        Path.read_bytes,
        lambda path: bytearray(path.read_bytes()),
        lambda path: memoryview(path.read_bytes()),
        yoke.Model.load,
        lambda path: yoke.Model.load(path.read_bytes()),
    ],
)
def test_every_form_of_a_model_runs(form, expected):
    (given,) = yoke.Session(form(DIGITS)).run(None, SAMPLES)
    np.testing.assert_allclose(given, expected, atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        DIGITS.read_bytes(),
        identity(np.float64, [None, 3]),
        identity(np.int64, []),
        identity(np.bool_),
        identity(np.float16),
    ],
    ids=["digits", "unnamed size", "scalar", "bool", "float16"],
)
def test_values_are_described_as_onnx_runtime_does(model):
    def described(session):
        values = session.get_inputs() + session.get_outputs()
        return [(value.name, value.shape, value.type) for value in values]

    theirs = described(onnxruntime.InferenceSession(model))
    assert described(yoke.Session(model)) == theirs
    assert described(yoke.Model(model)) == theirs


def test_outputs_come_in_the_order_asked_for():
    net = Net()
    x = net.input(np.float32([-1, 2]))
    a, b = net.Relu(x), net.Neg(x)
    session = yoke.Session(net.bytes(a, b))

    def run(names):
        return [array.tolist() for array in session.run(output_names=names, input_feed=net.feeds)]

    assert run(None) == run([]) == [[0, 2], [1, -2]]
    assert run((b, a)) == [[1, -2], [0, 2]]
    assert run([b]) == [[1, -2]]


GRID = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.mark.parametrize(
    "array",
    [
        pytest.param(GRID.T, id="transposed"),
        pytest.param(GRID[::-1, ::2], id="strided"),
        pytest.param(np.broadcast_to(GRID[0], (3, 6)), id="broadcast"),
        pytest.param(np.frombuffer(GRID.tobytes(), np.float32).reshape(4, 6), id="read-only"),
        pytest.param(
            np.frombuffer(b"." + GRID.tobytes(), np.float32, offset=1).reshape(4, 6), id="unaligned"
        ),
        pytest.param(GRID.astype(">f4"), id="byte-swapped"),
        pytest.param(GRID[:0], id="empty"),
        pytest.param(memoryview(GRID), id="buffer"),
    ],
)
def test_any_layout_is_taken(echo, array):
    (given,) = echo.run(None, {"x": array})
    np.testing.assert_array_equal(given, np.asarray(array, np.float32), strict=True)


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLqQefd", ml_dtypes.bfloat16])
def test_every_type_makes_the_round_trip(dtype):
    array = np.arange(6).astype(dtype).reshape(2, 3)
    (given,) = yoke.Session(identity(array.dtype)).run(None, {"x": array})
    assert (given.dtype, given.tolist()) == (array.dtype, array.tolist())


@pytest.mark.parametrize("scalar", [np.float32(2.5), np.array(2.5, np.float32)])
def test_scalars_have_no_axes(scalar):
    (given,) = yoke.Session(identity(shape=[])).run(None, {"x": scalar})
    assert (given.shape, given.item()) == ((), 2.5)


def test_outputs_belong_to_the_caller():
    session = yoke.Session(identity())
    source = GRID.copy()
    (first,) = session.run(None, {"x": source})
    source += 1
    session.run(None, {"x": source})
    del session
    gc.collect()
    first *= 2
    np.testing.assert_array_equal(first, GRID * 2)


def test_a_run_keeps_no_reference_to_its_inputs(echo):
    array = GRID.copy()
    before = sys.getrefcount(array)
    echo.run(None, {"x": array})
    with pytest.raises(yoke.InputError):
        echo.run(None, {"x": array, "other": "text"})
    assert sys.getrefcount(array) == before


def test_threads_share_a_session(expected):
    session = yoke.Session(DIGITS)

    def run(i):
        return session.run(None, {"image": SAMPLES["image"][: i % 10 + 1]})[0]

    with ThreadPoolExecutor(4) as pool:
        for i, given in enumerate(pool.map(run, range(100))):
            np.testing.assert_allclose(given, expected[: i % 10 + 1], atol=1e-5)


@pytest.mark.parametrize(
    ("names", "feeds", "message"),
    [
        (None, {"x": GRID.astype(np.float64)}, "float32.*float64"),
        (None, {"x": [1e39]}, "float32 cannot hold 1e"),
        (None, {"x": np.array([["a"]])}, 'input "x".*got string'),
        (None, {"x": GRID.astype(np.complex64)}, "complex64"),
        (None, {"x": None}, "got nothing"),
        (None, {"x": [[1], [1, 2]]}, "cannot make an array of this list"),
        (None, {"x": GRID[0]}, r"float32\[6\]"),
        (None, {}, '"x"'),
        (None, {"x": GRID, "z": GRID}, '"z"'),
        (None, {0: GRID}, "expected a str"),
        (None, {"\ud800": GRID}, "not valid Unicode"),
        (None, {"x": GRID, "\udcff": GRID}, r"\\xff"),
        (None, [GRID], "expected a dict"),
        (None, None, "expected a dict"),
        ("y", {"x": GRID}, "expected None or a list"),
        ({"x": GRID}, None, "expected None or a list"),
        (["z"], {"x": GRID}, '"z"'),
    ],
)
def test_a_wrong_run_is_an_input_error(echo, names, feeds, message):
    with pytest.raises(yoke.InputError, match=message):
        echo.run(names, feeds)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("absent.onnx", "absent.onnx"),
        ("absent\udcff.onnx", r"absent\\xff.onnx"),
        ("nul\0.onnx", "NUL"),
        (b"not a model", "ONNX"),
        (42, "got int"),
        (onnx.ModelProto(), "SerializeToString"),
    ],
)
def test_a_wrong_model_is_a_model_error(model, message):
    with pytest.raises(yoke.ModelError, match=message):
        yoke.Session(model)


def test_a_name_that_is_not_utf8_can_be_fed():
    session = yoke.Session(identity(name="in#put").replace(b"in#put", b"in\xffput"))
    (value,) = session.get_inputs()
    np.testing.assert_array_equal(session.run(None, {value.name: GRID})[0], GRID)


@pytest.mark.parametrize("name", ["ModelError", "ConfigError", "InputError", "DeviceError"])
def test_errors_share_a_base_and_cross_processes(name):
    error = pickle.loads(pickle.dumps(getattr(yoke, name)("why")))
    assert isinstance(error, yoke.Error)
    assert (type(error).__name__, str(error)) == (name, "why")


def test_explain_lists_every_node():
    plan = yoke.Session(DIGITS).explain()
    assert plan.keys() >= {"predicted_us", "partitions", "transfers", "nodes"}
    assert [(node["name"], node["op"]) for node in plan["nodes"]] == [
        (node.name, node.op_type) for node in onnx.load(DIGITS).graph.node
    ]


def test_devices_include_the_cpu():
    (cpu,) = (device for device in yoke.devices() if device.name == "cpu")
    assert (cpu.kind, cpu.available, cpu.reason) == ("cpu", True, "")


def test_verify_passes_or_names_a_node():
    result = yoke.verify(DIGITS, SAMPLES)
    assert result and result.culprit is None
    # Folding a batch normalization into a convolution rounds differently.
    assert 0 < result.errors["probabilities"] < 1e-4
    strict = yoke.verify(DIGITS, SAMPLES, tolerance=0)
    assert not strict
    assert strict.culprit.node in {node.name for node in onnx.load(DIGITS).graph.node}
    with pytest.raises(yoke.ConfigError, match="tolerance"):
        yoke.verify(DIGITS, SAMPLES, tolerance=float("nan"))


def test_logs_go_to_logging(caplog):
    with caplog.at_level(logging.DEBUG, "yoke"):
        yoke.Session(identity(), devices=[{"name": "absent", "optional": True}, "cpu"])
    assert any(name == "yoke" and "absent" in text for name, _, text in caplog.record_tuples)


def test_the_version_is_the_projects():
    assert re.search(rf"VERSION {yoke.__version__}\b", (ROOT / "CMakeLists.txt").read_text())


def test_import_is_light():
    result = python("import sys, yoke; print({'numpy', 'logging'} & sys.modules.keys())")
    assert result.stdout == "set()\n"


def test_the_interpreter_may_exit_during_a_run():
    result = python(f"""
import threading, numpy, yoke
session = yoke.Session({str(DIGITS)!r})
started = threading.Event()
def serve():
    while True:
        session.run(None, {{"image": numpy.zeros((1, 1, 8, 8), "f")}})
        started.set()
threading.Thread(target=serve, daemon=True).start()
started.wait()
""")
    assert (result.returncode, result.stderr) == (0, "")

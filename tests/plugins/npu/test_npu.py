"""The NPU plugin on Qualcomm's emulator: what it takes, what it computes, and what it keeps."""

import csv
import json
import logging
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile

import numpy as np
import onnx
import pytest
import yoke
from npu_cases import (
    BUILD,
    CASES,
    ROOT,
    QuantizedNet,
    devices_of,
    last_step,
    needs_emulator,
    picture,
    reason_for,
    steps_apart,
)

from nets import Net, assert_same, reference
from test_quantized_forms import dynamic_layer, nbits

DIGITS = ROOT / "examples/digits"

pytestmark = needs_emulator


def on_npu(model, vendors=None, **options):
    return yoke.Session(
        model, devices=[{"name": "npu", "options": vendors or {}}, "cpu"], **options
    )


def worst_steps(session, net, y):
    (given,), (expected,) = session.run(None, net.feeds), reference(net.bytes(y), net.feeds)
    return steps_apart(given, expected, net.step(y)).max()


@pytest.mark.parametrize("name", CASES)
def test_a_unit_of_8_bits(name):
    op, build = CASES[name]
    net = QuantizedNet()
    y = build(net)
    session = on_npu(net.bytes(y))
    assert devices_of(session, op) == {"npu"}
    assert worst_steps(session, net, y) <= 3


@pytest.mark.parametrize("codes", [np.int8, np.uint16])
@pytest.mark.parametrize("name", ["conv_per_channel", "max_pool", "square"])
def test_other_codes(name, codes):
    op, build = CASES[name]
    net = QuantizedNet(codes)
    y = build(net)
    session = on_npu(net.bytes(y))
    assert devices_of(session, op) == {"npu"}
    assert worst_steps(session, net, y) <= 1


def narrower(net):
    return net.quantized(net.conv(picture(net), 4, 8, 3, 3), codes=np.uint16)


def softmax_with_a_zero_point(net):
    return net.quantized(net.Softmax(net.data(2, 8)), (0.03, np.uint8(120)))


def concat_of_a_view(net):
    wider = net.quantized(net.input(3 * net.random(1, 9, 2, 2)))
    return net.unit("Concat", net.move("Reshape", net.data(1, 9, 4), [1, 9, 2, 2]), wider, axis=2)


def clip_that_matters(net):
    return net.quantized(net.Relu(net.conv(picture(net), 4, 8, 3, 3)), (0.1, np.uint8(100)))


@pytest.mark.parametrize(
    ("op", "build", "reason"),
    [
        ("Erf", lambda n: n.unit("Erf", picture(n)), "`Erf` are not supported"),
        (
            "MaxPool",
            lambda n: n.move("MaxPool", picture(n), kernel_shape=[2, 2], dilations=[2, 2]),
            "only supports dilations 1",
        ),
        ("Conv", lambda n: n.conv(picture(n), 4, 8, 3, 3), "its result is not quantized"),
        ("Conv", clip_that_matters, "its result is not quantized"),
        ("Add", lambda n: n.unit("Add", picture(n), 0.5), "an input is not quantized"),
        ("Conv", narrower, "changes a 16-bit encoding"),
        ("Concat", concat_of_a_view, "right after a reshape"),
        ("Clip", lambda n: n.unit("Clip", picture(n), -50.0, 50.0), "saturation of its input"),
        ("Softmax", softmax_with_a_zero_point, "it compiles, but in a trial run"),
        (
            "Add",
            lambda n: n.Add(n.input(np.int64([2**40])), [1]),
            "neither constants nor quantized",
        ),
        (
            "Add",
            lambda n: n.Add(n.input(np.uint8([200])), np.uint8([99])),
            "only floats and quantized",
        ),
        ("Neg", lambda n: n.Neg(n.input(np.float64([1]))), "no float64"),
        ("Neg", lambda n: n.Neg(n.input(n.random(0, 3))), "a tensor is empty"),
    ],
)
def test_a_refusal_says_why_and_the_cpu_steps_in(op, build, reason):
    net = QuantizedNet()
    model = net.bytes(build(net))
    session = on_npu(model)
    assert devices_of(session, op) == {"cpu"}
    assert reason in reason_for(session, op)
    assert_same(session.run(None, net.feeds), reference(model, net.feeds), tolerance=1e-3)


@pytest.mark.parametrize(
    ("precision", "device"), [("exact", "cpu"), ("bf16", "cpu"), ("fp16", "npu"), ("half", "npu")]
)
def test_float32_runs_only_where_float16_is_allowed(precision, device):
    net = Net()
    model = net.bytes(net.Relu(net.Conv(net.input(net.random(1, 3, 8, 8)), net.random(4, 3, 3, 3))))
    session = on_npu(model, precision=precision)
    assert devices_of(session, "Conv") == {device}
    if device == "cpu":
        assert "float16, which needs precision: fp16" in reason_for(session, "Conv")
    else:
        assert_same(session.run(None, net.feeds), reference(model, net.feeds), tolerance=2e-3)
        assert session.explain()["nodes"][0]["computes_in"] == "float16"


def test_an_exact_node_stays_off_the_npu():
    net = Net()
    model = net.bytes(net.Relu(net.Conv(net.input(net.random(1, 3, 8, 8)), net.random(4, 3, 3, 3))))
    session = on_npu(model, precision="fp16", exact="op:Conv")
    assert [devices_of(session, op) for op in ("Conv", "Relu")] == [{"cpu"}, {"npu"}]


def test_a_model_in_float16_needs_no_option():
    net = Net()
    x, w = (net.random(*shape).astype(np.float16) for shape in [(1, 3, 8, 8), (4, 3, 3, 3)])
    model = net.bytes(net.Relu(net.Conv(net.input(x), w)))
    session = on_npu(model)
    assert devices_of(session, "Conv") == {"npu"}
    assert_same(session.run(None, net.feeds), reference(model, net.feeds), tolerance=2e-3)


def test_a_qlinear_operator_is_a_unit():
    net = Net()
    x, w = (net.rng.integers(0, 256, shape, np.uint8) for shape in [(1, 8, 6, 6), (4, 8, 3, 3)])
    zero, bias = np.uint8(128), np.int32([0, 500, -900, 3000])
    model = net.bytes(net.QLinearConv(net.input(x), 0.01, zero, w, 0.01, zero, 0.1, zero, bias))
    session = on_npu(model)
    (told,) = session.explain()["nodes"]
    assert (told["device"], told["computes_in"]) == ("npu", "uint8")
    (given,), (expected,) = session.run(None, net.feeds), reference(model, net.feeds)
    assert steps_apart(given.astype(int), expected, 1).max() <= 1


def test_a_linear_layer_that_transposes_its_weights():
    net = QuantizedNet()
    weights = net.DequantizeLinear(net.rng.integers(-99, 99, (6, 8), np.int8), 0.01, np.int8(0))
    y = net.unit("MatMul", net.data(2, 3, 8), net.Transpose(weights))
    session = on_npu(net.bytes(y))
    assert devices_of(session, "MatMul") == {"npu"}
    assert worst_steps(session, net, y) <= 3


def test_dynamic_and_packed_layers_run_beside_it():
    net = Net()
    outputs = dynamic_layer(net)[0], nbits(net, 4, False, 64)[0]
    model = net.bytes(*outputs)
    for precision, tolerance in ("exact", 1e-4), ("fp16", 1e-2):
        session = on_npu(model, precision=precision, shapes={"x0": [2, 6, 6, 6]})
        assert_same(session.run(None, net.feeds), reference(model, net.feeds), tolerance)


def test_integer_sums_never_go_through_float16():
    net = Net()
    x, w = (net.rng.integers(200, 256, shape, np.uint8) for shape in [(1, 8, 6, 6), (4, 8, 3, 3)])
    zero = np.uint8(0)
    model = net.bytes(
        net.QLinearConv(net.input(x), 0.01, zero, net.input(w), 0.01, zero, 2.0, zero)
    )
    (given,) = on_npu(model, precision="fp16").run(None, net.feeds)
    assert steps_apart(given.astype(int), reference(model, net.feeds)[0], 1).max() <= 1


def test_a_refused_unit_between_two_others_cuts_none():
    net = QuantizedNet()
    x = net.quantized(net.conv(picture(net), 8, 8, 3, 3, pads=[1] * 4))
    y = net.unit("Add", x, net.unit("Erf", x))
    session = on_npu(net.bytes(y))
    assert [devices_of(session, op) for op in ("Conv", "Erf", "Add")] == [{"npu"}, {"cpu"}, {"npu"}]
    assert worst_steps(session, net, y) <= 3


def test_a_zero_point_that_is_fed_leaves_the_rest_on_the_npu():
    net = QuantizedNet()
    x = net.move("Reshape", net.data(2, 6), [3, 4])
    model = net.bytes(net.QuantizeLinear(x, 0.25, net.input(np.uint8(100))))
    session = on_npu(model)
    assert devices_of(session, "Reshape") == {"npu"}
    assert_same(session.run(None, net.feeds), reference(model, net.feeds))


def flattening_net():
    """Its batch is a symbol, and so is a part of the Reshape's shape."""
    net = QuantizedNet()
    x = net.quantized(net.conv(net.data(4, 8, 6, 6, dims=["batch", 8, 6, 6]), 4, 8, 3, 3))
    y = net.move("Reshape", x, net.Concat(net.Shape(x, end=1), [-1], axis=0))
    return net, y


def test_each_of_the_shapes_is_a_gear():
    net, y = flattening_net()
    whole = net.feeds["x0"]
    session = on_npu(net.bytes(y), shapes={"x0": [[1, 8, 6, 6], [4, 8, 6, 6]]})
    for batch, device in (4, "npu"), (1, "npu"), (3, "cpu"):
        net.feeds["x0"] = whole[:batch]
        assert worst_steps(session, net, y) <= 1
        assert devices_of(session, "Conv") == devices_of(session, "Reshape") == {device}


def test_threads_may_run_and_compile_at_once():
    net, y = flattening_net()
    model, shapes = net.bytes(y), {"x0": [4, 8, 6, 6]}
    shared = on_npu(model, shapes=shapes)
    feeds = [{"x0": net.random(4, 8, 6, 6)} for _ in range(12)]
    expected = [shared.run(None, feed)[0] for feed in feeds]

    def run(i):
        session = shared if i % 4 else on_npu(model, shapes=shapes, cache=False)
        return session.run(None, feeds[i])[0]

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(run, range(12))), expected)


def test_verdicts_and_contexts_are_cached_by_content(tmp_path, caplog):
    def open_and_run(seed):
        net = QuantizedNet(seed=seed)
        y = net.quantized(net.conv(picture(net), 4, 8, 3, 3))
        caplog.clear()
        with caplog.at_level(logging.INFO, "yoke"):
            session = on_npu(net.bytes(y), cache=tmp_path)
        assert worst_steps(session, net, y) <= 1
        assert devices_of(session, "Conv") == {"npu"}
        return "asking the vendor's compiler" in caplog.text, "compiling a context" in caplog.text

    assert [open_and_run(seed) for seed in (1, 1, 2)] == [
        (True, True),
        (False, False),
        (True, True),
    ]


def test_one_file_splits_a_model_over_three_devices():
    session = yoke.Session(config=ROOT / "configs/three-devices.yaml")
    samples = dict(np.load(DIGITS / "samples.npz"))
    (given,) = session.run(None, samples)
    homes = [devices_of(session, op) for op in ("Conv", "Add", "Gemm", "Softmax")]
    assert homes == [{"npu"}, {"npu"}, {"opencl"}, {"cpu"}]
    np.testing.assert_array_equal(given.argmax(axis=1), np.load(DIGITS / "labels.npy"))
    np.testing.assert_allclose(given, reference(DIGITS / "quantized.onnx", samples)[0], atol=0.01)


def test_the_emulator_leaves_a_commands_output_alone():
    command = [BUILD / "bin/yoke", "explain", ROOT / "configs/three-devices.yaml", "--json"]
    partitions = json.loads(subprocess.check_output(command))["partitions"]
    assert {partition["device"] for partition in partitions} == {"npu", "opencl", "cpu"}


class Witness:
    """The vendor's own records: the graphs that it was given, and the cycles of each node run."""

    def __init__(self, folder):
        self.folder = folder
        self.options = {
            "provider.dump_json_qnn_graph": "1",
            "provider.json_qnn_graph_dir": str(folder),
            "provider.profiling_level": "detailed",
            "provider.profiling_file_path": str(folder / "profile.csv"),
        }

    def executed_convolutions(self):
        """In the latest run, since the trials of single units come before it."""
        with open(self.folder / "profile.csv") as profile:
            rows = [row for row in csv.DictReader(profile) if row["Message"] in ("NODE", "EXECUTE")]
        rows = takewhile(lambda row: row["Message"] == "NODE", reversed(rows[:-1]))
        executed = {row["Event Identifier"].split(":")[0] for row in rows if int(row["Time"]) > 0}
        dumps = [json.loads(path.read_text()) for path in self.folder.glob("*.json")]
        nodes = max((dump["graph"]["nodes"] for dump in dumps if "graph" in dump), key=len)
        return sum(
            node["type"].endswith("Conv2d") and name in executed for name, node in nodes.items()
        )


def test_the_vendors_profile_shows_each_convolution(tmp_path):
    witness = Witness(tmp_path)
    shapes = {"image": [10, 1, 8, 8]}
    session = on_npu(DIGITS / "quantized.onnx", witness.options, shapes=shapes, cache=False)
    session.run(None, dict(np.load(DIGITS / "samples.npz")))
    assert witness.executed_convolutions() == 3


@pytest.mark.full
@pytest.mark.parametrize(("name", "steps"), [("resnet18", 8), ("mobilenet_v2", 8)])
def test_a_pretrained_classifier(name, steps, tmp_path):
    from npu_models import PHOTOGRAPHS, photograph, quantized

    path = quantized(name)
    model = onnx.load(path)
    witness = Witness(tmp_path)
    session, cpu = on_npu(path, witness.options, cache=False), yoke.Session(path, devices="cpu")
    assert [part["device"] for part in session.explain()["partitions"]] == ["cpu", "npu", "cpu"]
    for file, classes in PHOTOGRAPHS.items():
        (given,), (expected,) = session.run(None, photograph(file)), cpu.run(None, photograph(file))
        apart = steps_apart(given, expected, last_step(model))
        print(f"{name} {file}: at most {apart.max():.0f} steps, {apart.mean():.2f} on average")
        assert apart.max() <= steps
        assert given.argmax() == expected.argmax()
        assert given.argmax() in classes
    assert witness.executed_convolutions() == sum(n.op_type == "Conv" for n in model.graph.node)

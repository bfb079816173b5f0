"""Models in float16 and bfloat16 run as float32 graphs, and keep the roundings that matter."""

from functools import partial

import ml_dtypes
import numpy as np
import pytest
import yoke
from onnx import TensorProto, helper

from bench.scheduler.simulated import Simulated
from nets import BOOL, INT64, MICROSOFT, Net, assert_same, body, reference
from quantized_nets import codes, layers, ops
from test_rewrites import attention, gelu, layer_norm, rms_norm, softmax

FLOAT, FLOAT16 = TensorProto.FLOAT, TensorProto.FLOAT16
TOLERANCES = {np.float16: 2e-3, ml_dtypes.bfloat16: 2e-2}


class NarrowNet(Net):
    """Its floats are rounded to `dtype`, and stored in `stored`, which is the same by default."""

    def __init__(self, dtype=np.float16, stored=None):
        super().__init__()
        self.types = dtype, stored or dtype

    def narrowed(self, value):
        array = np.asarray(value)
        is_real = array.dtype.kind == "f"
        return array.astype(self.types[0]).astype(self.types[1]) if is_real else value

    def input(self, array, dims=None, name=None):
        return super().input(self.narrowed(array), dims, name)

    def constant(self, value, name=None):
        return super().constant(self.narrowed(value), name)


def run(net, *outputs, **options):
    return yoke.Session(net.bytes(*outputs), **{"devices": "cpu", **options}).run(None, net.feeds)


def compare(build, dtype=np.float16, device="cpu"):
    """With ONNX Runtime on the same numbers in float32. Gives the plan's nodes."""
    net, wide = NarrowNet(dtype), NarrowNet(dtype, np.float32)
    session = yoke.Session(net.bytes(build(net)), devices=device)
    (given,) = session.run(None, net.feeds)
    assert given.dtype == dtype
    expected = reference(wide.bytes(build(wide)), wide.feeds)
    assert_same([given.astype(np.float32)], expected, TOLERANCES[dtype])
    return session.explain()["nodes"]


def masked_attention(net, hidden=-65504.0):
    return attention(net, np.where(np.arange(7) < 5, 0, hidden))[0]


def normalised_convolution(net):
    y = net.Conv(net.input(net.random(1, 4, 6, 6)), net.random(8, 4, 3, 3))
    return net.Relu(net.BatchNormalization(y, *(1 + np.abs(net.random(8)) for _ in range(4))))


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    ("build", "fused"),
    [
        (gelu, "Gelu"),
        (lambda net: layer_norm(net)[0], "LayerNormalization"),
        (rms_norm, "RMSNormalization"),
        (softmax, "Softmax"),
        (masked_attention, "yoke.Attention"),
        (partial(masked_attention, hidden=-np.inf), "yoke.Attention"),
        (normalised_convolution, "Conv"),
    ],
)
def test_rewrites_fire(build, fused, dtype):
    assert any(f"fused into {fused}" in node["reason"] for node in compare(build, dtype))


@pytest.mark.parametrize("build", [masked_attention, normalised_convolution])
def test_on_opencl(build):
    compare(build, device="opencl")


def test_a_rounded_constant_is_no_match_in_an_exact_float32_graph():
    net = NarrowNet(stored=np.float32)
    nodes = yoke.Session(net.bytes(gelu(net)), devices="cpu").explain()["nodes"]
    assert not any("fused" in node["reason"] for node in nodes)


def test_only_the_edges_have_casts(as_onnx):
    net = NarrowNet()
    y = net.Relu(net.MatMul(net.input(net.random(3, 200)), net.Transpose(net.random(100, 200))))
    graph = as_onnx(net.bytes(net.Reshape(net.Cast(y, to=FLOAT16), [300]))).graph
    assert ops(graph) == ["Cast", "Gemm", "Relu", "Reshape", "Cast"]
    assert graph.initializer[0].data_type == FLOAT


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_every_weight_is_widened_exactly(dtype):
    net = Net()
    weights = np.resize(np.arange(2**16, dtype=np.uint16), 100_003).view(dtype)
    y = net.Concat(net.Cast(weights, to=FLOAT), net.input(np.float32([1])), axis=0)
    np.testing.assert_array_equal(run(net, y)[0][:-1], weights.astype(np.float32))


@pytest.mark.parametrize("cast_first", [False, True])
def test_a_table_stays_narrow(cast_first, as_onnx):
    net = Net()
    table, ids = net.random(300, 100).astype(np.float16), net.input([[5, -1]])
    y = net.Exp(net.Gather(net.Cast(table, to=FLOAT) if cast_first else table, ids))
    graph = as_onnx(net.bytes(y)).graph
    assert ops(graph)[:3] == ["Gather", "Cast", "Exp"]
    assert [tensor.data_type for tensor in graph.initializer] == [FLOAT16]
    assert_same(run(net, y), reference(net.bytes(y), net.feeds), 2e-3)


def test_a_cache_stays_narrow(as_onnx):
    net = NarrowNet()
    past, x = net.input(net.random(2, 8), ["past", 8]), net.input(net.random(1, 8))
    present = net.Concat(past, net.MatMul(x, net.random(8, 8)), axis=0)
    model = net.bytes(present, net.MatMul(x, net.Transpose(present)))
    graph = as_onnx(model).graph
    (concat,) = (node for node in graph.node if node.op_type == "Concat")
    assert concat.input[0] in [port.name for port in graph.input]
    assert concat.output[0] in [port.name for port in graph.output]

    session = yoke.Session(model, devices="cpu")
    kept = session.to_device(net.feeds[past], "cpu")
    for _ in range(5):
        feeds = {**net.feeds, past: kept}
        kept, scores = session.run(None, feeds, keep=[present], give_up=[past])
        expected = reference(model, net.feeds)
        assert_same([kept.numpy(), scores], expected, 2e-3)
        net.feeds[past] = expected[0]


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_the_models_own_cast_rounds(dtype, device):
    net = Net()
    x = np.float32([1 + 2**-12, 1e5, 3e-8, -7.123])
    narrow = net.Cast(net.Neg(net.input(x)), to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    (y,) = run(net, net.Neg(net.Cast(narrow, to=FLOAT)), devices=device)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(y, x.astype(dtype).astype(np.float32))


def test_decisions_see_rounded_values():
    net = NarrowNet()
    y = net.Mul(net.input([300.0, 30.0]), net.input([300.0, 0.1]))  # 90000 and 2.9993
    outputs = net.IsInf(y), net.Equal(y, 3.0), net.Floor(y), net.BitCast(y, to=TensorProto.UINT16)
    net.opset = 26
    results = [result.tolist() for result in run(net, *outputs)]
    assert results == [[True, False], [False, True], [np.inf, 3], [0x7C00, 0x4200]]


def test_decisions_see_rounded_values_behind_a_cast_to_float32():
    net = NarrowNet()
    y = net.Mul(net.input([300.0, 30.0]), net.input([300.0, 0.1]))  # 90000 and 2.9993
    size = net.Cast(net.Gather(net.Cast(y, to=FLOAT), [1]), to=INT64)
    outputs = net.IsInf(net.Cast(y, to=FLOAT)), net.Floor(net.Cast(y, to=FLOAT)), size
    results = [result.tolist() for result in run(net, *outputs)]
    assert results == [[True, False], [np.inf, 3], [3]]


def test_results_of_unknown_size_and_bodies():
    def build(net):
        x, weights = net.input(net.random(4, 6)), net.constant(net.random(6, 6) / 2)
        kind = net.inputs[0].type.tensor_type.elem_type

        def step(_, on, y):
            return [on, net.Tanh(net.MatMul(y, weights))]

        y = net.Loop(
            net.input(3), net.input(True), x, body=body(net, step, i=INT64, c=BOOL, y=kind)
        )
        return net.Exp(net.Compress(y, net.input([True, False, True, True]), axis=0))

    compare(build)


def test_packed_weights_with_narrow_scales(as_onnx):
    def build(net):
        operands = net.input(net.random(2, 64)), codes(net, 5, 2, 16), net.random(5, 2)
        return net.MatMulNBits(*operands, K=64, N=5, block_size=32, **MICROSOFT)

    compare(build)
    net = NarrowNet()
    graph = as_onnx(net.bytes(build(net))).graph
    assert len(layers(graph)) == 1
    assert FLOAT16 not in [tensor.data_type for tensor in graph.initializer]


@pytest.mark.parametrize(
    ("dtype", "device", "options", "expected"),
    [
        (np.float16, "fp16", {}, "float16"),
        (np.float16, "bf16", {}, None),
        (np.float16, "bf16", {"precision": "bf16"}, "bfloat16"),
        (np.float16, "fp16", {"precision": "bf16"}, "float16"),
        (np.float16, "bf16", {"precision": "bf16", "exact": "fc"}, None),
        (np.float16, "fp16", {"precision": "bf16", "exact": "fc"}, "float16"),
        (ml_dtypes.bfloat16, "bf16", {}, "bfloat16"),
        (ml_dtypes.bfloat16, "fp16", {}, None),
    ],
)
def test_a_node_may_compute_in_its_own_type_and_the_users(
    dtype, device, options, expected, tmp_path
):
    net = NarrowNet(dtype)
    model = net.bytes(net.MatMul(net.input(net.random(4, 16)), net.random(16, 16), name="fc"))
    plugin = Simulated(tmp_path, "sim", narrow=device).manifest
    (node,) = yoke.Session(model, devices="sim", plugins=plugin, **options).explain()["nodes"]
    assert node["computes_in"] == expected


def test_weights_alone_in_float16_leave_the_work_exact(tmp_path):
    net = Net()
    weights = net.Cast(net.random(200, 100).astype(np.float16), to=FLOAT)
    model = net.bytes(net.MatMul(net.input(net.random(4, 200)), weights))
    plugin = Simulated(tmp_path, "sim", narrow="fp16").manifest
    cast, product = yoke.Session(model, devices="sim", plugins=plugin).explain()["nodes"]
    assert (cast["device"], product["computes_in"]) == (None, None)


def test_the_plan_says_what_the_cpu_cannot_do():
    net = Net()
    x = net.input(net.random(4, 16))
    model = net.bytes(net.MatMul(net.MatMul(x, net.random(16, 16)), net.random(16, 16)))
    cpu = {"name": "cpu", "options": {"isa": "baseline"}}
    plan = yoke.Session(model, devices=[cpu], precision="bf16").explain()
    (note,) = plan["notes"]
    assert note.startswith("cpu: this CPU has no bfloat16")
    for node in plan["nodes"]:
        assert node["reason"].endswith(note.removeprefix("cpu: "))
        assert node["computes_in"] is None


def test_verify_allows_for_the_models_type():
    net = NarrowNet()
    model = net.bytes(layer_norm(net)[0])
    assert yoke.verify(model, net.feeds, devices="cpu")
    assert not yoke.verify(model, net.feeds, devices="cpu", tolerance=1e-4)

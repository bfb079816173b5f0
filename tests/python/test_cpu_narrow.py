"""The CPU's integer, weight-only and bfloat16 products, and what they absorb."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime as ort
import pytest
import yoke
from onnx import helper, numpy_helper

ISAS = ["auto", "avx512", "avx2_vnni", "avx2", "baseline"]


class Net:
    """Builds QDQ graphs. Every scale is a power of two, so float32 computes them exactly."""

    def __init__(self, shape, signed=False, seed=0):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.weights = [], []
        self.type = np.int8 if signed else np.uint8
        self.x = (self.rng.integers(-200, 200, shape) / 32).astype(np.float32)

    def constant(self, value):
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def op(self, op, *inputs, **attributes):
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def parameters(self, scale, zero):
        zero += np.iinfo(self.type).min
        return self.constant(np.float32(scale)), self.constant(self.type(zero))

    def qdq(self, x, scale=1 / 16, zero=121):
        parameters = self.parameters(scale, zero)
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, *parameters), *parameters)

    def codes(self, shape, axis=None, unsigned=False, depth=1):
        size = () if axis is None else shape[axis]
        dtype, middle = (np.uint8, 128) if unsigned else (np.int8, 0)
        codes = (self.rng.integers(-15, 16, shape) + middle).astype(dtype)
        zeros = (self.rng.integers(-3, 4, size) * unsigned + middle).astype(dtype)
        scales = np.float32(2.0 ** -(self.rng.integers(3, 5, size) + int(np.log2(depth) / 2)))
        inputs = map(self.constant, (codes, scales, zeros))
        return self.op("DequantizeLinear", *inputs, axis=axis or 0)

    def bias(self, count):
        codes = self.constant(self.rng.integers(-99, 99, count, np.int32))
        return self.op("DequantizeLinear", codes, self.constant(np.float32(1 / 128)))

    def conv(self, x, channels, features, kernel=(3, 3), group=1, unsigned=False, **attributes):
        shape = (features, channels // group, *kernel)
        weights = self.codes(shape, 0, unsigned, np.prod(shape[1:]))
        attributes.setdefault("pads", [size // 2 for size in kernel] * 2)
        return self.op("Conv", x, weights, self.bias(features), group=group, **attributes)

    def model(self, *outputs):
        given = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", *self.x.shape[1:]])
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "net", [given], results, self.weights)
        opsets = [helper.make_opsetid("", 21)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def open_on(isa, model, **options):
    try:
        return yoke.Session(model, devices=[{"name": "cpu", "options": {"isa": isa}}], **options)
    except yoke.Error as error:
        if "this machine cannot run" not in str(error):
            raise
        pytest.skip(f"no {isa} here")


def plainly(model, x):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model, options).run(None, {"x": x})


def arithmetic(session):
    return {node["name"]: node["computes_in"] for node in session.explain()["nodes"]}


def residual_blocks(net):
    x = net.qdq(net.op("Relu", net.conv(net.qdq("x"), 3, 32, (7, 7), strides=[2, 2])), zero=0)
    x = net.qdq(net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), zero=0)
    y = net.qdq(net.conv(net.qdq(net.conv(x, 32, 20, (1, 1)), zero=0), 20, 70), 1 / 8)
    y = net.qdq(net.op("Relu", net.op("Add", y, net.qdq(net.conv(x, 32, 70, (1, 1))))), zero=9)
    return net.qdq(net.op("Add", y, net.qdq(net.conv(y, 70, 70, unsigned=True))), 1 / 8)


def inverted_block(net):
    x = net.qdq(net.conv(net.qdq("x"), 3, 16))
    bounds = net.constant(np.float32(0.3)), net.constant(np.float32(2.7))
    y = net.qdq(net.op("Clip", net.conv(x, 16, 96, (1, 1)), *bounds))
    y = net.qdq(net.conv(y, 96, 96, group=96), zero=0)
    return net.qdq(net.op("Add", x, net.qdq(net.conv(y, 96, 16, (1, 1)))))


def groups_and_branches(net):
    x = net.qdq(net.conv(net.qdq("x"), 3, 64, dilations=[2, 1]))
    parts = [net.conv(x, 64, 34, group=2, unsigned=True), net.conv(x, 64, 64, group=16)]
    same = net.qdq(net.op("Concat", *map(net.qdq, parts), axis=1))
    other = net.qdq(net.op("Abs", net.conv(same, 98, 5, (1, 1))), 1 / 4)
    return net.qdq(net.op("Concat", same, other, axis=1), 1 / 8)


def pool_on_codes(net):
    parameters = net.parameters(1 / 16, 50)
    codes = net.op("QuantizeLinear", net.conv(net.qdq("x"), 3, 7), *parameters)
    pooled = net.op("MaxPool", codes, kernel_shape=[2, 2])
    return net.conv(net.op("DequantizeLinear", pooled, *parameters), 7, 9, strides=[1, 2])


def dense_layers(net):
    flat = net.qdq(net.op("Reshape", net.qdq("x"), net.constant([-1, 3 * 29 * 4])))
    y = net.qdq(net.op("MatMul", flat, net.codes((348, 132), 1, True, 348)))
    y = net.qdq(net.op("Add", y, net.bias(132)))
    y = net.qdq(net.op("Gemm", y, net.codes((33, 132), 0, depth=132), net.bias(33), transB=1))
    return net.op("MatMul", y, net.codes((33, 5), depth=33))


def signal(net):
    x = net.qdq(net.op("Reshape", "x", net.constant([0, 87, -1])))
    return net.conv(net.qdq(net.conv(x, 87, 24, (5,))), 24, 6, (3,), dilations=[4], strides=[2])


def volume(net):
    x = net.qdq(net.op("Reshape", "x", net.constant([0, 3, 29, 4, 8])))
    return net.conv(net.qdq(net.conv(x, 3, 8, (3, 3, 3))), 8, 5, (3, 1, 1), strides=[2, 1, 1])


NETS = [residual_blocks, inverted_block, groups_and_branches, pool_on_codes]
NETS += [dense_layers, signal, volume]


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("build", NETS)
def test_qdq_graphs_give_the_very_codes_that_they_define(build, signed, isa):
    net = Net((2, 3, 29, 32), signed)
    model = net.model(build(net))
    session = open_on(isa, model)
    for x in (net.x, net.x[:1]):
        (given,), (expected,) = session.run(None, {"x": x}), plainly(model, x)
        assert len(np.unique(expected)) > 20
        # Without integer kernels, Winograd's rounding can tip a tie.
        assert np.mean(given != expected) <= (0.2 if isa == "baseline" else 0)
        assert np.linalg.norm(given - expected) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("build", NETS[:4])
def test_any_value_can_be_an_output_too(build, signed):
    net = Net((1, 3, 13, 14), signed)
    last = build(net)
    for node in net.nodes[1:-1:3]:
        model = net.model(last, node.name)
        for given, expected in zip(
            open_on("auto", model).run(None, {"x": net.x}), plainly(model, net.x), strict=True
        ):
            np.testing.assert_array_equal(given, expected, node.name, strict=True)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("unsigned", [False, True])
def test_dynamic_quantization(unsigned, isa):
    net = Net((3, 8, 9, 20))
    net.nodes.append(helper.make_node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"]))
    x = net.op("DequantizeLinear", "q", "scale", "zero")
    product = net.op("MatMul", x, net.codes((20, 70), 1, unsigned))
    model = net.model(product, net.conv(x, 8, 12, unsigned=unsigned))
    session = open_on(isa, model)
    noise = net.rng.standard_normal(net.x.shape, np.float32)
    for feed in (noise + 1, np.abs(noise), -np.abs(noise), noise * 0, noise[:1]):
        results = zip(session.run(None, {"x": feed}), plainly(model, feed), strict=True)
        for given, expected in results:
            np.testing.assert_allclose(given, expected, rtol=1e-4, atol=1e-4)
    noise[1, 2, 3, 4] = np.nan
    assert np.isnan(session.run(None, {"x": noise})[0]).all()


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8, np.uint8])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("along_depth", "block"), [(True, 32), (True, 12), (False, 16), (False, 0), (True, 0)]
)
def test_weights_alone_are_quantized(dtype, transposed, along_depth, block, isa):
    depth, columns = 328, 150
    net = Net((7, depth))
    limits = ml_dtypes.iinfo(dtype)
    size = depth if along_depth else columns
    grid = [depth, columns] if block else [1, 1]
    grid[not along_depth] = -(-size // (block or 1))
    codes, zeros = (
        net.rng.integers(limits.min, limits.max + 1, shape) for shape in ((depth, columns), grid)
    )
    zeros *= transposed
    scales = net.rng.uniform(0.01, 0.02, grid).astype(np.float32)

    def spread(parameters):
        return np.repeat(parameters, block or 1, int(not along_depth))[:depth, :columns]

    def stored(array, as_type, flat=False):
        array = (array.T if transposed else array).astype(as_type)
        return net.constant(array.ravel() if flat else array)

    inputs = [stored(codes, dtype), stored(scales, np.float32, not block)]
    inputs += [stored(zeros, dtype, not block)] * transposed
    axis = int(along_depth == transposed)
    weights = net.op("DequantizeLinear", *inputs, axis=axis, block_size=block)
    session = open_on(isa, net.model(net.op("Gemm", "x", weights, transB=int(transposed))))
    for x in (net.x, net.x[:1]):
        expected = x @ ((codes - spread(zeros)) * spread(scales))
        (given,) = session.run(None, {"x": x})
        assert np.linalg.norm(given - expected) < 1e-5 * np.linalg.norm(expected)


def float_net():
    net = Net((2, 3, 18, 20))

    def weights(*shape, depth):
        return net.constant(net.rng.standard_normal(shape, np.float32) / np.float32(depth**0.5))

    def conv(x, channels, features, size, **attributes):
        filters = weights(features, channels, size, size, depth=channels * size * size)
        return net.op("Conv", x, filters, pads=[size // 2] * 4, **attributes)

    x = net.op("Relu", conv("x", 3, 33, 3))
    y = net.op("HardSwish", conv(net.op("Relu", conv(x, 33, 48, 1)), 1, 48, 3, group=48))
    y = net.op("Add", x, conv(net.op("Tanh", conv(y, 48, 20, 3)), 20, 33, 1))
    y = net.op("Reshape", conv(y, 33, 8, 1, strides=[2, 2]), net.constant([0, 4, 180]))
    y = net.op("Gelu", net.op("MatMul", y, weights(180, 130, depth=180)))
    return net, net.model(net.op("MatMul", y, weights(130, 70, depth=130)))


def has_bfloat16():
    (cpu,) = (device for device in yoke.devices() if device.name == "cpu")
    return "bf16" in cpu.description


@pytest.mark.skipif(not has_bfloat16(), reason="no bfloat16 instructions")
@pytest.mark.parametrize("precision", ["bf16", "half"])
def test_bfloat16_rounds_the_factors_of_products(precision):
    net, model = float_net()
    session = open_on("auto", model, precision=precision)
    (given,), (expected,) = session.run(None, {"x": net.x}), plainly(model, net.x)
    assert 1e-4 < np.linalg.norm(given - expected) / np.linalg.norm(expected) < 1e-2
    narrow = [name for name, used in arithmetic(session).items() if used == "bfloat16"]
    assert sum(name.startswith(("Conv", "MatMul")) for name in narrow) == 7


@pytest.mark.parametrize(
    ("isa", "options", "remark"),
    [
        ("auto", {}, None),
        ("auto", {"precision": "bf16", "exact": ["op:Conv", "op:MatMul"]}, None),
        ("auto", {"precision": "fp16"}, "no float16 products"),
        ("baseline", {"precision": "bf16"}, "no bfloat16 instructions"),
    ],
)
def test_float32_is_kept_and_the_plan_says_why(isa, options, remark):
    net, model = float_net()
    session = open_on(isa, model, **options)
    (given,), (expected,) = session.run(None, {"x": net.x}), plainly(model, net.x)
    assert np.linalg.norm(given - expected) < 1e-5 * np.linalg.norm(expected)
    assert not any(arithmetic(session).values())
    assert remark is None or remark in " ".join(session.explain()["notes"])


def test_the_plan_names_integer_products():
    net = Net((1, 3, 16, 16))
    used = arithmetic(open_on("avx2", net.model(residual_blocks(net))))
    assert {used[node.name] for node in net.nodes if node.op_type == "Conv"} == {"int8"}

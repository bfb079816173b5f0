"""The CPU's integer, weight-only and bfloat16 products, and what they absorb."""

import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import yoke

from nets import assert_same, reference, relative_error
from quantized_nets import ISAS, QuantizedNet, open_on


def arithmetic(session):
    return {node["name"]: node["computes_in"] for node in session.explain()["nodes"]}


def residual_blocks(net):
    x = net.qdq(net.Relu(net.conv(net.qdq("x"), 3, 32, (7, 7), strides=[2, 2])), zero=0)
    x = net.qdq(net.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), zero=0)
    y = net.qdq(net.conv(net.qdq(net.conv(x, 32, 20, (1, 1)), zero=0), 20, 70), 1 / 8)
    y = net.qdq(net.Relu(net.Add(y, net.qdq(net.conv(x, 32, 70, (1, 1))))), zero=9)
    return net.qdq(net.Add(y, net.qdq(net.conv(y, 70, 70, unsigned=True))), 1 / 8)


def inverted_block(net):
    x = net.qdq(net.conv(net.qdq("x"), 3, 16))
    y = net.qdq(net.Clip(net.conv(x, 16, 96, (1, 1)), 0.3, 2.7))
    y = net.qdq(net.conv(y, 96, 96, group=96), zero=0)
    return net.qdq(net.Add(x, net.qdq(net.conv(y, 96, 16, (1, 1)))))


def groups_and_branches(net):
    x = net.qdq(net.conv(net.qdq("x"), 3, 64, dilations=[2, 1]))
    parts = [net.conv(x, 64, 34, group=2, unsigned=True), net.conv(x, 64, 64, group=16)]
    same = net.qdq(net.Concat(*map(net.qdq, parts), axis=1))
    other = net.qdq(net.Abs(net.conv(same, 98, 5, (1, 1))), 1 / 4)
    return net.qdq(net.Concat(same, other, axis=1), 1 / 8)


def pool_on_codes(net):
    parameters = net.parameters(1 / 16, 50)
    codes = net.QuantizeLinear(net.conv(net.qdq("x"), 3, 7), *parameters)
    pooled = net.MaxPool(codes, kernel_shape=[2, 2])
    return net.conv(net.DequantizeLinear(pooled, *parameters), 7, 9, strides=[1, 2])


def dense_layers(net):
    flat = net.qdq(net.Reshape(net.qdq("x"), [-1, 3 * 29 * 4]))
    y = net.qdq(net.MatMul(flat, net.codes((348, 132), 1, True, 348)))
    y = net.qdq(net.Add(y, net.bias(132)))
    y = net.qdq(net.Gemm(y, net.codes((33, 132), 0, depth=132), net.bias(33), transB=1))
    return net.MatMul(y, net.codes((33, 5), depth=33))


def signal(net):
    x = net.qdq(net.Reshape("x", [0, 87, -1]))
    return net.conv(net.qdq(net.conv(x, 87, 24, (5,))), 24, 6, (3,), dilations=[4], strides=[2])


def volume(net):
    x = net.qdq(net.Reshape("x", [0, 3, 29, 4, 8]))
    return net.conv(net.qdq(net.conv(x, 3, 8, (3, 3, 3))), 8, 5, (3, 1, 1), strides=[2, 1, 1])


NETS = [residual_blocks, inverted_block, groups_and_branches, pool_on_codes]
NETS += [dense_layers, signal, volume]


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("build", NETS)
def test_qdq_graphs_give_the_very_codes_that_they_define(build, signed, isa):
    net = QuantizedNet((2, 3, 29, 32), signed)
    model = net.bytes(build(net))
    session = open_on(isa, model)
    for x in (net.x, net.x[:1]):
        (given,), (expected,) = session.run(None, {"x": x}), reference(model, {"x": x})
        assert len(np.unique(expected)) > 20
        np.testing.assert_array_equal(given, expected)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("build", NETS[:4])
def test_any_value_can_be_an_output_too(build, signed):
    net = QuantizedNet((1, 3, 13, 14), signed)
    last = build(net)
    for node in net.nodes[1:-1:3]:
        model = net.bytes(last, *node.output)
        for given, expected in zip(
            open_on("auto", model).run(None, net.feeds), reference(model, net.feeds), strict=True
        ):
            np.testing.assert_array_equal(given, expected, node.name, strict=True)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("unsigned", [False, True])
def test_dynamic_quantization(unsigned, isa):
    net = QuantizedNet((3, 8, 9, 20))
    x = net.DequantizeLinear(*net.DynamicQuantizeLinear("x", outputs=3))
    product = net.MatMul(x, net.codes((20, 70), 1, unsigned))
    model = net.bytes(product, net.conv(x, 8, 12, unsigned=unsigned))
    session = open_on(isa, model)
    noise = net.random(*net.x.shape)
    for feed in (noise + 1, np.abs(noise), -np.abs(noise), noise * 0, noise[:1]):
        results = zip(session.run(None, {"x": feed}), reference(model, {"x": feed}), strict=True)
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
    depth, columns = 1096, 150  # in several slices
    net = QuantizedNet((7, depth))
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
        return array.ravel() if flat else array

    inputs = [stored(codes, dtype), stored(scales, np.float32, not block)]
    inputs += [stored(zeros, dtype, not block)] * transposed
    axis = int(along_depth == transposed)
    weights = net.DequantizeLinear(*inputs, axis=axis, block_size=block)
    session = open_on(isa, net.bytes(net.Gemm("x", weights, transB=int(transposed))))
    for x in (net.x, net.x[:1]):
        expected = x @ ((codes - spread(zeros)) * spread(scales))
        (given,) = session.run(None, {"x": x})
        assert relative_error(given, expected) < 1e-5


def float_net():
    net = QuantizedNet((2, 3, 18, 20))

    def weights(*shape, depth):
        return net.random(*shape) / np.float32(depth**0.5)

    def conv(x, channels, features, size, **attributes):
        filters = weights(features, channels, size, size, depth=channels * size * size)
        return net.Conv(x, filters, pads=[size // 2] * 4, **attributes)

    x = net.Relu(conv("x", 3, 33, 3))
    y = net.HardSwish(conv(net.Relu(conv(x, 33, 48, 1)), 1, 48, 3, group=48))
    y = net.Add(x, conv(net.Tanh(conv(y, 48, 20, 3)), 20, 33, 1))
    y = net.Reshape(conv(y, 33, 8, 1, strides=[2, 2]), [0, 4, 180])
    y = net.Gelu(net.MatMul(y, weights(180, 130, depth=180)))
    return net, net.bytes(net.MatMul(y, weights(130, 70, depth=130)))


def has_bfloat16():
    (cpu,) = (device for device in yoke.devices() if device.name == "cpu")
    return "bf16" in cpu.description


@pytest.mark.skipif(not has_bfloat16(), reason="no bfloat16 instructions")
@pytest.mark.parametrize("precision", ["bf16", "half"])
def test_bfloat16_rounds_the_factors_of_products(precision):
    net, model = float_net()
    session = open_on("auto", model, precision=precision)
    (given,), (expected,) = session.run(None, net.feeds), reference(model, net.feeds)
    assert 1e-4 < relative_error(given, expected) < 1e-2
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
    (given,), (expected,) = session.run(None, net.feeds), reference(model, net.feeds)
    assert relative_error(given, expected) < 1e-5
    assert not any(arithmetic(session).values())
    assert remark is None or remark in " ".join(session.explain()["notes"])


def test_the_plan_names_integer_products():
    net = QuantizedNet((1, 3, 16, 16))
    used = arithmetic(open_on("avx2", net.bytes(residual_blocks(net))))
    assert {used[node.name] for node in net.nodes if node.op_type == "Conv"} == {"int8"}


@pytest.mark.parametrize("isa", ISAS)
def test_conv_integer_is_exact_where_winograd_would_pay(isa):
    net = QuantizedNet((1, 24, 28, 28))
    codes = net.QuantizeLinear("x", *net.parameters(1 / 16, 121))
    weights = net.rng.integers(0, 256, (32, 24, 3, 3), np.uint8)
    model = net.bytes(net.ConvInteger(codes, weights, np.uint8(3), np.uint8(100), pads=[1] * 4))
    assert_same(open_on(isa, model).run(None, net.feeds), reference(model, net.feeds))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("groups", [1, 3])
def test_winograd_adds_and_writes_codes(groups, isa):
    net = QuantizedNet((2, 33 * groups, 27, 29))
    x = net.qdq("x")
    y = net.Conv(x, net.random(33 * groups, 33, 3, 3) / 32, pads=[1] * 4, group=groups)
    model = net.bytes(net.QuantizeLinear(net.Add(x, y), *net.parameters(1 / 16, 99)))
    (given,), (expected,) = open_on(isa, model).run(None, net.feeds), reference(model, net.feeds)
    assert np.abs(np.int32(given) - expected).max() <= 1
    assert np.mean(given != expected) < 1e-3


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("depth", [33024, 33028])
def test_the_largest_sums_do_not_overflow(depth, isa):
    net = QuantizedNet((7, depth))
    weights = net.DequantizeLinear(np.full((depth, 3), -128, np.int8), 1.0, np.int8(127))
    session = open_on(isa, net.bytes(net.MatMul(net.qdq("x", 1, 0), weights)))
    (given,) = session.run(None, {"x": np.full_like(net.x, 255)})
    np.testing.assert_allclose(given, -255 * 255 * depth, rtol=1e-3)


@pytest.mark.parametrize("scale", [-1 / 16, 2.0**-130, 2.0**120, 0, np.nan])
@pytest.mark.parametrize("signed", [False, True])
def test_odd_scales_of_activations(scale, signed):
    net = QuantizedNet((2, 8, 5, 6), signed)
    codes = net.QuantizeLinear("x", *net.parameters(1 / 16, 121))
    x = net.DequantizeLinear(codes, *net.parameters(scale, 121))
    filters = net.DequantizeLinear(net.rng.integers(-9, 9, (5, 8, 1, 1), np.int8), 1 / 64)
    model = net.bytes(net.Conv(x, filters), net.MaxPool(x, kernel_shape=[1, 1]))
    results = open_on("auto", model).run(None, net.feeds)
    np.testing.assert_array_equal(results[0], reference(model, net.feeds)[0])
    assert np.isnan(results[1]).all() == np.isnan(scale)


@pytest.mark.parametrize("build", NETS[:4])
def test_an_empty_batch(build):
    net = QuantizedNet((1, 3, 13, 14))
    session = open_on("auto", net.bytes(build(net)))
    (full,), (empty,) = (session.run(None, {"x": x}) for x in (net.x, net.x[:0]))
    assert empty.shape == (0, *full.shape[1:])


def test_the_same_codes_with_other_parameters_are_other_weights(tmp_path):
    """They are large enough to be cached, and to be lent by a session that is still open."""
    size, sessions = 1024, []
    codes = np.random.default_rng(0).integers(-15, 16, (size, size), np.int8)
    ramp = np.float32(2.0 ** -(np.arange(size) % 4))
    for scales, zero, axis in [(ramp, 0, 1), (ramp, 0, 0), (ramp, 3, 1), (ramp / 2, 3, 1)] * 2:
        net = QuantizedNet((2, size))
        weights = net.DequantizeLinear(codes, scales, np.full(size, zero, np.int8), axis=axis)
        model = net.bytes(net.MatMul("x", weights), net.MatMul(net.qdq("x"), weights))
        sessions = [*sessions[-2:], open_on("auto", model, cache=tmp_path)]
        assert_same(sessions[-1].run(None, net.feeds), reference(model, net.feeds))


def test_bfloat16_keeps_infinities_and_nans_in_their_windows():
    net = QuantizedNet((1, 3, 9, 10))
    net.x[0, 2, 1, 1], net.x[0, 0, 7, 7], net.x[0, 1, 1, 8] = np.inf, np.nan, -np.inf
    y = net.Conv("x", np.abs(net.random(9, 3, 3, 3)), pads=[1] * 4)
    model = net.bytes(net.Conv(y, np.abs(net.random(5, 9, 1, 1))))
    given = open_on("auto", model, precision="bf16").run(None, net.feeds)
    assert_same(given, reference(model, net.feeds), 1e-2)


def test_a_run_fits_the_documented_stack():
    net = QuantizedNet((7, 512))
    model = net.bytes(net.MatMul("x", net.codes((512, 70), 1)))
    session = open_on("auto", model)
    usual = threading.stack_size(256 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            given = pool.submit(session.run, None, net.feeds).result()
    finally:
        threading.stack_size(usual)
    assert_same(given, reference(model, net.feeds))

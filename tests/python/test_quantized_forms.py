"""Every quantized form reaches devices as float operators that read DequantizeLinear results."""

import ml_dtypes
import numpy as np
import pytest
import yoke

from nets import FLOAT, MICROSOFT, Net, assert_same, on_cpu, reference
from quantized_nets import codes, layers, ops, scales


def axes(graph):
    return [(op, axis) for op, _, axis in layers(graph)]


@pytest.fixture
def shown(as_onnx):
    """Compares a model with ONNX Runtime, and gives the graph that devices are asked about."""

    def check(net, *outputs, device="cpu"):
        model = net.bytes(*outputs)
        given = yoke.Session(model, devices=[device]).run(None, net.feeds)
        assert_same(given, reference(model, net.feeds))
        return as_onnx(model).graph

    return check


def small(net, *shape, dtype=np.int8):
    """Seven bits, since ONNX Runtime's sums may saturate."""
    return codes(net, *shape, dtype=dtype) // 2


def dynamic_layer(net, op="MatMul", dtype=np.int8, scale=None, swap=False, bias=False, fed=False):
    """Gives the result and the integer sums."""
    is_conv = op == "Conv"
    x = net.input(net.random(2, 6, 6, 6), ["batch", 6, 6, 6])
    x, x_scale, x_zero = net.DynamicQuantizeLinear(x, outputs=3)
    w = small(net, *((6, 6, 1, 1) if is_conv else (6, 6)), dtype=dtype)
    w_zero = small(net, *(scale if scale == (6,) and not is_conv else ()), dtype=dtype)
    total = sums = getattr(net, f"{op}Integer")(x, net.input(w) if fed else w, x_zero, w_zero)
    order = slice(None, None, -1 if swap else 1)
    if bias:
        total = net.Add(*[sums, 999 * np.arange(6, dtype=np.int32)][order])
    factor = net.Mul(*[x_scale, scales(net, *(scale or ()))][order])
    return net.Mul(*[net.Cast(total, to=FLOAT), factor][order]), sums


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(
    ("op", "form", "axis"),
    [
        ("MatMul", {}, None),
        ("MatMul", {"scale": (6,)}, 1),
        ("MatMul", {"scale": (1, 1, 6), "swap": True}, 1),
        ("MatMul", {"bias": True}, None),
        ("Conv", {"bias": True, "swap": True}, None),
        ("Conv", {"scale": (1, 6, 1, 1)}, 0),
    ],
)
def test_dynamic_quantization(op, form, axis, dtype, shown):
    net = Net(11 if axis is None else 21)
    graph = shown(net, dynamic_layer(net, op, dtype, **form)[0])
    assert axes(graph) == [(op, axis)]
    assert ops(graph).count("DynamicQuantizeLinear") == 1


@pytest.mark.parametrize(
    ("op", "scale"),
    [("MatMul", (6, 1)), ("MatMul", (6, 6)), ("MatMul", (1, 1, 1, 1, 6)), ("Conv", (6,))],
)
def test_a_scale_that_is_not_the_channels_stays_apart(op, scale, shown):
    net = Net()
    assert f"{op}Integer" in ops(shown(net, dynamic_layer(net, op, scale=scale)[0]))


def test_integer_sums_with_another_reader_stay(shown):
    net = Net()
    assert "MatMulInteger" in ops(shown(net, *dynamic_layer(net)))


def test_devices_get_only_the_parts_of_an_integer_product_of_two_inputs(shown):
    net = Net()
    assert "MatMulInteger" not in ops(shown(net, dynamic_layer(net, fed=True)[0]))


@pytest.mark.parametrize("precision", ["exact", "half"])
def test_integer_sums_are_exact_at_any_precision(precision, device):
    net = Net()
    x, w = codes(net, 40, 600) | 0xC0, codes(net, 600, 48) | 0xC0
    model = net.bytes(net.MatMulInteger(net.input(x), w))
    (y,) = yoke.Session(model, devices=[device], precision=precision).run(None, net.feeds)
    np.testing.assert_array_equal(y, x.astype(int) @ w)


def test_onnx_runtimes_fused_layers_share_their_quantization(shown, device):
    net = Net()
    x = net.input(net.random(3, 20))
    first = small(net, 20, 5), scales(net, 5), np.int8(3), net.random(5)
    second = small(net, 20, 4), 0.01
    outputs = [net.DynamicQuantizeMatMul(x, *layer, **MICROSOFT) for layer in (first, second)]
    graph = shown(net, *outputs, device=device)
    assert axes(graph) == [("MatMul", 1), ("MatMul", None)]
    assert ops(graph).count("DynamicQuantizeLinear") == 1


def nbits(net, bits, has_zeros, depth, columns=5, fed=False):
    """Gives the result, and the codes less their zero points."""

    def packed(fields):
        digits = fields[..., None] >> np.arange(bits) & 1
        return np.packbits(digits.reshape(*fields.shape[:-1], -1), axis=-1, bitorder="little")

    blocks = -(-depth // 32)
    fields, zeros = (net.rng.integers(0, 2**bits, (columns, blocks, *s)) for s in [(32,), ()])
    scale, x = scales(net, columns, blocks), net.random(2, depth)
    operands = [packed(fields), scale, packed(zeros) if has_zeros else None]
    operands[0] = net.input(operands[0]) if fed else operands[0]
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": 32}
    y = net.MatMulNBits(net.input(x), *operands, **sizes, **MICROSOFT)
    centred = fields - (zeros[..., None] if has_zeros else 2 ** (bits - 1))
    weights = (centred * scale[..., None]).reshape(columns, -1)[:, :depth]
    return y, (x @ weights.T).astype(np.float32)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("bits", "depth"), [(2, 70), (3, 96), (4, 70), (4, 1056), (7, 33), (8, 70)]
)
def test_packed_weights_are_constant_codes(bits, depth, has_zeros, as_onnx):
    net = Net()
    y, expected = nbits(net, bits, has_zeros, depth, columns=67)
    assert_same(yoke.Session(net.bytes(y), devices="cpu").run(None, net.feeds), [expected])
    graph = as_onnx(net.bytes(y)).graph
    ((_, weights, axis),) = layers(graph)
    kind = ("uint" if has_zeros else "int") + ("4" if bits <= 4 else "8")
    assert (weights.dtype.name, weights.shape, axis) == (kind, (67, depth), 1)
    assert ops(graph) == ["DequantizeLinear", "Gemm"]


@pytest.mark.parametrize("fed", [False, True])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_packed_weights_on_each_device(has_zeros, fed, device):
    net = Net()
    y, expected = nbits(net, 4, has_zeros, 70, fed=fed)
    assert_same(yoke.Session(net.bytes(y), devices=device).run(None, net.feeds), [expected])


@pytest.mark.parametrize("kind", [0, 1])
@pytest.mark.parametrize(("depth", "columns"), [(64, 8), (37, 5), (301, 129)])
def test_bitsandbytes_weights(kind, depth, columns, shown):
    net = Net()
    count = depth * columns
    operands = codes(net, -(-count // 2)), scales(net, -(-count // 16))
    sizes = {"K": depth, "N": columns, "block_size": 16, "quant_type": kind}
    y = net.MatMulBnb4(net.input(net.random(2, 3, depth)), *operands, **sizes, **MICROSOFT)
    assert ops(shown(net, y)) == ["Gemm"]


@pytest.mark.parametrize(
    ("op", "sizes", "attributes", "message"),
    [
        ("MatMulNBits", (63, 4), {}, "B must have 64 elements"),
        ("MatMulBnb4", (63, 4), {"quant_type": 1}, "B must have 64 elements"),
        ("MatMulBnb4", (64, 3), {"quant_type": 1}, "absmax must have 4 elements"),
        ("MatMulBnb4", (64, 4), {"quant_type": 2}, "quant_type must be"),
    ],
)
def test_packed_weights_that_do_not_fit(op, sizes, attributes, message):
    net = Net()
    operands = net.input(net.random(1, 32)), codes(net, sizes[0]), scales(net, sizes[1])
    y = getattr(net, op)(*operands, K=32, N=4, block_size=32, **attributes, **MICROSOFT)
    with pytest.raises(yoke.ModelError, match=message):
        yoke.Session(net.bytes(y))


GRAINS = {
    "tensor": ((), {}),
    "rows": ((12,), {"axis": 0}),
    "columns": ((16,), {"axis": 1}),
    "blocks of a row": ((12, 4), {"axis": 1, "block_size": 4}),
    "blocks of a column": ((3, 16), {"axis": 0, "block_size": 5}),
}


def table(net, grain):
    shape, attributes = GRAINS[grain]
    return net.DequantizeLinear(
        codes(net, 12, 16), scales(net, *shape), codes(net, *shape), **attributes
    )


@pytest.mark.parametrize("grain", GRAINS)
@pytest.mark.parametrize(("axis", "indices"), [(0, [[11, -1], [-12, 5]]), (0, 7), (1, [-2, 3])])
def test_only_the_rows_in_use_are_restored(grain, axis, indices, shown):
    net = Net()
    picked = net.input(np.int32(indices), ["count", 2] if np.ndim(indices) == 2 else None)
    order = ops(shown(net, net.Gather(table(net, grain), picked, axis=axis)))
    assert "Gather" not in order[order.index("DequantizeLinear") :]


def test_an_index_outside_a_quantized_table_is_an_error():
    net = Net()
    model = net.bytes(net.Gather(table(net, "blocks of a column"), net.input([12])))
    with pytest.raises(yoke.Error, match="Gather"):
        on_cpu(model, net.feeds)


@pytest.mark.parametrize("grain", GRAINS)
def test_a_tied_table_is_read_in_place(grain, shown, device):
    net = Net()
    weights = table(net, grain)
    y = net.MatMul(net.Gather(weights, net.input([[3, 0, 7]])), net.Transpose(weights))
    ((op, stored, _),) = layers(shown(net, y, device=device))
    assert (op, stored.shape) == ("Gemm", (12, 16))


@pytest.mark.parametrize("grain", GRAINS)
def test_transposed_weights(grain, shown):
    net = Net()
    y = net.Gemm(net.input(net.random(3, 16)), net.Transpose(table(net, grain)))
    assert ops(shown(net, y)) == ["DequantizeLinear", "Gemm"]


@pytest.mark.parametrize(
    ("grain", "shape", "moves"),
    [
        *((grain, [12, 16, 1, 1], True) for grain in GRAINS),
        ("rows", [12, 4, 2, 2], True),
        ("rows", [6, 1, 1, 32], True),
        ("blocks of a row", [8, 1, 2, 12], True),
        ("rows", [16, 1, 1, 12], False),
        ("columns", [6, 1, 1, 32], False),
        ("columns", [16, 12, 1, 1], False),
        ("blocks of a row", [16, 1, 2, 6], False),
        ("blocks of a column", [6, 1, 1, 32], False),
    ],
)
def test_reshaped_weights(grain, shape, moves, shown):
    net = Net()
    x = net.input(net.random(1, shape[1], 3, 32))
    assert bool(layers(shown(net, net.Conv(x, net.Reshape(table(net, grain), shape))))) == moves


@pytest.mark.parametrize("dtype", [np.int8, ml_dtypes.int4])
def test_weights_that_the_model_quantizes(dtype, shown):
    net = Net()
    parameters = 20 * scales(net, 150), np.zeros(150, dtype)
    weights = net.QuantizeLinear(net.random(150, 130), *parameters, axis=0)
    weights = net.Transpose(net.DequantizeLinear(weights, *parameters, axis=0))
    graph = shown(net, net.MatMul(net.input(net.random(2, 3, 130)), weights))
    assert (ops(graph), axes(graph)) == (["DequantizeLinear", "Gemm"], [("Gemm", 0)])


def test_weights_that_are_quantized_again(shown):
    net = Net()
    parameters = 0.03, np.uint8(120)
    weights = net.QuantizeLinear(net.Transpose(table(net, "rows")), *parameters)
    y = net.MatMul(net.input(net.random(3, 16)), net.DequantizeLinear(weights, *parameters))
    assert ops(shown(net, y)) == ["DequantizeLinear", "MatMul"]


@pytest.mark.parametrize("fed", [None, "weights", "scale"])
def test_qlinear_layers(fed, shown):
    net = Net()

    def operands(*shape):
        x = net.input(codes(net, 1, 4, 4, 4)), 0.02, np.uint8(120)
        w = net.input(small(net, *shape)) if fed == "weights" else small(net, *shape)
        y_scale = net.input(np.float32(0.05)) if fed == "scale" else 0.05
        return *x, w, scales(net, 5), np.zeros(5, np.int8), y_scale, np.uint8(101)

    bias = 1000 * np.arange(5, dtype=np.int32)
    graph = shown(
        net, net.QLinearConv(*operands(5, 4, 3, 3), bias), net.QLinearMatMul(*operands(4, 5))
    )
    assert axes(graph) == ([] if fed else [("Conv", 0), ("MatMul", 1)])


def coded(net, dtype, *shape):
    return net.input(codes(net, *shape, dtype=dtype)), scales(net), small(net, dtype=dtype)


def gemm(n, t, *result, **attributes):
    b = (
        small(n, *((5, 7) if attributes.get("transB") else (7, 5))),
        scales(n, 5),
        np.zeros(5, np.int8),
    )
    a = coded(n, t, *((7, 3) if attributes.get("transA") else (3, 7)))
    bias = n.rng.integers(-999, 999, attributes.pop("bias", (5,)), np.int32)
    return n.QGemm(*a, *b, bias, *result, **attributes, **MICROSOFT)


def unary(op, shape=(2, 3, 4, 5), scale=0.013, **attributes):
    return lambda n, t: getattr(n, op)(*coded(n, t, *shape), scale, t(3), **attributes, **MICROSOFT)


OPERATORS = {
    "add": lambda n, t: n.QLinearAdd(*coded(n, t, 2, 9), *coded(n, t, 9), 0.04, t(3), **MICROSOFT),
    "mul": lambda n, t: n.QLinearMul(*coded(n, t, 2, 9), *coded(n, t, 2, 1), 0.04, **MICROSOFT),
    "concat": lambda n, t: n.QLinearConcat(
        0.02, t(9), *(x for size in (1, 2, 3) for x in coded(n, t, 2, size)), axis=-1, **MICROSOFT
    ),
    "where": lambda n, t: n.QLinearWhere(
        n.random(2, 9) > 0, *coded(n, t, 2, 9), *coded(n, t, 9), 0.02, t(9), **MICROSOFT
    ),
    "sigmoid": unary("QLinearSigmoid"),
    "leaky relu": unary("QLinearLeakyRelu", alpha=0.3),
    "pool": unary("QLinearAveragePool", kernel_shape=[2, 3], pads=[1, 0, 0, 1]),
    "pool, channels last": unary("QLinearAveragePool", kernel_shape=[2, 3], channels_last=1),
    "global pool": unary("QLinearGlobalAveragePool"),
    "global pool, channels last": unary("QLinearGlobalAveragePool", channels_last=1),
    "softmax": unary("QLinearSoftmax", scale=1 / 256, opset=13, axis=1),
    "old softmax": unary("QLinearSoftmax", scale=1 / 256, opset=11, axis=2),
    "old softmax without an axis": unary("QLinearSoftmax", scale=1 / 256, opset=11),
    "gemm": lambda n, t: gemm(n, t, 0.05, t(7)),
    "gemm, transposed": lambda n, t: gemm(n, t, 0.05, t(7), transA=1, transB=1, alpha=0.5),
    "gemm to floats": lambda n, t: gemm(n, t, alpha=3.0, bias=(3, 1)),
}


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("name", OPERATORS)
def test_onnx_runtimes_quantized_operators(name, dtype):
    net = Net()
    model = net.bytes(OPERATORS[name](net, dtype))
    (given,) = on_cpu(model, net.feeds)
    (expected,) = reference(model, net.feeds)
    assert (given.dtype, given.shape) == (expected.dtype, expected.shape)
    step = 1e-5 if given.dtype == np.float32 else 1
    np.testing.assert_allclose(given.astype(float), expected, rtol=0, atol=step)


def test_a_quantized_mean_follows_its_definition():
    """ONNX Runtime specifies it, and has no kernel."""
    net = Net()
    x = codes(net, 2, 3, 7)
    operands = net.input(x), 0.5, np.uint8(100), 0.25, np.uint8(90)
    y = net.QLinearReduceMean(*operands, axes=[0, -1], keepdims=0, **MICROSOFT)
    (given,) = yoke.Session(net.bytes(y), devices="cpu").run(None, net.feeds)
    np.testing.assert_array_equal(given, np.rint(2 * (x.mean((0, 2)) - 100)) + 90)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda n, x: n.QLinearAdd(*x, *x, **MICROSOFT), "scale is missing"),
        (lambda n, x: n.QLinearSigmoid(*x, scales(n, 3), **MICROSOFT), "one scale"),
        (lambda n, x: n.QLinearSigmoid(*x, 0.1, alpha=1.0, **MICROSOFT), "unknown attribute"),
        (lambda n, x: n.QLinearConcat(*x[1:], *x, x[0], axis=0, **MICROSOFT), "input 6 is missing"),
        (lambda n, x: n.MatMulInteger(x[0], small(n, 3, 2), x[2], small(n, 3)), "zero points"),
    ],
)
def test_refusals(build, message):
    net = Net()
    with pytest.raises(yoke.ModelError, match=message):
        yoke.Session(net.bytes(build(net, coded(net, np.uint8, 2, 3))))

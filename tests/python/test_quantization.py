"""Quantised and packed operators, against ONNX Runtime, ONNX's reference and exact arithmetic."""

import numpy as np
import pytest
import yoke
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from nets import MICROSOFT, Net, assert_same, reference, run
from quantized_nets import codes, scales


def check(net, *outputs):
    assert_same(run(net, *outputs), reference(net.bytes(*outputs), net.feeds))


def check_with_onnx(net, *outputs):
    expected = ReferenceEvaluator(net.model(*outputs)).run(None, net.feeds)
    for a, b in zip(run(net, *outputs), expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((), {}),
        ((1,), {"axis": 7}),
        ((3,), {"axis": 0}),
        ((37,), {}),
        ((41,), {"axis": -1}),
        ((3, 3, 41), {"block_size": 16}),
        ((3, 37, 3), {"block_size": 20, "axis": 2}),
    ],
)
def test_granularities(shape, attributes, dtype):
    net = Net()
    parameters = scales(net, *shape), codes(net, *shape, dtype=dtype)
    q = net.QuantizeLinear(net.input(net.random(3, 37, 41)), *parameters, **attributes)
    check(net, q, net.DequantizeLinear(q, *parameters, **attributes))


@pytest.mark.parametrize("opset", [10, 13, 19])
def test_ties_round_to_even_before_the_zero_point(opset):
    net = Net(opset)
    x = net.input(np.array([0.5, 1.5, -0.5, 2.5, 1e30, -np.inf], np.float32))
    assert run(net, net.QuantizeLinear(x, 1.0, np.uint8(1)))[0].tolist() == [1, 3, 1, 3, 255, 0]


def test_dequantize_is_not_folded():
    net = Net()
    y = net.Add(net.input(net.random(4)), net.DequantizeLinear(codes(net, 4), 0.5))
    assert yoke.Session(net.bytes(y), devices=["cpu"]).explain()["nodes"][0]["device"] == "cpu"


@pytest.mark.parametrize("x", [np.zeros(3), np.arange(5), -np.arange(5), np.linspace(-1, 3, 99)])
def test_dynamic_quantization(x):
    net = Net()
    check(net, *net.DynamicQuantizeLinear(net.input(x.astype(np.float32)), outputs=3))


@pytest.mark.parametrize("depth", [0, 1, 256, 257, 1000, 20000])
def test_integer_products_are_exact(depth):
    net = Net()
    a, b = codes(net, 2, 3, depth) | 0xF0, codes(net, depth, 5, dtype=np.int8) & 15 | 0x70
    a_zero, b_zero = np.arange(3, dtype=np.uint8), np.arange(-128, -123, dtype=np.int8)
    (y,) = run(net, net.MatMulInteger(net.input(a), b, a_zero, b_zero))
    np.testing.assert_array_equal(y, (a - a_zero[:, None].astype(int)) @ (b - b_zero.astype(int)))


@pytest.mark.parametrize(("channels", "group"), [(28, 1), (64, 1), (64, 2), (64, 64)])
def test_integer_convolutions_are_exact(channels, group):
    net = Net()
    x = net.input(codes(net, 1, channels, 28, 28) | 0xC0)
    w = codes(net, 64, channels // group, 3, 3) | 0xC0
    check(net, net.ConvInteger(x, w, np.uint8(3), np.uint8(1), group=group, pads=[1] * 4))


def test_qlinear_operators_by_channel():
    net = Net()
    x = net.input(codes(net, 2, 4, 9, 9)), 0.02, np.uint8(120)
    y = 0.1, np.uint8(101)
    w = codes(net, 6, 4, 3, 3, dtype=np.int8), scales(net, 6), np.zeros(6, np.int8)
    b = codes(net, 9, 5, dtype=np.int8), scales(net, 5), np.zeros(5, np.int8)
    w, b = [(weights // 2, *rest) for weights, *rest in (w, b)]  # ONNX Runtime may saturate sums
    bias = np.arange(6, dtype=np.int32) * 1000
    check(net, net.QLinearConv(*x, *w, *y, bias, strides=[2, 1]), net.QLinearMatMul(*x, *b, *y))


def test_onnx_runtimes_8_bit_operators():
    net = Net()
    x, b, bias = net.input(net.random(2, 3, 300)), codes(net, 300, 5), net.random(5)
    b_scale, b_zero, zero = scales(net, 5), codes(net, 5), np.uint8(100)
    q = net.QuantizeLinear(x, 0.02, zero, **MICROSOFT)
    check(
        net,
        net.DequantizeLinear(q, 0.02, zero, **MICROSOFT),
        net.DynamicQuantizeMatMul(x, b, b_scale, b_zero, bias, **MICROSOFT),
        net.MatMulIntegerToFloat(q, b, 0.02, b_scale, zero, b_zero, bias, **MICROSOFT),
    )


@pytest.mark.parametrize(
    ("bits", "zeros"), [*((b, z) for b in (2, 4, 8) for z in (None, "packed")), (4, "float")]
)
@pytest.mark.parametrize("depth", [96, 70])
def test_matmul_nbits(bits, zeros, depth):
    net = Net()
    zero = {"packed": codes(net, 5, (3 * bits + 7) // 8), "float": net.random(5, 3)}.get(zeros)
    operands = codes(net, 5, 3, 4 * bits), scales(net, 5, 3), zero, None, net.random(5)
    sizes = {"K": depth, "N": 5, "bits": bits, "block_size": 32}
    check(net, net.MatMulNBits(net.input(net.random(2, 3, depth)), *operands, **sizes, **MICROSOFT))


def test_matmul_nbits_takes_each_row_from_its_own_block():
    net = Net()
    x, q, scale = net.random(2, 96), codes(net, 5, 3, 32), scales(net, 5, 3)
    order = net.rng.integers(0, 3, 96, np.int32)
    sizes = {"K": 96, "N": 5, "bits": 8, "block_size": 32}
    y = net.MatMulNBits(net.input(x), q, scale, None, order, **sizes, **MICROSOFT)
    assert_same(run(net, y), [x @ ((q.reshape(5, 96) - np.float32(128)) * scale[:, order]).T])


@pytest.mark.parametrize("word", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize("axis", [1, -1])
@pytest.mark.parametrize(("radix", "group"), [(16, 1), (8, 1), (3, 5), (3, 39), (256, 7)])
def test_pack_and_unpack(radix, group, axis, word):
    net = Net(29)
    x = net.rng.integers(0, radix, (2, 45, 45), np.uint8)
    form = {"radix": radix, "group_size": group, "axis": axis}
    packed = net.Pack(net.input(x), output_type=word, **form)
    check_with_onnx(net, packed, net.Unpack(packed, np.int64(45), **form))


BLOCKS = {
    32: {
        "q4_0": 18,
        "q4_1": 20,
        "q5_0": 22,
        "q5_1": 24,
        "q8_0": 34,
        "q8_1": 36,
        "iq4_nl": 18,
        "mxfp4": 17,
    },
    64: {"nvfp4": 36, "q2_0": 18},
    128: {"q1_0": 18},
    256: {
        "q2_k": 84,
        "q3_k": 110,
        "q4_k": 144,
        "q5_k": 176,
        "q6_k": 210,
        "q8_k": 292,
        "iq4_xs": 136,
        "tq1_0": 54,
        "tq2_0": 66,
    },
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("name", "elements", "size"),
    [(name, elements, size) for elements in BLOCKS for name, size in BLOCKS[elements].items()],
)
def test_gguf_blocks(name, elements, size):
    net = Net(29)
    x = net.input(codes(net, 16 * size))
    check_with_onnx(net, net.DequantizePacked(x, format=f"gguf:{name}", shape=[8, 2 * elements]))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda n, x: n.DequantizeLinear(x, scales(n, 5)), "one for each along the axis"),
        (lambda n, x: n.DequantizeLinear(x, scales(n, 2, 1), block_size=8), "each block"),
        (lambda n, x: n.DequantizeLinear(x, scales(n, 33), codes(n, 2)), "one zero point"),
        (lambda n, x: n.QuantizeLinear(1.0, 1.0, output_dtype=1), "quantised type"),
        (lambda n, x: n.MatMulInteger(x, codes(n, 300, 2)), "inner sizes"),
        (lambda n, x: n.BitCast(x, to=TensorProto.INT4), "as many bits"),
        (lambda n, x: n.Pack(x, bits=2), "too large for its bits"),
        (lambda n, x: n.Pack(x, radix=3, group_size=40), "fit in an int64"),
        (lambda n, x: n.Unpack(x, np.int64(67), bits=4), "exactly count"),
        (lambda n, x: n.DequantizePacked(codes(n, 17), format="gguf:q4_0", shape=[32]), "exactly"),
        (lambda n, x: n.DequantizePacked(codes(n, 50), format="gguf:iq1_s", shape=[256]), "iq1_s"),
    ],
)
def test_refusals(build, message):
    net = Net(29)
    with pytest.raises(yoke.Error, match=message):
        run(net, build(net, net.input(codes(net, 2, 33))))

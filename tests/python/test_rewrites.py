"""Rewrites fire on their patterns, leave near misses alone, and never change a result."""

import math

import numpy as np
import pytest
import yoke
from onnx import TensorProto

from nets import Net, assert_same, on_cpu, reference
from scheduling import fusions


def check(net, *outputs, device="cpu", **options):
    """Compares with ONNX Runtime, and gives the operators that nodes were fused into."""
    model = net.bytes(*outputs)
    session = yoke.Session(model, **{"devices": [device], **options})
    assert_same(session.run(None, net.feeds), reference(model, net.feeds))
    return fusions(session)


def layer_norm(net, axis=-1, power=2.0, keepdims=1, swap=False, scale_shape=(8,)):
    x = net.input(net.random(8, 8, 8))
    mean = net.ReduceMean(x, [axis], keepdims=keepdims)
    centred = net.Sub(mean, x) if swap else net.Sub(x, mean)
    variance = net.ReduceMean(net.Pow(centred, power), [axis], keepdims=keepdims)
    normal = net.Div(centred, net.Sqrt(net.Add(variance, 1e-3), name="root"))
    return net.Add(net.Mul(normal, net.random(*scale_shape)), net.random(8)), centred


def test_layer_norm_is_raised(device):
    net = Net()
    assert check(net, layer_norm(net)[0], device=device) == {"LayerNormalization"}


@pytest.mark.parametrize(
    "miss", [{"axis": 1}, {"power": 4.0}, {"keepdims": 0}, {"scale_shape": (8, 1)}]
)
def test_layer_norm_near_miss(miss):
    net = Net()
    assert check(net, layer_norm(net, **miss)[0]) == set()


def test_a_layer_norm_that_is_centred_otherwise_is_an_rms_norm():
    net = Net()
    assert check(net, layer_norm(net, swap=True)[0]) == {"RMSNormalization"}


def rms_norm(net, form="divide", axis=-1, power=2.0, one=1.0, other=False):
    x = net.input(net.random(8, 8, 8))
    root = net.Sqrt(net.Add(net.ReduceMean(net.Pow(x, power), [axis]), 1e-3))
    x = net.Neg(x) if other else x
    if form == "divide":
        return net.Mul(net.Div(x, root), net.random(8))
    factor = net.Reciprocal(root) if form == "reciprocal" else net.Div(one, root)
    return net.Mul(net.random(8), net.Mul(x, factor))


@pytest.mark.parametrize("form", ["divide", "reciprocal", "one over"])
def test_rms_norm_is_raised(form):
    net = Net()
    assert check(net, rms_norm(net, form)) == {"RMSNormalization"}


@pytest.mark.parametrize("miss", [{"axis": 1}, {"power": 4.0}, {"one": 2.0}, {"other": True}])
def test_rms_norm_near_miss(miss):
    net = Net()
    assert check(net, rms_norm(net, "one over", **miss)) == set()


def softmax(net, log=False, peak_axes=(1,), keepdims=1, other=False):
    x = net.input(net.random(4, 4, 4))
    shifted = net.Sub(x, net.ReduceMax(x, list(peak_axes)))
    powers = net.Exp(shifted)
    total = net.ReduceSum(powers, [-2], keepdims=keepdims)
    if log:
        return net.Sub(x if other else shifted, net.Log(total))
    return net.Div(shifted if other else powers, total)


def test_softmax_is_raised(device):
    net = Net()
    assert check(net, softmax(net), device=device) == {"Softmax"}


def test_log_softmax_is_raised():
    net = Net()
    y = softmax(net, log=True)
    net.feeds["x0"][:, 0] = 30
    (result,) = on_cpu(net.bytes(y), net.feeds)
    expected = -np.exp(net.feeds["x0"][:, 1:] - 30.0).sum(1)  # the loose parts round this to 0
    np.testing.assert_allclose(result[:, 0], expected, 1e-4)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(
    "miss", [{"peak_axes": [2]}, {"peak_axes": [1, 2]}, {"keepdims": 0}, {"other": True}]
)
def test_softmax_near_miss(log, miss):
    net = Net()
    assert check(net, softmax(net, log, **miss)) == set()


@pytest.mark.parametrize(
    ("split", "axis", "raised"),
    [(3, -1, True), (2, -1, False), (3, 0, False)],
)
def test_attention_is_found_around_a_converted_softmax(split, axis, raised):
    net = Net()
    q, k, v = (net.input(net.random(2, 2, 5, 5)) for _ in range(3))
    rows = net.Softmax(net.Flatten(net.MatMul(q, k), axis=split), axis=axis)
    fused = check(net, net.MatMul(net.Reshape(rows, [2, 2, 5, 5]), v))
    assert any("Attention" in name for name in fused) == raised


def test_an_inner_value_that_is_an_output_survives(device):
    net = Net()
    check(net, *layer_norm(net), device=device)


def test_nothing_is_fused_across_a_pin():
    net = Net()
    options = {"devices": ["cpu", "opencl"], "placement": {"root": "opencl"}}
    assert check(net, layer_norm(net)[0], **options) == set()


def gelu(net, divisor=2**0.5, half=0.5, other=False):
    x = net.input(net.random(3, 20))
    gate = net.Add(net.Erf(net.Div(net.Neg(x) if other else x, divisor)), 1.0)
    return net.Mul(net.Mul(x, gate), half)


def test_gelu_is_raised(device):
    net = Net()
    assert check(net, gelu(net), device=device) == {"Gelu"}


@pytest.mark.parametrize(
    ("cube", "fused"),
    [
        (lambda net, x: net.Mul(0.044715, net.Pow(x, 3.0)), {"Gelu"}),
        (lambda net, x: net.Mul(net.Mul(net.Mul(x, x), x), 0.044715), {"Gelu"}),
        (lambda net, x: net.Mul(x, net.Mul(x, net.Mul(0.044715, x))), {"Gelu"}),
        (lambda net, x: net.Mul(x, net.Mul(0.044715, x)), set()),
        (lambda net, x: net.Mul(x, net.Mul(0.044715, net.Pow(x, 3.0))), set()),
        (lambda net, x: net.Mul(0.044715, net.Pow(net.Neg(x), 3.0)), set()),
    ],
)
def test_tanh_gelu(cube, fused, device):
    net = Net()
    x = net.input(net.random(3, 20))
    inner = net.Mul(math.sqrt(2 / math.pi), net.Add(x, cube(net, x)))
    y = net.Mul(net.Mul(0.5, x), net.Add(1.0, net.Tanh(inner)))
    assert check(net, y, device=device) == fused


@pytest.mark.parametrize(
    "miss",
    [{"divisor": 1.41}, {"half": 0.51}, {"other": True}, {"half": np.full((1, 1, 1), 0.5, "f")}],
)
def test_gelu_near_miss(miss):
    net = Net()
    assert check(net, gelu(net, **miss)) == set()


@pytest.mark.parametrize(
    ("gate", "attributes", "fused"),
    [
        ("Sigmoid", {}, {"Swish"}),
        ("HardSigmoid", {"alpha": 1 / 6}, {"HardSwish"}),
        ("HardSigmoid", {}, set()),
    ],
)
def test_swish(gate, attributes, fused, device):
    net = Net()
    x = net.input(net.random(50))
    assert check(net, net.Mul(getattr(net, gate)(x, **attributes), x), device=device) == fused


@pytest.mark.parametrize(
    ("form", "fused"),
    [
        (lambda net, x, ramp: net.Div(net.Mul(x, ramp), 6.0), "HardSwish"),
        (lambda net, x, ramp: net.Mul(1 / 6, net.Mul(ramp, x)), "HardSwish"),
        (lambda net, x, ramp: net.Mul(x, net.Div(ramp, 6.0)), "HardSwish"),
        (lambda net, _, ramp: net.Div(ramp, 6.0), "HardSigmoid"),
        (lambda net, x, ramp: net.Div(net.Mul(net.Neg(x), ramp), 6.0), None),
        (lambda net, x, ramp: net.Div(net.Mul(x, ramp), 5.0), None),
    ],
)
@pytest.mark.parametrize("ramp", [(3.0, 0.0, 6.0), (2.0, 0.0, 6.0), (3.0, None, 6.0), (3.0, 0.0)])
def test_hard_gate(form, fused, ramp):
    net = Net()
    x = net.input(4 * net.random(50))
    y = form(net, x, net.Clip(net.Add(x, ramp[0]), *ramp[1:]))
    assert check(net, y) == ({fused} if fused and ramp == (3, 0, 6) else set())


def attention(net, mask, axis=-1, nan_to_zero=False, keys_batch=2):
    def heads(batch, length, perm):
        x = net.input(net.random(batch, length, 12))
        return net.Transpose(net.Reshape(x, [0, 0, 3, 4]), perm=perm)

    q, k = heads(2, 5, [0, 2, 1, 3]), heads(keys_batch, 7, [0, 2, 3, 1])
    weights = net.Softmax(net.Add(net.Div(net.MatMul(q, k), 2.0), net.input(mask)), axis=axis)
    if nan_to_zero:
        weights = net.Where(net.IsNaN(weights), 0.0, weights)
    mixed = net.MatMul(weights, heads(keys_batch, 7, [0, 2, 1, 3]))
    return net.Reshape(net.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, 12]), weights


@pytest.mark.parametrize("masked", [np.finfo(np.float32).min, -np.inf, -1e4])
@pytest.mark.parametrize("nan_to_zero", [False, True])
def test_attention_with_a_fully_masked_row(masked, nan_to_zero, device):
    mask = np.zeros((2, 1, 5, 7), np.float32)
    mask[0, :, :, 4:] = masked
    mask[1, :, 2, :] = 0 if masked == -1e4 else masked
    net = Net()
    y = attention(net, mask, nan_to_zero=nan_to_zero)[0]
    assert check(net, y, device=device) == {"yoke.Attention"}


@pytest.mark.parametrize("miss", [{"axis": 2}, {"keys_batch": 1}])
def test_attention_near_miss(miss):
    net = Net()
    assert check(net, attention(net, net.random(7), **miss)[0]) == set()


def biased_attention(net, heads=(2, 3), biases=((3, 5, 7), (7,)), join="Add", factor=None, axis=-1):
    q, k, v = (net.input(net.random(*heads, *shape)) for shape in [(5, 4), (4, 7), (7, 6)])
    scores = net.Add(net.input(net.random(*biases[0])), net.MatMul(q, k))
    if factor:
        scores = net.Mul(scores, factor)
    for shape in biases[1:]:
        scores = getattr(net, join)(scores, net.input(net.random(*shape)))
    return net.MatMul(net.Softmax(scores, axis=axis), v)


@pytest.mark.parametrize("heads", [(2, 3), (3,)])
def test_attention_with_a_bias_and_a_mask(heads, device):
    net = Net()
    assert "yoke.Attention" in check(net, biased_attention(net, heads), device=device)


@pytest.mark.parametrize(
    "miss",
    [
        {"join": "Sub"},
        {"factor": 0.5},
        {"heads": (1, 3), "biases": [(7,), (2, 1, 1, 7)]},
        {"heads": (3,), "biases": [(2, 1, 1, 7)]},
        {"heads": (3,), "axis": 1},
        {"heads": (), "biases": [(7,)]},
    ],
)
def test_biased_attention_near_miss(miss):
    net = Net()
    assert check(net, biased_attention(net, **miss)) == set()


@pytest.mark.parametrize("mask", [(5, 7), (4, 1, 7), (2, 1, 1, 7)])
@pytest.mark.parametrize("heads", [(1, 1), (2, 2), (1, 2), (2, 4)])
def test_attention_on_repeated_heads(heads, mask, device):
    net = Net()

    def repeated(count):
        x = net.input(net.random(2, count, 7, 8))
        if count == 1:
            return net.Expand(x, [2, 4, 7, 8])
        wide = net.Expand(net.Unsqueeze(x, [2]), [2, count, 4 // count, 7, 8])
        return net.Reshape(wide, [2, 4, 7, 8])

    keys, values = map(repeated, heads)
    bias = net.random(*mask)
    bias.reshape(-1, 7)[0] = -np.inf
    scores = net.MatMul(net.input(net.random(2, 4, 5, 8)), net.Transpose(keys, perm=[0, 1, 3, 2]))
    weights = net.Softmax(net.Add(net.Mul(scores, 0.3), net.input(bias)))
    check(net, net.MatMul(net.Where(net.IsNaN(weights), 0.0, weights), values), device=device)


def test_attention_whose_weights_are_an_output():
    net = Net()
    assert check(net, *attention(net, net.random(5, 1))) == set()


@pytest.mark.parametrize("second_reader", [False, True])
def test_batch_norm_after_convolution(second_reader, device):
    net = Net()
    conv = net.Conv(
        net.input(net.random(2, 6, 7, 7)), net.random(10, 3, 3, 3), net.random(10), group=2
    )
    statistics = [net.random(10), net.random(10), net.random(10), net.random(10) ** 2]
    outputs = [net.Relu(net.BatchNormalization(conv, *statistics))] + [conv] * second_reader
    assert check(net, *outputs, device=device) == (set() if second_reader else {"Conv"})


def test_a_transposed_weight_is_left_to_packing(device):
    net = Net()
    y = net.MatMul(net.input(net.random(2, 3, 9)), net.Transpose(net.random(5, 9)))
    assert check(net, y, device=device) == {"Gemm"}


def test_nodes_with_other_attributes_are_not_merged():
    net = Net()
    x = net.input(net.random(4, 4))
    check(net, net.Softmax(x, axis=0), net.Softmax(x, axis=1), net.Softmax(x, axis=1))
    check(net, net.LeakyRelu(x, alpha=0.1), net.LeakyRelu(x, alpha=0.2))


def test_a_cast_chain_still_loses_what_it_loses():
    net = Net()
    x = net.input(net.random(30) * 5)
    check(net, net.Cast(net.Cast(x, to=TensorProto.INT32), to=TensorProto.FLOAT))


@pytest.mark.parametrize("size", [0, 1, 6, 13])
def test_shape_arithmetic_is_integer_arithmetic(size, device):
    net = Net()
    x = net.input(net.random(size, 2), ["n", 2])
    n = net.Gather(net.Shape(x), 0)
    outputs = [
        net.Mul(net.Div(net.Sub(n, 7), 2), 2),
        net.Div(n, -4),
        net.Where(net.Equal(n, 6), n, net.Neg(n)),
        net.Range(net.Sub(3, n), n, 2),
        net.Slice(x, net.Unsqueeze(net.Sub(2, n), [0]), [2**31 - 1]),
        net.Div(net.ReduceSum(x), net.Cast(net.Add(n, 1), to=TensorProto.FLOAT)),
    ]
    check(net, *outputs, device=device)


@pytest.mark.parametrize("size", [0, 1, 2, 700])
def test_sizes_of_slices_stay_short(size):
    net = Net()
    x = rest = net.input(net.random(size), ["n"])
    for _ in range(600):
        rest = net.Slice(rest, [1], [2**63 - 1])
    scaled = net.Mul(x, net.Slice(x, [-1], [2**63 - 1]))
    steps = net.Sub(net.Slice(x, [1], [2**63 - 1]), net.Slice(x, [0], [-1]))
    check(net, rest, scaled, steps)
    shapes = [output.shape for output in yoke.Model(net.bytes(rest, scaled, steps)).get_outputs()]
    assert shapes == [["max(n-600,0)"], ["n"], ["max(n-1,0)"]]


def test_an_empty_slice_of_integers_with_a_size_that_varies():
    net = Net()
    ones = net.Expand(1, net.Shape(net.input(net.random(2, 3), [2, "n"])))
    check(net, net.Neg(net.Reshape(net.Slice(ones, [1], [1]), [0, 0])))
    sizes = net.Concat([0], net.Shape("x0", start=1), axis=0)
    check(net, net.Neg(net.Reshape(net.constant([]), sizes, allowzero=1)))


def test_a_computed_size_that_is_negative_says_so():
    net = Net()
    x = net.input(net.random(2), ["n"])
    other = net.input(net.random(2), ["m"])
    session = yoke.Session(net.bytes(net.Reshape(x, net.Sub(net.Shape(other), 4))))
    with pytest.raises(yoke.InputError, match=r"int64\[1\]=\[-2\].*must not be negative"):
        session.run(None, net.feeds)


def test_a_shape_that_only_folding_reveals(device):
    net = Net()
    sizes = net.Cast(
        net.Floor(net.Mul(np.array([1.3, 2.1], np.float32), 2.0)), to=TensorProto.INT64
    )
    check(net, net.Relu(net.Reshape(net.input(net.random(8)), sizes)), device=device)

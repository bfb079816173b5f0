"""What the node tests miss of arithmetic, reductions, normalisations and signal operators."""

import math

import numpy as np
import pytest
import yoke

from nets import Net, assert_same, on_cpu, reference

rng = np.random.default_rng(0)
BIG = 2**53 + 1  # no float holds it
INT64_MIN = -(2**63)


def w(*shape):
    return rng.standard_normal(shape, dtype=np.float32)


def floats(*values):
    return np.array(values, np.float32)


def one_node(op, first, *rest, opset=21, outputs=1, **attributes):
    """The model and feeds of a node whose first operand is fed, with symbolic sizes."""
    net = Net(opset)
    first = np.asarray(first)
    x = net.input(first, [f"d{i}" for i in range(first.ndim)])
    y = getattr(net, op)(x, *rest, outputs=outputs, **attributes)
    return net.bytes(y), net.feeds


def case(op, *operands, **attributes):
    return pytest.param(op, operands, attributes, id=op)


@pytest.mark.parametrize(
    ("op", "operands", "attributes"),
    [
        case("Sin", floats(1e4, -3e7, 1e20, 0.5)),
        case("Cos", floats(1e4, -3e7, 1e20, 0.5)),
        case("Softplus", floats(-200, -20, 0, 200)),
        case("Sign", [-BIG, 0, BIG]),
        case("Hardmax", w(2, 3, 4), opset=11),
        case("Hardmax", floats([-np.inf, -np.inf], [1, 1])),
        case("Hardmax", w(2, 0)),
        case("Shrink", np.int32([-6, -1, 3]), lambd=1.5, bias=1.5),
        case("CumSum", w(3, 5, 150), -2, reverse=1, exclusive=1),
        case("CumSum", [BIG, 2, -BIG], 0),
        case("CumSum", w(2, 0), 1),
        case("ReduceProd", w(2, 3, 4), axes=[0, 2], opset=11),
        case("ReduceL2", [[3, 4], [1, 1]], [1]),
        case("ReduceL1", w(2, 3), axes=[1], keepdims=0, opset=13),
        case("ReduceLogSumExp", w(2, 3, 4) * 300, [0, 2], keepdims=0),
        case("Det", w(3, 7, 7)),
        case("InstanceNormalization", w(2, 3, 9001) + 50, w(3), w(3)),
        case("InstanceNormalization", w(2, 3, 1, 1), w(3), w(3)),
        case("GroupNormalization", w(2, 6, 5), w(6), w(6), num_groups=3),
        case("RMSNormalization", w(37, 300), w(300), opset=23),
        case("RMSNormalization", w(2, 3, 5), w(5), axis=1, opset=23),
        case("LRN", w(2, 7, 3, 3), size=5, alpha=0.5),
        case("BatchNormalization", w(2, 3, 4), *np.abs(w(4, 3, 4)), spatial=0, opset=7),
        case("STFT", w(2, 100, 1), 5, w(20), 20),
    ],
)
def test_as_onnx_runtime(op, operands, attributes):
    model, feeds = one_node(op, *operands, **attributes)
    assert_same(on_cpu(model, feeds), reference(model, feeds), floor=1e-5)


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "expected"),
    [
        ("Mod", ([BIG, -BIG, INT64_MIN], [2, 4, -1]), {}, [1, 3, 0]),
        ("Mod", ([BIG, -BIG, INT64_MIN], [-2, 4, -1]), {"fmod": 1}, [1, -1, 0]),
        ("Pow", (floats(-1, -1, 2), [BIG, BIG + 1, -2]), {}, [-1, 1, 0.25]),
        ("Pow", ([3], [39]), {}, [3**39]),
        ("Pow", (floats(-1, 0.5, 2), np.uint64([2**63 + 1] * 3)), {}, [-1, 0, np.inf]),
        ("Pow", ([-1, 0, 1], np.uint64([2**63 + 1] * 3)), {}, [-1, 0, 1]),
        ("Gemm", ([[3, 4]], [[1], [2]], [3]), {"alpha": 0.5, "beta": 0.5}, [[7]]),
        ("Gemm", ([[BIG]], [[1]], [1]), {"alpha": 2.0, "beta": -1.0}, [[2 * BIG - 1]]),
        (
            "LRN",
            (np.full((1, 1, 1, 1), 2.0),),
            {"size": 1, "alpha": 0.75, "beta": 1.0},
            [[[[0.5]]]],
        ),
        ("NegativeLogLikelihoodLoss", (floats([1], [2]), [-1, 0]), {"ignore_index": -1}, -2),
        ("Erf", ([-30, 0, 1, 30],), {"opset": 9}, [-1, 0, 0, 1]),
        ("Shrink", (np.array([0, 3], np.uint8),), {"lambd": 1.5, "bias": 1.0}, [0, 2]),
        ("ReduceProd", (w(2, 0), [1]), {}, [[1], [1]]),
        ("ReduceLogSumExp", (floats(-np.inf, -np.inf),), {}, [-np.inf]),
        ("ReduceSumSquare", (floats(-2, 3),), {"noop_with_empty_axes": 1}, [4, 9]),
        ("LpNormalization", (floats([0, 3e30], [0, 0]),), {}, [[0, 1], [0, 0]]),
        ("Det", (w(0, 0),), {}, 1),
        ("Det", (floats([0, 1], [0, 2]),), {}, 0),
    ],
)
def test_as_specified(op, operands, attributes, expected):
    assert on_cpu(*one_node(op, *operands, **attributes))[0].tolist() == expected


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "message"),
    [
        ("Mod", ([1], [0]), {}, "division by zero"),
        ("BitShift", ([1], [1]), {"direction": "UP"}, "direction must be"),
        ("CumSum", (w(3), 1), {}, "axis 1 is out of range"),
        ("ReduceSum", ([True],), {}, "numeric type"),
        ("Det", (w(2, 3),), {}, "must be square"),
        ("Conv", (w(3, 4, 4), w(2, 3, 1, 1)), {}, "as many axes as the weights"),
        ("DFT", (w(1, 4, 3),), {}, "size of 1 or 2"),
        ("DFT", (w(1, 4, 1), 0), {}, "must be positive"),
        ("STFT", (w(1, 8, 1), 0, w(4)), {}, "frame_step must be positive"),
        ("STFT", (w(1, 3, 1), 1, w(4)), {}, "must fit the signal"),
        ("GroupNormalization", (w(1, 5, 2), w(5), w(5)), {"num_groups": 2}, "must divide"),
        ("InstanceNormalization", (w(1, 5, 2), w(4), w(4)), {}, "each channel"),
        ("NegativeLogLikelihoodLoss", (w(2, 3), [0, 3]), {}, "out of range"),
        ("NegativeLogLikelihoodLoss", (w(2, 3), [0, -1]), {}, "negative"),
        ("SoftmaxCrossEntropyLoss", (w(2, 3), [0, -1]), {"ignore_index": -100}, "negative"),
        ("MaxUnpool", (w(1, 1, 1), [[[-1]]]), {"kernel_shape": [2]}, "negative"),
        (
            "ScatterND",
            (np.array(["1"], object), [[0]], np.array(["2"], object)),
            {"reduction": "mean", "opset": 29},
            "no mean",
        ),
        ("AffineGrid", (w(1, 2, 3), [1, 1, 2, -1]), {}, "size is negative"),
    ],
)
def test_bad_input(op, operands, attributes, message):
    with pytest.raises(yoke.Error, match=message):
        on_cpu(*one_node(op, *operands, **attributes))


def test_a_negative_size_that_is_fed_names_its_node():
    net = Net()
    y = net.Expand(net.input(w(1), ["n"]), net.input([-7]), name="grow")
    with pytest.raises(yoke.Error, match=r'"grow".*size is negative'):
        on_cpu(net.bytes(y), net.feeds)


def test_a_decomposition_waits_for_every_rank_that_its_parts_need():
    net = Net(29)
    x, scale, bias = w(1, 2, 3), w(2, 1, 1), w(2)
    y, _ = net.CausalConvWithState(net.input(x), scale, net.input(bias), outputs=2)
    net.inputs[1].type.tensor_type.ClearField("shape")
    assert_same(on_cpu(net.bytes(y), net.feeds), [x * scale[:, 0] + bias[:, None]])


@pytest.mark.parametrize(("x", "count"), [(0.0, 0), (2.0, 1)])
def test_a_scalar_has_no_coordinates(x, count):
    assert on_cpu(*one_node("NonZero", np.float32(x)))[0].shape == (0, count)


@pytest.mark.parametrize("size", [1, 7, 12])
@pytest.mark.parametrize("fmod", [0, 1])
def test_remainders_and_products_of_sizes_need_no_kernel(size, fmod):
    net = Net()
    shape = net.Shape(net.input(w(size, 3), ["n", "m"]))
    rest = net.Mod(net.Sub(5, net.ReduceProd(shape)), [4, -4], fmod=fmod, name="mod")
    session = yoke.Session(net.bytes(rest), devices=["cpu"])
    remainder = np.fmod if fmod else np.mod
    assert_same(session.run(None, net.feeds), [remainder(5 - 3 * size, [4, -4])])
    assert "shape" in session.explain()["nodes"][-1]["reason"]


@pytest.mark.parametrize("shape", [(2, 5, 3, 3), (2, 40, 1500)])
def test_instance_norm_after_a_convolution(shape):
    net = Net()
    channels = shape[1]
    x = net.Conv(net.input(w(*shape)), w(channels, channels, *[1] * (len(shape) - 2)))
    model = net.bytes(net.InstanceNormalization(x, w(channels), w(channels)))
    assert_same(on_cpu(model, net.feeds), reference(model, net.feeds))


def test_group_norm_of_opset_18_scales_each_group():
    x, scale, bias = w(2, 6, 5), w(3), w(3)
    old = one_node("GroupNormalization", x, scale, bias, num_groups=3, opset=18)
    new = one_node("GroupNormalization", x, scale.repeat(2), bias.repeat(2), num_groups=3)
    assert_same(on_cpu(*old), reference(*new))


def test_batch_norm_of_opset_9_trains_if_it_gives_statistics():
    x, (scale, bias, mean, variance) = w(4, 3), np.abs(w(4, 3))
    node = one_node("BatchNormalization", x, scale, bias, mean, variance, opset=9, outputs=5)
    y = (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5) * scale + bias
    running = [0.9 * mean + 0.1 * x.mean(0), 0.9 * variance + 0.1 * x.var(0)]
    assert_same(on_cpu(*node), [y, *running, x.mean(0), x.var(0)])


@pytest.mark.parametrize("length", [1, 2, 17, 20, 64, math.prod([3, 7, 11, 13]), 2 * 509])
def test_dft_of_any_length(length):
    parts = rng.standard_normal((2, 30, 3, 2))
    x = parts[..., 0] + 1j * parts[..., 1]

    def check(given, expected, **attributes):
        (y,) = on_cpu(*one_node("DFT", given, length, 1, **attributes))
        np.testing.assert_allclose(y @ [1, 1j][: y.shape[-1]], expected, atol=1e-10)

    check(parts, np.fft.fft(x, length, 1))
    check(parts, np.fft.ifft(x, length, 1), inverse=1)
    check(parts[..., :1], np.fft.rfft(x.real, length, 1), onesided=1)
    check(parts, np.fft.irfft(x, length, 1), inverse=1, onesided=1)

"""Resampling, windows and recurrent layers, where the `onnx` package's own tests do not reach."""

import itertools

import numpy as np
import pytest
import yoke
from onnx.reference import ReferenceEvaluator

from nets import Net, assert_same, on_cpu, reference
from operator_cases import Case, Fed, build, fed, w, x
from scheduling import preferring

rng = np.random.default_rng(1)
EMPTY = np.zeros(0, np.float32)


def case(op, *operands, opset=21, outputs=1, **attributes):
    return Case(op, operands, opset, outputs, attributes=attributes)


def scales(*values):
    return np.array(values, np.float32)


def integers(dtype, *shape):
    return Fed(rng.integers(0, 100, shape).astype(dtype))


def resizes():
    mappings = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    for mode, mapping in itertools.product(["nearest", "linear", "cubic"], mappings):
        how = {"mode": mode, "coordinate_transformation_mode": mapping}
        yield case("Resize", x(2, 3, 8, 6), None, scales(1, 1, 0.5, 2.5), **how)
        yield case("Resize", x(1, 2, 7, 9), None, None, [1, 2, 13, 4], **how)
    for mode in ["nearest", "linear"]:
        yield case("Upsample", x(1, 2, 3, 4), opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5])
        yield case("Upsample", x(1, 2, 3, 4), fed([1, 1, 2, 3]), opset=9, mode=mode)
        yield case("Resize", x(1, 2, 5, 4), scales(1, 1, 0.6, 1.7), opset=10, mode=mode)
        yield case("Resize", x(1, 2, 3, 4), EMPTY, EMPTY, [1, 2, 5, 5], opset=11, mode=mode)
        yield case("Resize", x(1, 2, 3, 4, 5), None, scales(1, 1, 2, 2, 2), mode=mode)
    old = {"opset": 11, "coordinate_transformation_mode": "tf_half_pixel_for_nn"}
    yield case("Resize", x(1, 2, 3, 4), EMPTY, scales(1, 1, 2, 3), **old)
    yield case("Resize", x(1, 2, 9, 12), None, None, [1, 2, 4, 5], mode="linear", antialias=1)
    yield case("Resize", integers(np.uint8, 1, 2, 3, 4), None, scales(1, 1, 2, 2))
    yield case("Resize", integers(np.int32, 1, 2, 3, 4), None, scales(1, 1, 2, 2))
    yield case("Resize", x(0, 2, 3, 4), None, scales(1, 1, 2, 2))


def transposed_convolutions():
    for kernel, stride, dilation, pads in [
        (16, 8, 1, [4, 4]),
        (3, 2, 1, [1, 0]),
        (2, 3, 1, [0, 0]),
        (3, 1, 2, [1, 3]),
        (3, 2, 2, [0, 1]),
        (4, 3, 2, [5, 2]),
        (2, 2, 1, [5, 3]),
        (1, 1, 1, [2, 1]),
    ]:
        window = {"strides": [stride], "dilations": [dilation], "pads": pads}
        yield case("ConvTranspose", x(2, 4, 9), w(4, 3, kernel), w(3), **window)
        window["output_padding"] = [stride - 1]
        yield case("ConvTranspose", x(1, 4, 9), x(4, 3, kernel), x(6), group=2, **window)
    two = {"strides": [2, 3]}
    yield case("ConvTranspose", x(2, 4, 5, 6), w(4, 1, 4, 3), w(4), group=4, pads=[1] * 4, **two)
    yield case("ConvTranspose", x(1, 3, 5, 6), w(3, 2, 3, 4), output_shape=[10, 18], **two)
    for mode in ["SAME_UPPER", "SAME_LOWER", "VALID"]:
        yield case("ConvTranspose", x(1, 3, 5, 6), w(3, 2, 3, 4), auto_pad=mode, **two)
    yield case("ConvTranspose", x(1, 2, 3, 4, 5), w(2, 3, 2, 3, 2), w(3), strides=[2, 2, 1])


def volumes():
    window = {"strides": [2, 1, 2], "pads": [1, 0, 1, 0, 1, 1]}
    yield case("Conv", x(2, 4, 5, 6, 7), w(6, 2, 3, 2, 3), w(6), group=2, **window)
    yield case("Conv", x(1, 3, 5, 6, 7), x(70, 3, 2, 2, 2), dilations=[1, 2, 3])
    yield case("Conv", x(1, 2, 3, 4, 3, 4), w(3, 2, 2, 2, 2, 2), auto_pad="SAME_LOWER")
    window["kernel_shape"] = [3, 2, 3]
    for flag in [0, 1]:
        yield case("MaxPool", x(2, 3, 5, 6, 7), outputs=2, storage_order=flag, **window)
        yield case("AveragePool", x(2, 3, 5, 6, 7), count_include_pad=flag, **window)
        yield case("LpPool", x(2, 3, 5, 6, 7), p=2 + flag, **window)
        yield case("GlobalLpPool", x(2, 3, 5, 6), p=2 + flag)
    for dtype in [np.int8, np.uint8, np.float64]:
        yield case("MaxPool", integers(dtype, 2, 3, 5, 6), outputs=2, kernel_shape=[2, 3])


def samplers():
    for mode, padding, align in itertools.product(
        ["nearest", "linear"], ["zeros", "border", "reflection"], [0, 1]
    ):
        how = {"mode": mode, "padding_mode": padding, "align_corners": align}
        yield case("GridSample", x(2, 3, 4, 5), x(2, 6, 7, 2), **how)
        yield case("GridSample", x(2, 3, 4, 5, 3), x(2, 3, 2, 4, 3), **how)
    yield case("GridSample", x(2, 3, 4, 5), x(2, 6, 7, 2), opset=16, mode="bicubic")
    boxes = [[0, 0, 9, 7], [3.3, 2.1, 30, 9], [-6, -4, 2, 3], [4, 4, 4, 4]]
    for opset, mode in itertools.product([10, 16], ["avg", "max"]):
        how = {"mode": mode, "output_height": 2, "output_width": 3, "spatial_scale": 0.5}
        yield case("RoiAlign", x(2, 3, 6, 7), fed(boxes), [1, 0, 1, 0], opset=opset, **how)
    regions = fed([[i % 2, *box] for i, box in enumerate(boxes)])
    yield case("MaxRoiPool", x(2, 3, 6, 7), regions, pooled_shape=[2, 3], spatial_scale=0.5)


def layer(op, direction="forward", **attributes):
    gates, ways = {"RNN": 1, "GRU": 3, "LSTM": 4}[op], 2 if direction == "bidirectional" else 1
    operands = [x(5, 3, 4), w(ways, gates * 6, 4) / 2, w(ways, gates * 6, 6) / 3]
    operands += [w(ways, gates * 12), fed([5, 2, 4], np.int32), x(ways, 3, 6)]
    if op == "LSTM":
        operands += [x(ways, 3, 6), w(ways, 18)]
    outputs = 3 if op == "LSTM" else 2
    return case(op, *operands, outputs=outputs, direction=direction, hidden_size=6, **attributes)


def layers():
    for op in ["RNN", "GRU", "LSTM"]:
        yield from (layer(op, way) for way in ["forward", "reverse", "bidirectional"])
        yield layer(op, clip=0.7)
    yield layer("GRU", "bidirectional", linear_before_reset=1)
    yield layer("LSTM", input_forget=1)
    for name in ["Relu", "Softsign", "Softplus"]:
        yield layer("GRU", activations=["Sigmoid", name])
    for name in ["LeakyRelu", "ThresholdedRelu", "Elu", "Affine", "ScaledTanh"]:
        parameters = {"activation_alpha": [0.3, 0.6], "activation_beta": [0.4, 0.8]}
        yield layer("GRU", activations=["HardSigmoid", name], **parameters)


CASES = [*resizes(), *transposed_convolutions(), *volumes(), *samplers(), *layers()]


@pytest.mark.parametrize("given", CASES, ids=[f"{c.op}-{i}" for i, c in enumerate(CASES)])
def test_matches_onnx_runtime(given):
    expected = reference(*build(given, symbolic=False))
    for symbolic in [False, True]:
        assert_same(on_cpu(*build(given, symbolic)), expected)


def as_float64(operand):
    if isinstance(operand, Fed):
        return Fed(as_float64(operand.array))
    is_real = isinstance(operand, np.ndarray) and operand.dtype == np.float32
    return operand.astype(np.float64) if is_real else operand


REAL_CASES = [c for c in CASES if c.op not in ("Resize", "Upsample", "MaxPool")][::3]


@pytest.mark.parametrize("given", REAL_CASES, ids=lambda c: c.op)
def test_float64_matches_float32(given):
    operands = [as_float64(operand) for operand in given.operands]
    wide = Case(given.op, tuple(operands), given.opset, given.outputs, attributes=given.attributes)
    expected = [y.astype(np.float64) for y in on_cpu(*build(given, symbolic=False))]
    assert_same(on_cpu(*build(wide, symbolic=False)), expected)


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64, np.uint32, np.uint64])
@pytest.mark.parametrize(
    ("a", "b"),
    [((130, 300), (300, 131)), ((2, 1, 3, 4), (5, 4, 2)), ((4,), (4,)), ((2, 0), (0, 3))],
)
def test_products_of_other_types_are_exact(dtype, a, b):
    limit = 1000 if dtype == np.float64 else 2**62
    left, right = (rng.integers(-limit, limit, shape).astype(dtype) for shape in (a, b))
    net = Net()
    model = net.bytes(net.MatMul(net.input(left), net.input(right)))
    np.testing.assert_array_equal(on_cpu(model, net.feeds)[0], left @ right)


def test_deformable_convolution_matches_the_specification():
    net = Net()
    offsets, mask = net.input(w(2, 24, 3, 5)), net.input(w(2, 12, 3, 5))
    window = {"group": 2, "offset_group": 2, "strides": [2, 1], "pads": [1, 1, 0, 1]}
    y = net.DeformConv(net.input(w(2, 4, 5, 5)), w(6, 2, 2, 3), offsets, w(6), mask, **window)
    expected = ReferenceEvaluator(net.model(y)).run(None, net.feeds)
    assert_same(on_cpu(net.bytes(y), net.feeds), expected)


def test_a_decoder_keeps_its_meaning_on_each_device(device):
    net = Net()
    image = net.input(w(1, 3, 6, 8), ["n", 3, "h", "w"])
    small = net.Conv(image, w(5, 3, 3, 3), strides=[2, 2], pads=[1] * 4)
    grown = net.ConvTranspose(small, w(5, 3, 4, 4), w(3), strides=[2, 2], pads=[1] * 4)
    smooth = net.Resize(small, None, scales(1, 1, 2, 2), mode="linear")
    model = net.bytes(net.Concat(net.Add(grown, image), smooth, axis=1))
    session = yoke.Session(model, **preferring(device))
    for shape in [(1, 3, 6, 8), (2, 3, 20, 4)]:
        feeds = {image: w(*shape)}
        assert_same(session.run(None, feeds), reference(model, feeds))


POISONS = [np.nan, np.inf, -np.inf]


@pytest.mark.parametrize("seed", range(90))
def test_a_transposed_convolution_spreads_a_nan_no_further_than_its_taps(seed):
    net = Net(seed=seed)
    draw, count = net.rng.integers, seed % 3 + 1
    kernel, strides, dilations = (draw(1, limit, count) for limit in (6, 5, 4))
    sizes, groups = draw(1, 6, count), int(draw(1, 4))
    whole = (sizes - 1) * strides + (kernel - 1) * dilations + 1
    before = draw(0, np.minimum(whole, 6))
    window = {
        "strides": strides.tolist(),
        "dilations": dilations.tolist(),
        "pads": [*before.tolist(), *draw(0, np.minimum(whole - before, 6)).tolist()],
        "output_padding": draw(0, strides).tolist(),
    }
    image = net.random(2, 2 * groups, *sizes)
    image.flat[draw(image.size)] = net.rng.choice(POISONS)
    dims = ["n", 2 * groups, *"dhw"[:count]] if seed % 2 else None
    weights, bias = net.random(2 * groups, 3, *kernel), net.random(3 * groups) if draw(3) else None
    y = net.ConvTranspose(net.input(image, dims), weights, bias, group=groups, **window)
    assert_same(on_cpu(net.bytes(y), net.feeds), reference(net.bytes(y), net.feeds))


@pytest.mark.parametrize(("kernel", "stride"), [(4, 2), (3, 2), (2, 3)])
def test_each_device_takes_a_whole_transposed_convolution(device, kernel, stride):
    net = Net()
    image = net.random(1, 4, 5, 6)
    image[0, 1, 2, 3] = np.inf
    operands = net.input(image, ["n", 4, "h", "w"]), w(4, 3, kernel, kernel), w(3)
    model = net.bytes(net.ConvTranspose(*operands, strides=[stride] * 2, pads=[1] * 4))
    session = yoke.Session(model, devices=[device])
    assert_same(session.run(None, net.feeds), reference(model, net.feeds))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize(("antialias", "exclude_outside"), [(0, 0), (1, 0), (1, 1)])
@pytest.mark.parametrize("sizes", [(5, 7), (6, 8), (45, 63)])
def test_resize_spreads_a_nan_no_further_than_its_filter(mode, antialias, exclude_outside, sizes):
    net = Net()
    image = net.input(net.random(1, 1, 15, 21))
    how = {"mode": mode, "antialias": antialias, "exclude_outside": exclude_outside}
    model = net.bytes(net.Resize(image, None, None, [1, 1, *sizes], **how))
    session = yoke.Session(model, devices=["cpu"])
    (clean,) = reference(model, net.feeds)
    for i in range(15):
        impulse = np.zeros_like(net.feeds[image])
        impulse[0, 0, i, i * 20 // 14] = 1
        (weights,) = reference(model, {image: impulse})
        rows, columns = (abs(weights).max(axis, keepdims=True) > 4e-6 for axis in (3, 2))
        poisoned = np.where(impulse == 1, np.float32(POISONS[i % 3]), net.feeds[image])
        (given,) = session.run(None, {image: poisoned})
        np.testing.assert_array_equal(~np.isfinite(given), rows & columns)
        assert_same([given[np.isfinite(given)]], [clean[np.isfinite(given)]])


def test_scales_may_change_from_run_to_run():
    net = Net()
    image, factors = net.input(w(1, 2, 4, 5)), net.input(scales(1, 1, 1, 1))
    model = net.bytes(net.Resize(image, None, factors, mode="linear"))
    session = yoke.Session(model, devices=["cpu"])
    for factor in [2, 2.1, 0.5]:
        feeds = net.feeds | {factors: scales(1, 1, factor, factor)}
        assert_same(session.run(None, feeds), reference(model, feeds))
    for factor in [-1, np.nan, np.inf]:
        with pytest.raises(yoke.Error, match="Resize"):
            session.run(None, net.feeds | {factors: scales(1, 1, 1, factor)})


def test_interpolated_integers_round_and_saturate():
    edge = fed([0, 0, 255, 255], np.uint8)
    given = case("Resize", edge, None, scales(2), mode="cubic")
    real = case("Resize", fed(edge.array), None, scales(2), mode="cubic")
    expected = np.clip(on_cpu(*build(real, symbolic=False))[0].round(), 0, 255).astype(np.uint8)
    assert_same(on_cpu(*build(given, symbolic=False)), [expected])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (case("Resize", x(2, 2)), "needs scales or sizes"),
        (case("Resize", x(2, 2), None, scales(2)), "each axis needs one"),
        (case("Resize", x(0, 2), None, None, [2, 2]), "cannot grow"),
        (case("Resize", x(2), None, scales(2), mode="area"), "unknown value area"),
        (case("ConvTranspose", x(1, 2, 3), w(3, 2, 2)), "channels must match"),
        (case("ConvTranspose", x(1, 2, 3), w(2, 2, 2), pads=[4, 4]), "leave nothing"),
        (case("RoiAlign", x(1, 1, 2, 2), x(1, 4), fed([1], np.int64)), "out of range"),
        (case("RoiAlign", x(1, 1, 2, 2), fed([[0, 0, 1e30, 1]]), [0]), "more samples"),
        (case("MaxRoiPool", x(1, 1, 2, 2), fed([[-1] * 5]), pooled_shape=[1, 1]), "out of range"),
        (case("MaxUnpool", x(1, 1, 1), fed([[[2]]], np.int64), kernel_shape=[2]), "out of range"),
        (case("Col2Im", x(1, 4, 5), [3, 3], [2, 2]), "a column for each block"),
        (layer("GRU", activations=["Sigmoid"]), "needs 2 activations"),
        (layer("RNN", activations=["Gelu"]), "unknown activation"),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_bad_input_is_an_error(given, message):
    with pytest.raises(yoke.Error, match=message):
        on_cpu(*build(given, symbolic=False))


def test_scales_may_be_computed_from_constants():
    net = Net()
    factors = net.Concat(scales(1, 1), scales(2, 1.5), axis=0)
    model = net.bytes(net.Resize(net.input(w(1, 2, 4, 5), ["n", 2, "h", "w"]), None, factors))
    assert_same(on_cpu(model, net.feeds), reference(model, net.feeds))

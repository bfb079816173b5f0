"""Padding, scattering, selecting and rearranging: what the onnx package's node tests leave out."""

import numpy as np
import pytest
import yoke

from nets import Net, assert_same, on_cpu, reference

RNG = np.random.default_rng(0)


def reals(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)


def ints(low, high, *shape, dtype=np.int64):
    return RNG.integers(low, high, shape).astype(dtype)


def case(op, *operands, opset=21, outputs=1, **attributes):
    """Arrays are fed. Lists and numbers are constants."""
    return pytest.param((op, operands, opset, outputs, attributes), id=op)


def build(given, symbolic):
    op, operands, opset, outputs, attributes = given
    net = Net(opset)

    def operand(i, x):
        if not isinstance(x, np.ndarray):
            return x
        is_list = x.ndim == 1 and i > 0  # its length may decide a rank
        return net.input(
            x, [f"d{i}_{d}" for d in range(x.ndim)] if symbolic and not is_list else None
        )

    results = getattr(net, op)(
        *[operand(i, x) for i, x in enumerate(operands)], outputs=outputs, **attributes
    )
    return net.bytes(results), net.feeds


def run(given, symbolic=True, devices=("cpu",)):
    model, feeds = build(given, symbolic)
    session = yoke.Session(model, devices=list(devices))
    assert "first run" not in str(session.explain())
    return session.run(None, feeds)


def boxes(*shape):
    corners = RNG.random((*shape, 2), np.float32) * 10
    return np.concatenate([corners, corners + reals(*shape, 2) * 3], axis=-1)


WORDS = np.array([["b", "", "a"], ["b", "cc", ""]], object)
MODES = ["constant", "edge", "reflect", "wrap"]
REDUCTIONS = ["add", "mul", "max", "min"]

AS_IN_ONNX_RUNTIME = [
    *[case("Pad", reals(2, 5, 6), np.array([0, 2, 3, 1, 1, 2]), mode=m) for m in MODES],
    *[case("Pad", reals(6, 7), np.array([-1, 2, 3, -2]), mode=m) for m in MODES[:3]],
    *[case("Pad", reals(4, 64, 40, 3), [2, 3], None, [-3], mode=m) for m in MODES],
    case("Pad", reals(2, 3), opset=7, pads=[1, 0, 0, 2], value=1.5),
    case("Pad", reals(0, 3), [1, 0, 1, 1], 2.0),
    case("Pad", reals(2, 3), [0, -3, 0, 0]),
    case("Pad", ints(0, 9, 2, 3, dtype=np.uint8), [0, 1, 1, 0], np.array(7, np.uint8)),
    case("CenterCropPad", reals(5, 4, 3), np.array([2, 7]), axes=[0, -2]),
    case("Tile", reals(2, 1, 3), np.array([2, 3, 1])),
    case("Tile", reals(2, 1, 3), [1, 4, 1]),
    case("Tile", reals(2, 3), np.array([0, 2])),
    case("Tile", ints(0, 9, 3), [4], opset=7),
    case("Tile", WORDS, [2, 2]),
    case("Trilu", reals(2, 3, 4), np.array(-1), upper=0),
    case("Trilu", ints(0, 2, 3, 4, dtype=bool)),
    case("EyeLike", reals(3, 5), k=-1, dtype=7),
    case("OneHot", ints(-7, 7, 2, 3), np.array(5), np.array([2, 3], np.float32), axis=0),
    case("OneHot", reals(4) * 3, np.array([4], np.float32), np.array([0, 1], np.float32)),
    case("DepthToSpace", reals(2, 18, 2, 3), opset=7, blocksize=3),
    case("SpaceToDepth", reals(2, 2, 6, 3), blocksize=3),
    case("ReverseSequence", reals(4, 3, 2), np.array([4, 1, 2])),
    case("Scatter", reals(3, 4), np.array([[1, -1]]), reals(1, 2), opset=9, axis=1),
    *[
        case(
            "ScatterElements",
            reals(40, 9, 70),
            ints(-9, 9, 39, 20, 60),
            reals(39, 20, 60),
            axis=1,
            reduction=r,
        )
        for r in REDUCTIONS
    ],
    *[
        case("ScatterND", ints(-3, 3, 5, 700), ints(-5, 5, 9, 1), ints(-3, 3, 9, 700), reduction=r)
        for r in REDUCTIONS
    ],
    case("ScatterND", reals(3, 4), ints(0, 1, 0, 2), reals(0)),
    case("ScatterND", WORDS, np.array([[1, 2]]), np.array(["new"], object)),
    case("GatherElements", reals(40, 9, 70), ints(-70, 70, 39, 8, 99), axis=2),
    case("NonZero", ints(0, 2, 3, 200, 101)),
    case("NonZero", np.array([0, -0.0, np.nan, 1e-30], np.float32)),
    case("NonZero", np.zeros((2, 3), np.float32)),
    case("NonZero", reals(2, 0)),
    case("Compress", reals(3, 4), np.array([False, False]), axis=-1),
    case("Compress", WORDS, np.array([True, False, True, True])),
    case("TopK", ints(0, 5, 3, 400, 2), np.array([7]), outputs=2, axis=1),
    case("TopK", ints(0, 5, 3, 40), [40], outputs=2, largest=0),
    case("TopK", reals(3, 40, dtype=np.float16), [5], outputs=2),
    case("TopK", 2**60 + ints(0, 9, 9), [3], outputs=2),
    case("TopK", reals(3, 4), np.array([0]), outputs=2),
    case("TopK", reals(3, 4), opset=9, outputs=2, k=2, axis=0),
    *[case("Unique", ints(0, 2, 2, 30, 2), outputs=4, axis=1, sorted=s) for s in (0, 1)],
    case("Unique", WORDS, outputs=4),
    case("Unique", ints(0, 9, 5, 6), outputs=3, sorted=0),
    case("NonMaxSuppression", boxes(2, 300), reals(2, 3, 300), [50], 0.3, 0.1),
    case("NonMaxSuppression", abs(boxes(1, 99)), reals(1, 1, 99), [2**62], 0.5, center_point_box=1),
    case("NonMaxSuppression", boxes(1, 9), reals(1, 1, 9)),
    case("NonMaxSuppression", boxes(1, 0), reals(1, 2, 0), [5]),
]


@pytest.mark.parametrize("given", AS_IN_ONNX_RUNTIME)
def test_matches_onnx_runtime(given):
    expected = reference(*build(given, symbolic=False))
    assert_same(run(given, symbolic=False), expected)
    assert_same(run(given), expected)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("bqc,bchw->bqhw", [(2, 3, 4), (2, 4, 5, 6)]),
        ("ij,kl,jk->li", [(2, 3), (4, 5), (3, 4)]),
        ("...ij, ...jk", [(5, 1, 2, 3), (4, 3, 2)]),
        ("a...b,b->...a", [(2, 3, 4, 5), (5,)]),
        ("iji,jkk->ik", [(3, 2, 3), (2, 4, 4)]),
        ("iii", [(3, 3, 3)]),
        ("bA", [(2, 3)]),
        ("i,j,->ji", [(2,), (3,), ()]),
        ("ij,ji->ij", [(2, 3), (3, 2)]),
        ("ij,jk", [(2, 1), (3, 4)]),
        ("ij,jk", [(2, 0), (0, 4)]),
        ("ijx,jky->", [(2, 3, 2), (3, 4, 5)]),
    ],
)
@pytest.mark.parametrize("symbolic", [False, True])
def test_einsum(equation, shapes, symbolic):
    operands = [reals(*shape) for shape in shapes]
    given = ("Einsum", [np.asarray(x) for x in operands], 21, 1, {"equation": equation})
    assert_same(run(given, symbolic), [np.asarray(np.einsum(equation, *operands))])


@pytest.mark.parametrize("mode", MODES[1:])
def test_pads_longer_than_the_axis(mode):
    x = reals(1, 3)
    given = ("Pad", [x, [2, 7, 1, 8]], 21, 1, {"mode": mode})
    assert_same(run(given), [np.pad(x, [(2, 1), (7, 8)], mode)])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (case("Pad", WORDS[:1], [0, 1, 0, -1]), [["", "b", ""]]),
        (case("Pad", np.ones(2, np.float32), [-3, 4], 5.0), [5, 5, 5]),
        (case("Trilu", WORDS), [["b", "", "a"], ["", "cc", ""]]),
        (case("Trilu", np.ones((2, 2)), np.array(2**63 - 1), upper=0), np.ones((2, 2))),
        (case("Trilu", np.ones((2, 2)), np.array(-(2**63))), np.ones((2, 2))),
        (case("NonZero", WORDS[0]), [[0, 2]]),
        (case("OneHot", np.array([-1, 1]), 2, [0, 1], opset=9), [[0, 0], [0, 1]]),
        (case("TopK", np.array([1, np.nan, np.inf]), [2], outputs=2), [np.nan, np.inf]),
        (case("Unique", reals(0)), []),
        (
            case(
                "ScatterND",
                np.array([2**63 - 1, -3]),
                [[0], [1]],
                [2**63 - 2, 0],
                opset=29,
                reduction="mean",
            ),
            [2**63 - 2, -2],
        ),
    ],
)
def test_follows_the_specification(given, expected):
    np.testing.assert_array_equal(run(given.values[0])[0], expected)


@pytest.mark.parametrize("mode", MODES)
def test_pad_between_convolutions(mode):
    net = Net()
    y = net.Conv(net.input(net.random(2, 3, 9, 8)), net.random(5, 3, 3, 3))
    y = net.Conv(net.Pad(y, [0, 1, 2, 1, 0, 0, 1, 3], mode=mode), net.random(4, 6, 3, 3))
    model = net.bytes(y)
    given = on_cpu(model, net.feeds)
    assert_same(given, reference(model, net.feeds))


def test_scatter_leaves_data_that_is_read_again():
    net = Net()
    x = net.Neg(net.input(net.random(4, 3)))
    once = net.ScatterND(x, [[1]], net.random(1, 3))
    model = net.bytes(net.Add(x, net.ScatterND(once, [[2]], net.random(1, 3))))
    given = on_cpu(model, net.feeds)
    assert_same(given, reference(model, net.feeds))


def test_pads_as_pytorch_exports_them_are_shape_arithmetic():
    net = Net()
    x = net.input(net.random(2, 3, 4), [2, 3, "n"])
    pairs = net.Reshape(net.Concat([1], net.Shape(x, start=2), [0, 2, 0, 0], axis=0), [-1, 2])
    pads = net.Reshape(net.Transpose(net.Slice(pairs, [-1], [-(2**63) + 1], [0], [-1])), [-1])
    model = net.bytes(net.Pad(x, net.Cast(pads, to=7)))
    session = yoke.Session(model, devices=["cpu"])
    assert [node["op"] for node in session.explain()["nodes"] if node["device"]] == ["Pad"]
    assert_same(session.run(None, net.feeds), reference(model, net.feeds))


def test_sizes_from_a_truncating_division_stay_short():
    net = Net()
    x = net.input(net.random(1, 5, 7), ["n", "h", "w"])
    y = net.Slice(x, [0, 0], [2**31, 2**31], [1, 2], [2, 2])
    h, w = (net.Add(net.Div(net.Sub(net.Shape(x, start=d, end=d + 1), 1), 2), 1) for d in (1, 2))
    shape = net.Concat(net.Shape(x, end=1), net.Mul(h, w), [-1], axis=0)
    for _ in range(40):
        y = net.Add(net.Reshape(y, shape), net.Reshape(net.Neg(y), shape))
    model = net.bytes(y)
    given = on_cpu(model, net.feeds)
    assert_same(given, reference(model, net.feeds))


def test_tile_is_shape_arithmetic():
    net = Net()
    x = net.input(net.random(3), ["n"])
    session = yoke.Session(net.bytes(net.Expand(x, net.Tile(net.Shape(x), [2]))), devices=["cpu"])
    assert session.get_outputs()[0].shape == ["n", "n"]


@pytest.mark.parametrize(
    "given",
    [
        case("Pad", reals(2, 3), [0, 1]),
        case("Pad", reals(2, 3), np.array([0, -2, 0, -2])),
        case("Pad", reals(2, 3), np.array([0, -(2**63), 0, 2**63 - 1])),
        case("Pad", reals(2, 0), [0, 1, 0, 1], mode="edge"),
        case("Pad", reals(2, 3), np.array([0, -3, 0, 1]), mode="wrap"),
        case("Pad", reals(2), [1, 1], mode="mirror"),
        case("CenterCropPad", reals(2, 3), np.array([-1, 2])),
        case("Tile", reals(2), np.array([-1])),
        case("Tile", reals(2), np.array([2**62])),
        case("Trilu", reals(3)),
        case("OneHot", ints(0, 2, 3), np.array(-1), [0, 1]),
        case("DepthToSpace", reals(1, 6, 2, 2), blocksize=2),
        case("SpaceToDepth", reals(1, 1, 2, 2), blocksize=0),
        case("ReverseSequence", reals(2, 2), np.array([3, 1])),
        case("ReverseSequence", reals(2, 2), np.array([-1, 1])),
        case("ScatterND", reals(2, 3), np.array([[2]]), reals(1, 3)),
        case("ScatterND", reals(2, 3), np.array([[1]]), reals(1, 4)),
        case("ScatterElements", reals(2, 3), np.array([[-3]]), reals(1, 1)),
        case("ScatterElements", reals(2, 3), ints(0, 2, 1, 4), reals(1, 4)),
        case("TensorScatter", reals(1, 4, 2), reals(1, 2, 2), np.array([3]), opset=24),
        case("TensorScatter", reals(1, 4, 2), reals(1, 2, 2), np.array([-1]), opset=24),
        case("Compress", reals(2), np.array([False, False, True])),
        case("TopK", reals(3), np.array([4]), outputs=2),
        case("TopK", reals(3), np.array([-1]), outputs=2),
        case("NonMaxSuppression", boxes(1, 4), reals(1, 1, 5), [1]),
        case("NonMaxSuppression", boxes(1, 4), reals(1, 1, 4), [1], 2.0),
        case("Einsum", reals(2, 3), equation="ii"),
        case("Einsum", reals(0, 3), equation="ii"),
        case("Einsum", reals(2, 3), equation="i"),
        case("Einsum", reals(2, 3), equation="ij->k"),
        case("Einsum", reals(2, 3), equation="i..j"),
        case("Einsum", reals(2, 3), reals(4, 2), equation="ij,jk"),
    ],
)
@pytest.mark.parametrize("symbolic", [False, True])
def test_bad_input_names_the_node(given, symbolic):
    with pytest.raises(yoke.Error, match=f'node "{given[0]}0"'):
        run(given, symbolic)


@pytest.mark.parametrize("given", [False, True], ids=["equal parts", "given sizes"])
@pytest.mark.parametrize("length", [2199, "length"])
def test_more_parts_than_a_device_is_shown(given, length):
    net = Net()
    x = net.input(net.random(2, 2199), ["rows", length])
    sizes = [0, 3] + [2] * 1098 if given else [2] * 1099 + [1]
    operands, attributes = ([sizes], {}) if given else ([], {"num_outputs": 1100})
    parts = net.Split(x, *operands, outputs=1100, axis=-1, **attributes)
    model = net.bytes(net.Concat(*parts[::-1], axis=-1))
    expected = np.hstack(np.hsplit(net.feeds[x], np.cumsum(sizes)[:-1])[::-1])
    assert_same(yoke.Session(model, devices="cpu").run(None, net.feeds), [expected])

"""Each operator on each device, with fixed and with symbolic sizes."""

import numpy as np
import pytest
import yoke

from nets import Net, assert_same, reference
from operator_cases import CASES, build


def each_case(test):
    ids = [f"{case.op}-{i}" for i, case in enumerate(CASES)]
    return pytest.mark.parametrize("case", CASES, ids=ids)(test)


@each_case
@pytest.mark.parametrize("symbolic", [False, True], ids=["fixed", "symbolic"])
def test_matches_onnx_runtime(case, symbolic, device):
    model, feeds = build(case, symbolic)
    # What OpenCL lacks must reach the next device, and be right there.
    devices = ["opencl", "cpu"] if case.cpu_only and device == "opencl" else [device]
    session = yoke.Session(model, devices=devices, strategy="first_accepts")
    assert_same(session.run(None, feeds), reference(model, feeds))


@pytest.mark.parametrize("isa", ["avx512", "avx2", "neon", "baseline"])
def test_every_instruction_set(isa):
    devices = [{"name": "cpu", "options": {"isa": isa}}]
    try:
        yoke.Session(build(CASES[0], symbolic=False)[0], devices=devices)
    except yoke.DeviceError as error:
        pytest.skip(str(error))
    for case in CASES:
        model, feeds = build(case, symbolic=False)
        assert_same(yoke.Session(model, devices=devices).run(None, feeds), reference(model, feeds))


NAN = np.float32("nan")
WITH_NAN = np.array([[[1, NAN, 2, 3]]], np.float32)


# ONNX Runtime drops the NaN in some of these; the spec's numpy definitions keep it.
@pytest.mark.parametrize(
    ("node", "expected"),
    [
        (lambda n, x: n.Relu(x), [1, NAN, 2, 3]),
        (lambda n, x: n.Clip(x, 0.0, 2.0), [1, NAN, 2, 2]),
        (lambda n, x: n.Max(x, 2.0), [2, NAN, 2, 3]),
        (lambda n, x: n.Min(2.0, x), [1, NAN, 2, 2]),
        (lambda n, x: n.ReduceMax(x), [NAN]),
        (lambda n, x: n.MaxPool(x, kernel_shape=[2]), [NAN, NAN, 3]),
        (lambda n, x: n.Softmax(x), [NAN] * 4),
        (lambda n, x: n.Relu(n.Conv(x, np.ones((1, 1, 1), np.float32))), [1, NAN, 2, 3]),
    ],
)
def test_nan_is_kept(node, expected, device):
    net = Net()
    model = net.bytes(node(net, net.input(WITH_NAN)))
    (given,) = yoke.Session(model, devices=[device]).run(None, net.feeds)
    np.testing.assert_array_equal(given.ravel(), np.array(expected, np.float32))


@pytest.mark.parametrize(
    ("node", "good", "bad"),
    [
        (lambda n, x: n.Gather(n.random(5, 3), x, name="culprit"), [[-5]], [[5]]),
        (lambda n, x: n.Gather(n.random(5, 3), x, name="culprit"), [[4]], [[-(2**40)]]),
        (lambda n, x: n.GatherElements(n.random(5, 3), x, name="culprit"), [[4]], [[5]]),
        (lambda n, x: n.GatherND(n.random(5, 3), x, name="culprit"), [[4]], [[-6]]),
        (lambda n, x: n.Div(7, x, name="culprit"), [[2]], [[0]]),
    ],
)
def test_bad_data_is_an_error_that_the_session_survives(node, good, bad, device):
    net = Net()
    model = net.bytes(node(net, net.input(good)))
    session = yoke.Session(model, devices=[device])
    with pytest.raises(yoke.Error, match="culprit"):
        session.run(None, {"x0": np.array(bad)})
    assert_same(session.run(None, net.feeds), reference(model, net.feeds))


@pytest.mark.parametrize(
    ("kernel", "dilation", "groups"),
    [
        ((3, 3), 1, 1),
        ((3, 3), 1, 2),
        ((3, 3), 2, 1),
        ((5, 5), 1, 1),
        ((1, 7), 1, 2),
        ((11, 1), 2, 1),
    ],
)
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_one_bad_pixel_spoils_only_its_own_windows(poison, kernel, dilation, groups, device):
    """The sizes are ones at which the CPU uses Winograd's algorithm."""
    net = Net()
    image = net.random(2, 64, 30, 29)
    image[1, 5, 13, 28] = image[0, 63, 0, 6] = poison
    weights = net.random(70, 64 // groups, *kernel)
    window = {"pads": [side // 2 * dilation for side in kernel] * 2, "dilations": [dilation] * 2}
    y = net.Conv(net.input(image), weights, net.random(70), group=groups, **window)
    model = net.bytes(net.Add(y, net.random(2, 70, 30, 29)))
    expected = reference(model, net.feeds)
    assert 0 < (~np.isfinite(expected[0])).sum() <= 2 * np.prod(kernel) * 70 // groups
    assert_same(yoke.Session(model, devices=[device]).run(None, net.feeds), expected)


@pytest.mark.parametrize(("kernel", "size"), [((7,), (600,)), ((3,), (600,)), ((3, 3), (30, 45))])
@pytest.mark.parametrize("tail", [1e4, -1e9, 3e38])
def test_a_huge_tail_leaves_earlier_outputs_of_a_causal_window_alone(kernel, size, tail):
    """The sizes are ones at which the CPU uses Winograd's algorithm."""
    net = Net()
    x = net.random(1, 128, *size)
    cut = 25  # after the first output of a square of three or four
    pads = [side - 1 for side in kernel] + [0] * len(kernel)
    model = net.bytes(net.Conv(net.input(x), net.random(128, 128, *kernel) / 32, pads=pads))
    (expected,) = reference(model, net.feeds)
    x[..., cut:] = tail
    (given,) = yoke.Session(model, devices=["cpu"]).run(None, {"x0": x})
    np.testing.assert_allclose(given[..., :cut], expected[..., :cut], atol=1e-4)

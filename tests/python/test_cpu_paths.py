"""The CPU's shortcuts for long rows and for channels-last values give the plain results."""

import numpy as np
import pytest
import yoke

from nets import Net, assert_same, reference, run

ON_IMAGES = {
    "slice": lambda net, x: [net.Slice(x, [1, 2, 3], [2, 30, -1], [0, 1, 3])],
    "slice backwards": lambda net, x: [net.Slice(x, [-2, 30], [0, -99], [1, 2], [-3, -1])],
    "slice a channel": lambda net, x: [net.Slice(x, [4], [5], [1])],
    "split channels": lambda net, x: net.Split(x, [1, 0, 19], axis=1, outputs=3),
    "split lines": lambda net, x: net.Split(x, axis=2, num_outputs=2, outputs=2),
    "reshape": lambda net, x: [
        net.Relu(net.Reshape(x, shape)) for shape in ([0, 0, -1], [0, 10, -1], [-1, 20, 1], [0, -1])
    ],
    "tokens": lambda net, x: [net.Transpose(net.Reshape(x, [0, 0, -1]), perm=[0, 2, 1])],
    "unsqueeze": lambda net, x: [net.Neg(net.Unsqueeze(x, [axis])) for axis in range(5)],
    "tile": lambda net, x: [net.Tile(x, [2, 1, 3, 2])],
    "log softmax": lambda net, x: [net.LogSoftmax(x, axis=axis) for axis in range(4)],
    "instances": lambda net, x: [net.InstanceNormalization(x, net.random(20), net.random(20))],
    "crop and pad": lambda net, x: [net.Pad(x, [1, -2, 3, -1, 0, 1, -4, 2], 7.0)],
    "pad": lambda net, x: [
        net.Pad(x, [0, 0, 2, 1, 0, channels, 3, 4], mode=mode)
        for mode in ("constant", "edge", "reflect", "wrap")
        for channels in (0, 2)
    ],
}


@pytest.mark.parametrize("is_pooled", [False, True])
@pytest.mark.parametrize("case", ON_IMAGES)
def test_either_layout(case, is_pooled):
    net = Net()
    x = net.input(net.random(2, 20, 70, 67), ["batch", 20, "height", "width"])
    outputs = ON_IMAGES[case](net, net.MaxPool(x, kernel_shape=[2, 2]) if is_pooled else x)
    assert_same(run(net, *outputs), reference(net.bytes(*outputs), net.feeds))


def rows_with_ties(net):
    x = np.round(net.random(6, 700) * 3)
    x[0, [0, 300]] = x[1, [129, 699]] = x[2, 1:] = np.nan
    x[3] = -np.inf
    return x


@pytest.mark.parametrize("last", [0, 1])
@pytest.mark.parametrize(("op", "find"), [("ArgMax", np.argmax), ("ArgMin", np.argmin)])
def test_the_best_of_a_long_row(op, find, last):
    net = Net()
    x = rows_with_ties(net)
    y = getattr(net, op)(net.input(x), axis=1, keepdims=0, select_last_index=last)
    assert_same(run(net, y), [x.shape[1] - 1 - find(x[:, ::-1], 1) if last else find(x, 1)])


@pytest.mark.parametrize("k", [1, 6, 100, 400])
@pytest.mark.parametrize("largest", [0, 1])
def test_the_best_few_of_a_long_column(k, largest):
    net = Net()
    x = rows_with_ties(net).T.copy()
    keys = np.where(np.isnan(x), np.inf, x)
    order = np.argsort(-keys if largest else keys, axis=0, kind="stable")[:k]
    outputs = net.TopK(net.input(x), [k], axis=0, largest=largest, outputs=2)
    assert_same(run(net, *outputs), [np.take_along_axis(x, order, 0), order])


@pytest.mark.parametrize("shapes", [((3, 37), (3, 1), ()), ((3, 1), (37,), (3, 37))])
def test_broadcasting_in_plain_loops(shapes):
    net = Net()
    a, b, c = (net.rng.integers(-2, 2, shape, np.int32) for shape in shapes)
    x, y, z = map(net.input, (a, b, c))
    outputs = net.Where(net.Less(x, y), z, net.Sub(y, x)), net.Cast(net.Equal(x, y), to=1)
    assert_same(run(net, *outputs), [np.where(a < b, c, b - a), (a == b).astype(np.float32)])


def test_steps_are_bound_again_when_one_size_of_several_changes():
    """The slice keeps its shapes while its start moves, and the sum may overwrite its input."""
    net = Net()
    a, b = net.input(net.random(2, 8), ["m", 8], "a"), net.input(net.random(3), ["n"], "b")
    table, weights = net.input(net.random(40, 8), name="table"), net.random(8, 8)
    start = net.Min(net.Shape(b), [30])
    rows = net.Slice(table, start, net.Add(start, [2]), [0])
    product = net.Softmax(net.MatMul(net.Tanh(a), weights))
    joined = net.Concat(net.Add(product, net.ReduceSum(b)), rows, axis=0)
    session = yoke.Session(net.bytes(joined), devices=["cpu"])
    for m, n in [(2, 3), (2, 4), (5, 4), (5, 9), (0, 9), (1, 0), (2, 9), (2, 33), (7, 33)]:
        feeds = {"a": net.random(m, 8), "b": net.random(n), "table": net.random(40, 8)}
        scores = np.exp(np.tanh(feeds["a"]) @ weights)
        top = scores / scores.sum(axis=1, keepdims=True) + feeds["b"].sum()
        expected = np.concatenate([top, feeds["table"][min(n, 30) :][:2]])
        np.testing.assert_allclose(session.run(None, feeds)[0], expected, atol=1e-5)


@pytest.mark.parametrize("transposed", [0, 1])
def test_large_weights_whose_panels_are_whole_pages(transposed):
    net = Net()
    weights = net.random(1024, 1101)
    x = net.input(net.random(1, 1024), ["rows", 1024], "x")
    y = net.Gemm(x, weights.T.copy() if transposed else weights, transB=transposed)
    session = yoke.Session(net.bytes(y), devices=["cpu"])
    for rows in (1, 20):
        given = net.random(rows, 1024)
        expected = given.astype(np.float64) @ weights
        np.testing.assert_allclose(session.run(None, {"x": given})[0], expected, atol=1e-3)

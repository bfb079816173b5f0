"""The proof that rows are independent, against ONNX Runtime's runs of them together and alone."""

import re

import numpy as np
import pytest
import yoke

from nets import Net, reference

FAR = 2**62


def size(n, x, axis):
    return n.Gather(n.Shape(x), axis)


def counted(n, x, axis):
    return n.Range(0, size(n, x, axis), 1)


def by_coordinates(n, x, rows):
    """x[rows[:, None], arange(length)], as PyTorch exports it."""
    shape = n.Slice(n.Shape(x), [0], [2])
    parts = [n.Unsqueeze(rows, [1]), counted(n, x, 1)]
    return n.GatherND(x, n.Concat(*(n.Unsqueeze(n.Expand(p, shape), [2]) for p in parts), axis=2))


def by_flat_index(n, x, stride):
    starts = n.Unsqueeze(n.Mul(counted(n, x, 0), stride), [1])
    return n.Gather(n.Reshape(x, [-1, 4]), n.Add(starts, counted(n, x, 1)))


def heads(n, x, back):
    merged = n.Reshape(n.Transpose(x, perm=[0, 2, 1]), [-1, 3, 1])
    return back(n.Softmax(n.MatMul(merged, n.Transpose(merged, perm=[0, 2, 1]))))


def lstm(n, x):
    return n.LSTM(x, n.random(1, 8, 4), n.random(1, 8, 2), hidden_size=2)


def swapped(n, x):
    return n.Transpose(x, perm=[1, 0, 2])


# x is float32[batch,3,4].
INDEPENDENT = {
    "products": lambda n, x: n.Gemm(n.Flatten(n.MatMul(x, n.random(4, 4))), n.random(12, 2)),
    "vector": lambda n, x: n.MatMul(n.random(3), x),
    "convolution": lambda n, x: n.GlobalAveragePool(n.Conv(x, n.random(2, 3, 2))),
    "norm": lambda n, x: n.Gelu(n.LayerNormalization(x, n.random(4), axis=-1)),
    "softmax": lambda n, x: n.Softmax(x, axis=1),
    "reduction in front": lambda n, x: n.ReduceSum(swapped(n, x), [0], keepdims=0),
    "arg": lambda n, x: n.ArgMax(x, axis=-1),
    "top": lambda n, x: n.TopK(x, [2], outputs=2)[1],
    "running sum": lambda n, x: n.CumSum(x, -1),
    "slice and pad": lambda n, x: n.Pad(n.Slice(x, [0, 1], [FAR, 3]), [0, 1, 0, 0, 0, 2]),
    "resize": lambda n, x: n.Resize(x, None, np.float32([1, 1, 2])),
    "heads": lambda n, x: heads(n, x, lambda y: n.Reshape(y, [-1, 36])),
    "time first": lambda n, x: swapped(
        n, n.Reshape(n.Relu(n.Reshape(swapped(n, x), [-1, 4])), [3, -1, 4])
    ),
    "class token": lambda n, x: n.Concat(n.Expand(n.random(1, 1, 4), n.Shape(x)), x, axis=1),
    "table": lambda n, x: n.Gather(n.random(4, 2), n.ArgMax(x, axis=2)),
    "quantized": lambda n, x: n.DequantizeLinear(n.QuantizeLinear(x, 0.1), 0.1),
    "recurrence": lambda n, x: n.Transpose(lstm(n, swapped(n, x)), perm=[2, 0, 1, 3]),
    "coordinates": lambda n, x: by_coordinates(n, x, counted(n, x, 0)),
    "flat index": lambda n, x: by_flat_index(n, x, 3),
}

DEPENDENT = {
    "softmax": lambda n, x: n.Softmax(x, axis=0),
    "softmax behind": lambda n, x: swapped(n, n.Softmax(swapped(n, x), axis=1)),
    "centred": lambda n, x: n.Sub(x, n.ReduceMean(x, [-3])),
    "peak": lambda n, x: n.Div(x, n.ReduceMax(x)),
    "norm": lambda n, x: n.LayerNormalization(x, n.random(1), axis=0),
    "dynamic codes": lambda n, x: n.DynamicQuantizeLinear(x, outputs=3)[0],
    "running sum": lambda n, x: n.CumSum(x, 0),
    "reversed": lambda n, x: n.Slice(x, [-1], [-FAR], [0], [-1]),
    "shifted": lambda n, x: n.Pad(x, [1, 0, 0, -1, 0, 0]),
    "first row": lambda n, x: n.Add(x, n.Gather(x, 0)),
    "pairs": lambda n, x: n.MatMul(n.Gemm(n.Flatten(x), n.Flatten(x), transB=1), n.Flatten(x)),
    "size": lambda n, x: n.Div(x, n.Cast(size(n, x, 0), to=1)),
    "place": lambda n, x: counted(n, x, 0),
    "place as data": lambda n, x: n.Gather(n.random(9, 2), counted(n, x, 0)),
    "rows of a table": lambda n, x: n.Slice(n.random(9, 2), [0], n.Slice(n.Shape(x), [0], [1])),
    "scrambled": lambda n, x: n.Reshape(swapped(n, x), [-1, 3, 4]),
    "scrambled heads": lambda n, x: heads(n, x, lambda y: swapped(n, n.Reshape(y, [4, -1, 9]))),
    "tiled": lambda n, x: n.Reshape(n.Concat(x, x, axis=0), [-1, 24]),
    "sorted": lambda n, x: n.TopK(x, n.Slice(n.Shape(x), [0], [1]), axis=0, outputs=2)[0],
    "recurrence": lambda n, x: lstm(n, x),
    "pool's indices": lambda n, x: n.MaxPool(x, kernel_shape=[2], outputs=2)[1],
    "other coordinates": lambda n, x: by_coordinates(n, x, n.Mul(counted(n, x, 0), 0)),
    "other flat index": lambda n, x: by_flat_index(n, x, 2),
}


def doubt(content):
    model = yoke.Model(content)
    return model._native.why_rows_may_mix([port.name for port in model.get_outputs()])


@pytest.mark.parametrize(
    ("is_independent", "name"),
    [*((True, name) for name in INDEPENDENT), *((False, name) for name in DEPENDENT)],
)
def test_the_proof_agrees_with_runs(is_independent, name):
    net = Net()
    x = net.input(net.random(5, 3, 4), ["batch", 3, 4])
    content = net.bytes((INDEPENDENT if is_independent else DEPENDENT)[name](net, x))
    (together,) = reference(content, net.feeds)
    alone = np.concatenate([reference(content, {x: row[None]})[0] for row in net.feeds[x]])
    assert np.allclose(together, alone, atol=1e-5) == is_independent
    assert (doubt(content) is None) == is_independent, doubt(content)


def random_moves(net, x, rng):
    """Moves the batch about, and mixes along any axis. Its own axis has a negative size."""
    shape = [-1, 2, 6]
    for _ in range(rng.integers(2, 6)):
        choice = rng.integers(3)
        if choice == 0:
            perm = rng.permutation(3).tolist()
            x, shape = net.Transpose(x, perm=perm), [shape[axis] for axis in perm]
        elif choice == 1:
            shape = [1, 1, 1]
            for factor in (-1, 2, 2, 3):
                shape[rng.integers(3)] *= factor
            x = net.Reshape(x, [max(size, -1) for size in shape])
        else:
            x = net.CumSum(x, int(rng.integers(3)))
    return net.Reshape(x, [-1, 12])


def test_no_random_graph_is_proven_wrongly():
    proven = 0
    for seed in range(300):
        net = Net(seed=seed)
        x = net.input(net.random(5, 2, 6), ["batch", 2, 6])
        content = net.bytes(random_moves(net, x, net.rng))
        if doubt(content) is None:
            proven += 1
            (together,) = reference(content, net.feeds)
            (alone,) = reference(content, {x: net.feeds[x][3:4]})
            np.testing.assert_allclose(together[3:4], alone, atol=1e-5, err_msg=f"seed {seed}")
    assert proven > 30


@pytest.mark.parametrize(
    ("shapes", "build", "reason"),
    [
        ([[1, 4]], lambda n, x: n.Relu(x), "no first axis that varies"),
        ([["a", 4], ["b", 4]], lambda n, x, y: n.Add(x, y), '"x1".*not named as that of "x0"'),
        ([["a", "a"]], lambda n, x: n.Relu(x), "twice"),
        ([["a", 4]], lambda n, x: n.Transpose(x), "first axis is not a"),
        ([["a", 4]], lambda n, x: n.Reshape(x, [-1, 2]), "first axis is not a"),
        ([["a", 4]], lambda n, x: n.Shape(x), "first axis is not a"),
        ([["a", 4]], lambda n, x: n.Relu(n.Softmax(x, axis=0, name="mix")), 'node "mix"'),
        ([["a", 4]], lambda n, x: n.Add(x, n.RandomNormal(shape=[4], name="noise")), '"noise"'),
    ],
)
def test_the_doubt_is_named(shapes, build, reason):
    net = Net()
    content = net.bytes(build(net, *(net.input(net.random(1, 4), shape) for shape in shapes)))
    assert re.search(reason, doubt(content))

"""Results whose sizes only their own kernels can tell."""

import numpy as np
import pytest
import yoke

from nets import BOOL, FLOAT, INT64, Net, assert_same, body, reference
from scheduling import preferring
from test_control_flow import check

VECTORS = [np.array(x, np.float32) for x in ([1, 0, -2, 1, 3], [0, 0], [4], [-1, 2, 2, 0, 5, 6])]


def check_compiled_ahead(net, outputs, runs, device):
    model = net.bytes(*outputs)
    assert "first run" not in str(yoke.Session(model, devices=["cpu"]).explain())
    return check(net, outputs, runs, device)


def positive(net, x):
    return net.GatherND(x, net.Transpose(net.NonZero(net.Greater(x, 0.0))))


def test_a_chain(device):
    net = Net()
    x = net.input(VECTORS[0], ["n"])
    kept = net.Sigmoid(positive(net, net.Neg(net.Neg(x))))
    small = net.Compress(kept, net.Less(kept, 0.96))
    joined = net.Concat(net.Relu(small), x, axis=0)
    values, _, inverse, counts = net.Unique(joined, outputs=4)
    outputs = [net.Gather(net.Exp(values), inverse), net.Shape(counts), small]
    check_compiled_ahead(net, outputs, [[x] for x in VECTORS], device)


def test_a_detector(device):
    net = Net()
    boxes = net.input(net.random(1, 9, 4), [1, "n", 4])
    scores = net.input(net.random(1, 2, 9), [1, 2, "n"])
    rows = net.NonMaxSuppression(boxes, net.Sigmoid(scores), [5], 0.2, 0.8)
    kept = net.Gather(boxes, net.Gather(rows, 2, axis=1), axis=1)
    areas = net.ReduceSum(net.Mul(kept, kept), [2], keepdims=0)
    best = net.TopK(areas, net.Min(net.Shape(rows, end=1), [3]), outputs=2)
    runs = [(net.random(1, n, 4), net.random(1, 2, n) + s) for n, s in [(9, 0), (3, -9), (50, 1)]]
    check_compiled_ahead(net, [rows, *best], runs, device)


def test_as_an_output_twice(device):
    net = Net()
    x = net.input(VECTORS[0], ["n"])
    found = net.NonZero(x)
    model = net.bytes(found, found, net.Identity(found), net.NonZero(x))
    session = yoke.Session(model, **preferring(device))
    first = session.run(None, net.feeds)
    session.run(None, {x: VECTORS[3]})
    assert_same(first, [np.array([[0, 2, 3, 4]])] * 4)
    first[0][...] = 0
    assert_same(first[1:], [np.array([[0, 2, 3, 4]])] * 3)


@pytest.mark.parametrize("used", range(4))
def test_with_unused_siblings(used, device):
    net = Net()
    results = net.Unique(net.input(VECTORS[0], ["n"]), outputs=4)
    check_compiled_ahead(net, [net.Neg(results[used])], [[x] for x in VECTORS], device)


def test_only_some_outputs_are_asked_for():
    net = Net()
    x = net.input(VECTORS[0], ["n"])
    outputs = [*net.Unique(x, outputs=4), net.NonZero(x), net.Neg(x), positive(net, x)]
    model = net.bytes(*outputs)
    session = yoke.Session(model, devices=["cpu"])
    for name, expected in zip(outputs, reference(model, net.feeds), strict=True):
        assert_same(session.run([name], net.feeds), [expected])


@pytest.mark.parametrize("constant", VECTORS[:2])
def test_of_constants_are_folded(constant):
    net = Net()
    x = net.input(net.random(5))
    y = net.Gather(x, net.NonZero(net.Unique(constant, outputs=4)[0]))
    session = check(net, [y], [[net.random(5)]])
    assert [node["op"] for node in session.explain()["nodes"] if node["device"]] == ["Gather"]


def test_inside_a_loop(device):
    net = Net()
    trips, x = net.input(np.int64(3)), net.input(VECTORS[0], ["n"])

    def step(i, go, v):
        rest = positive(net, net.Sub(v, 1.0))
        return [go, rest, net.Size(net.NonZero(rest))]

    results = net.Loop(trips, True, x, body=body(net, step, i=INT64, go=BOOL, v=FLOAT), outputs=2)
    runs = [(np.int64(n), x) for n in (1, 7) for x in VECTORS]
    check_compiled_ahead(net, results, runs, device)

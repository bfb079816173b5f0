"""Seeded random variations on the patterns that the passes rewrite give ONNX Runtime's result."""

import math

import numpy as np
import pytest
import yoke

from nets import Net, assert_same, reference
from scheduling import fusions


class Variation:
    """Each step of a pattern is usually as the rule wants it, and now and then a near miss."""

    def __init__(self, seed):
        self.net = Net(seed=seed)
        self.rng = self.net.rng
        self.x = self.net.input(self.net.random(4, 4, 4, 4), ["batch", 4, 4, 4])

    def any(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def usually(self, usual, *misses):
        return self.any(*misses) if self.rng.random() < 0.07 else usual

    def number(self, value):
        value = self.usually(value, value * 1.05, value + 1)
        return np.full(self.usually((), (1,), (1, 1, 1, 1), (4,)), value, np.float32)

    def row(self):
        return self.net.random(*self.usually((4,), (), (1,), (4, 1), (1, 4), (4, 4)))

    def same(self, x):
        return self.usually(x, self.net.Tanh(x))

    def either_way(self, op, a, b):
        return getattr(self.net, op)(*self.any((a, b), (b, a)))

    def minus(self, a, b):
        return self.net.Sub(*self.usually((a, b), (b, a)))

    def reduced(self, op, x, axis):
        axes = self.usually([axis], [1], [-2], [2, 3])
        return getattr(self.net, op)(x, axes)

    def norm(self, x):
        net, axis = self.net, self.any(-1, 3)
        x = self.any(x, self.minus(self.same(x), self.reduced("ReduceMean", x, axis)))
        square = self.any(net.Mul(x, x), net.Pow(x, self.usually(2.0, 4.0)))
        mean = self.reduced(self.usually("ReduceMean", "ReduceSum"), square, axis)
        root = net.Sqrt(self.either_way("Add", mean, self.number(0.1)))
        inverse = self.any(net.Reciprocal(root), net.Div(self.number(1), root))
        y = self.any(net.Div(self.same(x), root), self.either_way("Mul", x, inverse))
        return self.either_way("Add", self.either_way("Mul", y, self.row()), self.row())

    def biased_norm(self, x):
        axis = self.any(-1, 2)
        y, mean = self.net.LayerNormalization(
            x, self.net.random(*[4] * (-axis % 4)), axis=axis, epsilon=0.1, outputs=2
        )
        return self.net.Add(self.either_way("Add", self.any(y, mean), self.row()), y)

    def softmax(self, x):
        net, axis = self.net, self.any(-1, 1, 2)
        shifted = net.Sub(x, self.reduced(self.usually("ReduceMax", "ReduceMean"), x, axis))
        powers = net.Exp(shifted)
        total = self.reduced("ReduceSum", powers, axis)
        return self.any(net.Div(self.same(powers), total), self.minus(shifted, net.Log(total)))

    def gelu(self, x):
        net, times = self.net, lambda a, b: self.either_way("Mul", a, b)
        cube = self.any(net.Pow(x, self.usually(3.0, 2.0)), times(x, times(x, self.same(x))))
        sum_ = self.either_way("Add", x, times(cube, self.number(0.044715)))
        curve = self.any(
            net.Erf(net.Div(self.same(x), self.number(math.sqrt(2)))),
            net.Erf(times(x, self.number(math.sqrt(0.5)))),
            net.Tanh(times(sum_, self.number(math.sqrt(2 / math.pi)))),
        )
        factors = [self.same(x), self.number(0.5), self.either_way("Add", curve, self.number(1))]
        a, b, c = (factors[i] for i in self.rng.permutation(3))
        return times(times(a, b), c)

    def swish(self, x):
        hard = {"alpha": self.usually(1 / 6, 0.2), "beta": self.usually(0.5, 0.4)}
        gate = self.any(self.net.Sigmoid(x), self.net.HardSigmoid(x, **hard))
        return self.either_way("Mul", self.same(x), gate)

    def moved(self, x, perm):
        return self.net.Transpose(x, perm=self.usually(perm, [0, 1, 3, 2], [0, 3, 1, 2]))

    def swapped(self, x):
        y = self.net.Transpose(
            self.net.Reshape(x, self.usually([-1, 4, 4], [-1, 2, 8])), perm=[0, 2, 1]
        )
        return self.net.Reshape(y, [-1, 4, 4, 4])

    def scaled(self, x):
        factor = self.number(self.usually(0.7, -0.7))
        return self.any(x, self.either_way("Mul", x, factor), self.net.Div(x, factor))

    def attention(self, x):
        net = self.net
        tokens = net.Reshape(x, [-1, 4, 16])
        weights = (net.random(16, 16) / 8 for _ in range(3))
        flat = (net.MatMul(tokens, self.any(w, net.Transpose(w))) for w in weights)
        q, k, v = (self.moved(net.Reshape(y, [-1, 4, 4, 4]), [0, 2, 1, 3]) for y in flat)
        v = self.usually(v, net.ReduceMean(v, [1]))
        k = self.any(self.moved(k, [0, 1, 3, 2]), self.swapped(k))
        scores = self.scaled(net.MatMul(self.scaled(q), self.scaled(k)))
        for _ in range(self.any(0, 1, 2, 3)):
            bias = self.any(x, net.random(*self.any((4,), (4, 1), (4, 1, 4), (1, 4, 4, 4))))
            scores = self.either_way("Add", scores, bias)
        p = net.Softmax(scores, axis=self.usually(-1, 1, 2))
        if self.rng.random() < 0.3:
            p = net.Where(net.IsNaN(p), self.number(0), p)
        joined = net.Reshape(self.moved(net.MatMul(p, v), [0, 2, 1, 3]), [-1, 4, 16])
        return net.Reshape(net.Tanh(joined), [-1, 4, 4, 4])

    def padded(self, x):
        net = self.net
        mode = self.any("constant", "constant", "edge", "reflect")
        y = net.Pad(x, [0, 0, 1, 1, 0, 0, 1, 1], self.any(None, 0.0, -1.5), mode=mode)
        conv = net.Conv(y, net.random(4, 4, 3, 3) / 6, self.any(None, net.random(4)))
        return self.any(
            net.MaxPool(y, kernel_shape=[3, 3]),
            net.AveragePool(y, kernel_shape=[3, 3]),
            net.BatchNormalization(conv, *net.random(3, 4), net.random(4) ** 2 + 1),
        )


def check(seed, device):
    v = Variation(seed)
    net, y = v.net, v.x
    for _ in range(3):
        patterns = [v.norm, v.biased_norm, v.softmax, v.gelu, v.swish, v.attention, v.padded]
        y = v.any(*patterns)(net.Tanh(y))
    inner = [node.output[0] for node in net.nodes if node.op_type not in ("Tanh", "IsNaN")]
    outputs = [name for name in inner if v.rng.random() < 0.03 and name != y]
    model = net.bytes(y, *outputs)
    session = yoke.Session(model, devices=[device])
    for batch in (2, 1):
        feeds = {v.x: net.random(batch, 4, 4, 4)}
        assert_same(session.run(None, feeds), reference(model, feeds))
    return fusions(session)


def test_on_the_cpu():
    fused = set().union(*[check(seed, "cpu") for seed in range(200)])
    assert fused >= {
        "LayerNormalization",
        "RMSNormalization",
        "Softmax",
        "Gelu",
        "Swish",
        "HardSwish",
        "yoke.Attention",
        "Conv",
    }


@pytest.mark.parametrize("seed", range(200, 203))
def test_on_opencl(seed):
    check(seed, "opencl")

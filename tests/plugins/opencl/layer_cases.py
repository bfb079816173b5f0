"""Small networks with constant weights, which reach the kernels that work on packed blocks.

As a script it checks those that it is given, for Oclgrind.
"""

import sys

import numpy as np
import yoke

from nets import Net, assert_same, reference

# For each precision, the relative error that a few layers may have.
TOLERANCES = {"exact": 1e-5, "fp16": 3e-3, "bf16": 2e-2}


def weights(net, *shape, depth):
    return net.random(*shape) / np.float32(np.sqrt(depth))


def conv(net, x, channels, filters, *taps, group=1, **attributes):
    shape = (filters, channels // group, *taps)
    w = weights(net, *shape, depth=np.prod(shape[1:]))
    return net.Conv(x, w, net.random(filters), group=group, **attributes)


def linear(net, x, depth, columns):
    return net.Add(net.MatMul(x, weights(net, depth, columns, depth=depth)), net.random(columns))


def attend(net, q, k, v, heads, mask=None):
    def split(x, perm):
        return net.Transpose(net.Reshape(x, [0, 0, heads, -1]), perm=perm)

    scores = net.Mul(net.MatMul(split(q, [0, 2, 1, 3]), split(k, [0, 2, 3, 1])), 0.25)
    scores = scores if mask is None else net.Add(scores, mask)
    y = net.MatMul(net.Softmax(scores), split(v, [0, 2, 1, 3]))
    return net.Reshape(net.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, -1])


def residual_network(net):
    x = conv(net, net.input(net.random(2, 3, 13, 11)), 3, 16, 3, 3, pads=[1] * 4)
    x = net.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    y = conv(net, x, 16, 24, 3, 2, pads=[1, 1, 1, 1], dilations=[1, 2])
    x = net.Relu(net.Add(y, conv(net, x, 16, 24, 1, 1)))
    x = net.Flatten(net.ReduceMean(x, [2, 3]))
    return [net.Gemm(x, net.random(10, 24), net.random(10), transB=1)]


def both_layouts_are_read(net):
    """The planes of an input, an output and a Transpose meet channels-last values."""
    planes = net.input(net.random(2, 16, 5, 7))
    x = net.Add(conv(net, planes, 16, 16, 3, 3, group=16, pads=[1] * 4), planes)
    y = conv(net, x, 16, 6, 1, 1, group=2, strides=[2, 1])
    return [y, net.Transpose(x), net.Flatten(x)]


def long_signals(net):
    x = conv(net, net.input(net.random(2, 8, 21)), 8, 8, 5, group=8, strides=[2], dilations=[2])
    return [conv(net, x, 8, 5, 2)]


def shared_depth(net):
    """One tile and a long depth, which several work-groups share."""
    return [linear(net, net.input(net.random(3, 1032)), 1032, 13)]


def transformer_layer(net):
    x = net.input(net.random(2, 35, 16))
    mask = net.input(np.where(net.random(2, 1, 1, 35) > 1, -np.inf, 0).astype(np.float32))
    y = attend(net, *(linear(net, x, 16, 16) for _ in "qkv"), heads=2, mask=mask)
    y = net.Add(linear(net, y, 16, 16), x)
    y = net.LayerNormalization(y, net.random(16), net.random(16))
    return [net.Reshape(linear(net, net.Reshape(y, [70, 16]), 16, 8), [2, 35, 8])]


def wide_heads(net):
    """More features and keys than a tile has, and no whole blocks."""
    q, k, v = (net.input(net.random(1, *shape)) for shape in [(3, 67), (70, 67), (70, 65)])
    return [attend(net, q, k, v, heads=1)]


def long_norm(net):
    return [net.LayerNormalization(net.input(net.random(3, 2056) + 4), net.random(2056))]


def infinities(net):
    x = net.random(5, 40)
    x[1, 3], x[2, 39], x[3, 0] = np.inf, -np.inf, np.nan
    w = net.random(40, 16)
    w[3, 2], w[39, 1], w[7, 9] = 1, 0, np.inf
    return [net.MatMul(net.input(x), w)]


CASES = {
    case.__name__: case
    for case in [
        residual_network,
        both_layouts_are_read,
        long_signals,
        shared_depth,
        transformer_layer,
        wide_heads,
        long_norm,
        infinities,
    ]
}


def check(case, precision="exact", cache=False, **options):
    net = Net()
    model = net.bytes(*case(net))
    device = {"name": "opencl", "options": options}
    session = yoke.Session(model, devices=[device], precision=precision, cache=cache)
    expected = reference(model, net.feeds)
    for _ in range(2):  # the second run finds what the first left in the scratch buffer
        assert_same(session.run(None, net.feeds), expected, TOLERANCES[precision])


if __name__ == "__main__":
    for name in sys.argv[2:] or CASES:
        check(CASES[name], sys.argv[1])

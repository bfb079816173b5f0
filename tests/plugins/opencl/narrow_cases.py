"""Networks whose results show where 16 bits were used: their weights are exact in any type."""

import numpy as np

IDENTITY = np.eye(16, dtype=np.float32)


def copy(net, x, name=None):
    return net.MatMul(x, IDENTITY, name=name)


def copy_image(net, x):
    return net.Conv(x, IDENTITY.reshape(16, 16, 1, 1))


def norms_of_offset_rows(net):
    """16 bits would keep nothing of what the first centres, or could not hold the others."""
    x = net.input(net.random(5, 16))
    offset, large = (
        net.Add(copy(net, x), 1000.0),
        net.Mul(copy(net, net.input(net.random(5, 16))), 1e5),
    )
    gain = np.ones(16, np.float32)
    return [
        net.LayerNormalization(offset, gain),
        net.LayerNormalization(large, gain),
        net.Softmax(net.Add(copy(net, net.input(net.random(5, 16))), 300.0)),
    ]


def norm_beside_a_layer(net):
    """A product reads the offset rows too, as in a residual stream."""
    x = net.Add(copy(net, net.input(net.random(5, 16))), 1000.0)
    return [net.LayerNormalization(x, np.ones(16, np.float32)), copy(net, x)]


def means_past_float16(net):
    planes = net.input(net.random(2, 16, 5, 7) * 1e4 + 1e5)
    image = copy_image(net, net.input(net.random(2, 16, 1, 1) + 3))
    return [net.ReduceMean(planes, [2, 3]), net.ReduceMean(net.Mul(image, 1e5), [2, 3])]


def scores_past_float16(net):
    """Scores near 2^17 that differ by a few units. Whole rows are masked, in both usual ways."""
    lowest = np.finfo(np.float32).min
    mask = np.zeros((4, 1, 1, 40), np.float32)
    mask[0, ..., :33], mask[1, ..., 3:], mask[2], mask[3] = -np.inf, lowest, lowest, -np.inf
    q, k = (net.rng.integers(-2, 3, (4, 1, length, 8)).astype(np.float32) for length in (3, 40))
    q[..., 0], k[..., 0] = 256, 512
    scores = net.MatMul(net.input(q), net.Transpose(net.input(k), perm=[0, 1, 3, 2]))
    weights = net.Softmax(net.Add(scores, net.input(mask)))
    return [net.MatMul(weights, net.input(net.random(4, 1, 40, 8)))]


CASES = {
    case.__name__: case
    for case in [norms_of_offset_rows, norm_beside_a_layer, means_past_float16, scores_past_float16]
}

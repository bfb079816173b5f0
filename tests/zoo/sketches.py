"""Lists the characteristic blocks of well-known architectures, at their real sizes."""

import math
from functools import partial

import numpy as np
import onnx
from onnx import helper

from nets import Net

from .entry import Entry, at_sizes, table
from .signals import normal


def weights(net, depth, *shape):
    """Such that a sum of `depth` terms is about as large as each."""
    return normal(net.rng, *shape, scale=depth**-0.5)


def linear(net, x, channels, features, *kernel, group=1, stride=1, dilation=1):
    """A convolution whose padding keeps the size."""
    shape = (channels // group, *kernel)
    return net.Conv(
        x,
        weights(net, math.prod(shape), features, *shape),
        net.random(features),
        group=group,
        strides=[stride] * len(kernel),
        dilations=[dilation] * len(kernel),
        pads=[dilation * (size // 2) for size in kernel] * 2,
    )


def conv(net, *operands, **attributes):
    return net.Relu(linear(net, *operands, **attributes))


def upsample(net, x, channels, features, kernel, stride):
    taps = math.prod(kernel) // stride ** len(kernel)
    return net.ConvTranspose(
        x,
        weights(net, channels * taps, channels, features, *kernel),
        net.random(features),
        strides=[stride] * len(kernel),
        pads=[(size - stride) // 2 for size in kernel] * 2,
    )


def resnext(net, x):
    """Groups of 4 and of 8 channels."""
    for width in (128, 256):
        wide = conv(net, conv(net, x, 64, width, 1, 1), width, width, 3, 3, group=32)
        x = net.Relu(net.Add(linear(net, wide, width, 64, 1, 1), x))
    return net.GlobalAveragePool(x)


def regnet(net, x):
    """Groups of 24 and of 16 channels, with squeeze and excitation."""
    x = conv(net, x, 32, 240, 1, 1)
    for group in (10, 15):
        x = conv(net, x, 240, 240, 3, 3, group=group)
        squeezed = conv(net, net.GlobalAveragePool(x), 240, 30, 1, 1)
        x = conv(net, net.Mul(x, net.Sigmoid(linear(net, squeezed, 30, 240, 1, 1))), 240, 240, 1, 1)
    return net.GlobalAveragePool(x)


def densenet(net, x):
    x = conv(net, x, 3, 64, 3, 3, stride=2)
    for width in range(64, 256, 32):
        scale, bias, mean, spread = net.random(4, width)
        y = net.Relu(net.BatchNormalization(x, scale, bias, mean, 1 + np.abs(spread)))
        x = net.Concat(x, conv(net, conv(net, y, width, 128, 1, 1), 128, 32, 3, 3), axis=1)
    return net.GlobalAveragePool(x)


def inception(net, x):
    x = conv(net, x, 192, 384, 1, 1)
    cross = conv(net, conv(net, conv(net, x, 384, 160, 1, 1), 160, 160, 1, 7), 160, 192, 7, 1)
    square = conv(net, conv(net, x, 384, 48, 1, 1), 48, 64, 5, 5)
    pooled = net.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
    return net.Concat(cross, square, conv(net, pooled, 384, 192, 1, 1), axis=1)


def deeplab(net, x):
    """A pyramid of dilated convolutions, separable and dense, and a bilinear enlargement."""
    x = conv(net, x, 16, 320, 1, 1)
    branches = [
        conv(net, conv(net, x, 320, 320, 3, 3, group=320, dilation=rate), 320, 128, 1, 1)
        for rate in (2, 6, 18)
    ]
    pyramid = net.Concat(*branches, conv(net, x, 320, 128, 3, 3, dilation=12), axis=1)
    classes = linear(net, pyramid, 512, 21, 1, 1)
    return net.Resize(classes, None, None, [1, 21, 129, 129], mode="linear")


def yolo(net, x):
    """Stages that split and join their channels, a pyramid of pools, and an enlargement."""

    def block(x, channels, features, side, stride=1):
        y = linear(net, x, channels, features, side, side, stride=stride)
        return net.Mul(y, net.Sigmoid(y))

    x = block(x, 3, 16, 3, stride=2)
    for n in (16, 32, 64, 128):
        x = block(block(x, n, 2 * n, 3, stride=2), 2 * n, 2 * n, 1)
        a, b = net.Split(x, axis=1, num_outputs=2, outputs=2)
        c = net.Add(b, block(block(b, n, n, 3), n, n, 3))
        x = block(net.Concat(a, b, c, axis=1), 3 * n, 2 * n, 1)
    pools = [x]
    for _ in range(3):
        pools.append(net.MaxPool(pools[-1], kernel_shape=[5, 5], pads=[2] * 4))
    x = block(net.Concat(*pools, axis=1), 1024, 256, 1)
    return net.Resize(x, None, np.array([1, 1, 2, 2], np.float32))


def espcn(net, x):
    """Super-resolution by a shuffle of pixels."""
    x = linear(net, conv(net, conv(net, x, 1, 64, 5, 5), 64, 32, 3, 3), 32, 9, 3, 3)
    return net.DepthToSpace(x, blocksize=3, mode="CRD")


def dcgan(net, x):
    for channels, features in ((64, 32), (32, 8)):
        x = net.Relu(upsample(net, x, channels, features, (4, 4), 2))
    return net.Tanh(upsample(net, x, 8, 3, (4, 4), 2))


def wavenet(net, x):
    """Gated, dilated convolutions of a signal."""
    for rate in (1, 2, 4, 8):
        both = linear(net, x, 48, 96, 3, dilation=rate)
        value, gate = net.Split(both, axis=1, num_outputs=2, outputs=2)
        x = net.Add(x, linear(net, net.Mul(net.Tanh(value), net.Sigmoid(gate)), 48, 48, 1))
    return x


def quartznet(net, x):
    """Long separable convolutions of a signal."""
    for length in (33, 51):
        x = conv(net, linear(net, x, 256, 256, length, group=256), 256, 256, 1)
    return linear(net, x, 256, 29, 1)


def recurrent(op, gates, inputs, hidden, net, x, **attributes):
    return getattr(net, op)(
        x,
        weights(net, inputs, 2, gates * hidden, inputs),
        weights(net, 4 * hidden, 2, gates * hidden, hidden),
        net.random(2, 2 * gates * hidden),
        hidden_size=hidden,
        direction="bidirectional",
        **attributes,
    )


def sketch(name, build, *shape):
    def write(path):
        net = Net()
        net.save(path, build(net, net.input(net.random(*shape), name="x")))

    return Entry(name, write, at_sizes(lambda rng: {"x": normal(rng, *shape)}, [()]))


FEATURES = 30


def grow(rng, count, depth, stopping):
    """The nodes of random trees: (tree, node, its first child or 0 for a leaf)."""
    for tree in range(count):
        levels = [0]
        for node, level in enumerate(levels):
            is_leaf = level == depth or (level > 2 and rng.random() < stopping)
            yield tree, node, 0 if is_leaf else len(levels)
            if not is_leaf:
                levels.extend([level + 1] * 2)


def ensemble(name, targets, *size):
    """A regressor, run on one row and on many."""

    def write(path):
        rng = np.random.default_rng(0)
        trees, nodes, children = np.array(list(grow(rng, *size))).T
        leaves = np.repeat(np.flatnonzero(children == 0), targets)
        node = helper.make_node(
            "TreeEnsembleRegressor",
            ["x"],
            ["y"],
            domain="ai.onnx.ml",
            n_targets=targets,
            nodes_treeids=trees,
            nodes_nodeids=nodes,
            nodes_featureids=rng.integers(0, FEATURES, nodes.size),
            nodes_values=normal(rng, nodes.size, scale=0.5),
            nodes_modes=["BRANCH_LEQ" if child else "LEAF" for child in children],
            nodes_truenodeids=children,
            nodes_falsenodeids=children + (children > 0),
            target_treeids=trees[leaves],
            target_nodeids=nodes[leaves],
            target_ids=np.arange(leaves.size) % targets,
            target_weights=rng.random(leaves.size, np.float32),
        )
        x, y = (
            helper.make_tensor_value_info(port, onnx.TensorProto.FLOAT, ["batch", width])
            for port, width in (("x", FEATURES), ("y", targets))
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
        graph = helper.make_graph([node], name, [x], [y])
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)

    rows = at_sizes(lambda rng, count: {"x": normal(rng, count, FEATURES)}, [(1,), (500,)])
    return Entry(name, write, rows)


SKETCHES = table(
    sketch("resnext", resnext, 1, 64, 56, 56),
    sketch("regnet", regnet, 1, 32, 28, 28),
    sketch("densenet", densenet, 1, 3, 57, 57),
    sketch("inception", inception, 1, 192, 17, 17),
    sketch("deeplab", deeplab, 1, 16, 33, 33),
    sketch("yolo", yolo, 1, 3, 320, 320),
    sketch("espcn", espcn, 1, 1, 125, 131),
    sketch("dcgan", dcgan, 1, 64, 32, 32),
    sketch("wavenet", wavenet, 1, 48, 2000),
    sketch("quartznet", quartznet, 1, 256, 400),
    sketch("bilstm", partial(recurrent, "LSTM", 4, 128, 256), 50, 8, 128),
    sketch("bigru", partial(recurrent, "GRU", 3, 64, 200, linear_before_reset=1), 80, 1, 64),
    ensemble("boosted_trees", 1, 200, 6, 0.05),
    ensemble("random_forest", 3, 100, 14, 0.3),
)

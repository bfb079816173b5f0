"""Float models for the quantizer, and the check of what it makes of them."""

from collections import Counter

import numpy as np
import onnx
import yoke

from nets import on_cpu, reference, relative_error


def conv(net, x, channels, inputs, size=3, group=1, **options):
    weights = net.random(channels, inputs // group, size, size) / (size * (inputs / group) ** 0.5)
    return net.Conv(x, weights.astype(np.float32), pads=[size // 2] * 4, group=group, **options)


def batch_norm(net, x, channels, **options):
    scale, shift, mean, variance = (net.random(channels) / 4 for _ in range(4))
    return net.BatchNormalization(x, 1 + scale, shift, mean, 1 + np.abs(variance), **options)


def dense(net, x, inputs, channels, **options):
    product = net.MatMul(x, net.random(inputs, channels) / np.float32(inputs**0.5), **options)
    return net.Add(net.random(channels), product)


def picture(net, channels=4):
    return net.input(net.random(2, channels, 8, 8))


def resnet(net):
    x = net.Relu(batch_norm(net, conv(net, picture(net), 8, 4, name="stem"), 8, name="norm"))
    x = net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    y = net.Clip(conv(net, x, 8, 8, group=8, name="depthwise"), 0.0, 6.0)
    y = net.Relu(net.Add(conv(net, y, 8, 8, 1, name="project"), x))
    y = net.Concat(y, net.Relu(conv(net, y, 8, 8, name="branch")), axis=1)
    y = net.Flatten(net.GlobalAveragePool(y))
    return net.Gemm(y, net.random(10, 16), net.random(10), transB=1, name="head")


def transformer(net, hidden=-3.4e38):
    x = net.input(net.random(2, 6, 16))
    mask = np.triu(np.full((6, 6), hidden, np.float32), 1)
    q, k, v = (dense(net, x, 16, 16) for _ in range(3))
    scores = net.Div(net.MatMul(q, net.Transpose(k, perm=[0, 2, 1])), 16.0)
    x = net.Add(x, dense(net, net.MatMul(net.Softmax(net.Add(scores, mask)), v), 16, 16))
    return net.LayerNormalization(x, 1 + net.random(16) / 4)


def samples_for(net, count=8):
    """The feeds on which a test then runs the model are among them, so nothing is clipped."""
    others = [{k: net.random(*x.shape) for k, x in net.feeds.items()} for _ in range(count - 1)]
    return [net.feeds, *others]


def checked(quantized, original, feeds, tolerance=0.04):
    """Gives its document, which is valid, and near the original in both engines."""
    content = quantized.to_bytes()
    onnx.checker.check_model(content, full_check=True)
    expected = reference(original, feeds)
    for results in (
        reference(content, feeds),
        on_cpu(quantized, feeds),
    ):
        for given, wanted in zip(results, expected, strict=True):
            assert given.shape == wanted.shape
            assert relative_error(given, wanted) <= tolerance
    return onnx.load_from_string(content)


def quantized(net, *outputs, tolerance=0.04, **options):
    original = net.bytes(*outputs)
    return checked(
        yoke.quantize(original, samples_for(net), **options), original, net.feeds, tolerance
    )


def ops_of(model):
    return Counter(node.op_type for node in model.graph.node)

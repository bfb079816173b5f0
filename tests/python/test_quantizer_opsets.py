"""The quantizer raises an old model's opset as far as it must, and keeps each node's meaning."""

import numpy as np
import pytest
import yoke

from float_nets import batch_norm, checked, conv, ops_of, picture, quantized
from nets import Net, body


def old_branch(net, x):
    squeezed = body(net, lambda: net.Softmax(net.Unsqueeze(x, axes=[0]), axis=2))
    return net.If(np.array(True), then_branch=squeezed, else_branch=squeezed)


def scales(*factors):
    return np.float32([1, 1, *factors])


OLD_NODES = {
    "Upsample": (7, lambda n, x: n.Upsample(x, scales=[1.0, 1.0, 2.0, 3.0], mode="linear")),
    "Upsample-9": (9, lambda n, x: n.Upsample(x, scales(1.5, 2))),
    "Resize-10": (10, lambda n, x: n.Resize(x, scales(0.5, 2), mode="linear")),
    "Resize-11": (11, lambda n, x: n.Resize(x, *[np.float32([])] * 2, [2, 8, 5, 11])),
    "BatchNormalization": (7, lambda n, x: batch_norm(n, n.Neg(x), 8, spatial=1)),
    "Dropout": (9, lambda n, x: n.Dropout(x, ratio=0.3, outputs=2)[0]),
    "Slice": (9, lambda n, x: n.Slice(x, starts=[1, -5], ends=[7, 99], axes=[1, 3])),
    "TopK": (9, lambda n, x: n.TopK(x, k=3, outputs=2)[0]),
    "Clip": (9, lambda n, x: n.Clip(n.Clip(x, min=-1.0, max=1.5), max=1.0)),
    "Pad": (10, lambda n, x: n.Pad(x, pads=[0, 0, 1, 2, 0, 0, 0, 1], value=2.0)),
    "Scatter": (9, lambda n, x: n.Scatter(x, [[[[1]]]], np.float32([[[[9]]]]), axis=1)),
    "Softmax": (12, lambda n, x: n.LogSoftmax(n.Add(n.Softmax(x), x), axis=3)),
    "Split": (12, lambda n, x: n.Split(x, split=[3, 5], axis=1, outputs=2)[1]),
    "equal parts": (12, lambda n, x: n.Split(x, axis=1, outputs=2)[1]),
    "axes": (11, lambda n, x: n.Squeeze(n.ReduceMax(n.ReduceSum(x, axes=[1]), axes=[2]), axes=[1])),
    "a body": (11, old_branch),
    "RoiAlign": (12, lambda n, x: n.RoiAlign(x, np.float32([[0, 1, 3, 4]]), [1], output_width=4)),
    "GridSample": (16, lambda n, x: n.GridSample(x, n.random(2, 3, 3, 2) / 2, mode="bicubic")),
}


@pytest.mark.parametrize("name", OLD_NODES)
def test_an_old_opset_is_raised_as_far_as_needed(name):
    opset, build = OLD_NODES[name]
    net = Net(opset)
    y = build(net, net.MatMul(picture(net, 8), net.random(8, 8) / 3))
    assert quantized(net, y).opset_import[0].version == max(opset, 13)
    weights_only = yoke.quantize_weights(net.bytes(y), bits=8)
    assert checked(weights_only, net.bytes(y), net.feeds).opset_import[0].version == 21


def test_old_nodes_between_codes():
    net = Net(9)
    c = conv(net, picture(net), 8, 4)
    outputs = net.Clip(c, min=-1.0, max=2.0), net.Softmax(c, axis=3)
    assert "Flatten" not in ops_of(quantized(net, *outputs, all_results=True))


def test_a_node_that_a_later_opset_cannot_express():
    net = Net(10)
    y = net.Resize(conv(net, picture(net), 4, 4), scales(0.6, 0.6), name="shrink")
    with pytest.raises(yoke.ModelError, match=r'opset 13, and node "shrink" \(Resize\) cannot'):
        quantized(net, y)

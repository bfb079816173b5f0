"""Folding: long chains of shapes and constants, and weights that are cut and joined in place."""

import pytest
import yoke
from onnx import TensorProto

from nets import Net, assert_same, reference
from weighty import settle


def on_devices(session):
    return [node["op"] for node in session.explain()["nodes"] if node["device"]]


def swap_sizes_through_floats(net, x):
    sizes = net.Gather(net.Cast(net.Shape(x), to=TensorProto.FLOAT), [1, 0])
    return net.Tanh(net.Reshape(x, net.Cast(sizes, to=TensorProto.INT64)))


def test_shapes_that_each_wait_on_a_folded_float():
    net = Net()
    x = net.input(net.random(2, 3))
    for _ in range(51):
        x = swap_sizes_through_floats(net, x)
    source = net.bytes(x)
    session = yoke.Session(source, devices="cpu")
    assert_same(session.run(None, net.feeds), reference(source, net.feeds))
    assert set(on_devices(session)) == {"Reshape", "Tanh"}


def test_a_node_that_fails_late_in_a_chain_is_left_to_the_run():
    net = Net()
    x = net.input(net.random(2, 3))
    for _ in range(10):
        x = swap_sizes_through_floats(net, x)
    index = net.Cast(net.Cast(net.Shape(x), to=TensorProto.FLOAT), to=TensorProto.INT64)
    session = yoke.Session(net.bytes(x, net.Gather(net.random(2), index)), devices="cpu")
    assert session.run([x], net.feeds)[0].shape == (2, 3)
    with pytest.raises(yoke.Error, match="Gather"):
        session.run(None, net.feeds)


def shortened(net, w, times):
    for _ in range(times):
        w = net.Slice(w, [1], [1000])
    return [w]


CUTS = {
    "rows": lambda net, w: [net.Slice(w, [3], [200]), net.Slice(w, [4], [201], [0], [1])],
    "from the end": lambda net, w: [net.Slice(w, [-7], [1 << 62], [-2])],
    "from before the start": lambda net, w: [net.Slice(w, [-1000], [5])],
    "nothing": lambda net, w: [net.Slice(w, [1000], [1001]), net.Slice(w, [9], [2])],
    "behind an axis of one": lambda net, w: [net.Slice(net.Unsqueeze(w, [0]), [5], [9], [1])],
    "every other row": lambda net, w: [net.Slice(w, [0], [200], [0], [2])],
    "backwards": lambda net, w: [net.Slice(w, [200], [0], [0], [-1])],
    "columns": lambda net, w: [net.Slice(w, [3], [200], [1])],
    "a corner": lambda net, w: [net.Slice(w, [3, 4], [200, 201])],
    "split": lambda net, w: net.Split(w, outputs=3, num_outputs=3),
    "split columns": lambda net, w: net.Split(w, [100, 412], outputs=2, axis=1),
    "reordered": lambda net, w: [
        net.Concat(*net.Split(w, [100, 0, 412], outputs=3)[::-1], net.random(1, 512), axis=0)
    ],
    "side by side": lambda net, w: [net.Concat(w, w, axis=-1)],
    "many times": lambda net, w: shortened(net, w, 30),
}


@pytest.mark.parametrize("cut", CUTS)
def test_weights_that_are_cut_and_joined(cut, tmp_path):
    net = Net()
    x = net.input(net.random(1))
    parts = CUTS[cut](net, net.constant(net.random(512, 512)))
    path = net.save(tmp_path / "model.onnx", *(net.Mul(part, x) for part in parts))
    session = yoke.Session(path, devices="cpu", cache=False)
    assert_same(session.run(None, net.feeds), reference(path, net.feeds))
    assert set(on_devices(session)) == {"Mul"}


def test_cuts_of_one_size_do_not_share_their_packed_weights(tmp_path):
    net = Net()
    x = net.input(net.random(2, 512))
    products = [
        net.MatMul(x, half) for half in net.Split(net.random(1024, 1024), [512, 512], outputs=2)
    ]
    path = net.save(tmp_path / "model.onnx", *products)
    settle()
    sessions = []
    for kept, expected in zip(products, reference(path, net.feeds), strict=True):
        model = yoke.Model(path)
        model.remove_output(*(set(products) - {kept}))
        sessions.append(yoke.Session(model, devices="cpu", cache=tmp_path / "cache"))
        assert_same(sessions[-1].run(None, net.feeds), [expected])

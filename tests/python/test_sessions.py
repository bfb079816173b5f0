"""What a session promises: checked inputs, outputs of the caller's own, threads and fork."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yoke
from onnx import TensorProto, helper

from nets import Net, assert_same, reference

IMAGE = np.zeros((2, 3, 4, 5), np.float32)
GAIN = np.ones((2, 1, 1, 1), np.float32)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"pixel": IMAGE, "gain": GAIN}, 'no input "pixel".*Did you mean "pixels"'),
        ({"pixels": IMAGE}, r'"gain" is missing: expected float32\[batch,1,1,1\]'),
        (
            {"pixels": IMAGE.astype(float), "gain": GAIN},
            r"expected float32.*got float64\[2,3,4,5\]",
        ),
        (
            {"pixels": IMAGE.transpose(0, 2, 3, 1), "gain": GAIN},
            r"got float32\[2,4,5,3\]. Is it NHWC",
        ),
        ({"pixels": IMAGE[0], "gain": GAIN}, "batch axis missing"),
        ({"pixels": IMAGE, "gain": GAIN[:1]}, '"batch" is already 2'),
    ],
)
def test_wrong_inputs(feeds, message):
    net = Net()
    pixels = net.input(IMAGE, ["batch", 3, 4, 5], "pixels")
    session = yoke.Session(net.bytes(net.Mul(pixels, net.input(GAIN, ["batch", 1, 1, 1], "gain"))))
    with pytest.raises(yoke.InputError, match=message):
        session.run(None, feeds)


def test_a_size_that_breaks_a_rule_names_the_node(device):
    net = Net()
    x = net.input(net.random(5), ["length"])
    model = net.bytes(net.Add(x, net.Slice(net.random(8), [0], net.Shape(x)), name="positions"))
    session = yoke.Session(model, devices=[device])
    with pytest.raises(yoke.InputError, match=r'"positions" \(Add\) of float32\[9\], float32\[8\]'):
        session.run(None, {"x0": net.random(9)})
    assert_same(session.run(None, net.feeds), reference(model, net.feeds))
    with pytest.raises(yoke.Error, match="positions"):
        yoke.Session(model, shapes={"x0": [[4], [9]]})


def test_outputs_share_memory_with_nothing(device):
    net = Net()
    x, weight = net.input(net.random(4)), net.constant(np.ones(4, np.float32))
    y = net.Add(x, weight)
    model = net.bytes(x, weight, y, net.Identity(y), net.Reshape(y, [2, 2]), net.Shape(x))
    session = yoke.Session(model, devices=[device])
    expected = reference(model, {"x0": net.feeds["x0"].copy()})
    first = session.run(None, net.feeds)
    session.run(None, {"x0": net.random(4)})
    for i, output in enumerate(first):
        assert_same([output], [expected[i]])
        output[...] = 99
    assert_same(session.run(None, net.feeds), expected)


def test_an_initializer_that_is_an_input_can_be_fed(device, tmp_path):
    net = Net()
    weight = net.constant(net.random(3, 2, 3, 3), "w")
    y = net.Conv(net.input(net.random(1, 2, 5, 5)), net.Neg(weight))
    net.inputs.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [3, 2, 3, 3]))
    path = net.save(tmp_path / "model.onnx", y)
    session = yoke.Session(path, devices=[device])
    path.write_bytes(b"")
    assert [port.name for port in session.get_inputs()] == ["x0"]
    for feeds in [net.feeds, net.feeds | {"w": net.random(3, 2, 3, 3)}, net.feeds]:
        assert_same(session.run(None, feeds), reference(net.bytes(y), feeds))


def two_layers():
    net = Net()
    x = net.input(net.random(64, 256), ["rows", 256])
    hidden = net.Relu(net.MatMul(x, net.random(256, 256) / 16, name="first"))
    return net, net.Softmax(net.MatMul(hidden, net.random(256, 256) / 16))


def test_many_threads_and_more_shapes_than_are_remembered(device):
    net, y = two_layers()
    session = yoke.Session(net.bytes(y), placement={"first": device})
    (expected,) = reference(net.bytes(y), net.feeds)

    def run(rows):
        assert_same(session.run(None, {"x0": net.feeds["x0"][:rows]}), [expected[:rows]])

    with ThreadPoolExecutor(6) as pool:
        assert len(list(pool.map(run, net.rng.integers(0, 65, 400)))) == 400


FORK = """
import os, signal, sys, numpy as np, yoke
path, feeds = sys.argv[1], {"x0": np.ones((512, 256), np.float32)}
cpu, opencl = (yoke.Session(path, devices=[name]) for name in ["cpu", "opencl"])
opencl.run(None, feeds)
for _ in range(20):
    expected = cpu.run(None, feeds)[0]
    if os.fork() == 0:
        signal.alarm(30)
        for session in [cpu, yoke.Session(path)]:
            np.testing.assert_allclose(session.run(None, feeds)[0], expected, rtol=1e-5)
        try:
            opencl.run(None, feeds)
        except yoke.DeviceError as error:
            del opencl
            os._exit(0 if "forked" in str(error) else 1)
        os._exit(2)
    assert os.wait()[1] == 0
"""


def test_after_fork_the_cpu_works_and_other_devices_raise(tmp_path):
    net, y = two_layers()
    command = [sys.executable, "-c", FORK, net.save(tmp_path / "model.onnx", y)]
    assert subprocess.run(command, timeout=300).returncode == 0


NEW_SHAPES = """
import os, sys, numpy as np, yoke
session, x = yoke.Session(sys.argv[1]), np.ones(20000, np.float32)
def resident_after(sizes):
    for size in sizes:
        session.run(None, {"x0": x[:size]})
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
warm = resident_after(range(20000, 19000, -1))
print(resident_after(range(19000, 0, -1)) - warm)
"""


def test_memory_does_not_grow_with_new_shapes(tmp_path):
    """In a process of its own, whose size owes nothing to what earlier tests left."""
    net = Net()
    x = net.input(net.random(20000), ["n"])
    path = net.save(tmp_path / "model.onnx", net.ReduceSum(net.Softmax(net.Concat(x, x, axis=0))))
    assert int(subprocess.check_output([sys.executable, "-c", NEW_SHAPES, path])) < 2**20

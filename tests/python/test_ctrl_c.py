"""Ctrl-C ends a long run, and leaves its session usable."""

import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from command import PROGRAM
from confined import python
from nets import BOOL, FLOAT, INT64, Net, body

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")


def loop(net):
    """It has no end unless its input is short."""
    x = net.input(net.random(1), ["n"])
    step = body(net, lambda _, going, y: [going, net.Neg(y)], i=INT64, going=BOOL, y=FLOAT)
    return net.Loop(None, net.Greater(net.Size(x), 64), x, body=step)


def product(net):
    x = net.input(net.random(1, 1), ["n", "n"])
    return net.MatMul(x, x)


def convolution(net):
    return net.Conv(
        net.input(net.random(1, 16, 1, 1), [1, 16, "n", "n"]), net.random(64, 16, 63, 63)
    )


def attention(net):
    x = net.input(net.random(1, 1, 1, 64), [1, 1, "n", 64])
    return net.Attention(x, x, x)


# With that size, each is one node that takes a core ten seconds or far more.
LONG = {loop: 100, product: 9000, convolution: 1024, attention: 150_000}

# CPU time, which does not depend on the machine's load, tells that the run did not go on.
INTERRUPT = """
    import asyncio, os, signal, sys, threading, time, numpy as np, yoke
    session = yoke.Session("model.onnx", devices="cpu", threads=int(sys.argv[2]))
    def feeds(size):
        shape = [size if n == "n" else n for n in session.get_inputs()[0].shape]
        return {"x0": np.zeros(shape, np.float32)}
    def interrupt(at):
        while time.process_time() < at:
            time.sleep(0.02)
        os.kill(os.getpid(), signal.SIGINT)
    session.run(None, feeds(64))
    asyncio.run(asyncio.sleep(0.001))  # which sets the handler again
    at = time.process_time() + 0.4
    threading.Thread(target=interrupt, args=[at]).start()
    try:
        session.run(None, feeds(int(sys.argv[1])), stop=yoke.Stop())
    except KeyboardInterrupt:
        print(time.process_time() - at)
    assert not session.run(None, feeds(64))[0].any()
"""


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("graph", LONG)
def test_in_python(graph, threads):
    net = Net(23)
    net.save("model.onnx", graph(net))
    assert float(python(INTERRUPT, LONG[graph], threads)) < 3


def test_a_handler_of_the_programs_own_lets_the_run_go_on():
    net = Net()
    net.save("model.onnx", loop(net))
    printed = python("""
        import os, signal, threading, numpy as np, yoke
        session = yoke.Session("model.onnx", devices="cpu")
        signal.signal(signal.SIGINT, lambda *_: print("handled"))
        threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            session.run(None, {"x0": np.zeros(100, np.float32)}, timeout=0.3)
        except yoke.Cancelled as error:
            print(error)
    """)
    assert sorted(printed.splitlines()) == ["handled", "the run passed its time-out"]


def test_in_an_operator_written_in_python():
    printed = python("""
        import signal, numpy as np, yoke
        def kernel(x):
            signal.raise_signal(signal.SIGINT)
            return x
        yoke.register_operator("test.Interrupt", kernel=kernel, infer=lambda shape: shape)
        model = yoke.Model.empty()
        model.add_input("x", "float32", [2])
        model.add_node(yoke.Node("test.Interrupt", ["x"], ["y"]))
        model.add_output("y")
        try:
            yoke.Session(model, devices="cpu").run(None, {"x": np.ones(2, np.float32)})
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert printed == "interrupted\n"


def test_in_the_command():
    net = Net()
    net.save("model.onnx", loop(net))
    np.save("x.npy", net.random(LONG[loop]))
    Path("y.npy").write_bytes(b"old")
    command = [PROGRAM, "run", "model.onnx", "x.npy", "--devices", "cpu", "-o", "y.npy"]
    with subprocess.Popen(command) as process:
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=300) == -signal.SIGINT
    assert Path("y.npy").read_bytes() == b"old"

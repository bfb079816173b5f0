"""A child that is forked while other threads are inside yoke works, and never hangs."""

import numpy as np
import pytest

from bench.scheduler.simulated import Simulated
from confined import python
from nets import Net, reference

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

PRELUDE = """
    import os, signal, sys, threading, time, traceback, numpy as np, yoke
    x, expected = np.load("x.npy"), np.load("y.npy")
    def start():
        return yoke.Session("model.onnx", devices="cpu", cache="cache")
    def check(session, rows=len(x)):
        y, noise = session.run(None, {"x0": x[:rows]})
        assert np.allclose(y, expected[:rows], atol=1e-3) and 0 <= noise.min() <= noise.max() < 1
    def in_a_child(work):
        if (pid := os.fork()) == 0:
            signal.alarm(120)
            try:
                work()
                os._exit(0)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
        assert os.waitpid(pid, 0)[1] == 0
"""


@pytest.fixture(autouse=True)
def model(in_an_empty_folder):
    """It has weights enough to be shared and cached, and a random node, which has a lock."""
    net = Net()
    x = net.input(net.random(48, 512), ["rows", 512])
    y = net.Relu(net.MatMul(x, net.random(512, 512) / 16))
    np.save("x.npy", net.feeds[x])
    np.save("y.npy", reference(net.bytes(y), net.feeds)[0])
    net.save("model.onnx", y, net.RandomUniformLike(x))


FORKS = [40, pytest.param(1000, marks=pytest.mark.full)]


@pytest.mark.parametrize("forks", FORKS)
def test_while_other_threads_run_and_build_sessions(forks):
    code = """
    shared, is_over = start(), False
    def repeat(work):
        step = 0
        while not is_over:
            work(step := step + 1)
    def child():
        check(shared)
        check(start())
    works = [lambda step: check(shared, 1 + step % len(x)), lambda _: check(start(), 1)]
    threads = [threading.Thread(target=repeat, args=[work]) for work in works]
    for thread in threads:
        thread.start()
    try:
        for _ in range(int(sys.argv[1])):
            in_a_child(child)
    finally:
        is_over = True
    """
    python(PRELUDE + code, forks)


@pytest.mark.parametrize("forks", FORKS)
def test_while_another_thread_builds_the_first_session(forks):
    """That is when libraries are loaded and tables are made, so each try needs a new process."""
    code = """
    def attempt(seconds):
        threading.Thread(target=start).start()
        time.sleep(seconds)
        in_a_child(lambda: check(start()))
    for seconds in np.linspace(0, 0.006, int(sys.argv[1])):
        in_a_child(lambda: attempt(seconds))
    """
    python(PRELUDE + code, forks)


def test_while_another_thread_compiles_for_the_same_session():
    net = Net()
    x = net.Unsqueeze(net.input(np.ones(2, np.float32)), net.input([0]))
    net.save("late.onnx", net.Pause(x, domain="test"))
    code = """
    import onnx
    late = onnx.load("late.onnx")
    late.opset_import.add(domain="test", version=1)
    inside, go_on = threading.Event(), threading.Event()
    def infer(shape):
        if tuple(shape) == (2, 1):
            inside.set()
            go_on.wait()
        return shape
    yoke.register_operator("test.Pause", kernel=lambda x: x, infer=infer)
    sessions = [yoke.Session(late.SerializeToString(), devices="cpu")]
    def shape(axis):
        return sessions[0].run(None, {"x0": np.ones(2, "f"), "x1": np.array([axis])})[0].shape
    def child():
        assert shape(0) == (1, 2)
        try:
            shape(-1)
        except yoke.Error as error:
            print(error, flush=True)
        sessions.clear()
        check(start())
    shape(0)
    threading.Thread(target=shape, args=[1]).start()
    try:
        assert inside.wait(120)
        in_a_child(child)
    finally:
        go_on.set()
    assert shape(1) == (2, 1)
    """
    assert "forked" in python(PRELUDE + code)


def test_the_child_leaves_its_parents_log_alone(tmp_path):
    """A run's messages wait for its end. The child neither needs their lock nor repeats them."""
    Simulated(tmp_path, "sim", emulated=True, fault_at="run", fault="lost")
    code = """
    import logging
    logging.basicConfig(stream=sys.stdout)
    def kernel(x):
        in_a_child(lambda: check(start()))
        return x
    yoke.register_operator("test.Fork", kernel=kernel, infer=lambda shape: shape)
    model = yoke.Model.empty()
    model.add_input("x", "float32", list(x.shape))
    model.add_node(yoke.Node("Relu", ["x"], ["y"]))
    model.add_node(yoke.Node("test.Fork", ["y"], ["z"]))
    model.add_output("z")
    options = {"plugins": ["."], "devices": ["sim", "cpu"], "strategy": "first_accepts"}
    yoke.Session(model, **options).run(None, {"x": x})
    """
    assert python(PRELUDE + code).count("planned again") == 1

"""Any assignment of nodes to three devices gives the result of one device."""

import numpy as np
import pytest
import yoke

import test_random_graphs
import test_random_programs
from bench.scheduler.simulated import Simulated
from bench.suite.models import MODELS
from digits import DIGITS
from nets import Net, assert_same

DEVICES = ["cpu", "near", "far"]


@pytest.fixture(scope="module", params=["two memories", "three memories"])
def plugins(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    Simulated(folder, "near", own_memory=request.param == "three memories", soft_groups=True)
    Simulated(folder, "far")
    return [folder]


def tangle(seed):
    """Diamonds, shared weights and empty tensors, with outputs that are inputs or are repeated."""
    net = Net(seed=seed)
    rng = net.rng
    values = [net.input(net.random(1, 8), ["rows", 8]) for _ in range(2)]
    weights = [net.constant(net.random(8, 8) / np.float32(3)) for _ in range(2)]

    def pick(choices):
        return choices[rng.integers(len(choices))]

    def halves(x):
        left, right = net.Split(x, [3, 5], axis=1, outputs=2)
        return net.Concat(net.Neg(right), left, axis=1)

    def with_nothing(x, y):
        return net.Concat(net.Tanh(net.Slice(y, [0], [0], [1])), x, axis=1)

    layers = [
        lambda x, _: net.MatMul(x, pick(weights)),
        lambda x, _: net.Relu(net.MatMul(x, pick(weights))),
        lambda x, y: net.Add(x, y),
        lambda x, y: net.Mul(net.Tanh(x), y),
        lambda x, _: net.Sub(net.Sigmoid(x), net.Tanh(x)),
        lambda x, _: net.Max(x, x),
        lambda x, _: net.Identity(x),
        lambda x, y: net.Reshape(net.Abs(net.Reshape(x, [-1])), net.Shape(y), allowzero=1),
        lambda x, y: net.Add(net.ReduceSum(net.Tanh(x), [0]), y),
        lambda x, _: halves(x),
        with_nothing,
    ]
    for _ in range(16):
        values.append(pick(layers)(pick(values[-4:]), pick(values)))
    outputs = [name for name in values[:-1] + weights if rng.random() < 0.2] + values[-1:]
    return net, outputs


def random_pins(rng, names, share):
    return {name: str(rng.choice(DEVICES)) for name in names if rng.random() < share}


@pytest.mark.parametrize("seed", range(100))
def test_tangles(seed, plugins):
    net, outputs = tangle(seed)
    model = net.bytes(*outputs)
    pins = random_pins(net.rng, [node.name for node in net.nodes], share=0.5 if seed % 2 else 1)
    goal = "throughput" if seed % 5 == 0 else "latency"
    split = yoke.Session(model, devices=DEVICES, plugins=plugins, placement=pins, goal=goal)
    single = yoke.Session(model, devices="cpu")
    for rows in [3, 0, 1, 70, 3]:
        feeds = {name: net.random(rows, 8) for name in net.feeds}
        asked = None if rows == 3 else [str(name) for name in net.rng.choice(outputs, 3)]
        expected = single.run(asked, feeds)
        assert_same(split.run(asked, feeds), expected)
        kept = split.run(asked, feeds | {"x1": split.to_device(feeds["x1"], "far")}, keep="*")
        assert_same([tensor.numpy() for tensor in kept], expected)


@pytest.mark.parametrize("seed", range(1000, 1025))
def test_convolutional_graphs(seed, plugins):
    test_random_graphs.check(seed, DEVICES, plugins=plugins)


@pytest.mark.parametrize("seed", range(1000, 1015))
def test_programs_with_subgraphs(seed, plugins):
    test_random_programs.check(seed, DEVICES, threads=1 + seed % 3, plugins=plugins)


def check_real(path, feeds, seeds, plugins):
    model = yoke.Model(path)
    single = yoke.Session(model, devices="cpu")
    expected = single.run(None, feeds)
    names = [node["name"] for node in single.explain()["nodes"]]
    for seed in range(seeds):
        pins = random_pins(np.random.default_rng(seed), names, share=0.3 if seed % 2 else 1)
        split = yoke.Session(model, devices=DEVICES, plugins=plugins, placement=pins)
        assert_same(split.run(None, feeds), expected)


def test_the_example(plugins):
    check_real(DIGITS / "digits.onnx", dict(np.load(DIGITS / "samples.npz")), 20, plugins)


@pytest.mark.full
@pytest.mark.parametrize("name", ["squeezenet1_1", "mobilenet_v3_small", "minilm_16", "lstm"])
def test_the_suite(name, plugins):
    check_real(MODELS[name].path(), MODELS[name].inputs(), 15, plugins)

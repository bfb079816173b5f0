"""The option `exact`, on a simulated device that rounds the weights of its bfloat16 products."""

import numpy as np
import pytest
import yoke

from bench.scheduler.simulated import Simulated
from command import fail, succeed
from nets import BOOL, FLOAT, INT64, Net, body, reference, relative_error

NAMES = ["/a/fc[0]", "/a/fc0", "[b]*", "op:Gemm", "x, y", "123"]


@pytest.fixture
def options(tmp_path):
    sim = Simulated(tmp_path, "sim", narrow="bf16")
    return {"devices": "sim", "plugins": sim.manifest, "precision": "half"}


@pytest.fixture
def products():
    """A MatMul of each of NAMES and a Gemm, each with an output of its own."""
    net = Net()
    x = net.input(net.random(4, 16))
    outputs = [net.MatMul(x, net.random(16, 16), name=name) for name in NAMES]
    return net.bytes(*outputs, net.Gemm(x, net.random(16, 16), name="last")), net.feeds


def are_exact(outputs, model, feeds):
    pairs = zip(outputs, reference(model, feeds), strict=True)
    return [relative_error(a, b) < 1e-5 for a, b in pairs]


def kept(outputs, products):
    flags = zip([*NAMES, "last"], are_exact(outputs, *products), strict=True)
    return [name for name, is_exact in flags if is_exact]


@pytest.mark.parametrize(
    ("exact", "names"),
    [
        (None, []),
        *((name, [name]) for name in NAMES),
        (["/a/*", "last"], ["/a/fc[0]", "/a/fc0", "last"]),
        ([r"*\[0\]"], ["/a/fc[0]"]),
        (["op:MatMul"], NAMES),
    ],
)
def test_names_globs_and_operators(products, options, exact, names):
    model, feeds = products
    assert kept(yoke.Session(model, exact=exact, **options).run(None, feeds), products) == names


@pytest.mark.parametrize(("exact", "is_exact"), [([], False), ("in", True), ("loop", True)])
def test_bodies(options, exact, is_exact):
    net = Net()
    x = net.input(net.random(4, 16))
    weights = net.constant(net.random(16, 16))
    step = body(
        net, lambda _, on, y: [on, net.MatMul(y, weights, name="in")], i=INT64, on=BOOL, y=FLOAT
    )
    model = net.bytes(net.Loop(net.input(2), net.input(True), x, body=step, name="loop"))
    outputs = yoke.Session(model, exact=exact, **options).run(None, net.feeds)
    assert are_exact(outputs, model, net.feeds) == [is_exact]


@pytest.mark.parametrize(("exact", "is_exact"), [([], False), ("conv", True)])
def test_a_node_stays_exact_when_a_later_one_is_merged_with_it(options, exact, is_exact):
    net = Net()
    y = net.Conv(net.input(net.random(1, 4, 6, 6)), net.random(8, 4, 3, 3), name="conv")
    model = net.bytes(net.BatchNormalization(y, *(1 + np.abs(net.random(8)) for _ in range(4))))
    outputs = yoke.Session(model, exact=exact, **options).run(None, net.feeds)
    assert are_exact(outputs, model, net.feeds) == [is_exact]


def test_a_compiled_file_keeps_them(tmp_path, products, options):
    model, feeds = products
    yoke.compile(model, tmp_path / "model.yoke", exact=NAMES[2:], **options)
    session = yoke.Session(tmp_path / "model.yoke", plugins=options["plugins"])
    assert kept(session.run(None, feeds), products) == NAMES[2:]


def test_the_flag_and_the_file(tmp_path, monkeypatch, products, options):
    monkeypatch.chdir(tmp_path)
    model, feeds = products
    (tmp_path / "model.onnx").write_bytes(model)
    np.savez("in.npz", **feeds)
    text = "model: model.onnx\nplugins: sim.yaml\ndevices: sim\nprecision: bf16\nexact:\n- 123\n"
    (tmp_path / "deploy.yaml").write_text(text)
    for flags, names in [([], ["123"]), (["--exact", "[b]*"], ["[b]*"])]:
        succeed("run", "deploy.yaml", "in.npz", "-o", "out.npz", *flags)
        assert kept(np.load("out.npz").values(), products) == names

    (tmp_path / "deploy.yaml").write_text(text + "- lost\n")
    message = 'deploy.yaml:7: exact: "lost" matches no node of the model. Did you mean "last"?'
    assert fail("explain", "deploy.yaml").endswith(message)


def test_a_mistake_shows_at_any_precision(products):
    with pytest.raises(yoke.ConfigError, match='exact: "op:Conv" matches no node'):
        yoke.Session(products[0], exact="op:Conv")

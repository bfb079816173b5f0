"""Operators that a program or a plugin adds."""

import subprocess

import numpy as np
import pytest
import yoke

from nets import BOOL, FLOAT, INT64, Net, assert_same, body


def test_a_kernel_between_other_nodes(device):
    yoke.register_operator(
        "test.Outer",
        kernel=lambda a, b, scale, names: np.outer(a, b) * np.float32(scale * len(names)),
        infer=lambda a, b, **_: [a[0], b[0]],
        attributes={"scale": 1.0, "names": ["a"]},
    )
    net = Net()
    x, weights = net.input(net.random(3), ["n"]), net.random(2)
    y = net.Relu(net.Outer(net.Neg(x), weights, domain="test", scale=2.0, names=["p", "q"]))
    session = yoke.Session(net.bytes(y), devices=[device])
    assert session.get_outputs()[0].shape == ["n", 2]
    assert [node["device"] for node in session.explain()["nodes"]] == [device, "custom", device]
    for values in [net.random(3), net.random(0), net.random(5)]:
        assert_same(session.run(None, {x: values}), [np.maximum(np.outer(-values, weights) * 4, 0)])


def test_sizes_that_the_kernel_decides_and_other_types():
    calls = []

    def positives(x):
        calls.append(x)
        return x[x > 0], np.array([f"{value:.0f}" for value in x[x > 0]])

    yoke.register_operator(
        "test.Positives",
        kernel=positives,
        infer=lambda x: ([None], [None]),
        output_types=[None, str],
    )
    net = Net()
    x = net.input(np.float32([3, -1, 12]))
    values, texts = net.Positives(x, domain="test", outputs=2)
    other = net.Abs(x)
    session = yoke.Session(net.bytes(net.Neg(values), texts, other))
    assert [a.tolist() for a in session.run(None, net.feeds)[:2]] == [[-3, -12], ["3", "12"]]
    assert session.run([other], net.feeds)[0].tolist() == [3, 1, 12]
    assert len(calls) == 1


def test_a_decomposition_runs_on_any_device_and_inside_a_loop(device):
    def square_plus(dtype, offset):
        model = yoke.Model.empty()
        model.add_input("x", dtype, [1])
        model.add_initializer("offset", np.array(offset, dtype))
        model.add_node(yoke.Node("Mul", ["x", "x"], ["square"]))
        model.add_node(yoke.Node("Add", ["square", "offset"], ["y"]))
        model.add_output("y")
        return model

    yoke.register_operator("test.SquarePlus", decompose=square_plus, attributes={"offset": 0})
    net = Net()
    x = net.input(np.float32([[1, 2]]), ["n", 2])
    step = body(
        net,
        lambda i, go, v: (go, net.SquarePlus(v, domain="test", offset=1)),
        i=INT64,
        go=BOOL,
        v=FLOAT,
    )
    whole = net.SquarePlus(net.input([4]), domain="test", name="whole")
    session = yoke.Session(net.bytes(net.Loop(2, True, x, body=step), whole), devices=[device])
    assert [a.tolist() for a in session.run(None, net.feeds)] == [[[5, 26]], [16]]
    assert session.explain()["nodes"][0]["device"] == device


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ({"kernel": lambda x: x[1:]}, r"gave float32\[2\], but float32\[3\] was inferred"),
        ({"kernel": lambda x: x.astype(float)}, r"gave float64\[3\]"),
        ({"kernel": lambda x: 1 / 0}, "ZeroDivisionError"),
        ({"kernel": abs, "infer": lambda x: x[7]}, "IndexError"),
    ],
)
def test_faults_name_the_node(functions, message):
    yoke.register_operator("test.Faulty", **functions)
    net = Net()
    model = net.bytes(net.Faulty(net.input(net.random(3)), domain="test", name="mine"))
    with pytest.raises(yoke.Error, match=f'"mine".*{message}'):
        yoke.Session(model).run(None, net.feeds)


@pytest.mark.parametrize(
    ("name", "functions", "message"),
    [
        ("Relu", {"kernel": abs}, "a domain of its own"),
        ("ai.onnx.ml.Scaler", {"kernel": abs}, "already has"),
        ("test.Nothing", {}, "a kernel or a decomposition"),
    ],
)
def test_bad_registrations(name, functions, message):
    with pytest.raises(yoke.ConfigError, match=message):
        yoke.register_operator(name, **functions)


def test_an_operator_from_a_plugin(manifest, build, tmp_path):
    path = manifest("acme", "tests/libyoke_acme.so")
    path.write_text(path.read_text() + "operators: {acme.RowSum: [same]}\n")
    net = Net()
    x = net.input(np.float32([[1, 2], [3, 4]]), ["rows", 2])
    model = net.save(tmp_path / "model.onnx", net.Neg(net.RowSum(x, domain="acme", start=0.5)))
    session = yoke.Session(model, plugins=[path])
    assert session.get_outputs()[0].shape == ["rows"]
    assert session.run(None, net.feeds)[0].tolist() == [-3.5, -7.5]
    assert [node["device"] for node in session.explain()["nodes"]] == ["acme", "cpu"]
    with pytest.raises(yoke.ModelError, match=r"float32\[4\]: expected a matrix"):
        yoke.Model(
            net.bytes(net.RowSum(net.Reshape(net.input(net.random(2, 2)), [4]), domain="acme"))
        )

    command = [build / "bin/yoke", "explain", model]
    assert "acme" in subprocess.check_output(
        command, env={"YOKE_PLUGIN_PATH": str(path)}, text=True
    )
    assert (
        "unsupported operator: acme.RowSum"
        in subprocess.run(command, capture_output=True, text=True).stderr
    )

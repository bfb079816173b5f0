"""Pins, and what `explain` says."""

import pytest
import yoke
from onnx import TensorProto

from nets import Net

BOTH = ["opencl", "cpu"]


@pytest.fixture
def model():
    net = Net()
    x = net.input(net.random(2, 4), ["batch", 4], name="x")
    a = net.Relu(net.Identity(x, name="pass"), name="/a/relu")
    b = net.Relu(net.Neg(a, name="/a/neg[0]"), name="/b/relu")
    size = net.Cast(net.Size(x, name="size"), to=TensorProto.FLOAT, name="")
    net.Abs(x, name="dead")
    return net.bytes(net.Add(net.Mul(b, net.Exp(1.0, name="e"), name="/b/mul"), size, name="sum"))


def devices_of(model, placement, devices=BOTH):
    options = {"devices": devices, "placement": placement, "strategy": "first_accepts"}
    plan = yoke.Session(model, **options).explain()
    return {node["name"]: node["device"] for node in plan["nodes"]}


def test_every_node_is_explained(model):
    plan = yoke.Session(model).explain()
    reasons = {node["name"]: (node["device"], node["reason"].split()[0]) for node in plan["nodes"]}
    assert reasons == {
        "pass": (None, "removed:"),
        "/a/relu": ("cpu", "the"),
        "/a/neg[0]": ("cpu", "the"),
        "/b/relu": ("cpu", "the"),
        "size": (None, "shape"),
        "Cast_5": ("cpu", "the"),
        "dead": (None, "removed:"),
        "e": (None, "folded:"),
        "/b/mul": ("cpu", "the"),
        "sum": ("cpu", "the"),
    }
    assert len(plan["partitions"]) == 1
    assert plan["transfers"] == []


def test_a_name_beats_a_glob_which_beats_an_operator(model):
    placed = devices_of(model, {"/a/neg[0]": "cpu", "/a/*": "opencl", "op:Relu": "cpu"})
    assert [placed[name] for name in ["/a/relu", "/a/neg[0]", "/b/relu", "/b/mul"]] == [
        "opencl",
        "cpu",
        "cpu",
        "opencl",
    ]


def test_transfers_are_listed(model):
    pins = {"op:*": "cpu", "/a/neg*": "opencl"}
    plan = yoke.Session(model, devices=["cpu", "opencl"], placement=pins).explain()
    assert [partition["device"] for partition in plan["partitions"]] == ["cpu", "opencl", "cpu"]
    assert [(t["from"], t["to"], t["description"]) for t in plan["transfers"]] == [
        ("cpu", "opencl", "float32[batch,4]"),
        ("opencl", "cpu", "float32[batch,4]"),
    ]


@pytest.mark.parametrize(
    ("placement", "devices", "message"),
    [
        ({"/a/rellu": "cpu"}, BOTH, 'matches no node.*Did you mean "/a/relu"'),
        ({"op:relu": "cpu"}, BOTH, 'matches no node.*Did you mean "op:Relu"'),
        ({"/a/*": "cpu", "*relu": "opencl"}, BOTH, 'puts node "/a/relu" on'),
        ({"sum": "opencl"}, ["cpu"], "`devices` allows only cpu"),
        ({}, ["cpu", "CPU:0"], "listed twice"),
        ({}, ["opncl"], 'no plugin has that name.*Did you mean "opencl"'),
        ({}, ["GPU"], r'Did you mean "[\w:]+", the GPU|None of them finds a GPU'),
    ],
)
def test_mistakes(model, placement, devices, message):
    with pytest.raises(yoke.Error, match=message):
        devices_of(model, placement, devices)


def test_a_name_settles_a_conflict_of_globs(model):
    placed = devices_of(model, {"/a/*": "cpu", "*relu": "opencl", "/a/relu": "cpu"})
    assert (placed["/a/relu"], placed["/b/relu"]) == ("cpu", "opencl")


def test_a_pin_that_the_device_refuses(model, manifest):
    with pytest.raises(yoke.ConfigError, match=r'"sum" \(Add\) is pinned to mock.*no Add kernel'):
        yoke.Session(model, plugins=[manifest()], placement={"sum": "mock"})

"""Where the OpenCL plugin uses 16 bits, where it must not, and what it says of both.

Tensor cores round more, and take no bfloat16, so these tests use the portable tiles on any device.
"""

import ml_dtypes
import numpy as np
import pytest
import yoke
from narrow_cases import CASES, IDENTITY, copy

from nets import Net, assert_same, reference

TYPES = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16}


def start(model, precision, **options):
    portable = {"name": "opencl", "options": {"tensor_cores": False}}
    return yoke.Session(model, devices=[portable], precision=precision, **options)


def rounded(x, precision):
    return x.astype(TYPES[precision]).astype(np.float32)


def two_copies(net):
    x = net.random(4, 16)
    x[0] = 1 + np.arange(16) / 2**11  # ties of float16
    x[1] = 1 + np.arange(16) / 2**8  # and of bfloat16
    x[2] = np.uint32(0x7FFFFFFF).view(np.float32)  # a NaN that a careless rounding makes -0
    first = copy(net, net.input(x), "first")
    return x, first, copy(net, net.Reshape(first, [2, 2, 16], name="between"), "second")


@pytest.mark.parametrize("precision", TYPES)
def test_a_value_between_narrow_layers_is_rounded_to_the_nearest(precision):
    net = Net()
    x, _, y = two_copies(net)
    [given] = start(net.bytes(y), precision).run(None, net.feeds)
    np.testing.assert_array_equal(given.reshape(x.shape), rounded(x, precision))


@pytest.mark.parametrize("exact", ["first", "between", "second"])
def test_a_value_beside_an_exact_node_is_not(exact):
    net = Net()
    x, _, y = two_copies(net)
    [given] = start(net.bytes(y), "bf16", exact=[exact]).run(None, net.feeds)
    np.testing.assert_array_equal(given.reshape(x.shape), x)


def test_nor_is_an_output_that_a_reshape_gives():
    net = Net()
    x, first, y = two_copies(net)
    given, _ = start(net.bytes(net.Flatten(first, axis=0), y), "bf16").run(None, net.feeds)
    np.testing.assert_array_equal(given.reshape(x.shape), x)


@pytest.mark.parametrize(("reshapes", "is_rounded"), [(40, True), (100, False)])
def test_a_value_is_followed_through_many_reshapes_but_not_for_ever(reshapes, is_rounded):
    net = Net()
    x = net.random(4, 16)
    y = copy(net, net.input(x))
    for _ in range(reshapes // 2):
        y = net.Flatten(net.Reshape(y, [4, 2, 8]))
    [given] = start(net.bytes(copy(net, y)), "fp16").run(None, net.feeds)
    np.testing.assert_array_equal(given, rounded(x, "fp16") if is_rounded else x)


@pytest.mark.parametrize("precision", TYPES)
def test_each_layer_holds_shared_weights_in_its_own_type(precision):
    net = Net()
    weights = net.random(16, 16)
    shared = net.constant(weights)
    layers = [net.MatMul(net.input(IDENTITY), shared, name=name) for name in ["narrow", "exact"]]
    narrow, exact = start(net.bytes(*layers), precision, exact=["exact"]).run(None, net.feeds)
    np.testing.assert_array_equal(narrow, rounded(weights, precision))
    np.testing.assert_array_equal(exact, weights)


@pytest.mark.parametrize("precision", [pytest.param("bf16", marks=pytest.mark.full), "fp16"])
@pytest.mark.parametrize("name", CASES)
def test_norms_means_and_attention_neither_overflow_nor_cancel(name, precision):
    net = Net()
    model = net.bytes(*CASES[name](net))
    given = start(model, precision).run(None, net.feeds)
    assert_same(given, reference(model, net.feeds), tolerance=2e-4)


@pytest.mark.parametrize(("precision", "element"), [("half", "float16"), ("bf16", "bfloat16")])
def test_the_plan_says_what_each_product_computes_in(precision, element):
    net = Net()
    x = copy(net, copy(net, net.input(net.random(4, 16)), "narrow"), "exact")
    y = net.MatMul(x, net.input(net.random(16, 3)), name="unpacked")
    plan = start(net.bytes(y), precision, exact=["exact"]).explain()
    nodes = {node["name"]: node for node in plan["nodes"]}
    types = {name: node["computes_in"] for name, node in nodes.items()}
    assert types == {"narrow": element, "exact": None, "unpacked": None}
    assert "no 16-bit form" in nodes["unpacked"]["reason"]

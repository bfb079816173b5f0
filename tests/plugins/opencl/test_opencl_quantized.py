"""Quantized layers take the kernels, and the few launches, of float32 ones."""

import ml_dtypes
import numpy as np
import pytest
import yoke
from layer_cases import attend

from nets import Net, assert_same, reference


def launches_and_results(model, feeds, **options):
    trace = yoke.Trace()
    results = yoke.Session(model, devices=["opencl"], **options).run(None, feeds, trace=trace)
    return sum(event.kind == "kernel" for event in trace.events), results


def codes(net, element, *shape):
    limits = ml_dtypes.iinfo(element)
    return net.rng.integers(int(limits.min), int(limits.max) + 1, shape).astype(element)


def weights(net, element, shape, parameters, **attributes):
    scale = np.asarray((1 + net.rng.random(parameters)) / 256, np.float32)
    return net.DequantizeLinear(
        codes(net, element, *shape), scale, codes(net, element, *parameters), **attributes
    )


def round_trip(net, x, scale, zero):
    return net.DequantizeLinear(net.QuantizeLinear(x, scale, zero), scale, zero)


@pytest.mark.parametrize("element", [np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(
    ("parameters", "attributes"),
    [
        ((), {}),
        ((16,), {"axis": 1}),
        ((40,), {"axis": 0}),
        ((3, 16), {"axis": 0, "block_size": 16}),
        ((40, 2), {"axis": 1, "block_size": 8}),
    ],
)
def test_weights_and_a_bias_are_dequantized_before_any_run(element, parameters, attributes):
    net = Net()
    w = weights(net, element, (40, 16), parameters, **attributes)
    bias = net.DequantizeLinear(np.arange(16, dtype=np.int32) * 9973, 1e-5)
    model = net.bytes(net.Gemm(net.input(net.random(5, 40)), w, bias))
    launches, results = launches_and_results(model, net.feeds)
    assert launches == 1
    assert_same(results, reference(model, net.feeds))


def test_equal_codes_with_other_scales_are_other_weights():
    """Large enough to be read in several pieces."""
    net = Net()
    shared, x = net.constant(codes(net, np.int8, 528, 528)), net.input(net.random(2, 528))
    scales = net.constant(net.random(528))
    layers = [net.MatMul(x, net.DequantizeLinear(shared, scales, axis=axis)) for axis in [0, 1]]
    model = net.bytes(*layers, net.MatMul(x, net.DequantizeLinear(shared, 0.5)))
    assert_same(launches_and_results(model, net.feeds)[1], reference(model, net.feeds))


def test_a_weight_that_is_an_output_is_still_written():
    net = Net()
    w = weights(net, np.int8, (8, 3), ())
    model = net.bytes(w, net.MatMul(net.input(net.random(2, 8)), w))
    assert_same(launches_and_results(model, net.feeds)[1], reference(model, net.feeds))


def test_a_weight_goes_where_its_layer_is_pinned():
    net = Net()
    y = net.MatMul(net.input(net.random(2, 8)), weights(net, np.int8, (8, 8), ()), name="layer")
    options = {"strategy": "first_accepts", "placement": {"layer": "opencl"}}
    plan = yoke.Session(net.bytes(y), devices=["cpu", "opencl"], **options).explain()
    assert [partition["device"] for partition in plan["partitions"]] == ["opencl"]


def test_a_residual_block_takes_one_launch_for_each_layer():
    """Scales are powers of two, so that sums are exact and no code is in doubt."""
    net = Net()

    def layer(x, channels, taps):
        w = net.DequantizeLinear(codes(net, np.int8, 8, channels, taps, taps), 2.0**-8)
        bias = net.DequantizeLinear(codes(net, np.int8, 8).astype(np.int32), 2.0**-6)
        return net.Conv(x, w, bias, pads=[taps // 2] * 4)

    x = net.input(codes(net, np.int8, 2, 3, 5, 6).astype(np.float32) / 64)
    x = round_trip(net, layer(x, 3, 3), 2.0**-6, np.uint8(100))
    y = round_trip(net, layer(x, 8, 1), 2.0**-6, np.int8(-7))
    model = net.bytes(round_trip(net, net.Relu(net.Add(y, x)), 2.0**-7, np.uint8(0)))
    launches, results = launches_and_results(model, net.feeds)
    assert launches == 2
    assert_same(results, reference(model, net.feeds), tolerance=0, floor=0)


def test_codes_that_are_not_simply_undone_are_kept():
    net = Net()
    x = net.input(net.random(33))
    other_scale, other_zero, output = (
        net.QuantizeLinear(x, s, np.int8(3)) for s in [0.1, 0.2, 0.3]
    )
    model = net.bytes(
        net.DequantizeLinear(other_scale, 0.2, np.int8(3)),
        net.DequantizeLinear(other_zero, 0.2, np.int8(4)),
        net.DequantizeLinear(output, 0.3, np.int8(3)),
        output,
    )
    assert_same(launches_and_results(model, net.feeds)[1], reference(model, net.feeds))


def test_quantized_projections_share_one_launch():
    net = Net()
    x = net.input(net.random(2, 35, 16))
    q, k, v = (net.MatMul(x, weights(net, np.int8, (16, 16), (16,))) for _ in "qkv")
    model = net.bytes(attend(net, q, k, v, heads=2))
    launches, results = launches_and_results(model, net.feeds)
    assert launches == 2
    assert_same(results, reference(model, net.feeds))

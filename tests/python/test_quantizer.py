"""`yoke.quantize`: where the codes go, and that ONNX Runtime gets the float model's results."""

import logging

import numpy as np
import onnx
import pytest
import yoke
from onnx import TensorProto, helper, numpy_helper

from float_nets import (
    batch_norm,
    checked,
    conv,
    dense,
    ops_of,
    picture,
    quantized,
    resnet,
    samples_for,
    transformer,
)
from nets import Net, body, onnxruntime, reference, relative_error

QDQ = {"QuantizeLinear", "DequantizeLinear"}


def constants_of(model):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def maker_of(model, value):
    return next(node for node in model.graph.node if value in node.output)


def named(model, name):
    return next(node for node in model.graph.node if node.name == name)


def kernels_of(model, folder):
    """The operators that ONNX Runtime is left with."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    options.intra_op_num_threads = 1
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return ops_of(onnx.load(options.optimized_model_filepath))


@pytest.mark.parametrize("signed", [False, True])
def test_a_cnn_stays_in_codes_from_end_to_end(signed, tmp_path):
    net = Net(17)
    model = quantized(net, resnet(net), signed=signed)
    assert not {"BatchNormalization", "Relu", "Clip"} & set(ops_of(model))
    constants = constants_of(model)
    for node in model.graph.node:
        if node.op_type == "QuantizeLinear":
            assert constants[node.input[2]].dtype == (np.int8 if signed else np.uint8)
    _, weights, bias = (maker_of(model, name) for name in named(model, "stem").input)
    codes, scales, zeros = (constants[name] for name in weights.input)
    assert (codes.dtype, scales.shape, zeros.any()) == (np.int8, (8,), False)
    assert (np.abs(codes).max(axis=(1, 2, 3)) == 127).all()
    assert constants[bias.input[0]].dtype == np.int32
    if not signed:
        assert kernels_of(model, tmp_path) == {
            "QuantizeLinear": 1,
            "QLinearConv": 4,
            "MaxPool": 1,
            "QLinearAdd": 1,
            "QLinearConcat": 1,
            "QLinearGlobalAveragePool": 1,
            "Flatten": 1,
            "QGemm": 1,
        }


@pytest.mark.parametrize("hidden", [-3.4e38, -np.inf])
def test_a_transformer_rounds_only_the_inputs_of_its_weights(hidden, tmp_path):
    net = Net(17)
    model = quantized(net, transformer(net, hidden))
    assert ops_of(model)["QuantizeLinear"] == 2
    assert kernels_of(model, tmp_path)["MatMulIntegerToFloat"] == 4


def test_all_results_are_codes_when_asked_for():
    net = Net(17)
    y = dense(net, net.Relu(dense(net, net.input(net.random(5, 16)), 16, 32)), 32, 8)
    model = quantized(net, y, all_results=True)
    assert set(ops_of(model)) == {"Gemm"} | QDQ
    assert maker_of(model, y).op_type == "DequantizeLinear"
    net = Net(17)
    assert ops_of(quantized(net, transformer(net), all_results=True))["QuantizeLinear"] == 6


def per_channel(net, channels):
    return 1 + net.random(channels, 1, 1) / 4


def in_a_branch(net, x):
    first, second = body(net, lambda: net.Neg(x)), body(net, lambda: x)
    return net.If(np.array(True), then_branch=first, else_branch=second)


def swish(net, x):
    return net.Mul(x, net.Sigmoid(x))


# Each follows a convolution c of 8 channels, and has the operators that must remain of it.
FOLLOWERS = {
    "scale and shift": (lambda n, c: n.Add(per_channel(n, 8), n.Mul(c, per_channel(n, 8))), ""),
    "a reshaped shift": (lambda n, c: n.Add(c, n.Reshape(n.random(8), [1, 8, 1, 1])), ""),
    "a shift along the width": (lambda n, c: n.Add(c, n.random(8)), "Add"),
    "a shift of higher rank": (lambda n, c: n.Add(c, n.random(1, 1, 8, 1, 1)), "Add"),
    "a mask": (lambda n, c: n.Relu(n.Add(c, np.float32([[[0]], [[-1e9]]] * 4))), "Add Relu"),
    "a second reader": (lambda n, c: n.Sub(batch_norm(n, c, 8), c), "BatchNormalization Sub"),
    "an output before a Relu": (lambda n, c: [c, n.Relu(c)], "Relu"),
    "an output after a Relu": (lambda n, c: [r := n.Relu(c), conv(n, r, 4, 8)], ""),
    "a Clip above zero": (lambda n, c: n.Clip(c, 0.5, 1.0), "Clip"),
    "a Relu that shares a grid": (
        lambda n, c: conv(n, n.Concat(n.Relu(c), conv(n, "x0", 8, 4), axis=1), 4, 16),
        "Relu Concat",
    ),
    "a Relu of nothing": (lambda n, c: n.Add(n.Relu(n.Add(c, -99.0)), 1.0), "Relu Add"),
    "a swish": (lambda n, c: conv(n, swish(n, c), 4, 8), "Sigmoid Mul"),
    "a split": (lambda n, c: conv(n, n.Add(*n.Split(c, axis=1, outputs=2)), 4, 4), "Split Add"),
    "a pool with indices": (
        lambda n, c: conv(n, n.MaxPool(c, kernel_shape=[2, 2], outputs=2)[0], 4, 8),
        "MaxPool",
    ),
    "a reader in a body": (lambda n, c: in_a_branch(n, n.Relu(c)), "If"),
}


@pytest.mark.parametrize("name", FOLLOWERS)
def test_what_follows_a_convolution(name):
    build, remaining = FOLLOWERS[name]
    net = Net(17)
    outputs = build(net, conv(net, picture(net), 8, 4))
    model = quantized(net, outputs)
    assert set(ops_of(model)) - QDQ == {"Conv", *remaining.split()}


def as_node(net, array):
    return net.Constant(value=numpy_helper.from_array(array))


PRODUCTS = {
    "alpha and beta": lambda n, x: n.Gemm(x, n.random(16, 8), n.random(1, 8), alpha=0.5, beta=3.0),
    "one bias for all": lambda n, x: n.Gemm(x, n.random(8, 16), 2.0, transB=1),
    "a batch norm": lambda n, x: batch_norm(n, n.Gemm(x, n.random(16, 8)), 8),
    "no bias": lambda n, x: n.MatMul(x, n.random(16, 8)),
    "a transposed weight": lambda n, x: n.MatMul(x, n.Transpose(n.random(16, 16))),
    "transposed twice": lambda n, x: n.Gemm(x, n.Transpose(n.random(16, 8)), transB=1),
    "a Constant node": lambda n, x: n.MatMul(x, n.Identity(as_node(n, n.random(16, 8)))),
    "a vector": lambda n, x: dense(n, n.Gather(x, np.int64(0)), 16, 8),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_matrix_products(name):
    net = Net(17)
    y = PRODUCTS[name](net, net.input(net.random(5, 16)))
    model = quantized(net, y)
    assert max(x.size for x in constants_of(model).values() if x.dtype == np.float32) <= 16
    assert not {"Transpose", "Constant", "Identity", "BatchNormalization"} & set(ops_of(model))


def test_a_shared_weight_is_stored_once_and_stays_for_other_readers():
    net = Net(17)
    weights = net.constant(net.random(16, 16) / 4)
    x = net.MatMul(net.MatMul(net.input(net.random(16, 16)), weights), weights)
    constants = constants_of(quantized(net, net.Sub(x, weights)))
    assert sorted(str(x.dtype) for x in constants.values() if x.size == 256) == ["float32", "int8"]


@pytest.mark.parametrize("ir_version", [3, 8])
def test_weights_that_are_inputs_too(ir_version):
    net = Net(8)
    original = net.model(conv(net, picture(net), 8, 4))
    original.ir_version = ir_version
    original.graph.input.append(
        helper.make_tensor_value_info("c0", TensorProto.FLOAT, [8, 4, 3, 3])
    )
    content = original.SerializeToString()
    model = checked(yoke.quantize(content, samples_for(net)), content, net.feeds)
    assert [port.name for port in model.graph.input] == ["x0"]


def test_the_bound_of_a_dropped_clip_can_no_longer_be_fed():
    net = Net(17)
    original = net.model(net.Clip(conv(net, picture(net), 8, 4), 0.0, net.constant(1.0, "most")))
    original.graph.input.append(helper.make_tensor_value_info("most", TensorProto.FLOAT, []))
    content = original.SerializeToString()
    model = checked(yoke.quantize(content, samples_for(net)), content, net.feeds)
    assert "Clip" not in ops_of(model)
    assert [port.name for port in model.graph.input] == ["x0"]


def test_a_shared_weights_blocks_are_stored_once():
    net = Net(17)
    weights = net.constant(net.random(64, 64))
    model = net.bytes(net.MatMul(net.MatMul(net.input(net.random(2, 64)), weights), weights))
    constants = constants_of(checked(yoke.quantize_weights(model, bits=8), model, net.feeds))
    assert [x.shape for x in constants.values() if x.dtype == np.float32] == [(2, 64)]


def test_a_state_that_was_always_zero_stays_in_float(caplog):
    net = Net(17)
    x, state = net.input(net.random(5, 16)), net.input(net.random(5, 16), name="state")
    model = net.bytes(net.Add(dense(net, x, 16, 4), dense(net, state, 16, 4)))
    zeros = np.zeros((5, 16), np.float32)
    with caplog.at_level(logging.WARNING, "yoke"):
        checked(yoke.quantize(model, {**net.feeds, state: zeros}), model, net.feeds)
    assert 'were 0 in all samples stay in float: 1, such as "state"' in caplog.text
    with pytest.raises(yoke.InputError, match="nothing to quantize, since values that were 0"):
        yoke.quantize(model, {x: zeros, state: zeros})


def test_a_percentile_keeps_a_one_hot_input():
    net = Net(17)
    model = net.bytes(net.MatMul(net.input(np.eye(4, 500, dtype=np.float32)), net.random(500, 8)))
    checked(yoke.quantize(model, net.feeds, percentile=99), model, net.feeds)


def test_a_large_bias_over_tiny_weights_does_not_overflow():
    net = Net(17)
    weights = net.random(4, 16) * np.float32([[1], [1e-12], [0], [0]])
    y = net.Gemm(net.input(net.random(5, 16)), weights, np.float32([1, 50, -0.003, 0]), transB=1)
    (given,) = reference(quantized(net, y).SerializeToString(), net.feeds)
    np.testing.assert_allclose(given[:, 1:], np.tile([50, -0.003, 0], (5, 1)), rtol=1e-5)


def test_the_bias_makes_up_for_the_rounding_of_the_weights():
    net = Net(17)
    weights = np.full((256, 1), 0.4 / 127, np.float32)  # which all round to 0
    weights[0] = 1
    y = net.Gemm(net.input(net.rng.uniform(0.9, 1.1, (64, 256)).astype(np.float32)), weights)
    checked(yoke.quantize(net.bytes(y), net.feeds), net.bytes(y), net.feeds, tolerance=0.005)


def test_smoothing_keeps_a_large_channel_from_taking_all_codes():
    net = Net(17)
    gains = np.float32([100] + [1] * 63)
    x = net.Mul(net.input(net.random(2, 32, 64)), gains)
    y = net.MatMul(x, net.random(64, 16) / gains[:, None])
    quantized(net, y, tolerance=0.15)
    plain = yoke.quantize(net.bytes(y), samples_for(net), smooth=False).to_bytes()
    assert (
        relative_error(reference(plain, net.feeds)[0], reference(net.bytes(y), net.feeds)[0]) > 0.5
    )


@pytest.mark.parametrize(
    ("exact", "spared"),
    [(["project"], {"project"}), (["[bh]*"], {"branch", "head"}), (["op:Gemm", "norm"], {"head"})],
)
def test_exact_nodes_stay_in_float(exact, spared):
    net = Net(17)
    y = resnet(net)
    products = ["stem", "depthwise", "project", "branch", "head"]
    listed = yoke.quantizable_nodes(net.bytes(y), exact=exact)
    assert listed == [name for name in products if name not in spared]
    calibration = yoke.calibrate(net.bytes(y), samples_for(net))
    model = checked(yoke.quantize(net.bytes(y), calibration, exact=exact), net.bytes(y), net.feeds)
    assert {
        name for name in products if named(model, name).input[1] in constants_of(model)
    } == spared
    assert ("BatchNormalization" in ops_of(model)) == ("norm" in exact)


def test_one_calibration_serves_any_exact_node():
    net = Net(17)
    model = yoke.Model(net.bytes(resnet(net)))
    calibration = yoke.calibrate(model, samples_for(net))
    for name in model.node_names:
        for all_results in False, True:
            result = yoke.quantize(model, calibration, exact=[name], all_results=all_results)
            assert result.node(name).op == model.node(name).op


def test_unnamed_nodes_keep_what_they_were_called():
    net = Net(17)
    y = conv(net, conv(net, picture(net), 4, 4, name=""), 4, 4, name="")
    names = yoke.quantizable_nodes(net.bytes(y))
    assert [node.name for node in quantized(net, y).graph.node if node.op_type == "Conv"] == names


@pytest.mark.parametrize(("bits", "block"), [(4, 32), (4, 16), (8, 64)])
def test_weights_only(bits, block, tmp_path):
    net = Net(17)
    weights = net.random(100, 24)
    y = net.Gemm(net.MatMul(net.input(net.random(5, 100)), weights), net.random(8, 24), transB=1)
    result = yoke.quantize_weights(net.bytes(y), bits=bits, block=block)
    model = checked(result, net.bytes(y), net.feeds, tolerance=2.5 / 2**bits)
    assert ops_of(model) == {"DequantizeLinear": 2, "MatMul": 1, "Gemm": 1}
    codes, steps, zeros = (constants_of(model)[name] for name in model.graph.node[0].input)
    steps, zeros = (np.repeat(x.astype(np.float32), block, 0)[:100] for x in (steps, zeros))
    assert (np.abs((codes.astype(np.float32) - zeros) * steps - weights) <= 0.501 * steps).all()
    assert "MatMulNBits" in kernels_of(model, tmp_path)


def test_a_value_that_is_not_finite_stays_in_float(caplog):
    net = Net(17)
    x = net.input(net.random(5, 16))
    model = net.bytes(dense(net, net.Div(x, 0.0), 16, 4, name="odd"), dense(net, x, 16, 4))
    with caplog.at_level(logging.WARNING, "yoke"):
        result = yoke.quantize(model, net.feeds)
    assert "NaN or an infinity stay in float" in caplog.text
    assert result.initializer(result.node("odd").inputs[1]).dtype == np.float32


def test_products_inside_control_flow_are_reported(caplog):
    net = Net(17)
    x = picture(net)
    first, second = (body(net, lambda: conv(net, x, 4, 4)) for _ in range(2))
    y = net.If(np.array(True), then_branch=first, else_branch=second)
    with pytest.raises(yoke.ModelError, match=r"nothing to quantize.* inside control flow"):
        quantized(net, y)
    with caplog.at_level(logging.WARNING, "yoke"):
        quantized(net, conv(net, y, 4, 4))
    assert "only in part" in caplog.text


def test_refusals():
    net = Net(17)
    model = net.bytes(resnet(net))
    with pytest.raises(yoke.ModelError, match="quantized already"):
        yoke.quantize(yoke.quantize(model, net.feeds), net.feeds)
    with pytest.raises(yoke.ModelError, match="nothing to quantize"):
        yoke.quantize(model, net.feeds, exact=["*"])
    with pytest.raises(yoke.ConfigError, match=r'exact: "steam" matches no node.*"stem"'):
        yoke.quantize(model, net.feeds, exact=["steam"])
    with pytest.raises(yoke.ConfigError, match="bits: expected 4 or 8, got 3"):
        yoke.quantize_weights(model, bits=3)
    with pytest.raises(yoke.ConfigError, match="block: expected a power of 2"):
        yoke.quantize_weights(model, block=48)
    net = Net(17)
    y = net.MatMul(net.input(net.random(2, 4).astype(np.float16)), np.ones((4, 4), np.float16))
    with pytest.raises(yoke.ModelError, match=r"nothing to quantize.* float32 weights"):
        yoke.quantize(net.bytes(y), net.feeds)
    net = Net(17)
    y = net.MatMul(net.input(net.random(2, 4)), np.full((4, 4), np.nan, np.float32), name="fc")
    with pytest.raises(yoke.ModelError, match='weights of node "fc" are not finite'):
        yoke.quantize(net.bytes(y), net.feeds)


def test_the_measured_error():
    net = Net(17)
    y = dense(net, net.input(net.random(200, 16)), 16, 32)
    best = net.ArgMax(y, axis=1)
    model, samples = net.bytes(y, best), samples_for(net, 3)
    result = yoke.quantize_weights(model)
    pairs = [(reference(result.to_bytes(), x), reference(model, x)) for x in samples]
    errors = [relative_error(given[0], expected[0]) for given, expected in pairs]
    changed = [np.mean(given[1] != expected[1]) for given, expected in pairs]
    measured = yoke.measure_error(model, result, samples)
    assert measured[y] == pytest.approx((np.mean(errors), max(errors)), rel=1e-3)
    assert measured[best] == pytest.approx((np.mean(changed), max(changed)))

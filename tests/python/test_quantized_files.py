"""Small networks, as ONNX Runtime's quantizer writes them in each of its formats."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import yoke
from onnx import TensorProto, helper

from nets import MICROSOFT, Net, assert_same, reference
from quantized_nets import layers, ops


def classifier(net):

    def conv(x, *shape, **attributes):
        return net.Conv(x, net.random(*shape) / 4, net.random(shape[0]), **attributes)

    x = net.Pad(net.input(net.random(2, 3, 10, 10)), [0, 0, 1, 1] * 2)
    x = net.BatchNormalization(conv(x, 8, 3, 3, 3), *(1 + np.abs(net.random(8)) for _ in range(4)))
    x = net.MaxPool(net.Relu(x), kernel_shape=[2, 2], strides=[2, 2])
    y = net.Add(x, net.LeakyRelu(conv(x, 8, 1, 3, 3, group=8, pads=[1] * 4)))
    y = net.Concat(net.Mul(y, net.Sigmoid(y)), x, axis=1)
    y = net.Flatten(net.GlobalAveragePool(net.AveragePool(y, kernel_shape=[2, 2])))
    return net.MatMul(net.Gemm(y, net.random(12, 16), net.random(12), transB=1), net.random(12, 9))


def encoder(net):
    def linear(x):
        return net.Add(net.MatMul(x, net.random(16, 16) / 4), net.random(16))

    def heads(x, perm):
        return net.Transpose(net.Reshape(linear(x), [0, 0, 2, 8]), perm=perm)

    x = net.Gather(net.random(30, 16), net.input(net.rng.integers(0, 30, (2, 7))))
    centred = net.Sub(x, net.ReduceMean(x, axes=[-1]))
    deviation = net.Sqrt(net.Add(net.ReduceMean(net.Pow(centred, 2.0), axes=[-1]), 1e-5))
    x = net.Add(net.Mul(net.Div(centred, deviation), net.random(16)), net.random(16))
    scores = net.Div(net.MatMul(heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1])), 3.0)
    y = net.MatMul(net.Softmax(scores, axis=3), heads(x, [0, 2, 1, 3]))
    y = linear(net.Reshape(net.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, 16]))
    return net.Mul(net.Mul(y, net.Add(net.Erf(net.Div(y, 2**0.5)), 1.0)), 0.5)


def fused_encoder(net):
    ids, segments = (net.input(net.rng.integers(0, n, (2, 7), np.int32)) for n in (30, 2))
    tables = [net.random(*shape) for shape in [(30, 16), (9, 16), (2, 16), (16,), (16,)]]
    mask = net.input(np.int32([[1] * 7, [1] * 4 + [0] * 3]))
    x, lengths = net.EmbedLayerNormalization(ids, segments, *tables, mask, outputs=2, **MICROSOFT)
    weights = net.random(16, 48) / 4, net.random(48)
    return net.Attention(x, *weights, lengths, num_heads=2, **MICROSOFT)


def recurrent(net):
    weights = net.random(2, 24, 5) / 3, net.random(2, 24, 6) / 3, net.random(2, 48)
    x = net.input(net.random(4, 2, 5))
    return net.LSTM(x, *weights, hidden_size=6, direction="bidirectional")


@pytest.fixture
def quantize(tmp_path):
    """Gives the quantized file and its feeds."""
    from onnxruntime import quantization

    def write(build, form, signed, per_channel, opset=13):
        net = Net(opset)
        model = net.model(build(net))
        model.graph.output[0].type.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, None))
        path = tmp_path / "quantized.onnx"
        codes = quantization.QuantType["QInt8" if signed else "QUInt8"]
        # Seven bits keep ONNX Runtime's 16-bit sums from saturating on processors without VNNI.
        options = {
            "per_channel": per_channel,
            "reduce_range": True,
            "extra_options": {"DefaultTensorType": TensorProto.FLOAT},
        }
        if form == "dynamic":
            quantization.quantize_dynamic(model, path, weight_type=codes, **options)
        else:
            samples = iter([net.feeds])
            reader = SimpleNamespace(get_next=lambda: next(samples, None))
            written = quantization.QuantFormat[form]
            quantization.quantize_static(
                model, path, reader, written, activation_type=codes, **options
            )
        return path, net.feeds

    return write


def check(path, feeds, device="cpu", tolerance=1e-2):
    """A value that lies on a tie may round either way, and then moves the result by a few steps."""
    session = yoke.Session(path, devices=device)
    assert_same(session.run(None, feeds), reference(path, feeds), tolerance)


@pytest.mark.parametrize(("signed", "per_channel"), [(False, False), (False, True), (True, True)])
@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
@pytest.mark.parametrize("build", [classifier, encoder])
def test_every_format(build, form, signed, per_channel, quantize, as_onnx):
    path, feeds = quantize(build, form, signed, per_channel)
    check(path, feeds)
    assert len(layers(as_onnx(path).graph)) == 4


@pytest.mark.parametrize("form", ["QOperator", "dynamic"])
def test_on_opencl(form, quantize):
    check(*quantize(classifier, form, signed=False, per_channel=True), device="opencl")


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_opset_11(form, quantize):
    check(*quantize(encoder, form, signed=False, per_channel=False, opset=11))


def test_rewrites_fire_between_dynamic_layers(quantize, as_onnx):
    path, _ = quantize(encoder, "dynamic", signed=True, per_channel=True)
    shown = ops(as_onnx(path).graph)
    assert {"Attention", "Gelu", "LayerNormalization"} <= set(shown)
    assert (shown.count("DynamicQuantizeLinear"), shown.count("Transpose")) == (2, 0)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("build", "written", "tolerance"),
    [
        (fused_encoder, {"QAttention", "QEmbedLayerNormalization"}, 1e-2),
        (recurrent, {"DynamicQuantizeLSTM"}, 2e-2),  # ONNX Runtime also quantizes each step's input
    ],
)
def test_fused_layers(build, written, tolerance, per_channel, quantize):
    path, feeds = quantize(build, "dynamic", signed=build is recurrent, per_channel=per_channel)
    assert written <= set(ops(onnx.load(path).graph))
    check(path, feeds, tolerance=tolerance)

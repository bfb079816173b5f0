"""The ONNX form in which a plugin can have its graph."""

import numpy as np
import onnx
from onnx import numpy_helper

from nets import Net, assert_same, reference


def sizes(port):
    return [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim]


def test_another_runtime_gets_the_same_results_from_it(as_onnx):
    net = Net(opset=11)
    x = net.input(net.random(2, 3, 9, 9), ["batch", 3, 9, 9])
    y = net.Conv(x, net.random(4, 3, 3, 3), auto_pad="SAME_UPPER", strides=[2, 2])
    y = net.ReduceMean(net.Clip(net.LeakyRelu(y, alpha=0.3), None, 2.0), axes=[2], keepdims=0)
    model = net.bytes(net.Softmax(y, axis=2))

    shown = as_onnx(model, opset=18)
    graph = shown.graph
    assert [(entry.domain, entry.version) for entry in shown.opset_import] == [("", 18)]
    assert [node.name for node in graph.node] == [f"n{i}" for i in range(5)]
    assert [(port.name, sizes(port)) for port in graph.input] == [("v0", ["s0", 3, 9, 9])]
    assert [sizes(port) for port in graph.value_info] == [["s0", 4, 5, 5]] * 3 + [["s0", 4, 5]]
    given = reference(shown.SerializeToString(), {"v0": net.feeds[x]})
    assert_same(given, reference(model, net.feeds))


def test_weights_of_four_bits_are_packed(as_onnx):
    net = Net()
    codes = np.arange(-7, 8).astype(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4))
    y = net.Add(net.input(net.random(15)), net.DequantizeLinear(codes, 0.5))
    weight = as_onnx(net.bytes(y)).graph.initializer[0]
    assert len(weight.raw_data) == 8
    assert numpy_helper.to_array(weight).tolist() == list(range(-7, 8))


def test_an_operator_of_another_domain_brings_its_import(as_onnx):
    net = Net(opset=23)
    q = net.input(net.random(1, 2, 4, 8))
    shown = as_onnx(net.bytes(net.Attention(q, q, q)))
    assert ("yoke", "Attention") in [(node.domain, node.op_type) for node in shown.graph.node]
    assert {entry.domain: entry.version for entry in shown.opset_import} == {"": 29, "yoke": 1}


def test_an_old_split_gets_its_count(as_onnx):
    net = Net(opset=13)
    (split,) = as_onnx(net.bytes(*net.Split(net.input(net.random(6)), outputs=3))).graph.node
    assert onnx.helper.get_node_attr_value(split, "num_outputs") == 3

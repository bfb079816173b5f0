"""Builds small ONNX models for tests, and gets their expected results from ONNX Runtime."""

import os

import numpy as np
import onnx
import yoke
from onnx import TensorProto, helper, numpy_helper

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
MICROSOFT = {"domain": "com.microsoft"}


class Net:
    """`net.Add(x, y)` appends a node. An operand is a value's name, None, or a constant."""

    def __init__(self, opset=21, seed=0):
        self.opset = opset
        self.scope = 0  # keeps the names inside subgraphs apart
        self.rng = np.random.default_rng(seed)
        self.nodes, self.inputs, self.initializers, self.feeds = [], [], [], {}

    def random(self, *shape):
        return self.rng.standard_normal(shape, dtype=np.float32)

    def input(self, array, dims=None, name=None):
        name = name or f"x{len(self.inputs)}"
        array = np.asarray(array)
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, element, dims or array.shape))
        self.feeds[name] = array
        return name

    def constant(self, value, name=None):
        name = name or f"c{len(self.initializers)}"
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        if isinstance(value, list) and not value:
            array = array.astype(np.int64)
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def __getattr__(self, op):
        if not op[0].isupper():
            raise AttributeError(op)

        def add(*operands, outputs=1, name=None, **attributes):
            place = f"{self.scope}.{len(self.nodes)}" if self.scope else len(self.nodes)
            name = f"{op}{place}" if name is None else name
            inputs = [
                x if isinstance(x, str) else "" if x is None else self.constant(x) for x in operands
            ]
            results = [f"v{place}_{i}" for i in range(outputs)]
            self.nodes.append(helper.make_node(op, inputs, results, name, **attributes))
            return results[0] if outputs == 1 else results

        return add

    def model(self, *outputs):
        """Each output is a name, or a list of them as a node with several gives."""
        names = [name for x in outputs for name in ([x] if isinstance(x, str) else x)]
        ports = [helper.make_empty_tensor_value_info(name) for name in names]
        graph = helper.make_graph(self.nodes, "test", self.inputs, ports, self.initializers)
        opsets = [helper.make_opsetid("", self.opset)]
        if any(node.domain == "com.microsoft" for node in self.nodes):
            opsets.append(helper.make_opsetid("com.microsoft", 1))
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def bytes(self, *outputs):
        return self.model(*outputs).SerializeToString()

    def save(self, path, *outputs, **options):
        onnx.save(self.model(*outputs), path, **options)
        return path


def body(net, build, **inputs):
    """A subgraph with inputs of those names and types. `build` may use the outer graph's values."""
    outer, net.nodes = net.nodes, []
    net.scope += 1
    outputs = build(*inputs)
    outputs = [outputs] if isinstance(outputs, str) else outputs
    outputs = [net.Identity(name) for name in outputs]
    nodes, net.nodes = net.nodes, outer
    net.scope += 1
    ports = [
        helper.make_tensor_value_info(name, kind, [] if kind in (INT64, BOOL) else None)
        for name, kind in inputs.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    return helper.make_graph(nodes, "body", ports, results)


def with_symbolic_sizes(given):
    model = onnx.ModelProto()
    model.CopyFrom(given)
    for i, port in enumerate(model.graph.input):
        for axis, dim in enumerate(port.type.tensor_type.shape.dim):
            dim.dim_param = f"d{i}_{axis}"
    return model


def on_cpu(model, feeds):
    return yoke.Session(model, devices=["cpu"]).run(None, feeds)


def run(net, *outputs):
    return on_cpu(net.bytes(*outputs), net.feeds)


def reference(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    model = model if isinstance(model, bytes) else str(model)
    return onnxruntime.InferenceSession(model, options).run(None, feeds)


def checked_run(model, feeds):
    """Runs a yoke.Model, whose saved form must be valid and give the same in ONNX Runtime."""
    content = model.to_bytes()
    onnx.checker.check_model(content, full_check=True)
    results = on_cpu(model, feeds)
    assert_same(results, reference(content, feeds))
    return results


def relative_error(given, expected):
    return np.linalg.norm(given - expected) / np.linalg.norm(expected)


def assert_same(given, expected, tolerance=1e-4, floor=1e-6):
    """Within a relative L2 error, with NaNs, infinities, integers, types and shapes exact.

    `floor` is the error that each element may have even where the expected values cancel to zero.
    """
    assert len(given) == len(expected)
    for a, b in zip(given, expected, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if b.dtype.kind != "f":
            np.testing.assert_array_equal(a, b)
            continue
        finite = np.isfinite(b)
        np.testing.assert_array_equal(a[~finite], b[~finite])
        a, b = a[finite].astype(np.float64), b[finite].astype(np.float64)
        assert np.linalg.norm(a - b) <= tolerance * np.linalg.norm(b) + floor * np.sqrt(b.size)

"""Builds quantized models, and reads the layers off their graphs."""

import functools

import numpy as np
import pytest
import yoke
from onnx import numpy_helper

from nets import Net

ISAS = ["auto", "avx512", "avx2_vnni", "avx2", "baseline"]


class QuantizedNet(Net):
    """Its scales are powers of two, so that float32 computes them exactly."""

    def __init__(self, shape, signed=False, seed=0, dims=None):
        super().__init__(seed=seed)
        self.type = np.int8 if signed else np.uint8
        self.x = self.sample(shape)
        self.input(self.x, dims or ["n", *shape[1:]], "x")

    def sample(self, shape):
        return (self.rng.integers(-200, 200, shape) / 32).astype(np.float32)

    def parameters(self, scale, zero):
        zero += np.iinfo(self.type).min
        return self.constant(np.float32(scale)), self.constant(self.type(zero))

    def qdq(self, x, scale=1 / 16, zero=121):
        parameters = self.parameters(scale, zero)
        return self.DequantizeLinear(self.QuantizeLinear(x, *parameters), *parameters)

    def scales(self, shape, depth):
        """With these, a sum of so many terms is about as large as one of its inputs."""
        return np.float32(2.0 ** -(self.rng.integers(3, 5, shape) + int(np.log2(depth) / 2)))

    def codes(self, shape, axis=None, unsigned=False, depth=1):
        size = () if axis is None else shape[axis]
        dtype, middle = (np.uint8, 128) if unsigned else (np.int8, 0)
        codes = (self.rng.integers(-15, 16, shape) + middle).astype(dtype)
        zeros = (self.rng.integers(-3, 4, size) * unsigned + middle).astype(dtype)
        return self.DequantizeLinear(codes, self.scales(size, depth), zeros, axis=axis or 0)

    def bias(self, count):
        return self.DequantizeLinear(self.rng.integers(-99, 99, count, np.int32), 1 / 128)

    def conv(self, x, channels, features, kernel=(3, 3), group=1, unsigned=False, **attributes):
        shape = (features, channels // group, *kernel)
        weights = self.codes(shape, 0, unsigned, np.prod(shape[1:]))
        attributes.setdefault("pads", [size // 2 for size in kernel] * 2)
        return self.Conv(x, weights, self.bias(features), group=group, **attributes)


def codes(net, *shape, dtype=np.uint8):
    limits = np.iinfo(dtype)
    return np.asarray(net.rng.integers(limits.min, limits.max + 1, shape), dtype)


def scales(net, *shape):
    return np.asarray(net.rng.uniform(0.01, 0.02, shape), np.float32)


def ops(graph):
    return [node.op_type for node in graph.node]


def layers(graph):
    """For each product that reads dequantized constants: its operator, the codes and their axis."""
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    restoring = {
        node.output[0]: node
        for node in graph.node
        if node.op_type == "DequantizeLinear" and all(name in constants for name in node.input)
    }
    found = []
    for node in graph.node:
        if node.op_type in ("Conv", "Gemm", "MatMul") and node.input[1] in restoring:
            weights = restoring[node.input[1]]
            axis = {a.name: a.i for a in weights.attribute}.get("axis", 1)
            is_by_tensor = constants[weights.input[1]].size == 1
            found.append(
                (node.op_type, constants[weights.input[0]], None if is_by_tensor else axis)
            )
    return found


def cpu(isa):
    return {"name": "cpu", "options": {"isa": isa}}


@functools.cache
def can_run(isa):
    net = QuantizedNet((1,))
    try:
        yoke.Session(net.bytes(net.Relu("x")), devices=[cpu(isa)])
    except yoke.Error as error:
        if "this machine cannot run" not in str(error):
            raise
        return False
    return True


def open_on(isa, model, **options):
    if not can_run(isa):
        pytest.skip(f"no {isa} here")
    return yoke.Session(model, devices=[cpu(isa)], **options)

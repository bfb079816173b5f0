"""Stores a model in a narrower type, with ONNX Runtime's own tools as its guides advise."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

import onnx
import onnx.version_converter
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.quantization.onnx_model import ONNXModel
from onnxruntime.transformers.float16 import convert_float_to_float16

from .inputs import Feeds

PER_CHANNEL_OPSET = 13

# Importing the 4-bit quantizer makes every tool log each node.
logging.getLogger().setLevel(logging.WARNING)


def prepared(source: Path) -> onnx.ModelProto:
    """The model with its constants folded, at an opset that has a scale for each channel."""
    model = onnx.load(source)
    if next(each.version for each in model.opset_import if not each.domain) < PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    with tempfile.TemporaryDirectory(prefix="yoke-bench-") as scratch:
        # Given a model in memory, or a file with external weights, the tool loses the weights.
        file = Path(scratch, "model.onnx")
        onnx.save(model, file)
        quantization.quant_pre_process(file, file, skip_symbolic_shape=True)
        return onnx.load(file)


def weighted_products(graph: onnx.GraphProto) -> list[str]:
    constants = {tensor.name for tensor in graph.initializer}
    return [
        node.name
        for node in graph.node
        if node.op_type in ("MatMul", "Gemm") and node.input[1] in constants
    ]


def static_int8(source: Path, samples: Iterable[Feeds], path: Path, *, attends: bool) -> None:
    """QDQ, with unsigned activations, and signed weights with a scale for each channel.

    In a model that `attends`, only the products with weights are quantized: no 8-bit scale holds
    both a score and a mask's -3e38.
    """
    model, remaining = prepared(source), iter(samples)
    quantization.quantize_static(
        model,
        path,
        SimpleNamespace(get_next=lambda: next(remaining, None)),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        op_types_to_quantize=["MatMul", "Gemm"] if attends else None,
        nodes_to_quantize=weighted_products(model.graph) if attends else None,
    )


def dynamic_int8(source: Path, path: Path) -> None:
    quantization.quantize_dynamic(prepared(source), path, per_channel=True)


def fold_transposes(graph: onnx.GraphProto) -> None:
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in [n for n in graph.node if n.op_type == "Transpose" and n.input[0] in constants]:
        order = onnx.helper.get_node_attr_value(node, "perm")
        array = onnx.numpy_helper.to_array(constants[node.input[0]]).transpose(order)
        graph.initializer.append(onnx.numpy_helper.from_array(array, node.output[0]))
        graph.node.remove(node)


def int4_weights(source: Path, block: int, accuracy_level: int | None, path: Path) -> None:
    """Makes every product with weights a symmetric MatMulNBits."""
    # The quantizer passes over a Gemm, and an output head that transposes the table of tokens.
    model = ONNXModel(onnx.load(source))
    model.replace_gemm_with_matmul()
    fold_transposes(model.graph())
    quantizer = MatMulNBitsQuantizer(
        model.model, bits=4, block_size=block, is_symmetric=True, accuracy_level=accuracy_level
    )
    quantizer.process()
    if left := weighted_products(quantizer.model.graph()):
        raise RuntimeError(f"{source.name}: the quantizer left {', '.join(left)} in float32")
    quantizer.model.save_model_to_file(str(path))


def float16(source: Path, path: Path) -> None:
    """The inputs and outputs stay float32."""
    model = ONNXModel(convert_float_to_float16(onnx.load(source), keep_io_types=True))
    model.save_model_to_file(str(path))  # which sorts the casts into place

"""Lists files that ONNX Runtime's own tools have fused or quantised."""

from functools import partial

from bench.suite.cache import download
from bench.suite.inputs import text
from bench.suite.models import MODELS, PUBLISHED

from .cutting import cut
from .decoding import decoder
from .entry import Entry, at_sizes, table
from .pretrained import GPT2_VOCABULARY

MINILM = MODELS["minilm_128"]
# The fusions look for the older exporter's patterns.
(DISTILGPT2,) = decoder(
    "distilgpt2",
    layers=6,
    heads=12,
    head_size=64,
    vocabulary=GPT2_VOCABULARY,
    exporters=["torchscript"],
)


def fuse(source, family, width, path, *, multi_head=False):
    from onnxruntime.transformers.fusion_options import FusionOptions
    from onnxruntime.transformers.optimizer import optimize_model

    options = FusionOptions(family)
    options.use_multi_head_attention = multi_head
    # Level 0 leaves out the rewrites that are specific to the processor.
    model = optimize_model(str(source.path()), family, 12, width, options, opt_level=0)
    model.save_model_to_file(str(path))


def quantise_weights(path, **options):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(str(MINILM.path()), bits=4, **options)
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))


def quantise_like_bitsandbytes(path):
    import onnx
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

    quantiser = MatMulBnb4Quantizer(onnx.load(MINILM.path()), MatMulBnb4Quantizer.NF4, 64)
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))


def halved(name, source):
    """In float16, between float32 inputs and outputs. The engines round different values."""

    def write(path):
        from bench.suite.converters import float16

        float16(source.path(), path)

    return Entry(name, write, SENTENCES, tolerance=3e-3)


def quantise_dynamically(path, codes="QInt8"):
    from onnxruntime.quantization import QuantType, quantize_dynamic

    # Seven bits keep ONNX Runtime's 16-bit sums from saturating on processors without VNNI.
    quantize_dynamic(
        MINILM.path(), path, per_channel=True, reduce_range=True, weight_type=QuantType[codes]
    )


SENTENCES = at_sizes(text, [(1, 16), (3, 41), (1, 128)])


def quantised_activations(graph):
    return {node.input[0]: 3 for node in graph.node if node.op_type == "DynamicQuantizeLinear"}


def eight_bit(name, write):
    """The model as it is, compared loosely, and cut before each quantisation, compared closely.

    One activation that rounds the other way makes others do so, until the difference is as large
    as the quantisation's own noise: ONNX Runtime's results are 0.15 to 0.21 from the float model's.
    """
    whole = Entry(name, write, SENTENCES, tolerance=0.25)
    return whole, cut(f"{name}_cut", whole, quantised_activations)


FOUR_BITS = Entry(
    "minilm_4bit", partial(quantise_weights, block_size=32, is_symmetric=True), SENTENCES
)

OPTIMISED = table(
    Entry("minilm_fused", partial(fuse, MINILM, "bert", 384), SENTENCES),
    Entry("minilm_multi_head", partial(fuse, MINILM, "bert", 384, multi_head=True), SENTENCES),
    Entry("distilgpt2_fused", partial(fuse, DISTILGPT2, "gpt2", 768), DISTILGPT2.play),
    FOUR_BITS,
    halved("minilm_fp16", MINILM),
    halved("minilm_4bit_fp16", FOUR_BITS),
    Entry("minilm_bnb4", quantise_like_bitsandbytes, SENTENCES),
    Entry("minilm_4bit_offset", partial(quantise_weights, block_size=128), SENTENCES),
    *eight_bit("minilm_8bit", quantise_dynamically),
    *eight_bit("minilm_8bit_unsigned", partial(quantise_dynamically, codes="QUInt8")),
    *eight_bit(
        "minilm_8bit_published",
        partial(download, PUBLISHED["minilm"][0], "onnx/model_quantized.onnx"),
    ),
)

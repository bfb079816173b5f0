"""The operators of com.microsoft match ONNX Runtime's, with fixed and with symbolic sizes."""

import ml_dtypes
import numpy as np
import pytest
import yoke

from nets import MICROSOFT, Net, assert_same, reference, with_symbolic_sizes


def run(net, outputs, symbolic=False):
    model = with_symbolic_sizes(net.model(outputs)) if symbolic else net.model(outputs)
    session = yoke.Session(model.SerializeToString(), devices=["cpu"])
    assert not any("first run" in node["reason"] for node in session.explain()["nodes"])
    return session.run(None, net.feeds)


def check(net, outputs):
    expected = reference(net.bytes(outputs), net.feeds)
    for symbolic in (False, True):
        assert_same(run(net, outputs, symbolic), expected)


def floats(net, *shapes):
    return [None if shape is None else net.input(net.random(*shape)) for shape in shapes]


def int32(net, values):
    return None if values is None else net.input(np.array(values, np.int32))


@pytest.mark.parametrize(
    ("op", "shapes", "attributes"),
    [
        ("Gelu", [(2, 5)], {}),
        ("BiasGelu", [(2, 3, 5), (5,)], {}),
        ("FastGelu", [(2, 5)], {}),
        ("FastGelu", [(2, 5), (5,)], {}),
        ("QuickGelu", [(2, 5)], {}),
        ("QuickGelu", [(2, 5)], {"alpha": 0.5}),
        ("SkipLayerNormalization", [(2, 3, 8), (3, 8), (8,)], {"epsilon": 0.1}),
        ("SkipLayerNormalization", [(2, 3, 8), (2, 3, 8), (8,), (8,), (8,)], {}),
        ("SkipSimplifiedLayerNormalization", [(2, 3, 8), (1, 3, 8), (8,), (8,)], {}),
        ("FusedMatMul", [(2, 4, 3), (5, 4)], {"transA": 1, "transB": 1, "alpha": 0.5}),
        ("FusedMatMul", [(4,), (4, 5)], {"transA": 1}),
        ("FusedMatMul", [(5, 2, 3, 4), (2, 3, 4, 6)], {"transBatchA": 1}),
        ("FusedMatMul", [(2, 5, 4), (6, 2, 4)], {"transBatchB": 1, "transB": 1}),
        ("FusedGemm", [(3, 4), (5, 4), (5,)], {"transB": 1, "beta": 2.0, "activation": "Tanh"}),
        ("FusedGemm", [(3, 4), (4, 5)], {"activation": "LeakyRelu", "activation_alpha": 0.3}),
    ],
)
def test_fusions(op, shapes, attributes):
    net = Net()
    check(net, getattr(net, op)(*floats(net, *shapes), **attributes, **MICROSOFT))


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", []), ("Clip", [-0.5, 2.0]), ("HardSigmoid", [0.3, 0.4]), ("LeakyRelu", [0.2])],
)
def test_fused_conv(activation, parameters):
    net = Net()
    x, z = floats(net, (2, 4, 5, 5), (2, 6, 5, 5))
    attributes = {"activation_params": parameters} if parameters else {}
    attributes |= {"activation": activation, "group": 2, "pads": [1] * 4}
    check(
        net, net.FusedConv(x, net.random(6, 2, 3, 3), net.random(6), z, **attributes, **MICROSOFT)
    )


@pytest.mark.parametrize("op", ["LayerNormalization", "SimplifiedLayerNormalization"])
def test_norms_without_a_domain(op):
    net = Net(opset=11)
    check(net, getattr(net, op)(*floats(net, (2, 3, 8), (3, 8)), axis=1, epsilon=0.1))


@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_skip_norm_gives_its_sum(op):
    net = Net()
    y = getattr(net, op)(*floats(net, (2, 3, 8), (2, 3, 8), (8,), (8,)), outputs=4, **MICROSOFT)
    net.nodes[-1].output[1:3] = ["", ""]
    check(net, [y[0], y[3]])


@pytest.mark.parametrize(("inner", "shape"), [(1, (2, 1, 4, 5)), (0, (1, 3, 4, 5))])
def test_bias_softmax(inner, shape):
    net = Net()
    y = net.BiasSoftmax(
        *floats(net, (2, 3, 4, 5), shape), axis=2, is_inner_broadcast=inner, **MICROSOFT
    )
    powers = np.exp(sum(net.feeds.values()))
    assert_same(run(net, y, symbolic=True), [powers / powers.sum((2, 3), keepdims=True)])


def embedding(net, words, segments=None, mask=None, positions=None):
    tables = [net.random(9, 8), net.random(6, 8), net.random(2, 8) if segments else None]
    ids = [int32(net, x) for x in (words, segments, mask, positions)]
    operands = [*ids[:2], *tables, net.random(8), net.random(8), *ids[2:]]
    return net.EmbedLayerNormalization(*operands, outputs=3, **MICROSOFT)


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"segments": [[0, 1, 1], [0, 0, 1]], "mask": [[1, 1, 0], [1, 1, 1]]},
        {"positions": [[5, 0, 2]]},
    ],
)
def test_embedding(given):
    net = Net()
    check(net, embedding(net, [[1, 8, 0], [3, 3, 4]], **given))


@pytest.mark.parametrize("word", [-1, 9])
def test_a_word_outside_the_table(word):
    net = Net()
    with pytest.raises(yoke.Error, match="EmbedLayerNormalization0"):
        run(net, embedding(net, [[1, word]]))


def paddings(keys):
    flags = np.arange(keys) < np.array([[keys], [keys - 1]])
    by_query = flags[:, None] & (np.arange(keys) != np.array([[2], [1], [1]]))
    return {"none": None, "ends": [keys, 2], "flags": flags, "by query": by_query}


@pytest.mark.parametrize("padding", [*paddings(3), "starts"])
@pytest.mark.parametrize(("past", "causal"), [(None, 0), (0, 1), (2, 1)])
def test_attention(padding, past, causal):
    net = Net()
    keys = 3 + (past or 0)
    mask = int32(net, (paddings(keys) | {"starts": [keys, 2, 0, 1 - causal]})[padding])
    x, state, bias = floats(
        net, (2, 3, 6), None if past is None else (2, 2, 2, past, 4), (1, 2, 3, keys)
    )
    operands = [x, net.random(6, 24), net.random(24), mask, state, bias if past is None else None]
    check(net, net.Attention(*operands, num_heads=2, unidirectional=causal, outputs=2, **MICROSOFT))


def test_attention_with_narrower_values():
    net = Net()
    operands = [*floats(net, (2, 3, 6)), net.random(6, 20), net.random(20)]
    check(
        net,
        net.Attention(*operands, num_heads=2, qkv_hidden_sizes=[8, 8, 4], scale=0.3, **MICROSOFT),
    )


@pytest.mark.parametrize("padding", paddings(3))
@pytest.mark.parametrize(("past", "causal"), [(None, 0), (0, 1), (2, 1)])
def test_multi_head_attention(padding, past, causal):
    net = Net()
    keys = 3 + (past or 0)
    state = None if past is None else (2, 2, past, 4)
    operands = floats(net, *[(2, 3, 8)] * 3, (24,), None, (2, 1, 3, keys), state, state)
    operands[4] = int32(net, paddings(keys)[padding])
    attributes = {"num_heads": 2, "unidirectional": causal, "mask_filter_value": -3.0}
    check(net, net.MultiHeadAttention(*operands, outputs=3, **attributes, **MICROSOFT))


@pytest.mark.parametrize(
    "shapes", [[(2, 5, 8), (2, 5, 6), (22,)], [(2, 2, 5, 4), (2, 2, 5, 4), (24,)]]
)
def test_multi_head_cross_attention(shapes):
    net = Net()
    check(net, net.MultiHeadAttention(*floats(net, (2, 3, 8), *shapes), num_heads=2, **MICROSOFT))


def grouped(net, length, buffer, lengths, packed=False, extra=(), **attributes):
    batch = len(lengths)
    widths = [128, None, None] if packed else [64, 32, 32]
    past = None if buffer is None else (batch, 2, buffer, 16)
    operands = floats(net, *[w and (batch, length, w) for w in widths], past, past)
    operands += [int32(net, np.array(lengths) - 1), int32(net, max(lengths))]
    operands += [net.random(12, 8) if attributes.get("do_rotary") else None for _ in range(2)]
    return net.GroupQueryAttention(
        *operands, *extra, num_heads=4, kv_num_heads=2, outputs=3, **attributes, **MICROSOFT
    )


@pytest.mark.parametrize(
    ("length", "buffer", "lengths"),
    [
        (4, None, [4, 4]),
        (4, 0, [4, 4]),
        (1, 5, [6, 6]),
        (1, 5, [3, 6]),
        (1, 9, [6, 2]),
        (3, 4, [7]),
    ],
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_rotary": 1, "packed": True, "local_window_size": 2},
        {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 1.5, "scale": 0.4},
        {"smooth_softmax": 1},
        {"causal": 0},
    ],
)
def test_group_query_attention(length, buffer, lengths, options):
    net = Net()
    check(net, grouped(net, length, buffer, lengths, **options))


@pytest.mark.parametrize(("length", "buffer"), [(4, 0), (1, 3)])
def test_group_query_attention_with_positions_bias_and_sinks(length, buffer):
    net = Net()
    positions = net.input(np.array([[2, 5, 4, 7], [1, 0, 3, 9]])[:, :length])
    extra = [positions, *floats(net, (1, 4, length, 4), (4,))]
    check(net, grouped(net, length, buffer, [4, 4], extra=extra, do_rotary=1))


def test_a_padded_prompt():
    net = Net()
    check(net, grouped(net, 4, 0, [2, 4], do_rotary=1))


@pytest.mark.parametrize("lengths", [[7, 2], [0, 3]])
def test_lengths_that_the_past_cannot_have(lengths):
    net = Net()
    with pytest.raises(yoke.Error, match="GroupQueryAttention0"):
        run(net, grouped(net, 1, 3, lengths))


@pytest.mark.parametrize("shape", [(2, 3, 16), (2, 2, 3, 8)])
@pytest.mark.parametrize("positions", [[2], [[0, 5, 1], [3, 3, 4]]])
@pytest.mark.parametrize(
    "attributes", [{}, {"interleaved": 1}, {"rotary_embedding_dim": 4, "num_heads": 2}]
)
def test_rotary_embedding(shape, positions, attributes):
    net = Net()
    cache = (6, attributes.get("rotary_embedding_dim", 8) // 2)
    x, cos, sin = floats(net, shape, cache, cache)
    check(net, net.RotaryEmbedding(x, net.input(positions), cos, sin, **attributes, **MICROSOFT))


@pytest.mark.parametrize(
    ("dtype", "bits"),
    [(np.uint8, 2), (np.uint8, 4), (np.uint8, 8), (ml_dtypes.int4, 4), (ml_dtypes.uint4, 4)],
)
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_gather_block_quantized(dtype, bits, has_zero_points):
    net = Net()
    per_element = 8 // bits if dtype == np.uint8 else 1

    def codes(count):
        return net.rng.integers(0, 256, (5, -(-count // per_element))).astype(dtype)

    operands = [codes(40), net.input([[4, -2], [0, 1]]), net.random(5, 3)]
    operands += [codes(3)] * has_zero_points
    check(net, net.GatherBlockQuantized(*operands, bits=bits, block_size=16, **MICROSOFT))


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "message"),
    [
        ("Attention", [(1, 2, 4), (4, 12)], {"num_heads": 2, "do_rotary": 1}, "do_rotary is not"),
        ("Attention", [(1, 2, 4), (4, 12)], {"num_heads": 0}, "num_heads must be"),
        ("Attention", [(1, 2, 4), (4, 12)], {"num_heads": 3}, "Attention0"),
        ("MultiHeadAttention", [(1, 2, 2, 3, 4)], {"num_heads": 2}, "packing .* is not supported"),
        ("MultiHeadAttention", [(1, 2, 4), (1, 3, 4), (1, 2, 4)], {"num_heads": 2}, "one value"),
        ("FusedGemm", [(2, 2), (2, 2)], {"activation": "Loop"}, '"Loop" is not supported'),
    ],
)
def test_refusals(op, shapes, attributes, message):
    net = Net()
    with pytest.raises(yoke.Error, match=message):
        run(net, getattr(net, op)(*floats(net, *shapes), **attributes, **MICROSOFT))

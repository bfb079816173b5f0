"""ONNX's attention operators at the edges that its own cases miss, against its reference."""

import numpy as np
import pytest
import yoke
from onnx.reference import ReferenceEvaluator

from nets import Net, assert_same, on_cpu


def symbolic(net, *shape, dims):
    return net.input(net.random(*shape), [int(d) if d.isdigit() else d for d in dims.split()])


def check(net, *outputs, device="cpu"):
    """Compares with the reference, and tells whether attention was fused."""
    session = yoke.Session(net.bytes(*outputs), devices=[device])
    reasons = " ".join(node["reason"] for node in session.explain()["nodes"])
    assert "first run" not in reasons
    expected = ReferenceEvaluator(net.model(*outputs)).run(None, net.feeds)
    assert_same(session.run(None, net.feeds), expected)
    return "fused into yoke.Attention" in reasons


@pytest.mark.parametrize(("length", "past"), [(3, 0), (1, 4), (0, 2)])
@pytest.mark.parametrize("key_heads", [4, 2, 1])
def test_decoding_is_fused(length, past, key_heads, device):
    net = Net(opset=24)
    q = symbolic(net, 2, 4, length, 8, dims="batch 4 length 8")
    new, old = (
        [symbolic(net, 2, key_heads, n, 8, dims=f"batch {key_heads} {name} 8") for _ in range(2)]
        for n, name in [(length, "length"), (past, "past")]
    )
    mask = net.input(net.random(2, 1, length, past + length) > 0, ["batch", 1, "length", "total"])
    assert check(net, *net.Attention(q, *new, mask, *old, is_causal=1, outputs=3), device=device)


def test_a_hidden_row_is_zero_but_a_nan_shows():
    net = Net(opset=24)
    q, k, v = (net.input(net.random(1, 1, 3, 4)) for _ in range(3))
    net.feeds[q][0, 0, 2, 0] = np.nan
    y = net.Attention(q, k, v, np.tri(3, k=-1, dtype=bool))
    ((rows,),) = on_cpu(net.bytes(y), net.feeds)[0]
    assert_same([rows], [np.float32([[0] * 4, net.feeds[v][0, 0, 0], [np.nan] * 4])])


def test_a_mask_of_one_column_broadcasts_in_opset_23():
    net = Net(opset=23)
    q, k, v = (net.input(net.random(1, 1, 3, 4)) for _ in range(3))
    outputs = net.Attention(q, k, v, net.random(3, 1)), net.Attention(q, k, v)
    masked, plain = on_cpu(net.bytes(*outputs), net.feeds)
    assert_same([masked], [plain])


@pytest.mark.parametrize("length", [0, 1, 5])
def test_linear_attention_of_any_length(length):
    net = Net(opset=29)
    q, k, v, decay, beta = (
        symbolic(net, 2, length, width, dims=f"batch length {width}") for width in (12, 6, 8, 6, 1)
    )
    state = symbolic(net, 2, 2, 3, 4, dims="batch 2 3 4")
    attributes = {"q_num_heads": 4, "kv_num_heads": 2}
    check(net, *net.LinearAttention(q, k, v, state, decay, beta, outputs=3, **attributes))


@pytest.mark.parametrize(("length", "taps"), [(0, 1), (0, 3), (1, 3), (6, 1), (6, 3)])
def test_causal_convolution_of_any_length(length, taps):
    net = Net(opset=29)
    x = symbolic(net, 2, 4, length, dims="batch 4 length")
    operands = [x, net.random(4, 1, taps), net.random(4), net.input(net.random(2, 4, 2 * taps - 2))]
    check(net, *net.CausalConvWithState(*operands, dilation=2, activation="silu", outputs=2))


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "message"),
    [
        ("Attention", [(1, 3, 2, 4), (1, 2, 2, 4), (1, 2, 2, 4)], {}, "multiple of the key heads"),
        ("Attention", [(1, 2, 2, 4), (1, 2, 2, 5), (1, 2, 2, 4)], {}, "one head size"),
        ("Attention", [(1, 2, 4)] * 3, {}, "num_heads must be"),
        ("Attention", [(1, 2, 4)] * 3, {"q_num_heads": 3, "kv_num_heads": 1}, "must divide"),
        ("Attention", [(1, 1, 2, 4)] * 3 + [(3, 2)], {}, "must broadcast"),
        ("Attention", [(1, 1, 2, 4)] * 3 + [(2, 3)], {}, "longer than the keys"),
        ("RotaryEmbedding", [(1, 1, 1, 4), (3, 2), (3, 2), [[3]]], {}, "RotaryEmbedding0"),
        ("RotaryEmbedding", [(1, 1, 1, 4), (3, 1), (3, 1), [[0]]], {}, "one angle for each pair"),
        ("LinearAttention", [(1, 2, 4)] * 3, {"q_num_heads": 1, "kv_num_heads": 1}, "need decay"),
        ("GroupedMatMul", [(1, 2), (3, 2, 2), [[3]]], {}, "GroupedMatMul0"),
        ("GroupedMatMul", [(1, 2), (3, 2, 2), [[-1]]], {}, "GroupedMatMul0"),
    ],
)
def test_bad_input(op, operands, attributes, message):
    net = Net(opset=29)
    inputs = [net.input(net.random(*x) if isinstance(x, tuple) else x) for x in operands]
    model = net.bytes(getattr(net, op)(*inputs, **attributes))
    with pytest.raises(yoke.Error, match=message):
        on_cpu(model, net.feeds)

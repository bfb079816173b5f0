"""The CPU stores a decoder's weights in fewer bits, and no result shows it."""

import re
from pathlib import Path

import numpy as np
import pytest
import yoke

from nets import Net, assert_same, reference

WIDTH, HEADS = 64, 2


def on_cpu(squeeze):
    return {"devices": [{"name": "cpu", "options": {"squeeze": squeeze}}]}


def pruned(weights):
    return np.where(np.abs(weights) < 0.5, np.float32(0), weights)


@pytest.mark.parametrize("depth", [8, 100, 1032])
@pytest.mark.parametrize("kind", ["plain", "turned", "pruned", "activated"])
def test_products_give_the_same_bits(kind, depth):
    net = Net()
    x, weights = net.input(net.random(1, depth), ["rows", depth], "x"), net.random(depth, 75)
    if kind == "turned":
        y = net.Gemm(x, weights.T.copy(), net.random(75), transB=1)
    else:
        y = net.MatMul(x, pruned(weights) if kind == "pruned" else weights)
    if kind == "activated":
        y = net.Add(net.Gelu(net.Add(y, net.random(75))), net.MatMul(x, weights))
    model = net.bytes(y)
    squeezed, plain = (yoke.Session(model, **on_cpu(choice)) for choice in ("always", "never"))
    for rows in (0, 1, 2, 3, 4, 17, 300):
        feeds = {"x": net.random(rows, depth)}
        given = squeezed.run(None, feeds)
        assert_same(given, reference(model, feeds))
        np.testing.assert_array_equal(given[0], plain.run(None, feeds)[0])


def language_model(gives_values, has_past):
    """Attention and 16 MiB of weights, which are the same in every form."""
    net = Net()
    x = net.input(net.random(1, 1, WIDTH), [1, "new", WIDTH], "x")
    q, k, v = (
        net.Transpose(
            net.Reshape(
                net.MatMul(x, net.random(WIDTH, WIDTH) / 8), [1, -1, HEADS, WIDTH // HEADS]
            ),
            perm=[0, 2, 1, 3],
        )
        for _ in range(3)
    )
    head = net.random(WIDTH, 1 << 16)
    if has_past:
        past = net.random(1, HEADS, 5, WIDTH // HEADS)
        k, v = (
            net.Concat(net.input(past, [1, HEADS, "past", WIDTH // HEADS]), y, axis=2)
            for y in (k, v)
        )
    mixed = net.MatMul(net.Softmax(net.MatMul(q, net.Transpose(k, perm=[0, 1, 3, 2]))), v)
    logits = net.MatMul(net.Reshape(net.Transpose(mixed, perm=[0, 2, 1, 3]), [1, -1, WIDTH]), head)
    return net.bytes(logits, *[k, v] * gives_values), net.feeds


def stored_bytes(model, feeds, cache, squeeze):
    """The size of its packed weights, which tells their form."""
    session = yoke.Session(model, cache=cache / squeeze, **on_cpu(squeeze))
    assert_same(session.run(None, feeds), reference(model, feeds))
    del session
    return max(file.stat().st_size for file in (cache / squeeze).rglob("*"))


def squeezes_by_default():
    """What docs/cpu.md says of this processor."""
    facts = Path("/proc/cpuinfo").read_text()
    family = re.search(r"cpu family\s*: (\d+)", facts)
    return " avx2 " in facts and not ("AuthenticAMD" in facts and int(family[1]) >= 26)


@pytest.mark.parametrize(("is_decoder", "has_past"), [(False, False), (True, False), (True, True)])
def test_the_default_squeezes_only_decoders(is_decoder, has_past, tmp_path):
    model, feeds = language_model(is_decoder, has_past)
    auto, always, never = (
        stored_bytes(model, feeds, tmp_path, choice) for choice in ("auto", "always", "never")
    )
    bases = 16 << 10  # at the least
    assert always - never > bases
    assert (auto - never > bases) == (is_decoder and squeezes_by_default())


def test_a_first_step_and_later_ones_share_their_weights(tmp_path):
    sessions = [
        yoke.Session(language_model(True, has_past)[0], devices=["cpu"], cache=tmp_path)
        for has_past in (False, True)
    ]
    del sessions  # which waits for the cache
    assert len([file for file in tmp_path.rglob("*") if file.stat().st_size > 8 << 20]) == 1


def test_an_unknown_choice_is_refused():
    with pytest.raises(yoke.Error, match='squeeze: expected auto, always or never, got "yes"'):
        yoke.Session(language_model(False, False)[0], **on_cpu("yes"))

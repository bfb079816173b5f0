"""Random operators draw from their distributions, anew on each run. Seeds keep the tests steady."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yoke
from onnx import TensorProto

from nets import Net, run

COUNT = 40_001


def session_of(net, *outputs):
    return yoke.Session(net.bytes(*outputs), devices=["cpu"])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_uniform_and_normal(dtype):
    net = Net()
    x = net.input(np.zeros(COUNT, dtype), ["n"])
    uniform, normal = run(
        net,
        net.RandomUniformLike(x, low=-1.0, high=3.0, seed=1.0),
        net.RandomNormalLike(x, mean=2.0, scale=3.0, seed=2.5),
    )
    assert uniform.dtype == normal.dtype == dtype
    np.testing.assert_allclose(
        np.quantile(uniform.astype(float), [0, 0.25, 0.5, 1]), [-1, 0, 1, 3], atol=0.05
    )
    np.testing.assert_allclose(
        np.quantile(normal.astype(float), [0.0228, 0.1587, 0.5, 0.8413]), [-4, -1, 2, 5], atol=0.15
    )
    assert abs(np.corrcoef(normal[:-1], normal[1:])[0, 1]) < 0.02


def test_bernoulli():
    net = Net()
    chances = net.input(np.tile(np.float32([0, 0.2, 1]), (COUNT, 1)))
    (y,) = run(net, net.Bernoulli(chances, dtype=TensorProto.BOOL, seed=1.0))
    assert y.dtype == bool
    np.testing.assert_allclose(y.mean(0), [0, 0.2, 1], rtol=0.04)


def test_multinomial():
    net = Net()
    logits = net.input(np.float32([[0, np.log(3), -np.inf], [900, 900, 900]]))
    (y,) = run(net, net.Multinomial(logits, sample_size=COUNT, seed=1.0))
    assert y.dtype == np.int32
    shares = [np.bincount(row, minlength=3) / COUNT for row in y]
    np.testing.assert_allclose(shares, [[0.25, 0.75, 0], [1 / 3] * 3], rtol=0.04)


def test_dropout_follows_its_mode_on_each_run():
    net = Net()
    x = net.input(net.random(COUNT))
    session = session_of(net, *net.Dropout(x, 0.75, net.input(True), seed=1, outputs=2))
    y, mask = session.run(None, net.feeds)
    assert mask.mean() == pytest.approx(0.25, abs=0.01)
    np.testing.assert_array_equal(y, net.feeds[x] * mask * 4)
    y, mask = session.run(None, {**net.feeds, "x1": np.array(False)})
    assert mask.all()
    np.testing.assert_array_equal(y, net.feeds[x])


def test_random_nodes_are_neither_folded_nor_merged():
    net = Net()
    zeros = net.constant(np.zeros(8, np.float32))
    outputs = [net.Neg(net.RandomNormalLike(zeros)) for _ in range(2)]
    outputs += [net.RandomUniform(shape=[8]) for _ in range(2)]
    session = session_of(net, *outputs)
    assert len({y.tobytes() for _ in range(2) for y in session.run(None, {})}) == 8


def test_a_seed_fixes_one_series_for_all_threads():
    net = Net()
    y = net.RandomNormal(shape=[1000], seed=7.0)

    def runs(threads):
        session = session_of(net, y)
        with ThreadPoolExecutor(threads) as pool:
            return set(pool.map(lambda _: session.run(None, {})[0].tobytes(), range(32)))

    alone = runs(1)
    assert len(alone) == 32
    assert runs(4) == alone

"""What a worker does with requests and columns, and what is refused before any starts."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import yoke
import yoke.ray
from yoke.ray._columns import read_column
from yoke.ray._merging import Merger

from nets import Net


def test_only_like_feeds_are_merged_and_a_bad_one_fails_alone():
    net = Net()
    ids, bias = (net.input([[0]], ["batch", "length"], name) for name in ("ids", "bias"))
    session = yoke.Session(net.bytes(net.Add(net.Gather([0, 10, 20], ids), bias)), devices="cpu")
    cases = [  # ids, bias, and the result with the feeds of its run, or else the error
        ([[0]], [[1]], ([[1]], 2)),
        ([[1, 1]], [[0, 1]], ([[10, 11]], 1)),
        ([[1], [2]], [[2], [3]], ([[12], [23]], 2)),
        ([[7, 0]], [[0, 0]], "range"),
        ([[1], [1]], [[0]], "already 2"),  # with the next, it would make a batch that fits
        ([[1]], [[0], [0]], "already 1"),
        ([[0.5]], [[0]], "expected int64"),
        (0, 0, "expected int64"),
        ([[2], [2]], [[0], [1]], ([[20], [21]], 1)),  # the first batch has no room
        ([[0]] * 9, [[5]] * 9, ([[5]] * 9, 1)),
    ]
    feeds = [{"ids": np.array(a), "bias": np.array(b)} for a, b, _ in cases]
    answers = Merger(session, [session.get_outputs()[0].name], 4).run(feeds)
    for answer, (*_, expected) in zip(answers, cases, strict=True):
        if isinstance(expected, str):
            assert isinstance(answer, yoke.Error) and expected in str(answer)
        else:
            assert (answer.arrays[0].tolist(), answer.feeds) == expected


@pytest.mark.parametrize(
    ("values", "dtype", "cause"),
    [
        ([1.5], "int64", "cannot hold 1.5"),
        ([float("nan")], "int32", "cannot hold nan"),
        ([2.0**53], "int64", "cannot hold"),
        ([[300]], "uint8", "cannot hold 300"),
        ([-1], "uint64", "cannot hold -1"),
        ([2], "bool", "cannot hold 2"),
        ([1e39], "float32", "cannot hold 1e"),
        ([1.0, None], "float32", "null"),
        ([[1.0, None]], "float32", "null"),
        ([[[1], [2, 3]]], "int64", "differ in length"),
        (["1"], "float32", "expected float32"),
        ([1], "object", "expected strings"),
    ],
)
def test_a_column_loses_nothing(values, dtype, cause):
    with pytest.raises(yoke.InputError, match=f'column "c": .*{cause}'):
        read_column(pa.table({"c": values}), "c", np.dtype(dtype))


def test_columns_of_lists():
    table = pa.table({"even": [[[1, 2]], [[3, 4]], [[5, 6]]], "ragged": [[1], [], [2, 3]]}).slice(1)
    even = read_column(table, "even", np.dtype("float32"))
    np.testing.assert_array_equal(even, np.float32([[[3, 4]], [[5, 6]]]), strict=True)
    ragged = read_column(table, "ragged", np.dtype("int8"))
    assert [row.tolist() for row in ragged] == [[[]], [[2, 3]]]


def test_mistakes_are_found_before_a_worker_starts():
    net = Net()
    x = net.input(net.random(8, 2))
    fixed, sequence = net.bytes(net.Relu(x)), net.bytes(net.SequenceConstruct(x))
    with pytest.raises(yoke.ModelError, match="fixed batch of 8"):
        yoke.ray.predict(None, fixed)
    with pytest.raises(yoke.ModelError, match=r"seq\(tensor\(float\)\)"):
        yoke.ray.predict(None, sequence)
    for keyword, value in [("outputs", ["no"]), ("batch_size", 0), ("threds", 1), ("name", "a/b")]:
        with pytest.raises(yoke.ConfigError, match=keyword):
            yoke.ray.application(fixed, **{keyword: value})


def test_ray_is_optional():
    code = "import sys, yoke; assert 'ray' not in sys.modules; sys.modules['ray'] = None; yoke.ray"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'yoke.ray needs Ray: pip install "yoke-runtime[ray]"' in result.stderr

"""Python's lists and numbers take an input's type, where that changes no more than a rounding."""

import numpy as np
import pytest
import yoke


def echo(dtype, value):
    model = yoke.Model.empty()
    model.add_input("x", dtype, np.shape(value))
    model.add_node(yoke.Node("Identity", ["x"], ["y"]))
    model.add_output("y")
    return yoke.Session(model, devices="cpu").run(None, {"x": value})[0]


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("float32", [[0.1, 2], [1e30, -np.inf], [np.nan, 2**40]]),
        ("float32", (1, 2)),
        ("float32", 0.1),
        ("float32", [2**64]),
        ("float32", [np.uint8([1, 2]), np.uint8([3, 4])]),
        ("float16", [0.1, 60000.5]),
        ("float64", [1, True]),
        ("int32", [[1, -(2**31)]]),
        ("int32", 3),
        ("int64", []),
        ("int64", [2**53 + 1, 1.0]),
        ("uint64", [2**63 + 1, 1]),
        ("uint8", [0, 255]),
        ("bool", [0, 1]),
    ],
)
def test_taken(dtype, value):
    np.testing.assert_array_equal(echo(dtype, value), np.array(value, dtype), strict=True)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("float32", [1e39]),
        ("float32", [0.5, 2**24 + 1]),
        ("float32", 2**24 + 1),
        ("float32", ["1.5"]),
        ("float32", [1j]),
        ("float32", [None]),
        ("float32", np.float64([1])),
        ("float16", [70000.0]),
        ("float64", [2**53 + 1]),
        ("float64", [2**53 + 1, 0.5]),
        ("float64", [2**63 + 1, -1]),
        ("float32", [np.int64(2**53 + 1)]),
        ("uint64", [2**64]),
        ("int32", [2**31]),
        ("int64", [0.5]),
        ("int64", [np.nan]),
        ("uint8", [-1]),
        ("bool", [2]),
    ],
)
def test_refused(dtype, value):
    with pytest.raises(yoke.InputError, match='input "x"'):
        echo(dtype, value)

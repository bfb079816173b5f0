"""Requests and responses, with bodies written from the Open Inference Protocol's specification."""

import json
import struct

import numpy as np
import pytest
import yoke
from yoke.ray._protocol import Request, read_request, write_response


def body(datatype, shape, data):
    return f'{{"inputs": [{{"name": "x", "datatype": "{datatype}", "shape": {shape}, {data}}}]}}'


def read(text, binary=None):
    length = None if binary is None else str(len(text))
    return read_request(text.encode() + (binary or b""), length, ["y", "z"])


@pytest.mark.parametrize(
    ("datatype", "shape", "data", "expected"),
    [
        ("FP32", [2, 2], "[1, 2.5, 4, 5]", np.float32([[1, 2.5], [4, 5]])),
        ("FP32", [2, 2], "[[1, 2.5], [4, 5]]", np.float32([[1, 2.5], [4, 5]])),
        ("FP16", [], "[0.5]", np.float16(0.5)),
        ("FP64", [3], '["NaN", -Infinity, "Infinity"]', np.float64([np.nan, -np.inf, np.inf])),
        ("FP32", [2, 0], "[[], []]", np.zeros((2, 0), np.float32)),
        ("INT64", [2], "[9007199254740993, 2.0]", np.int64([2**53 + 1, 2])),
        ("UINT64", [2], "[18446744073709551615, 0]", np.uint64([2**64 - 1, 0])),
        ("INT8", [0], "[]", np.int8([])),
        ("INT8", [2**12, 0, 2**12], "[]", np.zeros((2**12, 0, 2**12), np.int8)),
        ("BOOL", [2], "[true, 0]", np.array([True, False])),
        ("BYTES", [2], '["é", "a\\u0000"]', np.array(["é", "a\0"], object)),
    ],
)
def test_json_becomes_a_tensor(datatype, shape, data, expected):
    array = read(body(datatype, shape, f'"data": {data}')).feed["x"]
    np.testing.assert_array_equal(array, expected, strict=True)


@pytest.mark.parametrize(
    ("datatype", "shape", "data", "cause"),
    [
        ("INT64", [1], "[1.5]", "INT64 cannot hold 1.5"),
        ("INT64", [1], "[9007199254740993.0]", "cannot hold"),
        ("INT64", [1], f"[{2**63}]", f"cannot hold {2**63}"),
        ("UINT8", [2], "[1, 256]", "cannot hold 256"),
        ("UINT8", [1], "[-1]", "cannot hold -1"),
        ("INT32", [1], "[true]", "cannot hold true"),
        ("INT32", [1], "[NaN]", "cannot hold"),
        ("FP32", [2], "[0, 1e39]", "element 1 is too large"),
        ("FP64", [1], "[1e999]", "too large"),
        ("FP64", [1], f"[{10**400}]", "too large"),
        ("FP32", [1], "[null]", "cannot hold null"),
        ("FP32", [1], '["1"]', 'cannot hold "1"'),
        ("BOOL", [1], "[2]", "cannot hold 2"),
        ("BYTES", [1], "[2]", "cannot hold 2"),
        ("FP32", [2, 2], "[[1], [2, 3, 4]]", "not in the shape"),
        ("FP32", [2, 3], "[[1, 2], [3, 4], [5, 6]]", "not in the shape"),
        ("FP32", [2], "[1, [2]]", "cannot hold an array"),
        ("FP32", [3], "[1, 2]", "has 3 elements, got 2"),
        ("FP32", [-1], "[1]", "integers from 0"),
        ("FP32", [0, 2**62, 2**62], "[]", "too large"),
        ("FP32", [2**40, 0], "[]", "too large"),
        ("FP32", [2**12, 0, 2**12 + 1], "[]", "too large"),
        ("FP32", [1], "1", "expected an array"),
        ("float", [1], "[1]", "expected one of"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_nothing_is_lost_in_silence(datatype, shape, data, cause):
    with pytest.raises(yoke.InputError, match=f'input "x": .*{cause}'):
        read(body(datatype, shape, f'"data": {data}'))


ONE = '{"name": "x", "datatype": "BOOL", "shape": [], "data": [true]}'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("[]", "expected an object"),
        ("{}", '"inputs" is missing'),
        ('{"inputs": [3]}', "an input: expected an object, got 3"),
        ('{"inputs": [], "inputs": []}', '"inputs" is given twice'),
        (f'{{"inputs": [{ONE}, {ONE}]}}', '"x": it is given twice'),
        ('{"inputs": [], "id": 3}', '"id": expected a string'),
        ('{"inputs": [], "outputs": [{"name": "w"}]}', 'no output "w"; it has: y, z'),
        (
            '{"inputs": [], "outputs": [{"name": "y", "parameters": {"classification": 2}}]}',
            "class",
        ),
    ],
    ids=lambda value: value[:24],
)
def test_a_malformed_request(text, cause):
    with pytest.raises(yoke.InputError, match=cause):
        read(text)


def binary_request(datatype, shape, data, size=None):
    parameters = json.dumps({"binary_data_size": len(data) if size is None else size})
    return read(body(datatype, shape, f'"parameters": {parameters}'), data)


def test_binary_data():
    assert binary_request("INT16", [2], struct.pack("<2h", -2, 3)).feed["x"].tolist() == [-2, 3]
    texts = binary_request("BYTES", [2], b"\2\0\0\0\xff\0\0\0\0\0").feed["x"]
    assert texts.tolist() == [b"\xff\0", b""]
    for arguments, cause in [
        (("INT16", [1], b"abc"), "no whole number"),
        (("INT16", [2], b"ab", 4), "expected 4 bytes"),
        (("INT16", [1], b"abc", 2), "belong to no input"),
        (("BOOL", [1], b"\2"), "0 or 1"),
        (("BYTES", [1], b"\5\0\0\0a"), "past the end"),
    ]:
        with pytest.raises(yoke.InputError, match=cause):
            binary_request(*arguments)
    with pytest.raises(yoke.InputError, match="from 0 to 2"):
        read_request(b"{}", "3", [])


def test_a_response_is_strict_json_and_keeps_every_value():
    arrays = {"y": np.float32([[0.1, np.nan], [np.inf, -np.inf]]), "z": np.array(["é"], object)}
    content, length = write_response(Request("7", {}, {"y": False, "z": True}), {"a": 1}, arrays)
    data = [float(np.float32(0.1)), "NaN", "Infinity", "-Infinity"]
    assert json.loads(content[:length]) == {
        "a": 1,
        "id": "7",
        "outputs": [
            {"name": "y", "datatype": "FP32", "shape": [2, 2], "data": data},
            {"name": "z", "datatype": "BYTES", "shape": [1], "parameters": {"binary_data_size": 6}},
        ],
    }
    assert content[length:] == b"\2\0\0\0\xc3\xa9"

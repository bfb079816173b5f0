"""The bodies of the Open Inference Protocol (KServe's and Triton's V2), and its binary extension.

A request that would lose anything on its way into a tensor raises InputError.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._model import ValueInfo
from .._native import InputError
from ._elements import ELEMENTS, EXACT_INTEGERS

JSON_LENGTH = "Inference-Header-Content-Length"
"""The HTTP header that says where binary data begins."""

_DTYPES = dict(ELEMENTS.values())
_DATATYPES = {dtype: datatype for datatype, dtype in _DTYPES.items()}
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}  # as protobuf's JSON has them
_KINDS = {
    str: "a string",
    list: "an array",
    dict: "an object",
    bool: "a boolean",
    int: "an integer",
}
# Of other extensions. To ignore one would be to answer another question.
_UNSUPPORTED = ("classification", "shared_memory_region")
# An empty tensor takes no bytes, so the limit on a body does not bound what a model makes of its
# other sizes.
_MOST_BESIDE_ZERO = 1 << 24

T = TypeVar("T")


class Request(NamedTuple):
    id: str | None
    feed: dict[str, NDArray[Any]]
    outputs: dict[str, bool]
    """Those that are asked for, and whether as binary data."""


def describe_tensor(port: ValueInfo) -> dict[str, object]:
    shape = [size if isinstance(size, int) else -1 for size in port.shape]
    return {"name": port.name, "datatype": ELEMENTS[port.type].datatype, "shape": shape}


def read_request(body: bytes, json_length: str | None, outputs: Sequence[str]) -> Request:
    """`outputs` are those that may be asked for."""
    end = len(body) if json_length is None else _to_length(json_length, len(body))
    message = _expect("the body", _parse(body[:end]), dict)
    binary = memoryview(body)[end:]
    feed = {}
    for entry in _field(message, "inputs", list):
        name = _field(_expect("an input", entry, dict), "name", str)
        try:
            if name in feed:
                raise InputError("it is given twice")
            feed[name], binary = _read_tensor(entry, binary)
        except InputError as error:
            raise InputError(f'input "{name:.100}": {error}') from None
    if binary:
        raise InputError(f"{len(binary)} bytes of binary data belong to no input")
    identifier = _field(message, "id", str) if message.get("id") is not None else None
    return Request(identifier, feed, _read_outputs(message, outputs))


def write_response(
    request: Request, fields: Mapping[str, object], arrays: Mapping[str, NDArray[Any]]
) -> tuple[bytes, int | None]:
    """The body and, if it has binary data, the length of its JSON."""
    tensors: list[Mapping[str, object]] = []
    binary = []
    for name, is_binary in request.outputs.items():
        array = arrays[name]
        tensor = {"name": name, "datatype": _DATATYPES[array.dtype], "shape": array.shape}
        if is_binary:
            binary.append(_to_binary(array))
            tensors.append(tensor | {"parameters": {"binary_data_size": len(binary[-1])}})
        else:
            tensors.append(tensor | {"data": _to_json(array)})
    identifier = {} if request.id is None else {"id": request.id}
    message = {**fields, **identifier, "outputs": tensors}
    text = json.dumps(message, allow_nan=False, separators=(",", ":")).encode()
    return b"".join([text, *binary]), len(text) if binary else None


def _shown(value: object) -> str:
    return _KINDS[type(value)] if isinstance(value, list | dict) else f"{json.dumps(value):.60}"


def _expect(what: str, value: object, kind: type[T]) -> T:
    if type(value) is not kind:
        raise InputError(f"{what}: expected {_KINDS[kind]}, got {_shown(value)}")
    return value


def _field(entry: Mapping[str, Any], key: str, kind: type[T], default: T | None = None) -> T:
    value = entry.get(key)
    if value is not None:
        return _expect(f'"{key}"', value, kind)
    if default is None:
        raise InputError(f'"{key}" is missing: expected {_KINDS[kind]}')
    return default


def _parameters(entry: Mapping[str, Any]) -> dict[str, Any]:
    parameters = _field(entry, "parameters", dict, {})
    for key in _UNSUPPORTED:
        if parameters.get(key):
            raise InputError(f'the parameter "{key}" is not supported')
    return parameters


def _to_length(text: str, most: int) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= most):
        raise InputError(f"{JSON_LENGTH}: expected a number from 0 to {most}, got {text!r:.60}")
    return int(text)


def _parse(text: bytes) -> object:
    def without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
        entry = {}
        for key, value in pairs:
            if key in entry:
                raise InputError(f"the key {_shown(key)} is given twice")
            entry[key] = value
        return entry

    try:
        # A bare Infinity stays a word, so that any infinite float is a number that overflowed.
        return json.loads(text, parse_constant=str, object_pairs_hook=without_repeats)
    except ValueError as error:
        raise InputError(f"the body is not JSON: {error}") from None
    except RecursionError:
        raise InputError("the body's JSON is nested too deeply") from None


def _read_outputs(message: Mapping[str, Any], known: Sequence[str]) -> dict[str, bool]:
    is_binary = _field(_parameters(message), "binary_data_output", bool, False)
    outputs = {}
    for entry in _field(message, "outputs", list, []):
        name = _field(_expect("an output", entry, dict), "name", str)
        if name not in known:
            raise InputError(f"the model has no output {_shown(name)}; it has: {', '.join(known)}")
        outputs[name] = _field(_parameters(entry), "binary_data", bool, is_binary)
    return outputs or dict.fromkeys(known, is_binary)


def _read_tensor(entry: Mapping[str, Any], binary: memoryview) -> tuple[NDArray[Any], memoryview]:
    """Also gives the binary data that is left."""
    datatype = _field(entry, "datatype", str)
    if datatype not in _DTYPES:
        raise InputError(
            f'"datatype": expected one of {", ".join(_DTYPES)}, got {_shown(datatype)}'
        )
    shape = _field(entry, "shape", list)
    if len(shape) > 32 or not all(type(size) is int and 0 <= size < 2**63 for size in shape):
        raise InputError('"shape": expected up to 32 integers from 0')
    size = _field(_parameters(entry), "binary_data_size", int, -1)
    if size < 0:
        flat = _from_json(_flatten(_field(entry, "data", list), shape), datatype)
    elif entry.get("data") is not None:
        raise InputError('it has both "data" and "binary_data_size"')
    elif size > len(binary):
        raise InputError(f"expected {size} bytes of binary data, got {len(binary)}")
    else:
        flat, binary = _from_binary(binary[:size], datatype), binary[size:]
    if flat.size != math.prod(shape):
        raise InputError(f"the shape {shape} has {math.prod(shape)} elements, got {flat.size}")
    if flat.size == 0 and math.prod(filter(None, shape)) > _MOST_BESIDE_ZERO:
        raise InputError(
            f"the shape {shape} is too large: the sizes beside its 0 may multiply to at most "
            f"{_MOST_BESIDE_ZERO}"
        )
    return flat.reshape(shape), binary


def _flatten(data: list[Any], shape: Sequence[int]) -> list[Any]:
    if not data or type(data[0]) is not list:
        return data
    level = [data]
    for size in shape:
        if any(type(item) is not list or len(item) != size for item in level):
            raise InputError(f'"data" is nested, but not in the shape {shape}')
        level = list(chain.from_iterable(level))
    return level


def _from_json(items: list[Any], datatype: str) -> NDArray[Any]:
    dtype, kinds = _DTYPES[datatype], set(map(type, items))
    if dtype.kind == "f":
        usual, fits = kinds <= {int, float}, _is_real
    elif dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        usual = kinds == {int} and least <= min(items) and max(items) <= most
        fits = lambda item: _is_whole(item) and least <= item <= most  # noqa: E731
    elif dtype.kind == "b":
        usual, fits = kinds == {bool}, lambda item: item in (0, 1)
    else:
        usual, fits = kinds == {str}, lambda item: type(item) is str
    for item in [] if usual else items:
        if not fits(item):
            raise InputError(f"{datatype} cannot hold {_shown(item)}")
    return _to_floats(items, datatype) if dtype.kind == "f" else np.array(items, dtype)


def _is_real(item: Any) -> bool:
    return type(item) in (int, float) or item in _NOT_FINITE.values()


def _is_whole(item: Any) -> bool:
    return type(item) is int or (
        type(item) is float and item.is_integer() and abs(item) < EXACT_INTEGERS
    )


def _to_floats(items: list[Any], datatype: str) -> NDArray[Any]:
    try:
        with np.errstate(over="ignore"):
            array = np.array(items, np.float64).astype(_DTYPES[datatype])
    except OverflowError:
        raise InputError(f"a number is too large for {datatype}") from None
    for index in np.flatnonzero(np.isinf(array)):
        if type(items[index]) is not str:
            raise InputError(f"element {index} is too large for {datatype}")
    return array


def _to_json(array: NDArray[Any]) -> list[Any]:
    items: list[Any] = array.ravel().tolist()
    if array.dtype.kind == "f":
        for index in np.flatnonzero(~np.isfinite(array)):
            items[index] = _NOT_FINITE[str(items[index])]
    return items


def _from_binary(data: memoryview, datatype: str) -> NDArray[Any]:
    dtype = _DTYPES[datatype]
    if dtype.kind == "O":
        texts = []
        while data:
            end = 4 + int.from_bytes(data[:4], "little")
            if end > len(data):
                raise InputError("a string runs past the end of its binary data")
            texts.append(bytes(data[4:end]))
            data = data[end:]
        return np.array(texts, object)
    if len(data) % dtype.itemsize:
        raise InputError(f"{len(data)} bytes are no whole number of {datatype} elements")
    if dtype.kind == "b" and np.frombuffer(data, np.uint8).max(initial=0) > 1:
        raise InputError("a BOOL must be the byte 0 or 1")
    return np.frombuffer(data, dtype)


def _to_binary(array: NDArray[Any]) -> bytes:
    if array.dtype.kind != "O":
        return array.tobytes()
    texts = [text.encode(errors="surrogateescape") for text in array.flat]
    return b"".join(len(text).to_bytes(4, "little") + text for text in texts)

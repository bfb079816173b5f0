"""Turns Arrow's columns into a model's inputs and its outputs into columns."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from ray.data.block import BlockAccessor
from ray.data.extensions import ArrowTensorArray, ArrowVariableShapedTensorArray

from .._native import InputError
from ._elements import EXACT_INTEGERS

Rows: TypeAlias = NDArray[Any] | list[NDArray[Any]]
"""One array for all rows or, where they differ in shape, one of length 1 for each."""

_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType


def read_column(table: pa.Table, name: str, dtype: np.dtype[Any]) -> Rows:
    try:
        rows = _rows_of(table, name)
        return [_cast(row, dtype) for row in rows] if isinstance(rows, list) else _cast(rows, dtype)
    except InputError as error:
        raise InputError(f'column "{name}": {error}') from None


def to_column(parts: list[NDArray[Any]]) -> pa.Array:
    """The rows of each part, in order."""
    if parts[0].dtype == object:
        return pa.array([row for part in parts for row in part.tolist()])
    if len({part.shape[1:] for part in parts}) > 1:
        return ArrowVariableShapedTensorArray.from_numpy([row for part in parts for row in part])
    return ArrowTensorArray.from_numpy(np.concatenate(parts))


def _rows_of(table: pa.Table, name: str) -> Rows:
    column = table[name]
    _expect_values(column)
    if isinstance(column.type, pa.BaseExtensionType):
        array: NDArray[Any] = BlockAccessor.for_block(table.select([name])).to_numpy()[name]
        is_ragged = array.dtype == object and isinstance(array.flat[0], np.ndarray)
        return [row[np.newaxis] for row in array] if is_ragged else array
    column = column.combine_chunks()
    try:
        return _dense(column)
    except InputError:
        return [_dense(column.slice(row, 1)) for row in range(len(column))]


def _dense(column: pa.Array) -> NDArray[Any]:
    shape = [len(column)]
    while isinstance(column.type, _LISTS):
        lengths = pc.min_max(pc.list_value_length(column)).as_py()
        if lengths["min"] != lengths["max"]:
            raise InputError("the lists within a row differ in length")
        shape.append(lengths["max"] or 0)
        column = column.flatten()
        _expect_values(column)
    array: NDArray[Any] = column.to_numpy(zero_copy_only=False)
    return array.reshape(shape)


def _expect_values(column: pa.Array | pa.ChunkedArray) -> None:
    if column.null_count:
        raise InputError("it has a null. Fill it in, or filter the row out.")


def _cast(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Python's numbers become 64-bit columns. Only a cast to a float may round them."""
    is_text = array.dtype.kind in "OSUT"
    if array.dtype == dtype or (is_text and dtype.kind == "O"):
        return array
    if array.size and (array.dtype.kind not in "biuf" or dtype.kind == "O"):
        expected = "strings" if dtype.kind == "O" else dtype
        raise InputError(f"expected {expected}, got {array.flat[0]!r:.60}")
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
        if dtype.kind == "f":
            lost = np.isinf(result) & ~np.isinf(array) if array.size else np.False_
        else:
            lost = result != array
            if array.dtype.kind == "f":
                lost |= abs(array) >= np.float64(EXACT_INTEGERS)
    if lost.any():
        raise InputError(f"the model takes {dtype}, which cannot hold {array[lost][0]}")
    return result

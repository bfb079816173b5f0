"""The element types that can be in a column or a request."""

from typing import Any, NamedTuple

import numpy as np

EXACT_INTEGERS = 2**53
"""From here on, a float64 may be another integer than the one that was written."""


class Element(NamedTuple):
    datatype: str
    """Its name in the Open Inference Protocol."""
    dtype: np.dtype[Any]


ELEMENTS = {
    f"tensor({name})": Element(datatype, np.dtype(dtype))
    for name, datatype, dtype in [
        ("bool", "BOOL", "bool"),
        ("string", "BYTES", "object"),
        ("float16", "FP16", "float16"),
        ("float", "FP32", "float32"),
        ("double", "FP64", "float64"),
        *((f"int{bits}", f"INT{bits}", f"int{bits}") for bits in (8, 16, 32, 64)),
        *((f"uint{bits}", f"UINT{bits}", f"uint{bits}") for bits in (8, 16, 32, 64)),
    ]
}
"""By `ValueInfo.type`."""

"""Gives Python's numbers, which have no dtype of their own, the one that an input wants."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_dtype(numbers: object, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Rounds floats, but raises rather than change an integer, drop a fraction or overflow."""
    natural = np.asarray(numbers)
    if natural.dtype == object and all(isinstance(item, int | float) for item in natural.flat):
        natural = natural.astype(np.float64)  # some integer is past 64 bits
    is_numpys = dtype.kind in "biufc" and dtype.isbuiltin == 1  # and not of ml_dtypes
    if natural.dtype.kind not in "biuf" or not is_numpys:
        return natural
    is_inexact = dtype.kind in "fc"
    exact_below = 2.0 ** (np.finfo(dtype if is_inexact else np.float64).nmant + 1)
    with np.errstate(all="ignore"):
        converted = natural.astype(dtype)
        doubtful = ~(abs(natural.astype(np.float64)) < exact_below)
        if not is_inexact:
            doubtful |= converted != natural
        if not doubtful.any():
            return converted
        given = np.asarray(numbers, object)[doubtful]  # `natural` rounds integers beside floats
        converted[doubtful] = given.astype(dtype)
    for item, new in zip(given, converted[doubtful].tolist(), strict=True):
        old = item.item() if isinstance(item, np.generic | np.ndarray) else item
        may_round = is_inexact and isinstance(old, float)
        if (np.isfinite(old) != np.isfinite(new)) if may_round else (old != new):
            raise ValueError(f"{dtype} cannot hold {old!r}")
    return converted

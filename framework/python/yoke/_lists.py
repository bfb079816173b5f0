"""Gives Python's numbers, which have no dtype of their own, the one that an input wants."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_dtype(numbers: object, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Rounds floats, but raises rather than change an integer, drop a fraction or overflow."""
    natural = np.asarray(numbers)
    is_numpys = dtype.kind in "biufc" and dtype.isbuiltin == 1  # and not of ml_dtypes
    if natural.dtype == dtype or natural.dtype.kind not in "biuf" or not is_numpys:
        return natural
    given = np.asarray(numbers, object)  # `natural` rounds large integers that are beside floats
    with np.errstate(all="ignore"):
        converted = given.astype(dtype)
    is_inexact = dtype.kind in "fc"
    if is_inexact:  # which holds every integer below this
        doubtful = ~(abs(converted) < 2.0 ** (np.finfo(dtype).nmant + 1))
    else:
        doubtful = converted.astype(object) != given
    for old, new in zip(given[doubtful], converted[doubtful].tolist(), strict=True):
        may_round = is_inexact and isinstance(old, float | np.floating)
        if (np.isfinite(old) != np.isfinite(new)) if may_round else (old != new):
            raise ValueError(f"{dtype} cannot hold {old!r}")
    return converted

"""Checks a model's real plan against a plain run on the CPU."""

from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple

from . import _native
from ._model import ModelSource, resolve
from ._options import StrPath

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Culprit(NamedTuple):
    """The first node whose result is off."""

    node: str
    op: str
    device: str
    value: str
    error: float


class Verification(NamedTuple):
    """True if it passed."""

    passed: bool
    errors: dict[str, float]
    """The relative L2 error of each output."""
    culprit: Culprit | None
    advice: str
    """If correct plans may well differ at the culprit: why, and what to do."""

    def __bool__(self) -> bool:
        return self.passed


def verify(
    model: ModelSource | None,
    input_feed: "Mapping[str, ArrayLike]",
    *,
    tolerance: float | None = None,
    config: StrPath | None = None,
    **options: object,
) -> Verification:
    """Runs the plan that `Session` would make, and again with no rewrite and no fusion.

    If an output differs by more than `tolerance`, finds the node where the difference begins.
    The default is 1e-4, or 1e-2 if the model has float16 or `precision` allows it, and likewise
    5e-2 for bfloat16.
    """
    if tolerance is not None and not (isinstance(tolerance, Real) and tolerance >= 0):
        raise _native.ConfigError(f"tolerance: expected a number from 0, got {tolerance!r}")
    limit = None if tolerance is None else float(tolerance)
    native_model, deployment = resolve(model, config, options)
    passed, errors, culprit, advice = _native.verify(native_model, deployment, input_feed, limit)
    return Verification(passed, errors, Culprit(*culprit) if culprit else None, advice)

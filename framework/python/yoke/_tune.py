"""Finds the fastest plan, or mix of precisions, by measuring, and writes a deployment file."""

import os
from collections.abc import Mapping
from numbers import Real
from typing import NamedTuple, overload

from . import _native
from ._model import ModelSource, is_yaml, resolve
from ._native import ConfigError
from ._options import StrPath, encode_path
from ._samples import Progress, SampleSource, native_samples


class Trial(NamedTuple):
    """A plan that was timed."""

    name: str
    predicted_us: float | None
    measured_us: float
    """Of the median run."""


class Tuning(NamedTuple):
    trials: list[Trial]
    best: Trial
    placement: dict[str, str]
    """The pins that repeat the best trial, as the option of that name takes them."""


class PrecisionTrial(NamedTuple):
    """A mix of precisions that was timed."""

    name: str
    """Such as "exact", "bf16", "int8" or "int8 + bf16"."""
    devices: list[str]
    exact: list[str]
    """The nodes that it keeps in the model's own types."""
    unquantized: list[str]
    """Those that it keeps in 16 bits rather than 8."""
    measured_us: float
    speed: float
    """Against the exact trial."""
    error: float
    """The worst relative L2 error of any output, on that many `samples` of the search."""
    samples: int
    on_frontier: bool
    """No other trial is both faster and as close."""


class PrecisionTuning(NamedTuple):
    trials: list[PrecisionTrial]
    best: PrecisionTrial
    probes: int
    """The further mixes that were run to find the harmful nodes."""
    search_samples: int
    held_out_samples: int
    held_out_error: float | None
    """Of the best trial, on samples that had no part in its choice. None if none was left."""
    notes: list[str]


@overload
def tune(
    model: ModelSource | None,
    input_feed: None = None,
    *,
    samples: SampleSource,
    tolerance: float,
    save: StrPath | None = None,
    progress: Progress | None = None,
    config: StrPath | None = None,
    **options: object,
) -> PrecisionTuning: ...
@overload
def tune(
    model: ModelSource | None,
    input_feed: Mapping[str, object],
    *,
    samples: None = None,
    tolerance: None = None,
    save: StrPath | None = None,
    progress: Progress | None = None,
    config: StrPath | None = None,
    **options: object,
) -> Tuning: ...
def tune(
    model: ModelSource | None,
    input_feed: Mapping[str, object] | None = None,
    *,
    samples: SampleSource | None = None,
    tolerance: float | None = None,
    save: StrPath | None = None,
    progress: Progress | None = None,
    config: StrPath | None = None,
    **options: object,
) -> Tuning | PrecisionTuning:
    """Finds the fastest placement for `input_feed`, or the fastest mix of precisions and devices
    whose error on `samples` is within `tolerance`.

    `save` gets a deployment file that repeats the best trial. It names the model if that is a file,
    or else the quantized one that is written beside it.
    """
    _check(input_feed, samples, tolerance)
    native_model, deployment = resolve(model, config, options)
    if isinstance(model, str | os.PathLike):
        if config is not None or not is_yaml(model):
            deployment.model = os.fsencode(os.path.abspath(model))
        else:
            config = model
    elif model is not None:
        deployment.model = None
    files = None
    if save is not None:
        named = [save] if config is None else [save, config]
        files = [encode_path(path, "a deployment file", ConfigError) for path in named]

    if samples is None or tolerance is None:
        plans, best, pins = _native.tune_placement(
            native_model, deployment, input_feed, files, progress
        )
        return Tuning([Trial(*plan) for plan in plans], Trial(*plans[best]), pins)
    given = native_samples(native_model, deployment, samples)
    found = _native.tune_precision(
        native_model, deployment, given, float(tolerance), files, progress
    )
    trials = [PrecisionTrial(*trial) for trial in found[0]]
    return PrecisionTuning(trials, trials[found[1]], *found[2:])


def _check(input_feed: object, samples: object, tolerance: object) -> None:
    if (samples is None) != (tolerance is None):
        raise ConfigError("samples and tolerance go together: give both, or only input_feed")
    if (samples is None) == (input_feed is None):
        raise ConfigError("expected either input_feed, or samples and a tolerance")
    if tolerance is not None and not isinstance(tolerance, Real):
        raise ConfigError(f"tolerance: expected a number from 0, got {tolerance!r:.60}")

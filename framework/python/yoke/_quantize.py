"""Calibrates a model on samples, and turns it into standard QDQ ONNX."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple, TypeAlias

from . import _native
from ._model import Model, ModelSource, resolve
from ._native import ConfigError, InputError
from ._options import StrPath, encode_path
from ._samples import Progress, SampleSource, native_samples

Method: TypeAlias = Literal["minmax", "percentile"]


class Statistics(NamedTuple):
    """Of one value, over all samples."""

    min: float
    """Of its finite elements, as is `max`."""
    max: float
    low: float
    """With `high`, the range that its codes span."""
    high: float
    finite: bool
    """Whether all its elements were."""


class OutputError(NamedTuple):
    """Over the samples: the relative L2 error of floats, or the share of elements that differ."""

    mean: float
    worst: float


@contextmanager
def _scratch_file() -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        yield Path(folder, "calibration.json")


class Calibration(Mapping[str, Statistics]):
    """The statistics of a model's values, by name. `calibrate` makes one."""

    def __init__(self, native: _native.Calibration) -> None:
        self._native = native
        self._values = {name: Statistics(*fields) for name, fields in native.values().items()}

    @classmethod
    def load(cls, path: StrPath) -> Calibration:
        return cls(_native.Calibration.load(encode_path(path, "a calibration", InputError)))

    @classmethod
    def of(cls, quantized: ModelSource) -> Calibration:
        """The ranges that a model in QDQ form has for its values, whichever tool quantized it."""
        return cls(_native.Calibration.of(resolve(quantized, None, {})[0]))

    def save(self, path: StrPath) -> None:
        """Writes JSON, atomically."""
        self._native.save(encode_path(path, "a file", InputError))

    def __getstate__(self) -> bytes:
        with _scratch_file() as path:
            self.save(path)
            return path.read_bytes()

    def __setstate__(self, state: bytes) -> None:
        with _scratch_file() as path:
            path.write_bytes(state)
            vars(self).update(vars(self.load(path)))

    @property
    def method(self) -> str:
        return self._native.method()

    @property
    def sample_count(self) -> int:
        return self._native.samples

    def __getitem__(self, name: str) -> Statistics:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def calibrate(
    model: ModelSource | None,
    samples: SampleSource,
    *,
    method: Method | None = None,
    percentile: float | None = None,
    every_value: bool = False,
    value_bytes: int = 0,
    progress: Progress | None = None,
    config: StrPath | None = None,
    **options: object,
) -> Calibration:
    """Runs the model on the samples, and chooses a range for each value that may be quantized.

    `every_value` observes all float32 values. No more than `value_bytes` of them are held at once.
    """
    if not isinstance(value_bytes, Integral) or not 0 <= value_bytes < 2**64:
        raise ConfigError(f"value_bytes: expected an integer from 0, got {value_bytes!r:.60}")
    native, deployment = resolve(model, config, options)
    return _calibrate(
        native, deployment, samples, method, percentile, progress, bool(every_value), value_bytes
    )


def _calibrate(
    model: _native.Model,
    deployment: _native.Deployment,
    samples: SampleSource,
    method: Method | None,
    percentile: float | None,
    progress: Progress | None,
    every_value: bool = False,
    value_bytes: int = 0,
) -> Calibration:
    if percentile is not None:
        if not isinstance(percentile, Real):
            raise ConfigError(f"percentile: expected a number, got {percentile!r:.60}")
        if method not in (None, "percentile"):
            raise ConfigError(f"percentile does not apply to the method {method!r:.60}")
        method = "percentile"
    given = native_samples(model, deployment, samples)
    return Calibration(
        _native.calibrate(
            model, deployment, given, method, percentile, every_value, value_bytes, progress
        )
    )


def quantizable_nodes(
    model: ModelSource | None, *, config: StrPath | None = None, **options: object
) -> list[str]:
    """The Conv, Gemm and MatMul nodes that `quantize` would turn to codes, given `exact`."""
    return _native.quantizable_nodes(*resolve(model, config, options))


def quantize(
    model: ModelSource | None,
    samples: SampleSource | Calibration,
    *,
    method: Method | None = None,
    percentile: float | None = None,
    signed: bool = False,
    all_results: bool = False,
    smooth: bool = True,
    progress: Progress | None = None,
    config: StrPath | None = None,
    **options: object,
) -> Model:
    """The model with int8 weights and 8-bit activations. The option `exact` spares nodes.

    It takes samples to calibrate on, or a calibration. Activations are uint8 unless `signed`.
    `all_results` also quantizes the results of matrix products, as an NPU needs. `smooth` damps the
    few large channels that a matrix product's input may have.
    """
    native, deployment = resolve(model, config, options)
    if isinstance(samples, Calibration):
        if method is not None or percentile is not None:
            raise ConfigError("method and percentile do not apply to a finished calibration")
        calibration = samples
    else:
        _native.quantizable_nodes(native, deployment)  # a mistake in `exact` need not wait
        calibration = _calibrate(native, deployment, samples, method, percentile, progress)
    flags = bool(signed), bool(all_results), bool(smooth)
    return Model._around(_native.quantize(native, deployment, calibration._native, *flags))


def quantize_weights(
    model: ModelSource | None,
    *,
    bits: Literal[4, 8] = 4,
    block: int = 32,
    config: StrPath | None = None,
    **options: object,
) -> Model:
    """The model with the weights of Gemm and MatMul in codes, and a scale for each `block`."""
    return Model._around(_native.quantize_weights(*resolve(model, config, options), bits, block))


def measure_error(
    original: ModelSource | None,
    changed: ModelSource,
    samples: SampleSource,
    *,
    progress: Progress | None = None,
    config: StrPath | None = None,
    **options: object,
) -> dict[str, OutputError]:
    """How far each output of `changed` is from the original's."""
    native, deployment = resolve(original, config, options)
    given = native_samples(native, deployment, samples)
    other = resolve(changed, None, {})[0]
    errors = _native.measure_error(native, other, deployment, given, progress)
    return {name: OutputError(mean, worst) for name, mean, worst in errors}

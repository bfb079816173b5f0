"""The forms in which a caller may give samples."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from . import _native
from ._native import InputError
from ._options import StrPath, encode_path

SampleSource: TypeAlias = StrPath | Mapping[str, object] | Iterable[object]
"""A folder or a file; or feeds, each a dict or else the array for a model's only input."""

Progress: TypeAlias = Callable[[str, int, int], object]
"""Hears a step's name, the samples that it has done, and their number. Raise to stop the work."""


class _Spool:
    """An iterable's samples, kept in a temporary file, since they are read more than once."""

    def __init__(self, samples: Iterable[object]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets = []
        for sample in samples:
            self._offsets.append(self._file.tell())
            pickle.dump(dict(sample) if isinstance(sample, Mapping) else sample, self._file)

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: int) -> object:
        self._file.seek(self._offsets[index])
        return pickle.load(self._file)


def native_samples(
    model: _native.Model, deployment: _native.Deployment, samples: SampleSource
) -> _native.Samples:
    """The samples for a session of that model, with the deployment's `preprocess`."""
    if isinstance(samples, str | bytes | os.PathLike):
        path = encode_path(os.fsdecode(samples), "samples", InputError)
        return _native.Samples.from_path(model, deployment, path)
    indexed: Any = [samples] if isinstance(samples, Mapping) else samples
    if not (hasattr(indexed, "__len__") and hasattr(indexed, "__getitem__")):
        if not isinstance(indexed, Iterable):
            raise InputError(
                f"samples: expected a folder, or dicts or arrays, got {type(samples).__name__}"
            )
        indexed = _Spool(indexed)
    names = [name for name, _, _ in model.inputs()]

    def read(index: int) -> object:
        sample = indexed[index]
        if isinstance(sample, Mapping):
            return sample
        if len(names) != 1:
            raise InputError(
                f"sample {index}: expected a dict of the inputs {', '.join(names)}, "
                f"got {type(sample).__name__}"
            )
        return {names[0]: sample}

    return _native.Samples.from_reader(model, deployment, len(indexed), read)

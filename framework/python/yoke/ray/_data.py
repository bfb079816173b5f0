"""Batch inference on Ray Data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from .._native import ConfigError, Error, InputError, ModelError
from .._options import StrPath
from ._elements import ELEMENTS
from ._job import Job, Source, expect_count, open_in_worker, plan_job
from ._merging import Merger, expect_rows

if TYPE_CHECKING:
    import pyarrow as pa
    from ray.data import Dataset

    from ._columns import Rows

# About how much a worker reads and makes before it hands rows on. Doing so costs more than a small
# model's batch.
_WINDOW_BYTES = 16 << 20


def predict(
    dataset: Dataset,
    model: Source = None,
    *,
    inputs: Mapping[str, str] | None = None,
    outputs: Sequence[str] | Mapping[str, str] | None = None,
    keep_inputs: bool = False,
    batch_size: int = 32,
    independent_rows: bool = False,
    workers: int | None = None,
    ray_options: Mapping[str, Any] | None = None,
    config: StrPath | None = None,
    **options: object,
) -> Dataset:
    """The dataset with a column for each output in place of those of the inputs.

    `model`, `config` and the options are as for `Session`; `model` may also be a `Session`. A
    column has the name of its input or output, unless `inputs` or `outputs` maps that to another.
    `ray_options` are keywords of `map_batches`, such as `num_gpus`.
    """
    import ray
    from ray.data import ActorPoolStrategy

    if workers is not None:
        expect_count("workers", workers)
    chosen = list(outputs) if isinstance(outputs, Mapping) else outputs
    job = plan_job(model, config, options, chosen, batch_size, independent_rows, ray_options)
    _expect_batch_axis(job)
    sources = {port.name: port.name for port in job.inputs}
    if unknown := [name for name in inputs or {} if name not in sources]:
        raise ConfigError(f'inputs: the model has no "{unknown[0]}"; it has: {", ".join(sources)}')
    sources.update(inputs or {})
    targets = list(outputs.values()) if isinstance(outputs, Mapping) else None
    targets = targets or [port.name for port in job.outputs]
    if len(set(targets)) < len(targets):
        raise ConfigError(f"outputs: two would have the same column: {', '.join(targets)}")

    return dataset.map_batches(
        _Predictor,
        # In a list, so that it stays a reference. Each machine fetches the weights once.
        fn_constructor_args=([ray.put(job)], sources, targets, keep_inputs),
        compute=ActorPoolStrategy(size=workers),
        batch_format="pyarrow",
        # Whole blocks, which Ray allows only without GPUs.
        batch_size=job.batch_size if job.ray_options.get("num_gpus") else None,
        **job.ray_options,
    )


def _expect_batch_axis(job: Job) -> None:
    for port in job.inputs:
        size = port.shape[0] if port.shape else None
        if isinstance(size, int) and (size != 1 or job.batch_size > 1):
            raise ModelError(
                f'input "{port.name}" has a fixed batch of {size}, and a dataset may have any '
                'number of rows. Give a yoke.Model whose batch_size you have set to "batch".'
            )
    if not job.inputs:
        raise ModelError("the model has no inputs")


class _Predictor:
    """One worker's session."""

    def __init__(
        self, handle: list[Any], sources: dict[str, str], targets: list[str], keep_inputs: bool
    ) -> None:
        import ray

        job: Job = ray.get(handle[0])
        names = [port.name for port in job.outputs]
        self._merger = Merger(open_in_worker(job.parcel), names, job.batch_size)
        self._dtypes = {port.name: ELEMENTS[port.type].dtype for port in job.inputs}
        self._sources = sources
        self._targets = targets
        self._dropped = [] if keep_inputs else list(set(sources.values()))
        # Any other output of a row that runs alone, such as a list of boxes, is all that row's.
        batch = {1, *(port.shape[0] for port in job.inputs if port.shape)} - {None}
        self._has_rows = [
            job.batch_size > 1 or not batch.isdisjoint(port.shape[:1]) for port in job.outputs
        ]

    def __call__(self, table: pa.Table) -> Iterator[pa.Table]:
        """It keeps no state: after a crash, Ray skips as many pieces as it has had already."""
        if len(table):
            self._check(table.column_names)
        window = batch_size = self._merger.batch_size
        begin = 0
        while begin < len(table):
            given = table.slice(begin, window)
            begin += len(given)
            answered = self._answer(given)
            row_bytes = (given.nbytes + answered.nbytes) // len(given) + 1
            window = max(1, _WINDOW_BYTES // (row_bytes * batch_size)) * batch_size
            yield answered

    def _check(self, columns: list[str]) -> None:
        for name, column in self._sources.items():
            if column not in columns:
                raise InputError(
                    f'input "{name}": the dataset has no column "{column}"; it has: '
                    f"{', '.join(columns)}. Name one with inputs={{{name!r}: ...}}."
                )
        for name, column in zip(self._merger.outputs, self._targets, strict=True):
            if column in columns and column not in self._dropped:
                raise InputError(
                    f'output "{name}": the dataset has a column "{column}" already. '
                    f"Name another with outputs={{{name!r}: ...}}."
                )

    def _answer(self, table: pa.Table) -> pa.Table:
        import pyarrow as pa

        from ._columns import read_column, to_column

        feed = {
            name: read_column(table, self._sources[name], d) for name, d in self._dtypes.items()
        }
        parts = zip(*self._run(feed, len(table)), strict=True)
        passed = table.drop_columns(self._dropped)
        columns = [*passed.columns, *(to_column(list(part)) for part in parts)]
        return pa.table(columns, names=[*passed.column_names, *self._targets])

    def _run(self, feed: Mapping[str, Rows], count: int) -> Iterator[list[NDArray[Any]]]:
        """The outputs of successive rows, some at a time."""
        step = self._merger.batch_size
        whole = {name: rows for name, rows in feed.items() if not isinstance(rows, list)}
        if step > 1 and len(whole) == len(feed):
            for begin in range(0, count, step):
                batch = {name: rows[begin : begin + step] for name, rows in whole.items()}
                yield self._merger.run_rows(batch, min(step, count - begin))
            return
        singles = [
            {
                name: rows[i] if isinstance(rows, list) else rows[i : i + 1]
                for name, rows in feed.items()
            }
            for i in range(count)
        ]
        for answer in self._merger.run(singles):
            if isinstance(answer, Error):
                raise answer
            yield [self._as_row(i, array) for i, array in enumerate(answer.arrays)]

    def _as_row(self, output: int, array: NDArray[Any]) -> NDArray[Any]:
        row = array if self._has_rows[output] else array[None]
        expect_rows(self._merger.outputs[output], row, 1)
        return row

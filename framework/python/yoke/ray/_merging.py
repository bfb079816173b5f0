"""Runs the feeds of several callers together, so that each gets what it would have alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._native import Error, ModelError
from .._session import Session

Feed: TypeAlias = Mapping[str, NDArray[Any]]


class Answer(NamedTuple):
    arrays: list[NDArray[Any]]
    feeds: int
    """How many shared its run."""


def expect_rows(output: str, array: NDArray[Any], rows: int) -> None:
    if array.shape[:1] != (rows,):
        raise ModelError(f'output "{output}": expected {rows} rows, got the shape {array.shape}')


class Merger:
    """For a model whose rows are independent, unless `batch_size` is 1."""

    def __init__(self, session: Session, outputs: Sequence[str], batch_size: int) -> None:
        self.session = session
        self.outputs = outputs
        self.batch_size = batch_size
        self._inputs = [port.name for port in session.get_inputs()]

    def run(self, feeds: Sequence[Feed]) -> list[Answer | Error]:
        """A feed's error is its own: if a merged run fails, each of its feeds runs alone."""
        answers: dict[int, Answer | Error] = {}
        for group in self._groups(feeds):
            answers.update(zip(group, self._run_group([feeds[i] for i in group]), strict=True))
        return [answers[i] for i in range(len(feeds))]

    def run_rows(self, feed: Feed, rows: int) -> list[NDArray[Any]]:
        """One run, whose outputs must each have that many rows."""
        arrays = self.session.run(self.outputs, feed)
        for name, array in zip(self.outputs, arrays, strict=True):
            expect_rows(name, array, rows)
        return arrays

    def _run_group(self, feeds: Sequence[Feed]) -> Sequence[Answer | Error]:
        try:
            if len(feeds) == 1:
                return [Answer(self.session.run(self.outputs, feeds[0]), 1)]
            ends = np.cumsum([self._rows(feed) for feed in feeds]).tolist()
            merged = {name: np.concatenate([feed[name] for feed in feeds]) for name in self._inputs}
            arrays = self.run_rows(merged, ends[-1])
        except Error as error:
            return [error] if len(feeds) == 1 else [self._run_group([feed])[0] for feed in feeds]
        return [
            Answer([array[begin:end] for array in arrays], len(feeds))
            for begin, end in zip([0, *ends], ends, strict=False)
        ]

    def _rows(self, feed: Feed) -> int:
        """0 unless it has just the model's inputs, and they agree."""
        lengths = {len(array) if array.ndim else 0 for array in feed.values()}
        return lengths.pop() if len(lengths) == 1 and feed.keys() == set(self._inputs) else 0

    def _groups(self, feeds: Sequence[Feed]) -> Iterator[list[int]]:
        """Of feeds that agree in every type and every other size, and fit in a batch."""
        groups = defaultdict[Hashable, list[int]](list)
        filled = defaultdict[Hashable, int](int)
        for index, feed in enumerate(feeds):
            rows = self._rows(feed)
            if not 0 < rows < self.batch_size:
                yield [index]
                continue
            form = tuple((feed[name].dtype, feed[name].shape[1:]) for name in self._inputs)
            if filled[form] + rows > self.batch_size:
                yield groups.pop(form)
                filled[form] = 0
            groups[form].append(index)
            filled[form] += rows
        yield from groups.values()

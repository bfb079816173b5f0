"""A model compiled for a set of devices."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from . import _native
from ._model import ModelSource, ValueInfo, describe, load, locate
from ._native import DeviceTensor, ModelError, Stop
from ._options import StrPath, encode_path
from ._runs import Names, Trace, run_options


class Session:
    """A compiled model. Many threads may run it at once."""

    def __init__(
        self, model: ModelSource | None = None, *, config: StrPath | None = None, **options: object
    ) -> None:
        """Compiles a model, given as a path, as bytes or as a `Model`.

        `config` is a deployment file. The other keywords are its keys, such as `devices`, `goal`,
        `threads`, `placement` and `shapes`. Each replaces the file's value, as `model` does.
        """
        source, deployment = locate(model, config, options)
        if isinstance(source, str | os.PathLike):
            # Given the path, libyoke gets its threads ready while it reads the model.
            deployment.model = encode_path(source, "a model", ModelError)
            self._native = _native.Session.open(deployment)
        else:
            self._native = _native.Session.compile(load(source, deployment), deployment)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        *,
        keep: Names | None = None,
        give_up: Names | None = None,
        stop: Stop | None = None,
        timeout: float | None = None,
        trace: Trace | None = None,
    ) -> list[Any]:
        """Gives the named outputs, or all of them for None. They belong to the caller.

        An input may have any layout, but must have the model's own dtype: nothing is cast.
        A sequence is a list of arrays, a map is a dict, and an empty optional is None.

        `keep` names outputs to give as `DeviceTensor`s, and `give_up` such inputs, whose memory
        those outputs may take over. Both take globs. The run raises `Cancelled` once `stop` is
        requested or `timeout` seconds have passed.
        """
        if keep is None and give_up is None and stop is None and timeout is None and trace is None:
            return self._native.run(output_names, input_feed, None)
        options = run_options(keep, give_up, stop, timeout, trace)
        return self._native.run(output_names, input_feed, options)

    async def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        *,
        keep: Names | None = None,
        give_up: Names | None = None,
        stop: Stop | None = None,
        timeout: float | None = None,
        trace: Trace | None = None,
    ) -> list[Any]:
        """`run`, on the session's threads. Leave the inputs unchanged until it returns.

        While the queue is full it waits, without blocking the event loop, and `timeout` counts that
        wait too. Cancelling the task cancels the run.
        """
        from . import _async  # asyncio is slow to import

        options = run_options(keep, give_up, stop, timeout, trace)
        return await _async.run(self._native, output_names, input_feed, options)

    def to_device(self, array: object, device: str) -> DeviceTensor:
        """A copy in the memory of one of the session's devices, to give to any number of runs."""
        return self._native.to_device(array, device)

    def get_inputs(self) -> list[ValueInfo]:
        return describe(self._native.inputs())

    def get_outputs(self) -> list[ValueInfo]:
        return describe(self._native.outputs())

    def explain(self) -> dict[str, Any]:
        """Where each node runs and why: `predicted_us`, `partitions`, `transfers` and `nodes`."""
        explanation: dict[str, Any] = json.loads(self._native.explain())
        return explanation

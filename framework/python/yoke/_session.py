"""A model compiled for a set of devices."""

from __future__ import annotations

import copy
import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _advice, _native, _registry
from ._model import Metadata, ModelSource, ValueInfo, describe, load, locate
from ._native import DeviceTensor, InputError, ModelError, Stop
from ._options import StrPath, encode_path
from ._recipe import Parcel, Recipe
from ._runs import Names, Trace, check_keywords


class Session:
    """A compiled model. Many threads may run it at once.

    A pickle holds its model, weights, options and custom operators. Loading that compiles the model
    again, for the devices of the machine that it is on. A copy shares what was compiled.
    """

    def __init__(
        self,
        model: ModelSource | None = None,
        sess_options: None = None,
        providers: None = None,
        *,
        config: StrPath | None = None,
        **options: object,
    ) -> None:
        """Compiles a model, given as a path, as bytes or as a `Model`.

        `config` is a deployment file. The other keywords are its keys, such as `devices`, `goal`,
        `threads`, `placement` and `shapes`. Each replaces the file's value, as `model` does.
        `sess_options` and `providers` are ONNX Runtime's: the error says what to write instead.
        """
        if sess_options is not None:
            options["sess_options"] = sess_options
        if providers is not None:
            options["providers"] = providers
        source, deployment = locate(model, config, options)
        operators = _registry.registered()
        if isinstance(source, str | os.PathLike):
            # Given the path, libyoke gets its threads ready while it reads the model.
            deployment.model = encode_path(source, "a model", ModelError)
            loaded, self._native = _native.Session.open(deployment)
        else:
            deployment.model = None
            loaded = load(source, deployment)
            self._native = _native.Session.compile(loaded, deployment)
        self._recipe = Recipe(loaded, deployment, operators)

    @classmethod
    def _from_parcel(cls, parcel: Parcel, **options: object) -> Session:
        session = cls.__new__(cls)
        session._recipe, session._native = parcel.open(options)
        return session

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_native": None, "_recipe": self._recipe.pack()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._recipe, self._native = state["_recipe"].open({})

    def __copy__(self) -> Session:
        session = type(self).__new__(type(self))
        vars(session).update(vars(self))
        return session

    def __deepcopy__(self, memo: dict[int, object]) -> Session:
        session = memo[id(self)] = self.__copy__()
        memo.update({id(shared): shared for shared in (self._native, self._recipe)})
        vars(session).update(copy.deepcopy(vars(self), memo))
        return session

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            owner = f"{type(self).__name__!r} object"
            raise _advice.no_attribute(owner, name, _advice.SESSION_ATTRIBUTES)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: None = None,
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
        requested or `timeout` seconds have passed. These take the place of `run_options`.
        """
        if run_options is not None:
            raise InputError(f"run_options: expected None. {_advice.RUN_OPTIONS}")
        if keep is None and give_up is None and stop is None and timeout is None and trace is None:
            return self._native.run(output_names, input_feed, None)
        options = check_keywords(keep, give_up, stop, timeout, trace)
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

        options = check_keywords(keep, give_up, stop, timeout, trace)
        return await _async.run(self._native, output_names, input_feed, options)

    def to_device(self, array: object, device: str) -> DeviceTensor:
        """A copy in the memory of one of the session's devices, to give to any number of runs."""
        return self._native.to_device(array, device)

    def get_inputs(self) -> list[ValueInfo]:
        return describe(self._native.inputs())

    def get_outputs(self) -> list[ValueInfo]:
        return describe(self._native.outputs())

    def get_modelmeta(self) -> Metadata:
        return Metadata(*self._recipe.model.metadata())

    def explain(self) -> dict[str, Any]:
        """Where each node runs and why: `predicted_us`, `partitions`, `transfers` and `nodes`."""
        explanation: dict[str, Any] = json.loads(self._native.explain())
        return explanation

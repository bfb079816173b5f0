"""The operators that Python has added to this process, and how they travel to another."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from threading import RLock
from typing import Any, NamedTuple

from . import _native
from ._native import Error


class Operator(NamedTuple):
    """As the extension takes it."""

    name: str
    attributes: dict[str, object]
    types: list[str | None]
    infer: Callable[..., list[Any]] | None
    kernel: Callable[..., list[Any]] | None
    decompose: Callable[..., _native.Model] | None
    parts: set[str]
    """The operators that its decompositions have used."""


_installed: dict[str, Operator] = {}
_lending = RLock()


def install(operator: Operator) -> None:
    name, attributes, types, infer, kernel, decompose, parts = operator

    def noting_parts(*arguments: object) -> _native.Model:
        assert decompose is not None
        model = decompose(*arguments)
        parts.update(model.operators())
        return model

    _native.register_operator(name, attributes, types, infer, kernel, decompose and noting_parts)
    _installed[name] = operator


def registered() -> dict[str, Operator]:
    return _installed.copy()


def pack(operators: Mapping[str, Operator], model: _native.Model) -> dict[str, bytes]:
    """Those that the model needs. cloudpickle also takes lambdas, and a script's own functions."""
    packed = {}
    needed = model.operators()
    for name in needed:
        if name not in operators or name in packed:
            continue
        import cloudpickle  # seldom needed

        try:
            packed[name] = cloudpickle.dumps(operators[name])
        except Exception as error:
            raise Error(f'cannot pickle the custom operator "{name}": {error}') from error
        needed += operators[name].parts
    return packed


@contextmanager
def lent(packed: Mapping[str, bytes]) -> Iterator[None]:
    """Installs the operators. Afterwards, any of this process's own has its name back."""
    if not packed:
        yield
        return
    with _lending:
        own = registered()
        try:
            for name, content in packed.items():
                install(_unpack(name, content))
            yield
        finally:
            for name in packed.keys() & own.keys():
                install(own[name])


def _unpack(name: str, content: bytes) -> Operator:
    try:
        operator: Operator = pickle.loads(content)
    except Exception as error:
        raise Error(f'cannot unpickle the custom operator "{name}": {error}') from error
    return operator

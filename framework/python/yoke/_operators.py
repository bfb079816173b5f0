"""The operators that yoke has, and those that a program adds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _native, _registry
from ._model import Model, Size, plain_attribute, type_name

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike


def operators() -> dict[str, str]:
    """Each operator's name, and whether it runs as a kernel, as its parts, or on the host."""
    return _native.operators()


def register_operator(
    name: str,
    *,
    kernel: Callable[..., ArrayLike | Sequence[ArrayLike]] | None = None,
    decompose: Callable[..., Model] | None = None,
    infer: Callable[..., Sequence[Size] | Sequence[Sequence[Size]]] | None = None,
    output_types: Sequence[DTypeLike | None] = (None,),
    attributes: Mapping[str, Any] | None = None,
) -> None:
    """Adds an operator, such as "acme.Scale", to the process. It needs `kernel` or `decompose`.

    Each function gets one argument for each input, and the attributes as keywords: `kernel` gets
    arrays, `infer` shapes and `decompose` the names of types. The first two return one result, or a
    sequence of them if there are several `output_types`. A type of None is the first input's.
    `attributes` has the default of each that a node may have.
    """

    def listed(function: Callable[..., Any] | None) -> Callable[..., list[Any]] | None:
        if function is None:
            return None
        if len(output_types) == 1:
            return lambda inputs, given: [function(*inputs, **given)]
        return lambda inputs, given: list(function(*inputs, **given))

    operator = _registry.Operator(
        name,
        {key: plain_attribute(value) for key, value in (attributes or {}).items()},
        [None if dtype is None else type_name(dtype) for dtype in output_types],
        listed(infer),
        listed(kernel),
        None if decompose is None else lambda types, given: decompose(*types, **given)._native,
        set(),
    )
    _registry.install(operator)

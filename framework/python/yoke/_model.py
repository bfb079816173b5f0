"""Models, and the forms in which a caller may give one."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from . import _native, _registry
from ._native import ConfigError, InputError, ModelError
from ._options import StrPath, deploy, encode_path

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

Serialized: TypeAlias = bytes | bytearray | memoryview
Size: TypeAlias = int | str | None

_WEIGHTS = ("automatic", "inside", "beside")


class ValueInfo(NamedTuple):
    """A value, as ONNX Runtime describes it."""

    name: str
    shape: list[int | str | None]
    """Each size is fixed, named or unknown. Empty for a scalar, and if the rank is unknown."""
    type: str
    """Such as "tensor(float)" or "seq(tensor(int64))"."""


def describe(values: list[tuple[str, list[int | str | None], str]]) -> list[ValueInfo]:
    return [ValueInfo(*value) for value in values]


class Metadata(NamedTuple):
    """What a model says about itself, under the names that ONNX Runtime uses."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class Node(NamedTuple):
    """A node as the model has it, in the model's opset."""

    op: str
    """Such as "Conv", or with its domain: "com.microsoft.Gelu"."""
    inputs: Sequence[str]
    """The names of values, with "" for one that is left out."""
    outputs: Sequence[str]
    attributes: Mapping[str, Any] = MappingProxyType({})
    """Numbers, strings, lists of them, and arrays."""
    name: str = ""

    def __reduce__(self) -> tuple[object, ...]:
        """The default of `attributes` is read-only, and so cannot be pickled itself."""
        return type(self), tuple(self._replace(attributes=dict(self.attributes)))


def _fields(node: Node) -> tuple[str, list[str], list[str], dict[str, Any], str]:
    if isinstance(node.inputs, str) or isinstance(node.outputs, str):
        raise ModelError(f"{node.op}: expected lists of names as its inputs and outputs")
    attributes = {key: plain_attribute(value) for key, value in node.attributes.items()}
    return node.op, list(node.inputs), list(node.outputs), attributes, node.name


def plain_attribute(attribute: object) -> object:
    """An array stays a tensor, but numpy's scalars become Python's."""
    if isinstance(attribute, list | tuple):
        return [plain_attribute(item) for item in attribute]
    if isinstance(attribute, Real):
        return int(attribute) if isinstance(attribute, Integral) else float(attribute)
    return attribute


def type_name(dtype: DTypeLike) -> str:
    import numpy as np  # here, since `import yoke` does without it

    if isinstance(dtype, str):
        return dtype
    return "string" if np.dtype(dtype).kind in "OU" else np.dtype(dtype).name


class Model:
    """An ONNX model that can be read, edited and saved. Many sessions can share one.

    An edit is checked and inferred at once. If it raises, the model is as it was. No edit changes a
    copy of the model, or a session that was made from it.
    """

    def __init__(self, source: StrPath | Serialized) -> None:
        """Reads a file, or a serialized model, which cannot have external data."""
        if isinstance(source, Serialized):
            self._native = _native.Model.from_bytes(bytes(source))
        elif isinstance(source, str | os.PathLike):
            self._native = _native.Model.load(encode_path(source, "a model", ModelError))
        else:
            hint = ". Pass its SerializeToString()." if hasattr(source, "SerializeToString") else ""
            raise ModelError(f"expected a model's path or bytes, got {type(source).__name__}{hint}")

    @classmethod
    def load(cls, source: StrPath | Serialized) -> Model:
        """The same as `Model(source)`, under the name that it has in C++."""
        return cls(source)

    @classmethod
    def empty(cls, name: str = "model", opset: int = 21) -> Model:
        """A model to add inputs, initializers, nodes and outputs to."""
        return cls._around(_native.Model.empty(name, opset))

    @classmethod
    def _around(cls, native: _native.Model) -> Model:
        model = cls.__new__(cls)
        model._native = native
        return model

    def __copy__(self) -> Model:
        return self._around(self._native.copy())

    def __deepcopy__(self, memo: object) -> Model:
        return self.__copy__()

    def __getstate__(self) -> dict[str, Any]:
        operators = _registry.pack(_registry.registered(), self._native)
        return vars(self) | {"_native": (self._native.snapshot(), operators)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        snapshot, operators = state["_native"]
        with _registry.lent(operators):
            vars(self).update(state, _native=_native.Model.from_snapshot(snapshot))

    @property
    def name(self) -> str:
        return self._native.name()

    @property
    def opset(self) -> int:
        return self._native.opset()

    @property
    def precision(self) -> str:
        """The one type that it computes in and keeps its weights in, or "mixed"."""
        return self._native.precision()

    @property
    def node_count(self) -> int:
        return self._native.node_count()

    @property
    def node_names(self) -> list[str]:
        """Those inside the bodies of control flow too."""
        return self._native.node_names()

    @property
    def batch_size(self) -> Size:
        """A number, or the name of a size that varies. Setting it infers the model again."""
        return self._native.batch_size()

    @batch_size.setter
    def batch_size(self, size: Size) -> None:
        self._native.set_batch_size(size)

    def get_inputs(self) -> list[ValueInfo]:
        return describe(self._native.inputs())

    def get_outputs(self) -> list[ValueInfo]:
        return describe(self._native.outputs())

    def get_modelmeta(self) -> Metadata:
        return Metadata(*self._native.metadata())

    def node(self, name: str) -> Node:
        return Node(*self._native.node(name))

    def value(self, name: str) -> ValueInfo:
        """The inferred type and shape of any value."""
        return ValueInfo(*self._native.value(name))

    def initializer(self, name: str) -> NDArray[Any]:
        return self._native.initializer(name)

    def add_input(self, name: str, dtype: DTypeLike, shape: Sequence[Size] | None) -> None:
        """Each size is fixed, named or None. A shape of None leaves the rank open."""
        self._native.add_input(name, type_name(dtype), shape)

    def add_initializer(self, name: str, array: ArrayLike) -> None:
        """The array is copied."""
        self._native.add_initializer(name, array)

    def add_node(self, node: Node) -> str:
        """Gives the node's name, which is made up if it has none. Its inputs must exist."""
        return self._native.add_node(_fields(node))

    def add_output(self, name: str) -> None:
        """Makes any value of the main graph an output."""
        self._native.add_output(name)

    def add_opset(self, domain: str, version: int) -> None:
        """Without this, a node of a new domain imports version 1."""
        self._native.add_opset(domain, version)

    def remove_output(self, name: str) -> None:
        self._native.remove_output(name)

    def replace_node(self, name: str, node: Node) -> None:
        """The new node keeps the name, unless it has one, and for the same operator the bodies."""
        self._native.replace_node(name, _fields(node))

    def remove_node(self, name: str) -> None:
        """What read its first output, among nodes and outputs, reads its first input instead."""
        self._native.remove_node(name)

    def reshape(self, inputs: Mapping[str, Sequence[Size] | None]) -> None:
        """Gives inputs other shapes, and infers the model again."""
        self._native.reshape(dict(inputs))

    def preprocess(self, input: str, /, **steps: object) -> None:
        """Puts steps in front of an input. The keywords are those of the option `preprocess`."""
        self._native.preprocess(deploy(None, {"preprocess": {input: steps}}))

    def save(
        self, path: StrPath, weights: Literal["automatic", "inside", "beside"] = "automatic"
    ) -> None:
        """Writes ONNX atomically, with the weights inside the file or in `<path>.data`."""
        if weights not in _WEIGHTS:
            raise ConfigError(f"weights: expected one of {', '.join(_WEIGHTS)}, got {weights!r}")
        self._native.save(encode_path(path, "a file", InputError), _WEIGHTS.index(weights))

    def to_bytes(self) -> bytes:
        return self._native.to_bytes()


ModelSource: TypeAlias = Model | StrPath | Serialized


def locate(
    model: ModelSource | None, config: StrPath | None, options: Mapping[str, object]
) -> tuple[ModelSource, _native.Deployment]:
    """The model and the settings that the arguments of `Session` or `verify` stand for."""
    if config is None and isinstance(model, str | os.PathLike) and is_yaml(model):
        model, config = None, model
    deployment = deploy(config, options)
    if model is None:
        if deployment.model is None:
            where = "config=" if config is None else f'the key "model" in {os.fsdecode(config)}'
            raise ConfigError(f"no model: give one as an argument, or through {where}")
        model = os.fsdecode(deployment.model)
    return model, deployment


def load(model: ModelSource, deployment: _native.Deployment) -> _native.Model:
    _native.load_operators(deployment)
    # A copy, since another thread may edit the model while this one compiles it.
    return (model if isinstance(model, Model) else Model(model))._native.copy()


def resolve(
    model: ModelSource | None, config: StrPath | None, options: Mapping[str, object]
) -> tuple[_native.Model, _native.Deployment]:
    """`locate`, with the model loaded."""
    source, deployment = locate(model, config, options)
    return load(source, deployment), deployment


def is_yaml(path: StrPath) -> bool:
    return os.fsdecode(path).lower().endswith((".yaml", ".yml"))

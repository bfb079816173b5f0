"""What a session is made from, and the form in which that travels to another machine."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple

from . import _native, _registry
from ._native import ModelError
from ._options import set_options


class Recipe(NamedTuple):
    model: _native.Model
    """It holds its files open, so deleting or replacing them does not change it."""
    deployment: _native.Deployment
    operators: Mapping[str, _registry.Operator]

    def pack(self) -> Parcel:
        operators = _registry.pack(self.operators, self.model)
        return Parcel(self.model.snapshot(), self.deployment.snapshot(), operators)


class Reference(NamedTuple):
    """A file that the receiver must have, and a digest of the snapshot that it must give."""

    path: bytes
    digest: bytes

    @classmethod
    def to(cls, path: bytes, snapshot: bytes) -> Reference:
        import hashlib  # slow to import

        return cls(os.path.abspath(path), hashlib.sha256(snapshot).digest())

    def load(self) -> _native.Model:
        model = _native.Model.load(self.path)
        if self.to(self.path, model.snapshot()) != self:
            raise ModelError(f"{os.fsdecode(self.path)} is not the model that was deployed")
        return model


class Parcel(NamedTuple):
    """Plain data: nothing is compiled until it is opened."""

    model: bytes | Reference
    options: bytes
    operators: dict[str, bytes]

    def open(self, options: Mapping[str, object]) -> tuple[Recipe, _native.Session]:
        """Compiles it for this machine, with `options` in place of its own."""
        deployment = set_options(_native.Deployment.from_snapshot(self.options), options)
        _native.load_operators(deployment)
        with _registry.lent(self.operators):
            if isinstance(self.model, Reference):
                model = self.model.load()
            else:
                model = _native.Model.from_snapshot(self.model)
            recipe = Recipe(model, deployment, _registry.registered())
            return recipe, _native.Session.compile(model, deployment)

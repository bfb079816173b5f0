"""What the caller's process settles about a model before any worker has it."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

from .. import _registry
from .._model import ModelSource, ValueInfo, describe, load, locate
from .._native import ConfigError, ModelError
from .._options import StrPath, encode_path, set_options
from .._recipe import Parcel, Recipe
from .._session import Session
from ._elements import ELEMENTS

Source: TypeAlias = ModelSource | Session | None


class Job(NamedTuple):
    parcel: Parcel
    path: bytes | None
    """Of the model, if it is a file."""
    inputs: list[ValueInfo]
    outputs: list[ValueInfo]
    """Those that are asked for."""
    batch_size: int
    """The most rows that may be merged for a run. 1 if rows may depend on each other."""
    ray_options: dict[str, Any]


def plan_job(
    model: Source,
    config: StrPath | None,
    options: Mapping[str, object],
    outputs: Sequence[str] | None,
    batch_size: int,
    independent_rows: bool,
    ray_options: Mapping[str, Any] | None,
) -> Job:
    """Nothing is compiled: the caller's machine need not have the workers' devices."""
    expect_count("batch_size", batch_size)
    recipe = _recipe_of(model, config, options)
    prepared = recipe.model.copy()
    prepared.preprocess(recipe.deployment)
    inputs, chosen = describe(prepared.inputs()), _choose(describe(prepared.outputs()), outputs)
    for kind, ports in (("input", inputs), ("output", chosen)):
        for port in ports:
            if port.type not in ELEMENTS:
                advice = " Leave it out with outputs=." if kind == "output" else ""
                raise ModelError(
                    f'{kind} "{port.name}" is {port.type}, but yoke.ray takes only tensors of '
                    f"integers, bool, strings, float16, float32 and float64.{advice}"
                )

    doubt = prepared.why_rows_may_mix([port.name for port in chosen])
    if doubt and batch_size > 1 and not independent_rows:
        advice = " If that does no harm, set independent_rows." if doubt.startswith("node") else ""
        logging.getLogger("yoke").warning("Nothing will be batched: %s.%s", doubt, advice)
        batch_size = 1
    resources = {"num_cpus": recipe.deployment.threads or 1, **(ray_options or {})}
    return Job(recipe.pack(), recipe.deployment.model, inputs, chosen, batch_size, resources)


def open_in_worker(parcel: Parcel) -> Session:
    """With a thread for each CPU that Ray has given this worker."""
    import ray

    cpus = ray.get_runtime_context().get_assigned_resources().get("CPU", 0)
    return Session._from_parcel(parcel, threads=max(1, int(cpus)))


def expect_count(keyword: str, value: object) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise ConfigError(f"{keyword}: expected a whole number from 1, got {value!r:.60}")


def _recipe_of(model: Source, config: StrPath | None, options: Mapping[str, object]) -> Recipe:
    if isinstance(model, Session):
        if config is not None:
            raise ConfigError("config: a Session has its options already. Give a model with it.")
        recipe = model._recipe
        return recipe._replace(deployment=set_options(recipe.deployment.copy(), options))
    source, deployment = locate(model, config, options)
    deployment.model = (
        encode_path(source, "a model", ModelError)
        if isinstance(source, str | os.PathLike)
        else None
    )
    return Recipe(load(source, deployment), deployment, _registry.registered())


def _choose(ports: list[ValueInfo], names: Sequence[str] | None) -> list[ValueInfo]:
    if names is None:
        return ports
    known = {port.name: port for port in ports}
    listed = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    if not listed or not known.keys() >= set(listed):
        raise ConfigError(f"outputs: expected some of {', '.join(known)}, got {names!r:.200}")
    return [known[name] for name in listed]

"""Deploys a model on Ray Serve."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from .._native import ConfigError, Error, ModelError
from .._options import StrPath
from .._recipe import Reference
from ._job import Job, Source, expect_count, plan_job
from ._local import in_url, start_local

if TYPE_CHECKING:
    from ray.serve import Application

# Serve keeps a deployment's arguments in the cluster's key-value store, so that replicas can start
# long after the program that deployed them has ended. That is no place for a larger model.
_MOST_CARRIED_BYTES = 128 << 20
# A line for each request costs more than a small model's run.
_LOGGING = {"enable_access_log": False}
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_.-]")


def application(
    model: Source = None,
    *,
    name: str | None = None,
    outputs: Sequence[str] | None = None,
    batch_size: int = 32,
    batch_wait: float = 0,
    independent_rows: bool = False,
    body_limit: int = 32 << 20,
    replicas: int | Literal["auto"] = 1,
    ray_options: Mapping[str, Any] | None = None,
    config: StrPath | None = None,
    **options: object,
) -> Application:
    """An application for `ray.serve.run`, which speaks the Open Inference Protocol over HTTP.

    `model`, `config` and the options are as for `Session`; `model` may also be a `Session`. Waiting
    requests are merged into runs of up to `batch_size` rows, and one waits up to `batch_wait`
    seconds for others. `ray_options` are each replica's `ray_actor_options`, such as `num_gpus`.
    """
    from ray import serve

    from ._endpoint import Endpoint

    expect_count("body_limit", body_limit)
    if replicas != "auto":
        expect_count("replicas", replicas)
    if not (isinstance(batch_wait, Real) and 0 <= batch_wait < math.inf):
        raise ConfigError(f"batch_wait: expected seconds from 0, got {batch_wait!r:.60}")
    job = plan_job(model, config, options, outputs, batch_size, independent_rows, ray_options)
    name = _name_for(job, name)
    deployment = serve.deployment(
        name=name,
        num_replicas=replicas,
        ray_actor_options=job.ray_options,
        logging_config=_LOGGING,
        # One batch runs while the next gathers.
        max_ongoing_requests=max(2 * job.batch_size, 16),
    )
    return deployment(Endpoint).bind(_lightened(job), name, float(batch_wait), body_limit)


def serve(model: Source = None, *, host: str = "127.0.0.1", port: int = 8000, **rest: Any) -> str:
    """Runs `application(model, **rest)`, and gives the model's URL once it is ready.

    It uses the cluster that this process is connected to, or that RAY_ADDRESS names. Without either
    it calls `start_local`. `ray.serve.shutdown()` stops it.
    """
    import ray
    from ray import serve

    if not (isinstance(port, int) and 0 < port < 1 << 16):
        raise ConfigError(f"port: expected a number from 1 to 65535, got {port!r:.60}")
    app = application(model, **rest)
    if not ray.is_initialized():
        ray.init() if os.environ.get("RAY_ADDRESS") else start_local()
    try:
        serve.start(http_options={"host": host, "port": port}, logging_config=_LOGGING)
        # Serve only warns if it was running already, and may then be open to more than was asked.
        running = serve.context._get_global_client().http_config
        if (running.host, running.port) != (host, port):
            raise ConfigError(
                f"Ray Serve already listens on {running.host}, port {running.port}. Give that host "
                "and port, or call ray.serve.shutdown() first."
            )
        name = serve.run(app).deployment_name
    except (RuntimeError, ray.exceptions.RayError, serve.exceptions.RayServeException) as error:
        raise Error(f"cannot serve on {host}, port {port}: {error}") from None
    return f"http://{in_url(host)}:{port}/v2/models/{name}"


def _name_for(job: Job, given: str | None) -> str:
    if given is None:
        stem = Path(os.fsdecode(job.path)).stem if job.path else "model"
        return _NOT_IN_A_NAME.sub("_", stem)
    if not isinstance(given, str) or not given or _NOT_IN_A_NAME.search(given):
        raise ConfigError(f'name: expected letters, digits, "_", "." and "-", got {given!r:.60}')
    return given


def _lightened(job: Job) -> Job:
    snapshot = job.parcel.model
    if not isinstance(snapshot, bytes) or len(snapshot) <= _MOST_CARRIED_BYTES:
        return job
    if job.path is None:
        raise ModelError(
            f"replicas read a model of over {_MOST_CARRIED_BYTES >> 20} MiB from its file. Save it "
            "where they all can, and give the path."
        )
    return job._replace(parcel=job.parcel._replace(model=Reference.to(job.path, snapshot)))

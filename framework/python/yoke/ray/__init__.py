"""Runs a model on a Ray cluster: over the rows of a dataset, or behind an HTTP endpoint.

>>> scored = yoke.ray.predict(dataset, "deploy.yaml")
>>> url = yoke.ray.serve("deploy.yaml")
"""

from importlib.util import find_spec

if find_spec("ray") is None:
    raise ModuleNotFoundError('yoke.ray needs Ray: pip install "yoke-runtime[ray]"', name="ray")

from ._data import predict
from ._local import start_local
from ._serve import application, serve

__all__ = ["application", "predict", "serve", "start_local"]

"""Runs ONNX models on CPUs and accelerators, alone or together.

>>> session = yoke.Session("resnet50.onnx", devices=["opencl", "cpu"])
>>> (logits,) = session.run(None, {"input": image})
"""

from importlib import import_module
from typing import TYPE_CHECKING

from . import _advice, _plugins
from ._cache import CacheEntry, clear_cache, compile, list_cache
from ._devices import Device, NodeSupport, devices
from ._model import Metadata, Model, Node, ValueInfo
from ._native import (
    Cancelled,
    ConfigError,
    DeviceError,
    DeviceTensor,
    Error,
    InputError,
    ModelError,
    Stop,
)
from ._native import version as __version__
from ._operators import operators, register_operator
from ._quantize import (
    Calibration,
    OutputError,
    Statistics,
    calibrate,
    measure_error,
    quantizable_nodes,
    quantize,
    quantize_weights,
)
from ._runs import Event, Trace
from ._session import Session
from ._tensor import Shape, Tensor
from ._tune import PrecisionTrial, PrecisionTuning, Trial, Tuning, tune
from ._verify import Culprit, Verification, verify

_plugins.register()

if TYPE_CHECKING:
    from . import backend as backend
    from . import ray as ray
else:

    def __getattr__(name: str) -> object:
        """Those that need another package are imported at their first use."""
        if name in ("backend", "ray"):
            return import_module(f".{name}", __name__)
        raise _advice.no_attribute(f"module {__name__!r}", name, _advice.MODULE_ATTRIBUTES)


__all__ = [
    "CacheEntry",
    "Calibration",
    "Cancelled",
    "ConfigError",
    "Culprit",
    "Device",
    "DeviceError",
    "DeviceTensor",
    "Error",
    "Event",
    "InputError",
    "Metadata",
    "Model",
    "ModelError",
    "Node",
    "NodeSupport",
    "OutputError",
    "PrecisionTrial",
    "PrecisionTuning",
    "Session",
    "Shape",
    "Statistics",
    "Stop",
    "Tensor",
    "Trace",
    "Trial",
    "Tuning",
    "ValueInfo",
    "Verification",
    "__version__",
    "calibrate",
    "clear_cache",
    "compile",
    "devices",
    "list_cache",
    "measure_error",
    "operators",
    "quantizable_nodes",
    "quantize",
    "quantize_weights",
    "register_operator",
    "tune",
    "verify",
]

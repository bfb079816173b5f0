"""Says how each engine opens and runs a model."""

import importlib
import itertools
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from .inputs import Feeds

Outputs = Sequence[NDArray[Any]]
Run = Callable[[Feeds], Outputs]

# The symbolic dimensions in the suite's files, and the axis of the inputs that each names.
AXES = {"batch": 0, "batch_size": 0, "length": 1, "sequence_length": 1}


@dataclass(frozen=True)
class Setup:
    """How a model is to be opened."""

    path: str
    threads: int
    static: bool = False  # Whether a peer is told the shapes ahead.
    clients: int = 1  # Above 1, that many threads run it at once, for throughput.
    cache: str | None = None  # A folder for the engine's own cache.
    decoding: bool = False  # Whether all outputs but the first are fed to the next run.
    bf16: bool = False  # Whether float32 work may be done in bfloat16, which ONNX Runtime cannot.
    avx2: bool = False  # Whether AVX-512 is left unused, for which ONNX Runtime has no setting.


def load_library(name: str) -> Any:
    """Imports an engine with its telemetry off, so that a benchmark sends nothing anywhere."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # OpenVINO falls back on a silent stub when this package cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return importlib.import_module(name)


def open_yoke(yoke: Any, setup: Setup, feeds: Feeds) -> list[Run]:
    options = {"goal": "throughput"} if setup.clients > 1 else {}
    if setup.cache:
        options["cache"] = setup.cache
    if setup.bf16:
        options["precision"] = "bf16"
    cpu = {"name": "cpu", "options": {"isa": "avx2"}} if setup.avx2 else "cpu"
    session = yoke.Session(setup.path, devices=[cpu], threads=setup.threads, **options)

    def decode(feeds: Feeds) -> Outputs:
        spent = [name for name, value in feeds.items() if isinstance(value, yoke.DeviceTensor)]
        outputs: Outputs = session.run(None, feeds, keep=["present.*"], give_up=spent)
        return outputs

    return [decode if setup.decoding else partial(session.run, None)] * setup.clients


def open_onnxruntime(ort: Any, setup: Setup, feeds: Feeds, *, optimise: bool = True) -> list[Run]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = setup.threads // setup.clients
    path = setup.path
    if setup.cache:
        # Its nearest thing to a cache: the optimised graph, with the weights packed beside it.
        saved = Path(setup.cache, "optimised.onnx")
        if saved.exists():
            path, optimise = str(saved), False
        else:
            options.optimized_model_filepath = str(saved)
            options.add_session_config_entry(
                "session.optimized_model_external_initializers_file_name", "optimised.data"
            )
            options.add_session_config_entry(
                "session.save_external_prepacked_constant_initializers", "1"
            )
    levels = ort.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimise else levels.ORT_DISABLE_ALL
    if setup.static:
        shape = next(iter(feeds.values())).shape
        for dimension, axis in AXES.items():
            options.add_free_dimension_override_by_name(dimension, shape[axis])
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return [partial(session.run, None)] * setup.clients


def open_openvino(ov: Any, setup: Setup, feeds: Feeds) -> list[Run]:
    if setup.avx2:
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"  # read once, when its CPU plugin starts
    core = ov.Core()
    if setup.cache:
        core.set_property({"CACHE_DIR": setup.cache})
    model: Any = setup.path
    if setup.static:
        model = core.read_model(setup.path)
        model.reshape({name: list(array.shape) for name, array in feeds.items()})
    settings = {
        "PERFORMANCE_HINT": "THROUGHPUT" if setup.clients > 1 else "LATENCY",
        "NUM_STREAMS": setup.clients,
        "INFERENCE_NUM_THREADS": setup.threads,
        "INFERENCE_PRECISION_HINT": "bf16" if setup.bf16 else "f32",
        # Without this it runs one thread a core, and so may use fewer than it was given.
        "ENABLE_HYPER_THREADING": setup.threads >= len(os.sched_getaffinity(0)),
    }
    compiled = core.compile_model(model, "CPU", settings)

    def client() -> Run:
        # Two requests in turn, so that one reads the other's outputs without a copy.
        count = 2 if setup.decoding else 1
        requests = itertools.cycle([compiled.create_infer_request() for _ in range(count)])
        return lambda feeds: (
            next(requests).infer(feeds, share_inputs=True, share_outputs=setup.decoding).to_tuple()
        )

    return [client() for _ in range(setup.clients)]


@dataclass(frozen=True)
class Engine:
    """An engine's name in the report, and what gives a run for each client."""

    title: str
    open: Callable[[Any, Setup, Feeds], list[Run]]


# By the name of the module.
ENGINES = {
    "yoke": Engine("yoke", open_yoke),
    "onnxruntime": Engine("ORT", open_onnxruntime),
    "openvino": Engine("OpenVINO", open_openvino),
}

"""Tests the OpenCL plugin on this machine's GPU, and times it beside PyTorch and OpenVINO.

    python -m bench.gpu [--tests] [--models resnet50,bert_base] [--engines yoke_fp32,torch_eager]

It needs an importable yoke, which may have been built elsewhere, and no network: the models have
seeded weights. Each engine and model has a process. They get ready side by side, and are then timed
one at a time: the median wall time of a call that ends with the outputs complete.
"""

import argparse
import ctypes.util
import importlib.util
import itertools
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .suite import cache
from .suite.engines import Outputs, load_library
from .suite.inputs import Feeds, image, text

ROOT = Path(__file__).resolve().parents[1]
SPAWN = multiprocessing.get_context("spawn")
MODELS = {"resnet50": (image, 224), "mobilenet_v2": (image, 224), "bert_base": (text, 128)}
# The relative L2 error against ONNX Runtime on the CPU that an engine may have.
EXACT, HALF = 1e-4, 2e-2
# Those with cases for OpenCL that need no file outside bench/ and tests/, and no test plugin.
TESTS = ["tests/plugins/opencl"] + [
    f"tests/python/test_{name}.py"
    for name in [
        "attention",
        "control_flow",
        "custom_operators",
        "late_sizes",
        "operators",
        "random_graphs",
        "random_patterns",
        "rewrites",
        "sessions",
        "vision",
    ]
]
NEED_DOWNLOADS = ["suite_runs", "opencl_models"]


def feeds_of(model: str, batch: int) -> Feeds:
    generate, size = MODELS[model]
    return generate(np.random.default_rng(0), batch, size)


def network_of(model: str) -> Any:
    import torch
    import transformers

    from .suite import networks

    torch.manual_seed(0)
    if model == "bert_base":
        return networks.Bert(transformers.BertModel(transformers.BertConfig())).eval()
    return networks.seeded(model).eval()


def path_of(model: str) -> Path:
    """Exported on first use."""

    def write(path: Path) -> None:
        from .suite.export import export

        export(network_of(model), feeds_of(model, 2), path, torchscript=False)

    return cache.cached(f"{model}.seeded.onnx", write)


@dataclass
class Calls:
    """An engine's ways to run one batch."""

    on_host: Callable[[], Outputs]  # from NumPy arrays to NumPy arrays
    on_device: Callable[[], object] | None = None  # inputs and outputs stay in the GPU's memory


def open_yoke(precision: str, model: str, path: Path, feeds: Feeds, **options: bool) -> Calls:
    import yoke

    devices = [{"name": "opencl", "options": options}]
    session = yoke.Session(path, devices=devices, precision=precision)
    resident = {name: session.to_device(array, "opencl") for name, array in feeds.items()}
    return Calls(partial(session.run, None, feeds), partial(session.run, None, resident, keep="*"))


def open_torch(compiled: bool, model: str, path: Path, feeds: Feeds) -> Calls:
    import torch

    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    network = network_of(model).cuda()
    if compiled:
        network = network.half().to(memory_format=torch.channels_last)

    def forward(*inputs: Any) -> list[Any]:
        if compiled and inputs[0].is_floating_point():
            inputs = (inputs[0].half().contiguous(memory_format=torch.channels_last),)
        result = network(*inputs)
        return [y.float() for y in (result if isinstance(result, tuple) else [result])]

    resident = [torch.from_numpy(array).cuda() for array in feeds.values()]
    launch: Callable[[], object] = partial(forward, *resident)
    if compiled:
        fast = torch.compile(forward, dynamic=False)
        for _ in range(3):
            fast(*resident)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            outputs = fast(*resident)
        launch = graph.replay

    def on_host() -> Outputs:
        for tensor, array in zip(resident, feeds.values(), strict=True):
            tensor.copy_(torch.from_numpy(array))
        result: Any = launch()
        return [y.cpu().numpy() for y in (outputs if compiled else result)]

    def on_device() -> None:
        launch()
        torch.cuda.synchronize()

    return Calls(on_host, on_device)


def open_openvino(model: str, path: Path, feeds: Feeds) -> Calls:
    core = load_library("openvino").Core()
    network = core.read_model(path)
    network.reshape({name: list(array.shape) for name, array in feeds.items()})
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(network, "GPU", settings).create_infer_request()
    return Calls(lambda: request.infer(feeds, share_inputs=True).to_tuple())


ENGINES: dict[str, tuple[Callable[[str, Path, Feeds], Calls], float]] = {
    "yoke_fp32": (partial(open_yoke, "exact"), EXACT),
    "yoke_fp16": (partial(open_yoke, "fp16"), HALF),
    "torch_eager": (partial(open_torch, False), EXACT),
    "torch_graph_fp16": (partial(open_torch, True), HALF),
    "openvino": (open_openvino, EXACT),
    "yoke_portable": (partial(open_yoke, "exact", tensor_cores=False), EXACT),
    "yoke_fp32_tuned": (partial(open_yoke, "exact", tune=True), EXACT),
    "yoke_fp16_tuned": (partial(open_yoke, "fp16", tune=True), HALF),
}
DEFAULT_ENGINES = list(ENGINES)[:5]


@dataclass
class Row:
    model: str
    batch: int
    engine: str
    on_device_ms: float | None = None
    on_host_ms: float | None = None
    error: float | None = None
    failure: str = ""


def median_ms(call: Callable[[], object], seconds: float) -> float:
    """The first half of the time lets the GPU's clocks rise."""
    times: list[float] = []
    while sum(times) < seconds or len(times) < 6:
        begin = time.perf_counter()
        call()
        times.append(time.perf_counter() - begin)
    return 1e3 * statistics.median(times[len(times) // 2 :])


def serve(row: Row, path: Path, exported: Any, seconds: float, parent: Any) -> None:
    """One engine's process: it gets ready, and times itself when it is told to."""
    try:
        if not row.engine.startswith("torch"):
            exported.wait()
        calls = ENGINES[row.engine][0](row.model, path, feeds_of(row.model, row.batch))
        parent.send(None)
        parent.recv()
        if calls.on_device is not None:
            row.on_device_ms = median_ms(calls.on_device, seconds)
        row.on_host_ms = median_ms(calls.on_host, seconds)
        parent.send((asdict(row), list(calls.on_host())))
        parent.recv()  # giving up a GPU context now would disturb the next one's turn
    except Exception as error:  # a peer may be missing, or unable to run the model
        parent.send(f"{type(error).__name__}: {error}")


class Worker:
    def __init__(self, row: Row, path: Path, exported: Any, seconds: float) -> None:
        self.row: Row = row
        self.path = path
        self.pipe, theirs = SPAWN.Pipe()
        self.process = SPAWN.Process(target=serve, args=(row, path, exported, seconds, theirs))
        self.process.start()
        theirs.close()

    def answer(self, deadline: float) -> Any:
        try:
            ready = self.pipe.poll(max(deadline - time.monotonic(), 0))
            answer = self.pipe.recv() if ready else "out of time"
        except EOFError:
            answer = "crashed"
        if isinstance(answer, str):
            self.row.failure = answer
        return answer

    def measure(self) -> Row:
        if not self.row.failure:
            self.pipe.send("go")
            answer = self.answer(time.monotonic() + 60)
        if self.row.failure:
            return self.row
        outputs: Outputs
        row, outputs = answer
        self.row = Row(**row)
        expected = np.load(self.path.with_suffix(f".{self.row.batch}.npz")).values()
        errors = [
            np.linalg.norm(a - b) / np.linalg.norm(b)
            for a, b in zip(outputs, expected, strict=True)
        ]
        self.row.error = float(np.max(errors))
        if not self.row.error <= ENGINES[self.row.engine][1]:
            self.row.failure = "wrong result"
        return self.row


def write_references(model: str, path: Path, batches: Sequence[int], exported: Any) -> None:
    try:
        path_of(model)
    finally:
        exported.set()
    session = load_library("onnxruntime").InferenceSession(path, providers=["CPUExecutionProvider"])
    for batch in batches:
        np.savez(path.with_suffix(f".{batch}.npz"), *session.run(None, feeds_of(model, batch)))


def first_result_seconds(model: str, path: Path) -> float:
    """In a new process, from opening the session on. The comparison has warmed the caches."""
    import yoke

    feeds = feeds_of(model, 1)
    begin = time.perf_counter()
    yoke.Session(path, devices=["opencl"]).run(None, feeds)
    return time.perf_counter() - begin


def compare(arguments: argparse.Namespace, paths: dict[str, Path]) -> list[Row]:
    deadline = time.monotonic() + arguments.patience
    exporters, workers = [], []
    for model, path in paths.items():
        exported = SPAWN.Event()
        task = (model, path, arguments.batches, exported)
        exporters.append((SPAWN.Process(target=write_references, args=task), exported))
        exporters[-1][0].start()
        for batch, engine in itertools.product(arguments.batches, arguments.engines):
            workers.append(Worker(Row(model, batch, engine), path, exported, arguments.seconds))
    for exporter, _ in exporters:
        exporter.join()
    for worker in workers:
        worker.answer(deadline)
        if worker.row.failure:
            worker.process.kill()
    rows = [worker.measure() for worker in workers]
    for worker in workers:
        worker.process.kill()
        worker.process.join()
    return rows


def find_gpu(folder: Path) -> str:
    """The name of the device that `opencl` means. Some hosts have NVIDIA's driver unregistered."""
    if "OCL_ICD_VENDORS" not in os.environ and ctypes.util.find_library("nvidia-opencl"):
        (folder / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
        os.environ["OCL_ICD_VENDORS"] = str(folder)
    import yoke

    device = next(device for device in yoke.devices() if device.name == "opencl")
    if device.kind != "gpu":
        sys.exit(f"OpenCL has no GPU here: {device.description or device.reason}")
    return str(device.description)


def pytest_runtest_logreport(report: Any) -> None:
    """Names a failure at once, since a run that is cut short prints no summary."""
    if report.failed:
        print(f"\nFAILED {report.nodeid}\n{report.longreprtext}", flush=True)


def run_tests() -> bool:
    """The plugin's own, the other tests' cases for its device, and the conformance suite."""
    chosen = ["-m", "not cpu_drivers", "-k", f"opencl and not ({' or '.join(NEED_DOWNLOADS)})"]
    reports = ["-q", "--tb=short", "-p", "bench.gpu", "--continue-on-collection-errors"]
    command = [sys.executable, "-m", "pytest", *reports, *chosen, *TESTS]
    if importlib.util.find_spec("xdist"):
        command += ["-n", "12"]
    conformance = [sys.executable, "-m", "yoke", "check-plugin", "opencl"]
    processes = [subprocess.Popen(arguments, cwd=ROOT) for arguments in (command, conformance)]
    return {process.wait() for process in processes} == {0}


def show(rows: Sequence[Row]) -> None:
    def number(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    print("| model, batch | engine | on the device, ms | from the host, ms | error | |")
    print("|---|---|---|---|---|---|")
    for row in rows:
        times = f"{number(row.on_device_ms, '.3f')} | {number(row.on_host_ms, '.3f')}"
        verdict = f"{number(row.error, '.1e')} | {' '.join(row.failure.split())[:200]}"
        print(f"| {row.model}, {row.batch} | {row.engine} | {times} | {verdict} |")


def parse_arguments() -> argparse.Namespace:
    def names(known: Iterable[str]) -> Callable[[str], list[str]]:
        def parse(given: str) -> list[str]:
            if not set(given.split(",")) <= set(known):
                raise argparse.ArgumentTypeError(f"expected some of {','.join(known)}")
            return given.split(",")

        return parse

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tests", action="store_true", help="run the plugin's tests first")
    parser.add_argument("--models", type=names(MODELS), default=list(MODELS))
    parser.add_argument("--engines", type=names(ENGINES), default=DEFAULT_ENGINES)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--seconds", type=float, default=0.3, help="for each figure")
    parser.add_argument("--patience", type=float, default=600, help="seconds for getting ready")
    parser.add_argument("--json", type=Path, help="a file for the figures")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    os.environ.setdefault("OMP_NUM_THREADS", "2")
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "2")
    with tempfile.TemporaryDirectory() as drivers:
        device = find_gpu(Path(drivers))
        print(device, flush=True)
        failed = arguments.tests and not run_tests()
        cache.folder().mkdir(parents=True, exist_ok=True)
        paths = {model: cache.folder() / f"{model}.seeded.onnx" for model in arguments.models}
        rows = compare(arguments, paths)
        show(rows)
        first = {}
        for model, path in paths.items():
            with SPAWN.Pool(1) as fresh:
                first[model] = fresh.apply(first_result_seconds, (model, path))
            print(f"{model}: first result in {first[model]:.2f} s, on {device}")
    if arguments.json:
        figures = {"device": device, "rows": [asdict(r) for r in rows], "first_result_s": first}
        arguments.json.write_text(json.dumps(figures, indent=1))
    return int(failed or any(row.failure for row in rows if row.engine.startswith("yoke")))


if __name__ == "__main__":
    sys.exit(main())

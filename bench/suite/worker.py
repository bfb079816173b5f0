"""Measures one engine on one model, in a process that does nothing else."""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from .decoding import decode
from .engines import ENGINES, Outputs, Run, Setup, load_library
from .inputs import Feeds

WARM_UP_SECONDS = 0.1
TIMED_SECONDS = 0.35
FEWEST_SAMPLES = 3
# Quick models are timed in bursts, so that the clock and the list of samples cost nothing.
SAMPLE_SECONDS = 1e-3
SHORTEST_LENGTH = 8

Figures = dict[str, float]


@dataclass(frozen=True)
class Job:
    """What a task is given. It calls `check` with the outputs that the reference has too."""

    open: Callable[[], list[Run]]
    feeds: Feeds
    check: Callable[[Outputs], None]


def memory_mib(field: str) -> float:
    """A size from this process's status; unlike `ru_maxrss`, none is inherited from the parent."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) / 1024


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def wait_until_idle() -> None:
    """Lets an engine finish what follows its first result, such as writing its cache."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.04)
        if time.process_time() - used < 0.002:
            return


def median_seconds(call: Callable[[], object], scale: float = 1) -> float:
    """The median time of a call, once warm."""
    deadline = time.perf_counter() + scale * WARM_UP_SECONDS
    latest = seconds_of(call)
    while time.perf_counter() < deadline:
        latest = seconds_of(call)
    burst = max(1, round(SAMPLE_SECONDS / latest))
    samples: list[float] = []
    deadline = time.perf_counter() + scale * TIMED_SECONDS
    while len(samples) < FEWEST_SAMPLES or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(burst):
            call()
        samples.append((time.perf_counter() - start) / burst)
    return statistics.median(samples)


def latency(job: Job, scale: float = 1) -> Figures:
    """The first result, and then one run at a time."""
    start = time.perf_counter()
    (run,) = job.open()
    first = run(job.feeds)
    startup = time.perf_counter() - start
    job.check(first)
    wait_until_idle()
    steady = median_seconds(partial(run, job.feeds), scale)
    job.check(run(job.feeds))
    return {
        "latency_ms": steady * 1e3,
        "startup_ms": startup * 1e3,
        "overhead_ms": (startup - steady) * 1e3,
    }


def throughput(job: Job) -> Figures:
    """The time for each request, while every client runs one after another."""
    runs = job.open()
    job.check(runs[0](job.feeds))
    wait_until_idle()
    start = time.perf_counter() + WARM_UP_SECONDS
    counted = [0] * len(runs)

    def serve(client: int) -> float:
        """Its rate. It goes on until all have enough, so that none has the machine to itself."""
        first = last = 0.0
        try:
            while last < start + TIMED_SECONDS or min(counted) <= FEWEST_SAMPLES:
                runs[client](job.feeds)
                if (last := time.perf_counter()) >= start:
                    first = first or last
                    counted[client] += 1
        except BaseException:
            counted[client] = sys.maxsize
            raise
        return (counted[client] - 1) / (last - first)

    with ThreadPoolExecutor(len(runs)) as clients:
        rate = sum(clients.map(serve, range(len(runs))))
    job.check(runs[-1](job.feeds))
    return {"latency_ms": 1e3 / rate}


def decoding(job: Job) -> Figures:
    """The median step of a decoder."""
    (run,) = job.open()
    job.check(next(decode(run, job.feeds)))
    wait_until_idle()
    # Earlier logits are dropped, or each step would be charged for fresh pages to keep them in.
    ends, last = [], []
    for logits in decode(run, job.feeds):
        ends.append(time.perf_counter())
        last = list(logits)
    job.check(last)
    return {"latency_ms": float(np.median(np.diff(ends))) * 1e3}


def lengths(job: Job) -> Figures:
    """Each shorter length once, in random order, against a second run at the same length."""
    (run,) = job.open()
    job.check(run(job.feeds))
    wait_until_idle()
    longest = next(iter(job.feeds.values())).shape[1]
    new, again = [], []
    for length in np.random.default_rng(0).permutation(range(SHORTEST_LENGTH, longest)):
        call = partial(run, {name: array[:, :length].copy() for name, array in job.feeds.items()})
        new.append(seconds_of(call))
        again.append(seconds_of(call))
    job.check(run(job.feeds))
    return {"latency_ms": statistics.mean(new) * 1e3, "fixed_ms": statistics.mean(again) * 1e3}


def shapes(job: Job) -> Figures:
    """The resident size after a tenth of the smaller batches, and after all, in random order."""
    (run,) = job.open()
    job.check(run(job.feeds))
    batches = np.random.default_rng(0).permutation(len(next(iter(job.feeds.values())))) + 1
    early = 0.0
    for count, batch in enumerate(batches, start=1):
        run({name: array[:batch] for name, array in job.feeds.items()})
        if count == len(batches) // 10:
            early = memory_mib("VmRSS")
    figures = {"early_mib": early, "late_mib": memory_mib("VmRSS")}
    job.check(run(job.feeds))
    return figures


TASKS: dict[str, Callable[[Job], Figures]] = {
    "latency": latency,
    "steady": partial(latency, scale=0.7),
    "start": partial(latency, scale=0.1),
    "throughput": throughput,
    "decoding": decoding,
    "lengths": lengths,
    "shapes": shapes,
}


def measure(task: str, engine: str, setup: Setup, inputs: Path, folder: Path) -> None:
    """Writes `figures.json`, `first.npz` and `last.npz` in `folder`."""
    feeds = dict(np.load(inputs))
    before = memory_mib("VmRSS")
    library = load_library(engine)
    checked: list[Outputs] = []
    job = Job(partial(ENGINES[engine].open, library, setup, feeds), feeds, checked.append)
    figures = TASKS[task](job) | {"memory_mib": memory_mib("VmHWM") - before}
    (folder / "figures.json").write_text(json.dumps(figures))
    np.savez(folder / "first.npz", *checked[0])
    np.savez(folder / "last.npz", *checked[-1])


if __name__ == "__main__":
    task, engine, setup, inputs, folder = sys.argv[1:]
    measure(task, engine, Setup(**json.loads(setup)), Path(inputs), Path(folder))
    os._exit(0)  # Unloading the libraries takes time, and is not measured.

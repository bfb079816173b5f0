"""Runs the engines in turns, checks their outputs and takes the medians."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from .engines import Outputs, Setup
from .inputs import Feeds

ROOT = Path(__file__).resolve().parents[2]
TOLERANCE = 1e-4
TIMEOUT_SECONDS = 300
READY_BYTES = 1 << 30  # More than any engine's start takes.


class TrialError(Exception):
    """A run crashed, hung or gave wrong outputs, so its figures do not count."""


@dataclass(frozen=True)
class Turn:
    """One way to run a model. A column of the report gets the best figure of its settings."""

    column: str
    setting: str
    engine: str
    setup: Setup
    # The least that a run could take. It is asked right after each trial, since it varies.
    least_ms: Callable[[], float] | None = None


@dataclass
class Result:
    """What one column did on one model: each setting's figures by round, and what failed."""

    rounds: dict[str, list[dict[str, float]]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    tolerance: float = TOLERANCE

    def add(self, more: "Result") -> None:
        self.failures |= more.failures
        for setting, rounds in more.rounds.items():
            self.rounds[setting] += rounds

    def medians(self, figure: str) -> dict[str, float]:
        """For each setting that never failed."""
        return {
            setting: statistics.median(figures[figure] for figures in rounds)
            for setting, rounds in self.rounds.items()
            if setting not in self.failures
        }

    def best(self, figure: str) -> float | None:
        return min(self.medians(figure).values(), default=None)

    def error(self) -> float | None:
        """That of the fastest setting."""
        times = self.medians("latency_ms")
        return self.medians("error")[min(times, key=times.__getitem__)] if times else None


def check(outputs: Outputs, reference: Outputs, tolerance: float = TOLERANCE) -> float:
    """The largest relative L2 error among the outputs; raises if that is beyond the tolerance."""
    expected, given = ([f"{a.dtype}{list(a.shape)}" for a in side] for side in (reference, outputs))
    if given != expected:
        raise TrialError(f"expected outputs {', '.join(expected)}, got {', '.join(given)}")
    errors = [
        np.linalg.norm(got.astype(np.float64) - want) / np.linalg.norm(want)
        for got, want in zip(outputs, reference, strict=True)
    ]
    error = float(np.max(errors))
    if np.isnan(error) or error > tolerance:
        raise TrialError(f"expected a relative error within {tolerance:.1e}, got {error:.1e}")
    return error


def ready_memory() -> None:
    """Uses some memory and frees it.

    A virtual machine may hand its free pages back to its host. A start would then be slow or quick
    by how much the process before it had used, and the first engine would pay for the others.
    And a decoder's weights would lie in small pages, while its roof is read from huge ones.
    """
    np.ones(READY_BYTES, np.uint8)


def run_worker(arguments: Sequence[str], folder: Path) -> None:
    # An empty cache makes every start a cold one, and NumPy's own threads stay out of the way.
    environment = os.environ | {"XDG_CACHE_HOME": str(folder), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-m", f"{__package__}.worker", *arguments, str(folder)]
    try:
        done = subprocess.run(
            command,
            cwd=ROOT,
            env=environment,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise TrialError(f"no result after {TIMEOUT_SECONDS} s") from None
    if done.returncode != 0:
        last_line = done.stderr.strip().rpartition("\n")[2] or "no message"
        raise TrialError(f"exit status {done.returncode}: {last_line}")


def compare(
    name: str,
    task: str,
    turns: Sequence[Turn],
    feeds: Feeds,
    references: tuple[Outputs, Outputs],
    rounds: int,
    tolerance: float = TOLERANCE,
) -> dict[str, Result]:
    """Each column's result at one of the worker's tasks, given its first and last outputs."""

    def trial(turn: Turn, inputs: Path) -> dict[str, float]:
        with tempfile.TemporaryDirectory(dir=inputs.parent) as scratch:
            folder = Path(scratch)
            arguments = [task, turn.engine, json.dumps(asdict(turn.setup)), str(inputs)]
            if turn.setup.cache and not any(Path(turn.setup.cache).iterdir()):
                run_worker(arguments, folder)  # to fill the cache
            if task in ("latency", "start", "decoding"):
                ready_memory()
            run_worker(arguments, folder)
            figures: dict[str, float] = json.loads((folder / "figures.json").read_text())
            figures["error"] = max(
                check(list(np.load(folder / file).values()), reference, tolerance)
                for file, reference in zip(("first.npz", "last.npz"), references, strict=True)
            )
            if turn.least_ms:
                figures["percent_of_roof"] = 100 * turn.least_ms() / figures["latency_ms"]
            return figures

    results = {turn.column: Result(tolerance=tolerance) for turn in turns}
    with tempfile.TemporaryDirectory(prefix="yoke-bench-") as scratch:
        inputs = Path(scratch, "inputs.npz")
        np.savez(inputs, allow_pickle=False, **feeds)
        for index in range(rounds):
            # The order alternates, so that a drift in the machine's speed favours nobody.
            for turn in turns[:: -1 if index % 2 else 1]:
                result = results[turn.column]
                if turn.setting in result.failures:
                    continue
                try:
                    figures = trial(turn, inputs)
                except TrialError as error:
                    outcome = result.failures[turn.setting] = str(error)
                else:
                    result.rounds.setdefault(turn.setting, []).append(figures)
                    outcome = ", ".join(f"{key} {value:.3g}" for key, value in figures.items())
                step = f"{name}, {task} {index + 1}/{rounds}, {turn.column} ({turn.setting})"
                print(f"{step}: {outcome}", file=sys.stderr)
    return results

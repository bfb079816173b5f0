"""Presents a comparison as Markdown tables."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from .compare import Result
from .machine import Roofs
from .models import MODELS
from .narrow import INT8
from .parts import LARGE_BATCH, MANY_SHAPES, Plan

LEAD = "better peer / yoke"
SHARE = "yoke, % of roof"
LATENCY = "Latency, ms"
COLD_START = "Start-up, cold, ms"
COLD_MEMORY = "Memory, cold, MiB"
THROUGHPUT = "Throughput, ms for each request"
BATCHED = f"Latency at batch {LARGE_BATCH}, ms"
WARM_START = "Start-up less one run, warm, ms"
WARM_MEMORY = "Memory, warm, MiB"
UNSEEN = "Latency outside the suite, ms"
DECODING = "Decoding, ms for each token"
LENGTHS = "A new length on every run, mean ms"
SHAPES = f"Resident size over {MANY_SHAPES:,} shapes, MiB"
ONE_THREAD = "Latency on one thread, ms"
AVX2 = "Latency without AVX-512, ms"
BF16 = "Latency in bfloat16, ms"
BF16_ERROR = "Error in bfloat16"
INT8_FILES = "Latency of int8 files, ms"
INT4_DECODING = "Decoding with 4-bit weights, ms for each token"
FP16_FILES = "Latency of float16 files, ms"

Results = dict[str, Result]  # By column.
Row = dict[str, float | None]  # By the heading of the column.
Rows = dict[str, Row]  # By model.


@dataclass(frozen=True)
class Report:
    """One run of the suite, and what it ran on."""

    cpu: str
    plan: Plan
    versions: dict[str, str]
    roofs: Roofs | None
    results: dict[str, dict[str, Results]]  # By part, then by model.

    def failures(self) -> list[str]:
        return [
            f"{part}, {model}, {column} ({setting}): {reason}"
            for part, models in self.results.items()
            for model, results in models.items()
            for column, result in results.items()
            for setting, reason in result.failures.items()
        ]

    def setting(self) -> str:
        libraries = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        exporter = ", TorchScript exports" if self.plan.torchscript else ""
        rounds = f"{self.plan.rounds}, and three times as many for float32 decoding"
        setup = f"threads: {self.plan.threads}; rounds: {rounds}{exporter}"
        return f"{self.cpu}; {setup}.\n{libraries}."

    def tables(self) -> dict[str, Rows]:
        """By title."""
        return {title: rows for title, rows in self._tables() if rows}

    def markdown(self) -> str:
        blocks = [self.setting()]
        if self.roofs:
            blocks.append(roofs_text(self.roofs))
        for title, rows in self.tables().items():
            blocks += [f"### {title}", table(rows)]
        if failures := self.failures():
            blocks += ["### Not counted", "\n".join(f"- {failure}" for failure in failures)]
        return "\n\n".join(blocks)

    def _tables(self) -> Iterator[tuple[str, Rows]]:
        def rows(part: str, row: Callable[[str, Results], Row]) -> Rows:
            return {name: row(name, each) for name, each in self.results.get(part, {}).items()}

        def leads(part: str, figure: str) -> Rows:
            return rows(part, lambda _, results: lead_row(results, figure))

        def shares(part: str) -> Rows:
            return rows(part, partial(self._share_row, part))

        yield LATENCY, rows("latency", self._latency_row)
        yield COLD_START, leads("latency", "startup_ms")
        yield WARM_START, rows("warm", self._warm_row)
        yield COLD_MEMORY, leads("latency", "memory_mib")
        yield WARM_MEMORY, rows("warm", self._warm_memory_row)
        yield THROUGHPUT, rows("throughput", self._throughput_row)
        yield BATCHED, leads("batch", "latency_ms")
        yield UNSEEN, leads("unseen", "latency_ms")
        yield DECODING, rows("decoding", decoding_row)
        yield LENGTHS, rows("lengths", lengths_row)
        yield SHAPES, rows("shapes", shapes_row)
        yield ONE_THREAD, shares("one_thread")
        yield AVX2, shares("avx2")
        yield BF16, shares("bf16")
        yield BF16_ERROR, rows("bf16", bf16_error_row)
        yield INT8_FILES, shares("int8")
        yield "Error of int8 files", rows("int8", error_row)
        yield INT4_DECODING, rows("int4", decoding_row)
        yield "Error with 4-bit weights", rows("int4", error_row)
        yield FP16_FILES, rows("fp16", fp16_row)
        yield "Error of float16 files", rows("fp16", error_row)

    def _cold(self, model: str) -> Results:
        return self.results.get("latency", {}).get(model, {})

    def _latency_row(self, model: str, results: Results) -> Row:
        """The share counts the model's nominal work; saved multiplications can pass the roof."""
        roof = self.roofs.gflop_per_second if self.roofs else None
        return share_row(results, MODELS[model].gflop, roof)

    def _share_row(self, part: str, name: str, results: Results) -> Row:
        """Every product counts at the part's rate, even one that an int8 file has in floats."""
        roof = self.roofs.other_gflop_per_second[part] if self.roofs else None
        return share_row(results, MODELS[INT8[name].model if name in INT8 else name].gflop, roof)

    def _warm_memory_row(self, model: str, results: Results) -> Row:
        """The lead is the least of any peer, cold or warm, over the most of yoke's."""
        row = best(results, "memory_mib")
        ours = [row.get(column) or 0 for column in ("yoke, cache", "yoke, file")]
        peer = best_peer(best(self._cold(model), "memory_mib") | row)
        return row | {LEAD: ratio(peer, max(ours) if all(ours) else None)}

    def _warm_row(self, model: str, results: Results) -> Row:
        row = best(results, "overhead_ms")
        cold = best_peer(best(self._cold(model), "startup_ms"))
        for column in ("yoke, cache", "yoke, file"):
            row[f"cold peer / {column}"] = ratio(cold, row.get(column))
        return row

    def _throughput_row(self, model: str, results: Results) -> Row:
        """A peer that is quicker with one request at a time is credited with that."""
        row = best(results, "latency_ms")
        for column, alone in best(self._cold(model), "latency_ms").items():
            if column != "yoke" and alone and (together := row.get(column)):
                row[column] = min(alone, together)
        return with_lead(row)


def roofs_text(roofs: Roofs) -> str:
    others = (
        f"{rate:.0f} for {part}" for part, rate in roofs.other_gflop_per_second.items() if rate
    )
    return (
        f"Roofs in GFLOP/s: {roofs.gflop_per_second:.0f}, and {', '.join(others)}.\n"
        f"Roof in GB/s: {roofs.gb_per_second:.0f}."
    )


def ratio(a: float | None, b: float | None) -> float | None:
    return a / b if a and b else None


def best(results: Results, figure: str) -> Row:
    return {column: result.best(figure) for column, result in results.items()}


def best_peer(row: Row) -> float | None:
    peers = (value for column, value in row.items() if not column.startswith("yoke") and value)
    return min(peers, default=None)


def with_lead(row: Row) -> Row:
    """Adds the better peer's figure over yoke's: above 1, yoke leads."""
    if "yoke" not in row or len(row) == 1:
        return row
    return row | {LEAD: ratio(best_peer(row), row["yoke"])}


def lead_row(results: Results, figure: str) -> Row:
    return with_lead(best(results, figure))


def share_row(results: Results, work: float, work_per_second: float | None) -> Row:
    """The latencies, and yoke's share of a roof."""
    row = lead_row(results, "latency_ms")
    if "yoke" not in row or not work_per_second:
        return row
    return row | {SHARE: ratio(1e5 * work / work_per_second, row["yoke"])}


def decoding_row(_: str, results: Results) -> Row:
    row, own = lead_row(results, "latency_ms"), results.get("yoke")
    if own is None or own.failures or "percent_of_roof" not in own.rounds["default"][0]:
        return row
    return row | {SHARE: own.best("percent_of_roof")}


def errors(results: Results) -> Row:
    return {column: result.error() for column, result in results.items()}


def error_row(_: str, results: Results) -> Row:
    return errors(results) | {"allowed": next(iter(results.values())).tolerance}


def bf16_error_row(_: str, results: Results) -> Row:
    return with_lead(errors(results))


def fp16_row(_: str, results: Results) -> Row:
    row = lead_row(results, "latency_ms")
    return row | {"yoke, float16 / float32": ratio(row.get("yoke"), row.get("yoke, float32"))}


def lengths_row(_: str, results: Results) -> Row:
    new, fixed = best(results, "latency_ms"), best(results, "fixed_ms")
    return with_lead(new) | {
        f"{column}, new / repeated": ratio(new[column], fixed[column]) for column in results
    }


def shapes_row(_: str, results: Results) -> Row:
    row = {
        f"{column}, {moment}": result.best(figure)
        for column, result in results.items()
        for moment, figure in (("after a tenth", "early_mib"), ("after all", "late_mib"))
    }
    return row | {"yoke, growth": ratio(row.get("yoke, after all"), row.get("yoke, after a tenth"))}


def geometric_mean(column: Sequence[float | None]) -> float | None:
    """None if a value is missing, since a mean over fewer models would not compare."""
    values = [value for value in column if value and value > 0]
    return statistics.geometric_mean(values) if len(values) == len(column) else None


def number(value: float | None) -> str:
    """Three significant digits, and never an exponent."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}" if value and value > 0 else "-"


def table(rows: dict[str, Row]) -> str:
    """The rows and their geometric means."""
    headings = list(dict.fromkeys(key for row in rows.values() for key in row))
    means = {key: geometric_mean([row.get(key) for row in rows.values()]) for key in headings}
    shown = rows | {"geometric mean": means} if len(rows) > 1 else rows
    cells = [[name, *(number(row.get(key)) for key in headings)] for name, row in shown.items()]
    return grid(["model", *headings], cells)


def grid(headings: list[str], rows: list[list[str]]) -> str:
    """A table, padded so that it also reads well in a terminal."""
    cells = [headings, *rows]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    cells.insert(1, ["-" * first, *(":".rjust(width, "-") for width in others)])
    return "\n".join(
        f"| {name.ljust(first)} | {' | '.join(map(str.rjust, values, others))} |"
        for name, *values in cells
    )

"""Holds the project's targets, and judges a report by them."""

from collections.abc import Collection
from dataclasses import dataclass

from . import report as titles
from .narrow import INT8, USUAL_INT8
from .report import LEAD, SHARE, Report, Rows, geometric_mean, grid, number


@dataclass(frozen=True)
class Target:
    """Bounds on one column of a table: on its geometric mean, and on each of its models."""

    name: str
    table: str
    column: str = LEAD
    mean: float | None = None
    each: float | None = None
    at_most: bool = False  # Whether the bounds are from above.
    models: Collection[str] | None = None  # By default, all in the table.

    def wanted(self) -> str:
        bounds = (("mean", self.mean), ("each", self.each))
        sign = "≤" if self.at_most else "≥"
        return ", ".join(f"{what} {sign} {bound:.3g}" for what, bound in bounds if bound)

    def holds(self, value: float, bound: float | None) -> bool:
        return bound is None or (value <= bound if self.at_most else value >= bound)

    def judge(self, rows: Rows) -> list[str] | None:
        """The cells of its row, or None if the run did not measure it."""
        column = {
            model: row[self.column]
            for model, row in rows.items()
            if self.column in row and (self.models is None or model in self.models)
        }
        values = {model: value for model, value in column.items() if value}
        if not values:
            return None
        mean = geometric_mean(list(column.values()))
        worst = (max if self.at_most else min)(values, key=values.__getitem__)
        if not self.holds(values[worst], self.each):
            verdict = "missed"
        elif mean is None:
            verdict = "incomplete"
        else:
            verdict = "met" if self.holds(mean, self.mean) else "missed"
        cells = [self.wanted(), number(mean), f"{number(values[worst])} ({worst})", verdict]
        return [self.name, *cells]


def targets(report: Report) -> list[Target]:
    large = [model for model in report.plan.models if report.plan.is_large(model)]
    return [
        Target("latency", titles.LATENCY, mean=1.4, each=1),
        Target("cold start-up", titles.COLD_START, mean=3),
        *(
            Target(
                f"start-up over 40 MB, from the {source}",
                titles.WARM_START,
                f"cold peer / yoke, {source}",
                each=10,
                models=large,
            )
            for source in ("cache", "file")
        ),
        Target("memory, cold", titles.COLD_MEMORY, mean=1 / 0.7, each=1),
        Target("memory, warm", titles.WARM_MEMORY, each=1),
        Target("throughput", titles.THROUGHPUT, mean=1.3),
        Target("large batch", titles.BATCHED, mean=1.3),
        Target("decoding", titles.DECODING, each=1),
        Target("decoding, % of roof", titles.DECODING, SHARE, each=85),
        Target(
            "new / repeated length", titles.LENGTHS, "yoke, new / repeated", each=1.05, at_most=True
        ),
        Target(
            "memory's growth over shapes", titles.SHAPES, "yoke, growth", each=1.05, at_most=True
        ),
        Target("outside the suite", titles.UNSEEN, each=1),
        Target("one thread", titles.ONE_THREAD, each=1),
        Target("AVX2", titles.AVX2, each=1),
        Target("bfloat16", titles.BF16, mean=1.3, each=1),
        Target("bfloat16, error", titles.BF16_ERROR, each=1),
        Target("int8", titles.INT8_FILES, mean=1.3, each=1, models=USUAL_INT8),
        Target(
            "int8, static text models",
            titles.INT8_FILES,
            each=1,
            models=INT8.keys() - USUAL_INT8.keys(),
        ),
        Target("decoding with 4-bit weights", titles.INT4_DECODING, each=1),
        Target(
            "float16 / float32 file",
            titles.FP16_FILES,
            "yoke, float16 / float32",
            each=1.05,
            at_most=True,
        ),
    ]


def verdicts(report: Report) -> str | None:
    """A table of the targets that the run measured, with a note on how to read it."""
    tables = report.tables()
    rows = [
        row for target in targets(report) if (row := target.judge(tables.get(target.table, {})))
    ]
    if not rows:
        return None
    table = grid(["target", "wanted", "geometric mean", "worst", "verdict"], rows)
    return f"{table}\n\nA figure is the better peer's over yoke's, unless its name says otherwise."

"""The suite's command line: `python -m bench.suite compare | export`."""

import argparse
import json
import sys
import time
from collections.abc import Collection
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

from .engines import ENGINES
from .machine import cpu_name, measure_roofs, versions
from .models import MODELS
from .parts import PARTS, Plan, prepare
from .report import Report
from .targets import verdicts


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'expected a positive integer, got "{text}"')
    return int(text)


def add_subset(parser: argparse.ArgumentParser, flag: str, known: Collection[str]) -> None:
    """Adds an option that takes some of the `known` names, with commas between."""
    listing = ", ".join(known)

    def subset(text: str) -> list[str]:
        names = list(dict.fromkeys(text.split(",")))
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f'expected some of {listing}; got "{name}"')
        return names

    parser.add_argument(
        flag, type=subset, default=list(known), metavar="A,B", help=f"default: {listing}"
    )


def run_export(options: argparse.Namespace) -> int:
    for name in options.models:
        print(name, MODELS[name].path(torchscript=options.torchscript))
    return 0


def run_compare(options: argparse.Namespace) -> int:
    # ONNX Runtime gives the reference outputs even when it is not timed.
    for library in (*options.engines, "onnxruntime", *(["matplotlib"] if options.chart else [])):
        if find_spec(library) is None:
            sys.exit(f"{library} is not installed; scripts/bench installs all that is needed")
    for flag, file in (("--json", options.json), ("--chart", options.chart)):
        if file and not file.parent.is_dir():
            sys.exit(f"{flag}: there is no folder {file.parent}")

    plan = Plan(
        options.models, options.engines, options.threads, options.rounds, options.torchscript
    )
    # Every export comes first, so that none separates the roofs from the timings.
    prepare(plan, options.parts)
    roofs = measure_roofs(options.threads)
    results = {}
    for part in options.parts:
        start = time.monotonic()
        results[part] = dict(PARTS[part](plan))
        print(f"{part} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    report = Report(cpu_name(), plan, versions(options.engines), roofs, results)
    if options.json:
        options.json.write_text(json.dumps(asdict(report), indent=2) + "\n")
    print(report.markdown())
    if judged := verdicts(report):
        print(f"\n### Targets\n\n{judged}")
    if options.chart:
        # Imported here, so that only a chart needs Matplotlib.
        from .chart import draw

        draw(report, options.chart)
    return 1 if report.failures() else 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.suite")
    commands = parser.add_subparsers(required=True)
    timing = commands.add_parser("compare", help="time the engines side by side")
    timing.set_defaults(run=run_compare)
    export = commands.add_parser("export", help="fetch or export the models, and print their paths")
    export.set_defaults(run=run_export)

    for command in (timing, export):
        add_subset(command, "--models", MODELS)
        command.add_argument(
            "--torchscript", action="store_true", help="use PyTorch's older exporter, at opset 17"
        )
    add_subset(timing, "--engines", ENGINES)
    add_subset(timing, "--parts", PARTS)
    timing.add_argument("--threads", type=positive, default=2, metavar="N", help="default: 2")
    timing.add_argument(
        "--rounds", type=positive, default=3, metavar="N", help="default: 3; decoding has 3N"
    )
    timing.add_argument("--json", type=Path, metavar="FILE", help="also save every round's figures")
    timing.add_argument("--chart", type=Path, metavar="FILE", help="also draw one: .svg or .png")

    options = parser.parse_args()
    status: int = options.run(options)
    return status


if __name__ == "__main__":
    sys.exit(main())

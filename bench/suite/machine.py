"""Describes the machine: its processor, its roofs and the libraries' versions."""

import json
import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

BUILD = Path(os.environ.get("YOKE_BUILD", Path(__file__).resolve().parents[2] / "build/release"))
BENCHMARK = BUILD / "bin/yoke_bench"


@dataclass(frozen=True)
class Roofs:
    """The most that the machine can do with a given number of threads."""

    gflop_per_second: float
    gb_per_second: float  # Over 512 MiB.
    other_gflop_per_second: dict[str, float]  # By the part of the suite; 0 for what is lacking.


def rates(pattern: str, threads: int, isa: str = "auto", mib: int = 512) -> dict[str, float]:
    """In billions a second, by the name of each roof that matches."""
    output = subprocess.check_output(
        [str(BENCHMARK), f"--benchmark_filter=^roof/{pattern}", "--benchmark_format=json"],
        env=os.environ
        | {"YOKE_BENCH_THREADS": str(threads), "YOKE_BENCH_ISA": isa, "YOKE_BENCH_MIB": str(mib)},
    )
    return {
        entry["name"].removeprefix("roof/").partition("/threads:")[0]: entry[counter] / 1e9
        for entry in json.loads(output)["benchmarks"]
        for counter in entry.keys() & {"flops", "bytes_per_second"}
    }


def measure_roofs(threads: int) -> Roofs | None:
    """The roofs from the C++ benchmark, or None and a warning where that gives none."""
    try:
        found = rates("", threads)
        others = {
            "one_thread": rates("fma", 1)["fma"],
            "avx2": rates("fma", threads, "avx2")["fma"] if has_avx2() else 0,
            "bf16": found.get("bf16", 0),
            "int8": found.get("int8", 0),
        }
        return Roofs(found["fma"], found["memory"], others)
    except (OSError, subprocess.CalledProcessError, KeyError, ValueError) as error:
        print(f"roofs not measured: {error}. Has scripts/build run?", file=sys.stderr)
        return None


def reading_ms(gigabytes: float, threads: int) -> float:
    """The least time to read so much again and again, a part of which stays in the cache."""
    return 1e3 * gigabytes / rates("memory", threads, mib=round(gigabytes * 1e9 / 2**20))["memory"]


def has_avx2() -> bool:
    return "avx2" in Path("/proc/cpuinfo").read_text().split()


def cpu_name() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def versions(engines: Sequence[str]) -> dict[str, str]:
    """Each engine's installed version, found without importing it."""

    def version(engine: str) -> str:
        try:
            return metadata.version("yoke-runtime" if engine == "yoke" else engine)
        except metadata.PackageNotFoundError:
            return "(build tree)"

    return {engine: version(engine) for engine in engines}

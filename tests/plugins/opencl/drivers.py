"""Runs sessions and scripts on a chosen OpenCL driver."""

import os
import subprocess
import sys

import yoke

POCL_ICD = "libpocl.so.2"


def on_opencl(model):
    return yoke.Session(model, devices=["opencl"])


def run_python(*arguments, under=(), **variables):
    """Drivers read their settings once, so a test of other settings needs a new process."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
    command = [*under, sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def only_drivers(folder, *libraries):
    for i, library in enumerate(libraries):
        (folder / f"{i}.icd").write_text(f"{library}\n")
    return {"OCL_ICD_VENDORS": str(folder)}


def assert_oclgrind_finds_nothing(folder, flags, *arguments):
    log = folder / "oclgrind.log"
    checks = ["--data-races", "--uniform-writes", "--check-api", "--max-errors", "5"]
    result = run_python(*arguments, under=["oclgrind", *checks, "--log", log, *flags.split()])
    assert log.read_text() == ""
    assert result.returncode == 0, result.stderr

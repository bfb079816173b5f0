"""Runs scripts in processes of their own, and commands on disks of their own."""

import os
import subprocess
import sys
import textwrap

import pytest

PRIVATE_MOUNTS = ["unshare", "--user", "--map-root-user", "--mount"]


def python(code, *arguments, before=(), **keywords):
    """Gives what `code` prints. `before` is a command to start it with."""
    command = [*before, sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=600, env=environment, **keywords
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def with_mounts(script, *arguments, **keywords):
    """Runs a shell script whose mounts no other process sees."""
    probe = [*PRIVATE_MOUNTS, "mount", "-t", "tmpfs", "none", "/tmp"]
    if subprocess.run(probe, capture_output=True).returncode != 0:
        pytest.skip("private mounts are not allowed here")
    command = [*PRIVATE_MOUNTS, "sh", "-ec", script, "sh", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **keywords)

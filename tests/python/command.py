"""Runs the `yoke` program as a user would."""

import json
import os
import pty
import subprocess
from contextlib import suppress
from pathlib import Path

import yoke

PROGRAM = Path(yoke.__file__).parent / "bin" / "yoke"


def launch(*arguments):
    command = [PROGRAM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def succeed(*arguments):
    result = launch(*arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def report(*arguments):
    return json.loads(succeed(*arguments, "--json"))


def fail(*arguments):
    """Gives the one line that a failure prints."""
    result = launch(*arguments)
    assert result.returncode in (1, 2)
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    return line


def on_a_terminal(*arguments):
    """Gives what it shows on the terminal that is its standard error, and its standard output."""
    screen, terminal = pty.openpty()
    command = [PROGRAM, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, text=True) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # which is how a terminal tells that the program has ended
            while more := os.read(screen, 4096):
                shown += more
        printed = process.stdout.read()
    os.close(screen)
    assert process.returncode == 0, shown
    return shown, printed

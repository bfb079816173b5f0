"""Runs code in a child process that may use only so much memory and CPU time.

CPU time does not depend on the machine's load, so a cap on it tells linear work from runaway work
where a clock could not.
"""

import os
import subprocess
import sys

MIB = 1 << 20
# Each thread's stack counts as memory, and numpy's BLAS would start one for each core.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def run(command, memory=512 * MIB, seconds=10):
    """Gives the finished process, with its output as text. Fails if a signal ended it."""
    caps = ["prlimit", f"--data={memory}", f"--cpu={seconds}", "--core=0"]
    result = subprocess.run(
        [*caps, *map(str, command)],
        capture_output=True,
        text=True,
        errors="replace",
        env=os.environ | ONE_THREAD,
        timeout=60 * seconds,
        check=False,
    )
    assert result.returncode >= 0, f"signal {-result.returncode}: {result.stderr[-2000:]}"
    return result


def python(code, *arguments, **caps):
    """Gives what `code` prints. It has `yoke`, and the `arguments` as a list of strings."""
    program = f"import sys, yoke\narguments = sys.argv[1:]\n{code}"
    result = run([sys.executable, "-c", program, *arguments], **caps)
    assert result.returncode == 0, result.stderr[-2000:]
    return result.stdout


def refusal(statement, *arguments, **caps):
    """Gives the yoke.Error that a one-line statement must raise, as "ModelError: message"."""
    code = (
        f"try:\n    {statement}\n"
        "except yoke.Error as error:\n    print(f'{type(error).__name__}: {error}')\n"
        "else:\n    sys.exit('it was not refused')"
    )
    return python(code, *arguments, **caps).strip()

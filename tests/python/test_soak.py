"""Many runs and many sessions give right answers, and leave the process as large as it was."""

import json
from pathlib import Path

import pytest

from confined import python

HERE = Path(__file__).parent
# With the paths that pytest gives the tests.
SOAK = f"""
    import runpy, sys
    sys.path += [{str(HERE)!r}, {str(HERE.parents[1])!r}]
    runpy.run_module("soak", run_name="__main__")
"""


def growth(phases, what):
    """From the third phase on. Until then, sessions meet new shapes and more runs at once."""
    return phases[-1][what] - phases[2][what]


@pytest.mark.parametrize(
    ("runs", "sessions"), [(20_000, 240), pytest.param(100_000, 1000, marks=pytest.mark.full)]
)
def test_soak(runs, sessions):
    report = json.loads(python(SOAK, runs, sessions))
    print(json.dumps(report, indent=1))
    assert report["idle_cpu_ms"] < 10
    for phases in (report["runs"], report["sessions"]):
        assert growth(phases, "heap_kib") < 4096
        assert growth(phases, "resident_kib") < 12 * 1024
        assert growth(phases, "descriptors") == 0
        assert growth(phases, "mappings") < 40
        assert growth(phases, "threads") < 4

"""A short, repeatable run of each fuzz target. scripts/fuzz makes the long ones."""

import os
import subprocess
from pathlib import Path

import pytest

from corpus import TARGETS, module_of, write_seeds

BUILD = Path(os.environ.get("YOKE_BUILD", Path(__file__).parents[2] / "build/release"))


@pytest.mark.parametrize("name", TARGETS)
def test_changed_seeds_are_read_or_refused(name, tmp_path):
    write_seeds(name, tmp_path / "seeds")
    finding = tmp_path / "finding"
    changes = str(module_of(name).CHANGES)
    done = subprocess.run(
        [BUILD / f"bin/yoke_fuzz_{name}", tmp_path / "seeds", changes, finding],
        env={**os.environ, "TMPDIR": str(tmp_path)},
        capture_output=True,
        errors="replace",
    )
    assert done.returncode == 0, f"the input is in {finding}\n{done.stderr}"

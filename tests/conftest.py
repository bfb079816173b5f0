"""Sets the environment of all tests. Caches are in the build folder, away from the user's own."""

import os
import signal
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("YOKE_BUILD", Path(__file__).parents[1] / "build/release"))
USERS_CACHE = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
os.environ["XDG_CACHE_HOME"] = str(BUILD.absolute() / "cache")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Ray's sockets would lie below TMPDIR, and a socket's whole path must fit in 107 bytes.
os.environ.setdefault("RAY_TMPDIR", "/tmp")

# A shell starts its background jobs with this signal ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def users_cache():
    """For a build that needs what ccache keeps there."""
    return USERS_CACHE

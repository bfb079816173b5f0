"""Keeps the caches of yoke and of its drivers in the build folder, away from the user's own."""

import os
import signal
from pathlib import Path

BUILD = Path(os.environ.get("YOKE_BUILD", Path(__file__).parents[1] / "build/release"))
os.environ["XDG_CACHE_HOME"] = str(BUILD.absolute() / "cache")

# A shell starts its background jobs with this signal ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

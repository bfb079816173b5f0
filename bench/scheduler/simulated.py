"""Writes manifests for the simulated plugin of tests/plugins/sim, and reads what it logs."""

import json
import os
from pathlib import Path
from typing import Any

BUILD = Path(os.environ.get("YOKE_BUILD", Path(__file__).parents[2] / "build/release"))

# Rates are those of the machine that is imagined. For the real work to fit inside the simulated
# time on two cores, a profile's device, its link and the host all run `slowdown` times slower.
HOST: dict[str, Any] = {"gflops": 500, "gbps": 50, "launch_us": 1, "soft_groups": True}
PROFILES: dict[str, dict[str, Any]] = {
    "A": {
        "gflops": 5000,
        "gbps": 500,
        "launch_us": 20,
        "link_gbps": 10,
        "link_us": 10,
        # Without the reductions, it would get Softmax and the normalisations as their parts.
        "refuse": "*Softmax *Normalization Reduce* yoke.Attention",
        "slowdown": 40,
    },
    "B": {
        "own_memory": False,
        "gflops": 1500,
        "gbps": 150,
        "launch_us": 10,
        "only": "Conv MatMul Add Relu",
        "slowdown": 16,
    },
    "C": {"own_memory": False, "gflops": 500, "gbps": 50, "launch_us": 10, "slowdown": 8},
}


class Simulated:
    """One device, whose manifest is in `folder`. Give the folder to a session's `plugins`.

    The options are those of tests/plugins/sim/settings.hpp. A device named "cpu" is the host's.
    """

    def __init__(self, folder: Path, name: str, own_memory: bool = True, **options: Any) -> None:
        self.name = name
        self.manifest = folder / f"{name}.yaml"
        self._log = folder / f"{name}.log"
        is_host = name == "cpu"
        library = "libyoke_sim.so" if own_memory and not is_host else "libyoke_sim_shared.so"
        content = {
            "name": name,
            "library": BUILD / "tests" / library,
            "host": is_host,
            "options": {"kind": "cpu" if is_host else "simulated", "log": self._log, **options},
        }
        self.manifest.write_text(json.dumps(content, default=str))
        self.forget()

    def events(self, what: str) -> list[int]:
        """A number for each event of one kind, in order.

        That is bytes for "upload" and "download", the bytes then in use for "memory", nodes for
        "compile", the runs then in flight for "run", and for "late_us" by how much real work
        outlasted simulated time. For "unshare" it is a byte of the memory that was shared. It is 1
        for "open", "take_over", "cancelled" and "fault".
        """
        lines = (line.split() for line in self._log.read_text().splitlines())
        return [int(number) for kind, number in lines if kind == what]

    def forget(self) -> None:
        """Drops the events so far."""
        self._log.write_text("")


def machine(folder: Path, profile: str, **changes: Any) -> tuple[Simulated, Simulated]:
    """A profile's device, named "sim", and the host that is slowed in step with it."""
    options = PROFILES[profile] | changes
    return (
        Simulated(folder, "sim", soft_groups=True, **options),
        Simulated(folder, "cpu", slowdown=options["slowdown"], **HOST),
    )

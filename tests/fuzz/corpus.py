"""Writes the seeds of a fuzz target: `python corpus.py <name> <folder>`.

Beside each <name>.cpp lies <name>_seeds.py, with `seeds() -> Iterator[bytes]` and `CHANGES`, the
number of changed inputs that the short run tries. A <name>.dict is libFuzzer's dictionary.
"""

import hashlib
import importlib
import sys
from pathlib import Path
from types import ModuleType

TARGETS = sorted(source.stem for source in Path(__file__).parent.glob("*.cpp"))


def module_of(name: str) -> ModuleType:
    return importlib.import_module(f"{name}_seeds")


def write_seeds(name: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for seed in module_of(name).seeds():
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    write_seeds(sys.argv[1], Path(sys.argv[2]))

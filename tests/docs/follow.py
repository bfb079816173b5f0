"""Follows one page as a reader would, in the working directory: `python follow.py PAGE`.

The blocks run from top to bottom. Python's share their variables, and each shell block starts anew
in this folder. A block that names a file is saved for those that follow, and is not run. Of one
that is marked as not run, only the syntax is checked.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType

import tomllib
import yaml
from manual import ROOT, blocks

MAIN = ModuleType("__main__")


def is_run_now(block):
    return block.is_run and not block.file_name


def follow_python(block):
    # The padding makes a traceback show the page's own lines.
    code = compile("\n" * (block.line - 1) + block.code, block.page, "exec")
    if is_run_now(block):
        exec(code, vars(MAIN))


def follow_shell(block):
    flags = "-eux" if is_run_now(block) else "-n"
    subprocess.run(["bash", "-o", "pipefail", flags, "-c", block.code], check=True)


def follow_yaml(block):
    """Reads a manifest, or checks a deployment file and opens its model."""
    import jsonschema  # here, since it is slow to import
    import yoke

    keys = yaml.safe_load(block.code) or {}
    with tempfile.NamedTemporaryFile("w", suffix=".yaml", dir=".") as file:
        Path(file.name).write_text(block.code)
        if "library" in keys:
            yoke._native.load_operators(yoke._options.deploy(None, {"plugins": file.name}))
            return
        jsonschema.validate(keys, json.loads((ROOT / "configs/deployment.schema.json").read_text()))
        yoke._options.deploy(file.name, {})
        if block.is_run and "model" in keys:
            yoke.Session(config=file.name)


LANGUAGES = {
    "python": follow_python,
    "sh": follow_shell,
    "yaml": follow_yaml,
    "json": lambda block: json.loads(block.code),
    "toml": lambda block: tomllib.loads(block.code),
}


def follow(page):
    sys.path.insert(0, "")
    sys.modules["openvino_telemetry"] = None  # so that importing OpenVINO sends nothing
    for block in blocks(page):
        print(f"--- {block.place}", flush=True)
        if block.file_name:
            Path(block.file_name).write_text(block.code)
        if block.language in LANGUAGES:
            LANGUAGES[block.language](block)


if __name__ == "__main__":
    # pickle looks there for a page's functions and classes.
    sys.modules["follow"], sys.modules["__main__"] = sys.modules["__main__"], MAIN
    follow(Path(sys.argv[1]).absolute())

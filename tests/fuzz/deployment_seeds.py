"""The project's own deployment files and manifests, and every key in each of YAML's styles."""

import json
from collections.abc import Iterator
from pathlib import Path

import yaml

CHANGES = 4000
ROOT = Path(__file__).parents[2]

OPTIONS = {
    "model": "~/net.onnx",
    "devices": [
        {"name": "opencl:1", "match": "*Arc*", "optional": True, "options": {"a": 2}},
        "cpu",
    ],
    "goal": "throughput",
    "precision": "bf16",
    "strategy": "first-accepts",
    "threads": 4,
    "queue": 8,
    "memory": {"opencl": "1.5 GiB", "cpu": 4096},
    "cache": "../kept",
    "plugins": ["vendor", "npu.yaml"],
    "shapes": {"image": [[1, 3], [8, 3]], "scalar": []},
    "preprocess": {
        "image": {
            "type": "uint8",
            "layout": "NHWC",
            "model_layout": "NCHW",
            "resize": "cubic",
            "size": [8, 9],
            "antialias": True,
            "reverse_channels": True,
            "mean": [123.675, 1e-07],
            "scale": 255,
        }
    },
    "exact": ["op:Softmax", "größe\t\u2028"],
    "placement": {"/layer4/*": "opencl", "op:Conv": "cpu"},
}
MANIFEST = {
    "name": "NPU",
    "library": "libnpu.so",
    "host": False,
    "options": {"cores": 4},
    "operators": {"acme.Top": ["same", "int64"]},
    "depends_on": ["$PATH/../lib", "devices/*"],
    "list_seconds": 5,
}
ALIASES = """%YAML 1.2
---
devices:
  - &gpu {name: !!str opencl, optional: yes}  # a comment
  - {<<: [*gpu], name: 'opencl:1'}
shapes: {ids: &gears [[1, 8]], mask: *gears}
? exact
: >-
  folded
  text
cache: |
  literal
...
"""


def seeds() -> Iterator[bytes]:
    for folder in ("configs", "examples", "plugins"):
        yield from (path.read_bytes() for path in sorted((ROOT / folder).rglob("*.yaml")))
    for document in (OPTIONS, MANIFEST, *({key: value} for key, value in OPTIONS.items())):
        yield yaml.safe_dump(document, allow_unicode=True).encode()
        yield json.dumps(document).encode()
    yield from (json.dumps(value).encode() for value in OPTIONS.values())
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32"):
        yield ALIASES.encode(encoding)

"""Recipes for compiled files, in the form that compiled.cpp describes."""

import json
from collections.abc import Iterator

import numpy as np
from onnx import TensorProto, helper

from deployment_seeds import OPTIONS

CHANGES = 1500

POINTS = [[1000, 0.5], [1e6, 20], [1e8, 1500]]
LINK = {"latency": 10, "per_byte": 1e-4}
PROFILE = {
    "launch": 1,
    "wake": 0,
    "upload": LINK,
    "download": LINK,
    "is_narrow": False,
    "doubts": 0,
}


def recipe(sections: dict[str, bytes], mask: bytes = b"", damage: bytes = b"") -> bytes:
    parts = (f"{name}\n".encode() + contents for name, contents in sections.items())
    return b"\n==\n".join([mask, damage, *parts])


def graph_with_weights() -> bytes:
    weight = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[3, 2])
    weight.data_location = TensorProto.EXTERNAL
    for key, value in {"location": "weights", "offset": "8", "length": "24"}.items():
        weight.external_data.add(key=key, value=value)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = helper.make_graph([node], "product", [x], [y], [weight])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    return model.SerializeToString()


def seeds() -> Iterator[bytes]:
    known = {"graph": b"=", "weights": b"", "options": b"{}"}
    weights = np.arange(8, dtype=np.float32).tobytes()
    product = {"graph": graph_with_weights(), "weights": weights, "options": b"threads: 1"}
    yield recipe(product)
    yield recipe(product, mask=bytes(120))
    for offset in (8, 16, 24, 32, 4096, 8192):
        yield recipe(product, damage=offset.to_bytes(2, "little") + b"\1")
    for points in (POINTS, [], [[0, 1]], [[5, 1], [5, 2]], [[1, -1]], [[1, 1e308]]):
        profile = PROFILE | {"curves": [{"points": points}] * 8}
        yield recipe(product | {"entries/profile-0": json.dumps(profile).encode()})
    for damage in (b"", b"\xff\xff\1"):
        yield recipe(product | {"+entries/cpu-0": weights}, damage=damage)
    for key, value in OPTIONS.items():
        yield recipe(known | {"options": json.dumps({key: value}).encode()})
    fitting = "devices: cpu\nplacement: {r*: cpu}\nmemory: {cpu: 1 MB}\nshapes: {x: [2, 3]}"
    yield recipe(known | {"options": f"{fitting}\nexact: op:Relu\nprecision: half".encode()})

"""Imports runtimes one after another, and has each run a model before and after the next comes.

usage: beside.py CHECKOUT SITE-PACKAGES NAME...   in the digits' folder, where it saves NAME.npy
"""

import sys

import numpy as np

# Last, so that they bring the other runtimes and nothing that is installed here.
sys.path += sys.argv[1:3]

from bench.suite.engines import load_library

# Enough for each to start its threads.
IMAGES = np.tile(np.load("samples.npz")["image"], (100, 1, 1, 1))


def open_yoke(yoke):
    session = yoke.Session("digits.onnx", devices="cpu", threads=2)
    return lambda: session.run(None, {"image": IMAGES})[0]


def open_onnxruntime(onnxruntime):
    session = onnxruntime.InferenceSession("digits.onnx")
    return lambda: session.run(None, {"image": IMAGES})[0]


def open_openvino(openvino):
    model = openvino.Core().compile_model("digits.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda: model(IMAGES)[0]


def open_torch(torch):
    """It reads no ONNX, so its model is a layer that sums each image's pixels."""
    layer = torch.nn.Conv2d(1, 1, 8, bias=False)
    torch.nn.init.ones_(layer.weight)
    return lambda: layer(torch.from_numpy(IMAGES)).detach().numpy()


runs = {}
for name in sys.argv[3:]:
    runs[name] = globals()[f"open_{name}"](load_library(name))
    runs[name]()
for name, run in runs.items():
    np.save(name, run())

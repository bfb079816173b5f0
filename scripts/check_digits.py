"""Checks what another build made of the sample digits, against the labels and ONNX Runtime."""

import sys
from pathlib import Path

import numpy as np

from bench.suite.engines import Setup
from bench.suite.parts import reference

# In 8 bits, an activation may round the other way.
TOLERANCES = {"digits.onnx": 1e-5, "quantized.onnx": 1e-2}


def main(model: Path, result: Path) -> None:
    feeds = dict(np.load(model.with_name("samples.npz")))
    (expected,) = reference(Setup(str(model), threads=1))(feeds)
    given = np.load(result)
    np.testing.assert_array_equal(given.argmax(axis=1), np.load(model.with_name("labels.npy")))
    np.testing.assert_allclose(given, expected, rtol=0, atol=TOLERANCES[model.name])
    print(f"{model}: all are right, and within {abs(given - expected).max():.0e} of ONNX Runtime")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

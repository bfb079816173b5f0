"""The files of the trained example."""

from pathlib import Path

DIGITS = Path(__file__).parents[2] / "examples" / "digits"
MODEL = DIGITS / "digits.onnx"
SPLIT = DIGITS / "deploy.yaml"
SAMPLES = DIGITS / "samples.npz"

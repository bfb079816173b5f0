"""GPT-2, continuing a text token by token with a cache of keys and values."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import numpy as np

from .engines import Outputs, Run
from .inputs import Feeds

LAYERS, HEADS, HEAD_SIZE = 12, 12, 64
WIDTH, VOCABULARY = HEADS * HEAD_SIZE, 50257
# All but the table of positions. That of tokens is read whole, since it also gives the logits.
PARAMETERS_READ = 124_439_808 - 1024 * WIDTH
IN_PRODUCTS = (12 * LAYERS * WIDTH + VOCABULARY) * WIDTH  # The rest are biases and scales.
SLOTS = [f"past.{layer}.{half}" for layer in range(LAYERS) for half in ("key", "value")]
STEPS = 32


def path() -> Path:
    """The ONNX file, which the tests' zoo exports."""
    file: Path = import_module("tests.zoo.pretrained").PRETRAINED["gpt2.dynamo"].path()
    return file


def gigabytes(past: int, weight_bytes: float = 4) -> float:
    """The weights and the cache that one step uses, given a weight's size in the file."""
    floats = PARAMETERS_READ - IN_PRODUCTS + len(SLOTS) * WIDTH * past
    return 1e-9 * (weight_bytes * IN_PRODUCTS + 4 * floats)


def first_cache(past: int) -> Feeds:
    """A cache that has `past` tokens halfway through the steps."""
    rng = np.random.default_rng(0)
    shape = (1, HEADS, past - STEPS // 2, HEAD_SIZE)
    return {slot: rng.standard_normal(shape, dtype=np.float32) for slot in SLOTS}


def decode(run: Run, cache: Feeds) -> Iterator[Outputs]:
    """Gives each step's logits. The tokens are fixed, so that all engines do the same work."""
    start = cache[SLOTS[0]].shape[2]
    for position in range(start, start + STEPS):
        token = {
            "input_ids": np.array([[1000 + position]]),
            "attention_mask": np.ones((1, position + 1), np.int64),
            "position_ids": np.array([[position]]),
        }
        logits, *present = run(token | cache)
        cache = dict(zip(SLOTS, present, strict=True))
        yield [logits.copy()]

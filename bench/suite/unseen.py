"""Times models outside the suite, from the tests' zoo, to show whether the lead is general."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from .compare import ROOT, Result, compare
from .engines import Outputs, Setup, load_library, open_onnxruntime
from .inputs import Feeds

if TYPE_CHECKING:
    from .parts import Plan

CLEAR_LEAD = 1.25


@dataclass(frozen=True)
class Case:
    """One run of a model of the zoo."""

    module: str  # Its table has the same name, in capitals.
    entry: str
    run: int = 0

    def load(self, threads: int) -> tuple[Setup, Feeds, Outputs]:
        """How to open the model, the run's inputs, and ONNX Runtime's unoptimised outputs."""
        if (helpers := str(ROOT / "tests/python")) not in sys.path:
            sys.path.append(helpers)
        entry = getattr(import_module(f"tests.zoo.{self.module}"), self.module.upper())[self.entry]
        setup = Setup(str(entry.path().resolve()), threads)
        (reference,) = open_onnxruntime(load_library("onnxruntime"), setup, {}, optimise=False)
        feeds, outputs = entry.transcript(reference)[self.run]
        return setup, feeds, outputs


def cases(module: str, names: str, run: int) -> dict[str, Case]:
    return {name.partition(".")[0]: Case(module, name, run) for name in names.split()}


# Each is a run with a batch of one, unless its name says otherwise.
CASES = {
    **cases("sketches", "resnext regnet densenet inception deeplab yolo espcn dcgan", 0),
    **cases("sketches", "wavenet quartznet bigru boosted_trees random_forest", 0),
    "bilstm, batch 8": Case("sketches", "bilstm"),
    "boosted_trees, 500 rows": Case("sketches", "boosted_trees", 1),
    "random_forest, 500 rows": Case("sketches", "random_forest", 1),
    **cases("assorted", "swin.dynamo shufflenet.dynamo unet.dynamo segformer.dynamo", 1),
    **cases("assorted", "mask_rcnn.torchscript deberta.dynamo video.dynamo", 1),
    "gru_tagger, batch 3": Case("assorted", "gru_tagger.dynamo", 2),
    **cases("packaged", "silero magika rapidocr_detect rapidocr_orient rapidocr_read", 0),
    **cases("voices", "piper", 0),
    **cases("pretrained", "t5_encoder.dynamo whisper_encoder.dynamo vit.dynamo", 1),
    **cases("pretrained", "detr.dynamo wav2vec2.dynamo", 1),
}


def is_close(results: dict[str, Result]) -> bool:
    """Whether yoke loses, or leads by too little for one round to tell."""
    times = {column: result.best("latency_ms") or math.inf for column, result in results.items()}
    own = times.pop("yoke", 0)
    return min(times.values(), default=math.inf) < CLEAR_LEAD * own


def unseen(plan: Plan) -> Iterator[tuple[str, dict[str, Result]]]:
    """A peer is told the shapes ahead, or else not. If it fails both ways, it has no figure."""
    for name, case in CASES.items():
        setup, feeds, expected = case.load(plan.threads)
        time = partial(compare, name, "steady", feeds=feeds, references=(expected, expected))
        results: dict[str, Result] = {}
        working = []
        for turn in plan.turns(setup, "static", "dynamic"):
            if turn.column not in results or not results[turn.column].rounds:
                results |= time([turn], rounds=1)
                working += [turn] if results[turn.column].rounds else []
            if turn.engine != "yoke":
                results[turn.column].failures.clear()
        if is_close(results):
            for column, more in time(working, rounds=plan.rounds - 1).items():
                results[column].add(more)
        yield name, results

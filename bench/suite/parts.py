"""The parts of the suite: for each, which models are run in which ways."""

import math
import tempfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from . import decoding, narrow
from .compare import TOLERANCE, Result, Turn, check, compare
from .engines import ENGINES, Outputs, Run, Setup, load_library, open_onnxruntime
from .inputs import Feeds
from .machine import BENCHMARK, has_avx2, reading_ms
from .models import MODELS
from .unseen import unseen

LARGE_BATCH = 8
LARGE_BYTES = 40e6
LONGEST_LENGTH = 256
MANY_SHAPES = 10_000
DECODERS = {f"gpt2_{past}": past for past in (128, 900)}
INT4_DECODERS = {f"{name}.{form}": (name, form) for form in narrow.INT4 for name in DECODERS}
# OpenVINO gives plain matrix products to MLAS, which goes on using AVX-512 whatever it is told.
MOSTLY_PRODUCTS = {"convnext_tiny", "minilm_16", "minilm_128", "bert_base_128"}
# This only bars a broken run: the report compares the errors themselves.
BF16_TOLERANCE = 0.2
# One value that rounds the other way makes others do so, so two correct runs of a narrow file
# differ by as much as either does from the float32 model. What they share is that distance.
NARROW_SLACK, MOST_SLACK = 1.5, 0.1  # as a factor, and as a difference

Findings = Iterator[tuple[str, dict[str, Result]]]  # For each model, its results by column.


@dataclass(frozen=True)
class Plan:
    """What the user asked for."""

    models: list[str]
    engines: list[str]
    threads: int
    rounds: int
    torchscript: bool

    def setup(self, model: str) -> Setup:
        return self.setup_of(MODELS[model].path(torchscript=self.torchscript))

    def setup_of(self, file: Path) -> Setup:
        return Setup(str(file.resolve()), self.threads)

    def is_large(self, model: str) -> bool:
        path = Path(self.setup(model).path)
        return sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*")) > LARGE_BYTES

    def chosen(self, files: dict[str, narrow.Stored]) -> dict[str, narrow.Stored]:
        return {name: file for name, file in files.items() if file.model in self.models}

    def turns(self, setup: Setup, *shapes: str) -> list[Turn]:
        """Fixed shapes speed a peer up on some models and slow its start on others."""
        return [
            Turn(ENGINES[engine].title, kind, engine, replace(setup, static=kind == "static"))
            for engine in self.engines
            if engine != "onnxruntime" or not (setup.bf16 or setup.avx2)
            for kind in (["default"] if engine == "yoke" else shapes)
        ]


def reference(setup: Setup) -> Run:
    plain = Setup(setup.path, setup.threads)
    return open_onnxruntime(load_library("onnxruntime"), plain, {}, optimise=False)[0]


@cache
def reference_steps(setup: Setup, past: int) -> tuple[Outputs, Outputs]:
    """A decoder's first and last logits."""
    first, *_, last = decoding.decode(reference(setup), decoding.first_cache(past))
    return first, last


def narrow_tolerance(*runs: tuple[Outputs, Outputs]) -> float:
    """From the reference outputs of a narrow file, each beside those of the float32 model."""
    error = max(check(narrowed, exact, math.inf) for narrowed, exact in runs)
    return min(NARROW_SLACK * error, error + MOST_SLACK)


def compare_on(
    model: str,
    task: str,
    turns: list[Turn],
    feeds: Feeds,
    setup: Setup,
    rounds: int,
    tolerance: float = TOLERANCE,
) -> tuple[str, dict[str, Result]]:
    expected = reference(setup)(feeds)
    return model, compare(model, task, turns, feeds, (expected, expected), rounds, tolerance)


def latency(plan: Plan) -> Findings:
    """Each process starts with an empty cache, so this gives the cold figures too."""
    for model in plan.models:
        setup = plan.setup(model)
        turns = plan.turns(setup, "dynamic", "static")
        yield compare_on(model, "latency", turns, MODELS[model].inputs(), setup, plan.rounds)


def warm(plan: Plan) -> Findings:
    """Starts from each engine's cache, and from a compiled file with an empty cache."""
    for model in plan.models:
        setup = plan.setup(model)
        with tempfile.TemporaryDirectory(prefix="yoke-bench-") as scratch:
            turns = []
            for engine in plan.engines:
                if engine == "yoke" or plan.is_large(model):
                    cached = replace(setup, cache=tempfile.mkdtemp(dir=scratch))
                    turns.append(Turn(f"{ENGINES[engine].title}, cache", "warm", engine, cached))
            if "yoke" in plan.engines:
                file = f"{scratch}/model.yoke"
                load_library("yoke").compile(setup.path, file, devices=["cpu"], cache=False)
                turns.insert(0, Turn("yoke, file", "warm", "yoke", replace(setup, path=file)))
            if turns:
                yield compare_on(model, "start", turns, MODELS[model].inputs(), setup, plan.rounds)


def throughput(plan: Plan) -> Findings:
    for model in plan.models:
        setup = plan.setup(model)
        turns = plan.turns(replace(setup, clients=plan.threads), "static")
        feeds = MODELS[model].inputs()
        yield compare_on(model, "throughput", turns, feeds, setup, plan.rounds)


def batch(plan: Plan) -> Findings:
    for model in plan.models:
        setup, feeds = plan.setup(model), MODELS[model].inputs(batch=LARGE_BATCH)
        turns = plan.turns(setup, "static")
        yield compare_on(model, "latency", turns, feeds, setup, plan.rounds)


def decoder(plan: Plan, file: Path) -> Setup:
    return replace(plan.setup_of(file), decoding=True)


def decoder_turns(plan: Plan, setup: Setup, past: int, weight_bytes: float = 4) -> list[Turn]:
    least = partial(reading_ms, decoding.gigabytes(past, weight_bytes), plan.threads)
    return [
        replace(turn, least_ms=least) if turn.engine == "yoke" and BENCHMARK.exists() else turn
        for turn in plan.turns(setup, "dynamic")
    ]


def decode(plan: Plan) -> Findings:
    setup = decoder(plan, decoding.path())
    for name, past in DECODERS.items():
        feeds, expected = decoding.first_cache(past), reference_steps(setup, past)
        turns = decoder_turns(plan, setup, past)
        # The machine may change between a round and its roof, which spoils that share.
        yield name, compare(name, "decoding", turns, feeds, expected, 3 * plan.rounds)


def changing(task: str, model: str, feeds: Callable[[], Feeds], plan: Plan) -> Findings:
    """One long pass, over shapes that are cut from the feeds."""
    setup = plan.setup(model)
    name = MODELS[model].network
    yield compare_on(name, task, plan.turns(setup, "dynamic"), feeds(), setup, rounds=1)


def restricted(plan: Plan, *, avx2: bool = False) -> Findings:
    """Latency with less of the machine."""
    for model in plan.models:
        setup, feeds = plan.setup(model), MODELS[model].inputs()
        turns = plan.turns(replace(setup, avx2=avx2), "static")
        if avx2 and model in MOSTLY_PRODUCTS:
            turns = [turn for turn in turns if turn.engine == "yoke"]
        yield compare_on(model, "steady", turns, feeds, setup, plan.rounds)


def one_thread(plan: Plan) -> Findings:
    return restricted(replace(plan, threads=1))


def avx2(plan: Plan) -> Findings:
    if has_avx2():
        yield from restricted(plan, avx2=True)


def bf16(plan: Plan) -> Findings:
    for model in plan.models:
        setup, feeds = plan.setup(model), MODELS[model].inputs()
        turns = plan.turns(replace(setup, bf16=True), "dynamic", "static")
        yield compare_on(model, "steady", turns, feeds, setup, plan.rounds, BF16_TOLERANCE)


def compare_stored(
    plan: Plan, name: str, file: narrow.Stored, turns: list[Turn], rounds: int
) -> tuple[str, dict[str, Result]]:
    feeds = MODELS[file.model].inputs()
    exact = reference(plan.setup(file.model))(feeds)
    tolerance = narrow_tolerance((reference(plan.setup_of(file.path()))(feeds), exact))
    return name, compare(name, "steady", turns, feeds, (exact, exact), rounds, tolerance)


def int8(plan: Plan) -> Findings:
    for name, file in plan.chosen(narrow.INT8).items():
        turns = plan.turns(plan.setup_of(file.path()), "dynamic", "static")
        yield compare_stored(plan, name, file, turns, plan.rounds)


def fp16(plan: Plan) -> Findings:
    for name, file in plan.chosen(narrow.FLOAT16).items():
        turns = plan.turns(plan.setup_of(file.path()), "static")
        if "yoke" in plan.engines:
            turns.append(Turn("yoke, float32", "default", "yoke", plan.setup(file.model)))
        yield compare_stored(plan, name, file, turns, plan.rounds)


def int4(plan: Plan) -> Findings:
    for name, (model, form) in INT4_DECODERS.items():
        setup, past = decoder(plan, narrow.int4_decoder(form)), DECODERS[model]
        exact = reference_steps(decoder(plan, decoding.path()), past)
        tolerance = narrow_tolerance(*zip(reference_steps(setup, past), exact, strict=True))
        turns, feeds = (
            decoder_turns(plan, setup, past, narrow.INT4_BYTES),
            decoding.first_cache(past),
        )
        yield name, compare(name, "decoding", turns, feeds, exact, plan.rounds, tolerance)


def prepare(plan: Plan, parts: Collection[str]) -> None:
    """Fetches, exports or converts every file that the parts need."""
    for model in plan.models:
        plan.setup(model)
    if "decoding" in parts or "int4" in parts:
        decoding.path()
    for form in narrow.INT4 if "int4" in parts else ():
        narrow.int4_decoder(form)
    for part, files in (("int8", narrow.INT8), ("fp16", narrow.FLOAT16)):
        for file in plan.chosen(files).values() if part in parts else ():
            file.path()


PARTS: dict[str, Callable[[Plan], Findings]] = {
    "latency": latency,
    "warm": warm,
    "throughput": throughput,
    "batch": batch,
    "decoding": decode,
    "unseen": unseen,
    "lengths": partial(
        changing,
        "lengths",
        "minilm_128",
        partial(MODELS["minilm_128"].inputs, length=LONGEST_LENGTH),
    ),
    "shapes": partial(changing, "shapes", "mlp", partial(MODELS["mlp"].inputs, batch=MANY_SHAPES)),
    "one_thread": one_thread,
    "avx2": avx2,
    "bf16": bf16,
    "int8": int8,
    "int4": int4,
    "fp16": fp16,
}

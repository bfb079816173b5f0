"""Lists the files that store the suite's models in int8, int4 or float16."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType

from . import decoding
from .cache import cached, download
from .engines import load_library
from .inputs import text
from .models import MODELS, PUBLISHED, Model

CALIBRATION_SAMPLES = 8
BLOCK = 32
INT4_BYTES = 0.5 + 4 / BLOCK  # A weight's code, and its share of a float32 scale.


def converters() -> ModuleType:
    """Imported late, so that a finished file needs no tools, and after telemetry is turned off."""
    load_library("onnxruntime")
    from . import converters

    return converters


def static(model: Model, path: Path) -> None:
    # Seed 0 is the input that is timed and checked.
    samples = (model.inputs(seed=1 + index) for index in range(CALIBRATION_SAMPLES))
    converters().static_int8(model.path(), samples, path, attends=model.generate is text)


def dynamic(model: Model, path: Path) -> None:
    converters().dynamic_int8(model.path(), path)


def halved(model: Model, path: Path) -> None:
    converters().float16(model.path(), path)


def published(model: Model, path: Path) -> None:
    download(PUBLISHED[model.network][0], "onnx/model_quantized.onnx", path)


@dataclass(frozen=True)
class Stored:
    """One of the suite's models in another form."""

    model: str
    form: str
    write: Callable[[Model, Path], None]

    def path(self) -> Path:
        """The ONNX file, fetched or converted on first use."""
        model = MODELS[self.model]
        return cached(f"{model.network}.{self.form}.onnx", partial(self.write, model))


def table(*files: Stored) -> dict[str, Stored]:
    return {f"{file.model}.{file.form}": file for file in files}


# Each model as it is usually deployed: static for pictures, and dynamic for text.
USUAL_INT8 = table(
    Stored("resnet50", "static", static),
    Stored("mobilenet_v2", "static", static),
    Stored("minilm_128", "dynamic", published),
    Stored("bert_base_128", "dynamic", dynamic),
)
INT8 = USUAL_INT8 | table(
    Stored("minilm_128", "static", static), Stored("bert_base_128", "static", static)
)
FLOAT16 = table(
    Stored("resnet50", "fp16", halved),
    Stored("mobilenet_v2", "fp16", halved),
    Stored("minilm_128", "fp16", halved),
)
# MatMulNBits' accuracy level. At 4, an engine may also round the activations to 8 bits.
INT4 = {"int4": None, "int4_level4": 4}


def int4_decoder(form: str) -> Path:
    return cached(
        f"gpt2.{form}.onnx",
        lambda path: converters().int4_weights(decoding.path(), BLOCK, INT4[form], path),
    )

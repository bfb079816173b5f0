"""Pretrained models after `yoke.quantize`, beside ONNX Runtime's quantizer on the same samples.

ONNX Runtime runs every file, on samples that no calibration saw. `-s` prints the figures.
"""

import re
from importlib.resources import files

import numpy as np
import onnx
import pytest
import yoke

from bench.suite.models import MODELS
from nets import onnxruntime, relative_error

pytestmark = pytest.mark.full


def crops(*photographs):
    """The whole and two parts of each photograph, which scikit-image or scikit-learn ships."""
    from PIL import Image, ImageOps

    samples = []
    for name in photographs:
        shipped = files("skimage") / "data" / name
        path = shipped if shipped.is_file() else files("sklearn") / "datasets/images" / name
        image = Image.open(path).convert("RGB")
        width, height = (2 * side // 3 for side in image.size)
        corners = (0, 0, width, height), (width // 2, height // 2, *image.size)
        for part in image, *map(image.crop, corners):
            pixels = np.asarray(ImageOps.fit(part, (224, 224))) / 255
            pixels = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
            samples.append({"input": pixels.transpose(2, 0, 1)[None].astype(np.float32, "C")})
    return samples


def photographs():
    seen = "astronaut.png rocket.jpg ihc.png camera.png china.jpg coins.png brick.png moon.png"
    unseen = "chelsea.png coffee.png motorcycle_left.png flower.jpg clock_motion.png grass.png"
    return crops(*seen.split()), crops(*unseen.split(), "retina.jpg", "hubble_deep_field.jpg")


def sentences():
    """From the descriptions of scikit-learn's data sets."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.no_padding()
    pages = sorted((files("sklearn") / "datasets/descr").glob("*.rst"))
    text = " ".join(" ".join(page.read_text().split()) for page in pages)
    samples = []
    for sentence in dict.fromkeys(re.findall(r"\b[A-Z][a-z]+ [A-Za-z0-9 ,'()-]{30,}\.", text)):
        ids = np.int64([tokenizer.encode(sentence).ids])
        mask, types = np.ones_like(ids), np.zeros_like(ids)
        samples.append({"input_ids": ids, "attention_mask": mask, "token_type_ids": types})
    assert len(samples) >= 100
    return samples[:100:2], samples[1:100:2]


def by_the_peer(path, samples, folder, variants):
    """Its files by name: pre-processed, with uint8 activations and int8 weights by channel."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        def __init__(self):
            self.rest = iter(samples)

        def get_next(self):
            return next(self.rest, None)

    prepared = folder / "prepared.onnx"
    model = onnx.load(path)
    if model.opset_import[0].version < 13:  # it would write scales by channel all the same
        model = onnx.version_converter.convert_version(model, 13)
    quantization.quant_pre_process(model, prepared, skip_symbolic_shape=True)
    settings = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True}
    for name, options in variants.items():
        quantization.quantize_static(prepared, folder / name, Reader(), **settings, **options)
    return {name: folder / name for name in variants}


def results_of(model, samples):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.x64quantprecision", "1")  # no saturation on AVX2
    session = onnxruntime.InferenceSession(model, options)
    return [session.run(None, sample)[0] for sample in samples]


def peers_methods():
    from onnxruntime.quantization import CalibrationMethod

    return {"minmax": {}, "percentile": {"calibrate_method": CalibrationMethod.Percentile}}


def peers_operators():
    products = {"op_types_to_quantize": ["MatMul"]}
    inputs = {"MatMulConstBOnly": True, "OpTypesToExcludeOutputQuantization": ["MatMul"]}
    return {
        "all operators": {},
        "MatMul only": products,
        "only the inputs of MatMul by weights": {**products, "extra_options": inputs},
    }


@pytest.mark.parametrize(
    ("name", "load_samples", "variants"),
    [("resnet50", photographs, peers_methods), ("minilm_128", sentences, peers_operators)],
)
def test_as_close_as_onnx_runtimes_quantizer(name, load_samples, variants, tmp_path):
    path = MODELS[name].path(torchscript=True)
    seen, unseen = load_samples()
    expected = results_of(path, unseen)

    def error_of(label, model):
        pairs = zip(results_of(model, unseen), expected, strict=True)
        errors = [relative_error(a, b) for a, b in pairs]
        print(f"\n{name}, {label}: mean {np.mean(errors):.4f}, worst {max(errors):.4f}", end="")
        return np.mean(errors)

    ours = error_of("yoke", yoke.quantize(path, seen).to_bytes())
    theirs = by_the_peer(path, seen, tmp_path, variants())
    assert ours <= min(error_of(f"ONNX Runtime, {label}", file) for label, file in theirs.items())

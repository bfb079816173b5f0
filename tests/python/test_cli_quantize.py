"""`yoke quantize`, run as a user would."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import yoke
from PIL import Image

from command import fail, on_a_terminal, report, succeed
from digits import MODEL, SAMPLES
from nets import Net, reference, relative_error


@pytest.fixture(autouse=True)
def in_a_folder_with_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(MODEL, "digits.onnx")
    Path("samples").mkdir()
    for i, image in enumerate(np.load(SAMPLES)["image"][:4]):
        np.save(f"samples/{i}.npy", image)


def test_the_report_and_a_saved_calibration():
    told = report("quantize", "digits.onnx", "samples", "--save-calibration", "ranges.json")
    result = Path("digits.quantized.onnx")
    assert (told["file"], told["bytes"]) == (str(result), result.stat().st_size)
    assert told["original_bytes"] == MODEL.stat().st_size
    assert [node["name"] for node in told["nodes"]] == yoke.quantizable_nodes(MODEL)
    feeds = [{"image": np.load(path)[None]} for path in Path("samples").iterdir()]
    pairs = [(reference(result, x)[0], reference(MODEL, x)[0]) for x in feeds]
    worst = max(relative_error(a, b) for a, b in pairs)
    assert worst < 0.05
    assert told["errors"][0]["worst"] == pytest.approx(worst, abs=0.005)

    succeed("quantize", "digits.onnx", "--calibration", "ranges.json", "-o", "again.onnx")
    assert Path("again.onnx").read_bytes() == result.read_bytes()
    ranges = {value["name"]: value for value in report("inspect", result, "--ranges")["ranges"]}
    assert (ranges["image"]["low"], ranges["image"]["high"]) == pytest.approx((0, 1))


def test_flags_agree_with_python():
    flags = ["--percentile", 99, "--signed", "--all-results", "--exact", "op:Gemm"]
    assert "percentile, on 4 samples" in succeed(
        "quantize", MODEL, "samples", *flags, "-o", "a.onnx"
    )
    options = {"percentile": 99, "signed": True, "all_results": True, "exact": ["op:Gemm"]}
    assert Path("a.onnx").read_bytes() == yoke.quantize(MODEL, "samples", **options).to_bytes()
    succeed("quantize", MODEL, "--weights-only", "--bits", 8, "--block", 16, "-o", "b.onnx")
    assert Path("b.onnx").read_bytes() == yoke.quantize_weights(MODEL, bits=8, block=16).to_bytes()


def test_images_go_through_the_deployments_preprocessing():
    Path("photos/seven").mkdir(parents=True)
    for name, side, level in ("a.png", 8, 51), ("seven/b.PNG", 20, 204):
        Image.new("RGB", (side, side), (level,) * 3).save(Path("photos", name))
    assert "Add --preprocess" in fail("quantize", "digits.onnx", "photos")
    steps = "{image: {type: uint8, layout: NHWC, resize: linear, scale: 255}}"
    Path("deploy.yaml").write_text(f"model: digits.onnx\npreprocess: {steps}\n")
    succeed("quantize", "deploy.yaml", "--samples", "photos", "--save-calibration", "ranges.json")
    assert yoke.Calibration.load("ranges.json")["image"][:2] == pytest.approx((0.2, 0.8))
    assert yoke.Model("digits.quantized.onnx").get_inputs() == yoke.Model(MODEL).get_inputs()


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_no_input_is_overwritten(link):
    yoke.Model(MODEL).save("digits.onnx", weights="beside")
    for i, source in enumerate(["digits.onnx", "digits.onnx.data", "samples/2.npy"]):
        before = Path(source).read_bytes()
        for flag, name in ("-o", f"{i}.onnx"), ("--save-calibration", f"{i}.json"):
            link(source, name)
            assert "reads that file" in fail("quantize", "digits.onnx", "samples", flag, name)
        assert Path(source).read_bytes() == before
    succeed("quantize", "digits.onnx", "samples")
    assert list(Path().glob("digits.quantized*")) == [Path("digits.quantized.onnx")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give --samples"),
        (["samples", "-o", "samples/../digits.onnx"], "reads that file"),
        (["samples", "--save-calibration", "a.json", "-o", "folder.onnx"], "it is a folder"),
        (["samples", "--bits", 8], "--bits requires --weights-only"),
        (["samples", "--method", "minmax", "--percentile", 99], "does not apply"),
        (["samples", "--exact", "absent"], '"absent" matches no node'),
        (["--calibration", "other.json"], "other.json: the calibration is for another model"),
        (["--calibration", "absent.json"], "absent.json: No such file"),
        (["bad.npy"], 'bad.npy: input "image" is not finite'),
    ],
)
def test_a_failure_writes_nothing(arguments, message):
    net = Net()
    other = net.bytes(net.MatMul(net.input(net.random(1, 2)), net.random(2, 2)))
    yoke.calibrate(other, net.feeds).save("other.json")
    np.save("bad.npy", np.full((1, 8, 8), np.nan, np.float32))
    Path("folder.onnx").mkdir()
    before = set(Path().iterdir())
    assert message in fail("quantize", "digits.onnx", *arguments)
    assert set(Path().iterdir()) == before


def test_progress_shows_on_a_terminal():
    shown, _ = on_a_terminal("quantize", "digits.onnx", "samples")
    assert b"Calibrating: 4 of 4" in shown

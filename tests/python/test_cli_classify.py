"""`yoke classify` on a folder as people have it, against Pillow and numpy."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from command import fail, launch, report, succeed
from nets import Net

SIDE = 16
WEIGHTS = np.random.default_rng(0).normal(0, 0.1, (3 * SIDE * SIDE, 5)).astype(np.float32)
LABELS = ["cat", "crème brûlée", "dog, hound", "ship", "tree"]
NAMES = ["IMG_2.JPG", "IMG_10.jpeg", "a=b (1).png", "Été 2026/café.PNG"]


def picture(seed, size=(SIDE, SIDE)):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (*size, 3), np.uint8))


def logits_of(path, reduced_to=None):
    with Image.open(path) as image:
        image.draft("RGB", reduced_to)
        pixels = np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    return pixels.transpose(2, 0, 1).ravel() / 255 @ WEIGHTS


def scores_of(answer):
    return [found["score"] for found in sorted(answer["classes"], key=lambda c: c["index"])]


def save_model(path, make_output):
    net = Net()
    x = net.input(net.random(1, 3, SIDE, SIDE), ["batch", 3, SIDE, SIDE], "x")
    net.save(Path(path), make_output(net, x))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model("m.onnx", lambda net, x: net.MatMul(net.Flatten(x), WEIGHTS))
    steps = "{type: uint8, layout: NHWC, resize: linear, scale: 255}"
    Path("d.yaml").write_text(f"model: m.onnx\ndevices: cpu\npreprocess:\n  x: {steps}\n")
    Path("labels.txt").write_text("\n".join(LABELS))
    Path("photos/Été 2026").mkdir(parents=True)
    for seed, name in enumerate(NAMES):
        picture(seed).save(f"photos/{name}")
    for name in [".DS_Store", "._IMG_2.JPG", "Thumbs.db", "logits.npy"]:
        Path("photos", name).write_bytes(bytes(8))


def test_a_folder():
    lines = succeed("classify", "d.yaml", "photos", "--labels", "labels.txt").splitlines()
    for line, name in zip(lines, NAMES, strict=True):
        logits = logits_of(f"photos/{name}")
        score, label = line.removeprefix(f"photos/{name}").split(maxsplit=1)
        assert float(score) == pytest.approx(logits.max(), abs=1e-3)
        assert label == LABELS[logits.argmax()]


def test_probabilities_of_the_best_few():
    path = f"photos/{NAMES[0]}"
    (answer,) = report("classify", "d.yaml", path, "--top", 3, "--softmax")["pictures"]
    odds = np.exp(logits_of(path))
    assert answer["classes"] == [
        {"index": i, "label": f"class {i}", "score": pytest.approx(odds[i] / odds.sum(), abs=1e-4)}
        for i in np.argsort(-odds)[:3]
    ]


@pytest.mark.parametrize("factor", [2, 4, 8])
def test_a_large_jpeg_is_reduced_as_it_is_decoded(factor):
    exif = Image.Exif()
    exif[0x112] = 6
    picture(0, (SIDE * factor, SIDE * factor)).save("large.jpg", exif=exif)
    (answer,) = report("classify", "d.yaml", "large.jpg", "--top", 9)["pictures"]
    np.testing.assert_allclose(scores_of(answer), logits_of("large.jpg", (SIDE, SIDE)), atol=0.02)


def test_bad_files_do_not_stop_the_rest():
    Path("photos/IMG_3.jpg").write_bytes(Path("photos/IMG_2.JPG").read_bytes()[:-50])
    Path("photos/other.HEIC").write_bytes(bytes(8))
    result = launch("classify", "d.yaml", "absent.jpg", "photos", "--json")
    assert result.returncode == 1
    answers = json.loads(result.stdout)["pictures"]
    assert [a["path"] for a in answers if "classes" in a] == [f"photos/{name}" for name in NAMES]
    assert [a["path"] for a in answers if "error" in a] == ["absent.jpg", "photos/IMG_3.jpg"]
    for words in (
        "other.HEIC",
        "IMG_3.jpg: cannot decode it: it is cut short",
        "2 of 6 were skipped",
    ):
        assert words in result.stderr


def test_a_folder_without_pictures_does_not_stop_the_rest():
    Path("phone").mkdir()
    Path("phone/a.HEIC").write_bytes(bytes(8))
    result = launch("classify", "d.yaml", "phone", "photos")
    assert (result.returncode, len(result.stdout.splitlines())) == (1, len(NAMES))
    assert "a.HEIC" in result.stderr and "1 of 5 were skipped" in result.stderr


def test_labels_from_windows():
    command = "classify", "d.yaml", "photos", "--labels", "labels.txt", "--top", 5
    expected = succeed(*command)
    Path("labels.txt").write_text("\r\n".join([*LABELS, "", ""]), encoding="utf-8-sig")
    assert succeed(*command) == expected
    Path("labels.txt").write_text("\n".join(LABELS), encoding="utf-16")
    assert "expected text in UTF-8" in fail(*command)


def test_mistakes():
    Path("short.txt").write_text("cat\n")
    Path("empty").mkdir()
    assert "each of 5 classes, got 1" in fail("classify", "d.yaml", "photos", "--labels=short.txt")
    assert "No such file" in fail("classify", "d.yaml", "photos", "--labels=absent.txt")
    assert "Expected .jpg or .png" in fail("classify", "d.yaml", "empty")
    assert "Add --preprocess" in fail("classify", "m.onnx", "photos")
    assert "`yoke classify`" in fail("run", "d.yaml", "photos")


@pytest.mark.parametrize(
    "make_output",
    [
        lambda net, x: net.Relu(x),
        lambda net, x: net.MatMul(net.Flatten(x), WEIGHTS[:, :1]),
        lambda net, x: net.ArgMax(net.Flatten(x), axis=0),
    ],
    ids=["a picture", "one logit", "indices"],
)
def test_an_output_that_holds_no_scores(make_output):
    save_model("m.onnx", make_output)
    assert "expected a score for each class" in fail("classify", "d.yaml", "photos")

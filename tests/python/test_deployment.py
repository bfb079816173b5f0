"""Deployment files and keywords, which are one set of options."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yoke

from digits import DIGITS, MODEL, SPLIT
from nets import reference
from scheduling import untimed


def devices_used(session):
    return [partition["device"] for partition in session.explain()["partitions"]]


def test_the_example_is_split_and_right():
    samples = dict(np.load(DIGITS / "samples.npz"))
    session = yoke.Session(config=SPLIT)
    assert devices_used(session) == ["opencl", "cpu"]
    (given,) = session.run(None, samples)
    (expected,) = reference(MODEL, samples)
    np.testing.assert_allclose(given, expected, atol=1e-5)
    np.testing.assert_array_equal(given.argmax(axis=1), np.load(DIGITS / "labels.npy"))


def test_keywords_mean_what_the_keys_do():
    placement = {"/features/*": "opencl", "/classifier/*": "cpu"}
    by_keyword = yoke.Session(MODEL, devices=["opencl", "cpu"], placement=placement)
    for by_file in yoke.Session(config=SPLIT), yoke.Session(SPLIT):
        assert untimed(by_keyword.explain()) == untimed(by_file.explain())


def test_a_keyword_replaces_the_files_key():
    assert devices_used(yoke.Session(config=SPLIT, placement={"*": "cpu"})) == ["cpu"]
    assert devices_used(yoke.Session(config=SPLIT, devices="cpu", placement=None)) == ["cpu"]


def test_paths_start_at_the_files_folder(tmp_path, monkeypatch):
    folder = tmp_path / "modèles et réglages"
    folder.mkdir()
    shutil.copy(MODEL, folder / "réseau.onnx")
    (folder / "deploy.yml").write_text("model: réseau.onnx\r\n", encoding="utf-16")
    monkeypatch.chdir(tmp_path)
    session = yoke.Session(config=Path(folder.name, "deploy.yml"))
    assert session.get_inputs()[0].name == "image"


def test_the_model_may_come_beside_the_file(tmp_path):
    config = tmp_path / "deploy.yaml"
    config.write_text("devices: opencl\n")
    assert devices_used(yoke.Session(MODEL, config=config)) == ["opencl"]
    with pytest.raises(yoke.ConfigError, match=r"no model.*deploy\.yaml"):
        yoke.Session(config=config)
    with pytest.raises(yoke.ConfigError, match="no model"):
        yoke.Session()


def test_keywords_take_pythons_own_types(tmp_path):
    session = yoke.Session(
        MODEL,
        devices=("cpu",),
        threads=np.int64(1),
        shapes={"image": np.array([2, 1, 8, 8])},
        plugins=tmp_path,
    )
    assert devices_used(session) == ["cpu"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thread": 2}, 'unknown key "thread". Did you mean "threads"'),
        ({"colour": "red"}, "The keys are devices, goal"),
        ({"threads": -1}, 'threads: expected .*, got "-1"'),
        ({"threads": True}, 'threads: expected .*, got "true"'),
        ({"threads": object()}, "threads: expected .*, got object"),
        ({"devices": []}, "devices: the list is empty"),
        ({"devices": "\ud800"}, "devices: "),
        ({"precision": "fp8"}, 'precision: expected "exact" or .*, got "fp8"'),
        ({"shapes": {"image": [1, "c"]}}, "image: expected a size"),
        ({"placement": {"/absent/*": "cpu"}}, "/absent/"),
        ({"config": 3}, "expected the path of a deployment file"),
        ({"config": "absent.yaml"}, "absent.yaml: cannot read it"),
        ({"config": MODEL}, "digits.onnx"),
    ],
)
def test_a_wrong_option_is_a_config_error(options, message):
    with pytest.raises(yoke.ConfigError, match=message):
        yoke.Session(MODEL, **options)


def test_a_files_mistake_has_its_line(tmp_path):
    config = tmp_path / "deploy.yaml"
    config.write_text(f"model: {MODEL}\nplacment:\n  op:Conv: cpu\n")
    with pytest.raises(yoke.ConfigError, match=r'deploy\.yaml:2: .* Did you mean "placement"'):
        yoke.Session(config=config)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("devices:\n  - cpu\n  - opncl", ':4: device "opncl".*Did you mean "opencl"'),
        ("placement:\n  '*': cpu\n  op:Gemn: cpu", ':4: placement: "op:Gemn" matches no node'),
        ("devices: [cpu]\nmemory:\n  opencl: 1GB", ':4: memory names the device "opencl"'),
        ("threads: 1\nshapes: {imag: [[1, 64]]}", ':3: shapes: .*Did you mean "image"'),
    ],
)
def test_a_mistake_that_only_the_model_or_the_machine_shows_has_its_line(text, message, tmp_path):
    path = tmp_path / "deploy.yaml"
    path.write_text(f"model: {MODEL}\n{text}\n")
    with pytest.raises(yoke.Error, match="deploy.yaml" + message):
        yoke.Session(config=path)

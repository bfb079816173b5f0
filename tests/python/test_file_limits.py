"""YAML, arrays, images and calibrations past a limit are refused in little memory and time."""

import copy
import io
import json
import os
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import capped
from capped import MIB
from command import PROGRAM
from digits import MODEL

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")


def refusal(*arguments, **caps):
    result = capped.run([PROGRAM, *arguments], **caps)
    assert result.returncode == 1, result.stderr
    return result.stderr


def chain(link, length):
    """Anchors, each of which holds `link` around an alias of the one before."""
    lines = (f"a{i + 1}: &a{i + 1} {link.replace('@', f'*a{i}')}" for i in range(length))
    return "a0: &a0 {x: y}\n" + "\n".join(lines)


def items(count):
    return "[" + "a," * count + "]"


YAML = {
    "size": (lambda: "a" * (16 * MIB + 1), "at most 16 MiB"),
    "brackets": (lambda: "[" * (15 * MIB), "at most 1000000 marks"),
    "quotes": (lambda: "[" + '""' * (7 * MIB), "at most 1000000 marks"),
    "depth": (lambda: "[" * 1_000_000, "the limit is 32"),
    "depth by indenting": (lambda: "- " * 900_000, "the limit is 32"),
    "depth by aliases": (lambda: chain("[@]", 40), "the limit is 32"),
    "aliases": (lambda: chain("[@, @, @, @]", 20), "the limit is 128 MiB"),
    "merges": (lambda: chain("{<<: @, a: @, b: @}", 20), "the limit is 128 MiB"),
    "anchors": (lambda: "&a [" * 30 + items(200_000) + "]" * 30, "the limit is 128 MiB"),
    "a long key": (lambda: f"? {'k' * MIB}\n: {items(100_000)}", "the limit is 128 MiB"),
}


@pytest.mark.parametrize("case", YAML)
def test_a_deployment_file(case):
    text, message = YAML[case]
    Path("deploy.yaml").write_text(text())
    assert message in refusal("inspect", "deploy.yaml")


@pytest.mark.parametrize("case", ["size", "brackets", "depth by aliases", "aliases"])
def test_a_manifest(case):
    text, message = YAML[case]
    Path("plugin.yaml").write_text(text())
    assert message in refusal("inspect", MODEL, "--plugins", "plugin.yaml")


def test_an_endless_file():
    Path("deploy.yaml").symlink_to("/dev/zero")
    assert "at most 16 MiB" in refusal("inspect", "deploy.yaml")


def test_a_pin_for_each_of_100000_nodes_is_within_the_limits():
    pins = {f"/layers.{i}/attention/onnx::MatMul": "opencl" for i in range(100_000)}
    Path("deploy.yaml").write_text(json.dumps({"model": str(MODEL), "placement": pins}))
    result = capped.run([PROGRAM, "inspect", "deploy.yaml"])
    assert result.returncode == 0, result.stderr


def npy(shape, padding=0):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}" + " " * padding
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header.encode() + bytes(4)


@pytest.mark.parametrize(
    ("shape", "padding", "message"),
    [
        ((1,), 64 << 10, "header is over the limit of 64 KiB"),
        ((1,) * 33, 0, "rank is over the limit of 32"),
        ((1 << 36,), 0, "expected 274877906944 bytes for float32[68719476736], got 4"),
        ((1 << 39,), 0, "over the limit of 1 TiB"),
    ],
)
def test_an_array(shape, padding, message):
    Path("x.npy").write_bytes(npy(shape, padding))
    assert message in refusal("run", MODEL, "x.npy")


def refusal_of_archive(contents, method, change):
    """`change` is given the list from which the archive's directory is written."""
    with zipfile.ZipFile("x.npz", "w", method) as archive:
        archive.writestr("image.npy", contents)
        change(archive.filelist)
    return refusal("run", MODEL, "x.npz")


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        (1900 * MIB, "unpacks to over the limit of 1 GiB and 100 times its size"),
        (1 << 40, "claims more than the file can hold"),
        (len(npy((1,))), "holds more than it claims"),
    ],
)
def test_the_size_of_an_archives_member(claim, message):
    def change(members):
        members[0].file_size = claim

    contents = npy((1,)) + np.random.default_rng(0).bytes(2 * MIB)
    assert message in refusal_of_archive(contents, zipfile.ZIP_DEFLATED, change)


def test_members_that_share_their_bytes():
    def change(members):
        for index in range(2000):
            members.append(copy.copy(members[0]))
            members[-1].filename = f"{index}.npy"

    contents = npy((MIB // 4,)) + bytes(MIB)
    assert "more than the file can hold" in refusal_of_archive(contents, zipfile.ZIP_STORED, change)


@pytest.mark.parametrize(
    ("kind", "marker", "layout"), [("png", b"IHDR", ">II"), ("jpeg", b"\xc0\0\x0b\x08", ">HH")]
)
def test_an_image(kind, marker, layout):
    file = io.BytesIO()
    Image.new("L", (8, 8)).save(file, kind)
    sizes = [marker + struct.pack(layout, side, side) for side in (8, 16_000)]
    Path(f"x.{kind}").write_bytes(file.getvalue().replace(*sizes))
    steps = "image={type: uint8, layout: NHWC, resize: linear}"
    message = refusal("run", MODEL, f"x.{kind}", "--preprocess", steps)
    assert "16000 by 16000 pixels are over the limit of 250 megapixels" in message


CALIBRATIONS = {
    "brackets": (lambda: "[" * (32 * MIB), "over the limit of 4000000 lists and objects"),
    "depth": (lambda: '{"a":' + "[" * 300_000 + "]" * 300_000 + ',"b":0,"c":0}', "not a calib"),
    "keys": (lambda: json.dumps(dict.fromkeys(range(300_000))), "not a calibration file"),
}


@pytest.mark.parametrize("case", CALIBRATIONS)
def test_a_calibration(case):
    text, message = CALIBRATIONS[case]
    Path("c.json").write_text(text())
    assert message in refusal("quantize", MODEL, "--calibration", "c.json", "-o", "q.onnx")


def test_the_size_of_a_calibration():
    Path("c.json").touch()
    os.truncate("c.json", 1 << 30)
    message = refusal("quantize", MODEL, "--calibration", "c.json", "-o", "q.onnx")
    assert "over the limit of 256 MiB" in message

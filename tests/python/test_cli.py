"""The `yoke` command, run as a user would, against numpy and ONNX Runtime."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import yoke
from onnx import helper

from command import fail, launch, on_a_terminal, report, succeed
from digits import DIGITS, MODEL, SAMPLES, SPLIT
from nets import reference
from scheduling import untimed

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")


def save_echo(dtype=np.float32, **shapes):
    """Saves echo.onnx, which gives each input back as the output /out/<name>."""
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [helper.make_node("Identity", [name], [f"/out/{name}"]) for name in shapes],
        "echo",
        [helper.make_tensor_value_info(name, code, shape) for name, shape in shapes.items()],
        [helper.make_tensor_value_info(f"/out/{n}", code, shape) for n, shape in shapes.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), "echo.onnx")
    return "echo.onnx"


@pytest.fixture(scope="module")
def expected():
    return reference(MODEL, dict(np.load(SAMPLES)))[0]


def test_the_package_launches_the_program():
    printed = subprocess.check_output([sys.executable, "-m", "yoke", "--version"], text=True)
    assert printed == f"yoke {yoke.__version__}\n"


def test_devices_agree_with_python():
    listed = [(d["name"], d["kind"], d["available"], d["reason"]) for d in report("devices")]
    assert listed == [(d.name, d.kind, d.available, d.reason) for d in yoke.devices()]
    assert succeed("devices").splitlines()[1].split()[:3] == ["cpu", "cpu", "yes"]


def test_inspect_describes_the_model():
    nodes = onnx.load(MODEL).graph.node
    described = report("inspect", SPLIT)
    assert described["opset"] == 17
    assert described["inputs"] == [
        {"name": "image", "type": "float32", "shape": ["batch", 1, 8, 8]}
    ]
    assert described["operators"]["Conv"] == sum(node.op_type == "Conv" for node in nodes)
    assert "float32[batch,10]" in succeed("inspect", MODEL)


@pytest.mark.parametrize("command", ["inspect", "explain"])
def test_nodes_lists_every_node(command):
    printed = succeed(command, MODEL, "--nodes")
    assert all(node.name in printed for node in onnx.load(MODEL).graph.node)


@pytest.mark.parametrize(
    "arguments",
    [
        [SPLIT],
        [
            *("--devices", "opencl,cpu"),
            *("--placement", "/features/*=opencl"),
            *("--placement", "/classifier/*=cpu"),
            MODEL,
        ],
        [
            MODEL,
            *("--devices", "[{name: opencl}, cpu]"),
            *("--placement", "{/features/*: opencl, /classifier/*: cpu}"),
        ],
    ],
    ids=["file", "flags", "flags in YAML"],
)
def test_explain_agrees_with_python(arguments):
    assert untimed(report("explain", *arguments)) == untimed(yoke.Session(config=SPLIT).explain())


def test_a_flag_replaces_the_files_key():
    plan = report("explain", SPLIT, "--placement", "*=cpu", "--threads", "1", "--goal", "Latency")
    assert [partition["device"] for partition in plan["partitions"]] == ["cpu"]


@pytest.mark.parametrize(
    "inputs",
    [["x.npy"], ["-i", "x.npy"], ["--input", "image=x.npy"], [SAMPLES], ["x.npz"], ["a=b.npy"]],
)
def test_run_takes_every_form_of_input(inputs, expected):
    image = np.load(SAMPLES)["image"]
    np.save("x.npy", image)
    np.save("a=b.npy", image)
    np.savez("x.npz", image)
    succeed("run", MODEL, *inputs, "-o", "out.npy")
    np.testing.assert_allclose(np.load("out.npy"), expected, atol=1e-5)


def test_run_follows_a_deployment_file(expected):
    succeed("run", SPLIT, SAMPLES, "--output", "out.npz")
    np.testing.assert_allclose(np.load("out.npz")["probabilities"], expected, atol=1e-5)


def test_run_summarises_without_a_file(expected):
    (output,) = report("run", MODEL, SAMPLES)["outputs"]
    assert output["shape"] == [10, 10]
    np.testing.assert_allclose(
        [output["min"], output["max"], output["mean"], *output["first"]],
        [expected.min(), expected.max(), expected.mean(), *expected.flat[:8]],
        atol=1e-5,
    )
    assert succeed("run", MODEL, SAMPLES).startswith("probabilities  float32[10,10]")


def test_files_are_matched_with_inputs_by_stem():
    model = save_echo(a=[1], b=[1])
    for value, stem in enumerate("abc"):
        np.save(stem, np.float32([value]))
    succeed("run", model, "b.npy", "-i", "a.npy", "-o", "out.npz")
    assert {k: v.item() for k, v in np.load("out.npz").items()} == {"/out/a": 0, "/out/b": 1}
    assert "Write NAME=c.npy, with one of a, b" in fail("run", model, "a.npy", "c.npy")
    assert 'input "a" is given twice' in fail("run", model, "a.npy", "a=c.npy")
    assert "Use .npz" in fail("run", model, "a.npy", "b.npy", "-o", "out.npy")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i8", "f2", "f4", "f8"])
def test_arrays_make_the_round_trip_through_numpy(save, dtype):
    grid = (np.arange(24) % 5).astype(dtype).reshape(2, 3, 4)
    arrays = {
        "plain": grid,
        "fortran": np.asfortranarray(grid),
        "swapped": grid.astype(grid.dtype.newbyteorder()),
        "scalar": grid[0, 0, 1],
        "empty": grid[:0],
        "größe": np.zeros(100_000, dtype),
    }
    save("in.npz", **arrays)
    model = save_echo(dtype, **{name: array.shape for name, array in arrays.items()})
    succeed("run", model, "in.npz", "-o", "out.npz")
    outputs = np.load("out.npz")
    for name, array in arrays.items():
        np.testing.assert_array_equal(outputs[f"/out/{name}"], array.astype(dtype), strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_npy_version_is_read(version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, np.float32([1, 2]), version)
    assert report("run", save_echo(x=[2]), "x.npy")["outputs"][0]["first"] == [1, 2]


def test_an_archive_with_zip64_records_is_read(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    np.savez("x.npz", x=np.float32([1, 2]))
    assert b"PK\x06\x06" in Path("x.npz").read_bytes()
    assert report("run", save_echo(x=[2]), "x.npz")["outputs"][0]["first"] == [1, 2]


def test_run_never_overwrites_what_it_reads():
    model = save_echo(x=[2])
    np.save("x.npy", np.float32([1, 2]))
    os.symlink("x.npy", "link.npy")
    os.symlink(model, "model.npz")
    for output in ["x.npy", "./x.npy", "link.npy", model, "model.npz"]:
        assert "this run reads that file" in fail("run", model, "x=x.npy", "-o", output)


@pytest.mark.parametrize(
    ("command", "flag", "name"),
    [
        ("run", "-o", "a.npz"),
        ("run", "--trace", "a.json"),
        ("bench", "--trace", "a.json"),
        ("explain", "-o", "a.txt"),
        ("tune", "-o", "a.yaml"),
    ],
)
def test_no_command_overwrites_the_models_weights(command, flag, name):
    onnx.save(onnx.load(MODEL), "pair.onnx", save_as_external_data=True, location=name)
    assert "this run reads that file" in fail(command, "pair.onnx", flag, name)


def test_verify_passes_on_a_split():
    result = report("verify", SPLIT, SAMPLES)
    assert (result["passed"], result["culprit"]) == (True, None)
    assert result["outputs"][0]["error"] < 1e-4


def test_verify_fails_on_a_difference_and_names_the_node():
    # Folding a batch normalization into a convolution rounds differently.
    result = launch("verify", MODEL, SAMPLES, "--tolerance", "0", "--json")
    node = json.loads(result.stdout)["culprit"]["node"]
    assert result.returncode == 1
    assert node in {node.name for node in onnx.load(MODEL).graph.node}
    assert f'first at node "{node}"' in result.stderr
    assert "quantiz" not in result.stderr


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("exact", 1e-4), ("fp16", 1e-2), ("bf16", 5e-2), ("half", 5e-2)]
)
def test_verify_allows_for_the_precision(precision, tolerance):
    told = report("verify", MODEL, SAMPLES, "--precision", precision, "--devices", "cpu")
    assert told["tolerance"] == tolerance


def test_verify_explains_a_difference_after_a_quantization():
    yoke.quantize(MODEL, SAMPLES).save("codes.onnx")
    result = launch("verify", "codes.onnx", SAMPLES, "--tolerance", "0", "--devices", "cpu")
    advice = yoke.verify("codes.onnx", np.load(SAMPLES), tolerance=0, devices="cpu").advice
    assert "single steps" in advice
    assert advice in result.stderr


@pytest.mark.parametrize(
    ("arguments", "shape"),
    [
        ([], [1, 32]),
        (["--shapes", "mask=3,5"], [3, 5]),
        (["--shapes", "mask=3x5", "--shapes", "mask=4x6"], [3, 5]),
        (["--shapes", "ids=[3, 5]"], [3, 5]),
        (["--shapes", "{ids: [3, 5]}"], [3, 5]),
        (["mask.npy"], [2, 7]),
    ],
)
def test_seeded_inputs_share_their_named_sizes(arguments, shape):
    model = save_echo(np.int64, ids=["batch", "length"], mask=["batch", "length"])
    np.save("mask.npy", np.ones((2, 7), np.int64))
    inputs = report("verify", model, *arguments)["inputs"]
    assert [value["shape"] for value in inputs] == [shape, shape]


def test_seeded_inputs_repeat():
    assert report("verify", MODEL) == report("verify", MODEL)
    assert report("verify", MODEL) != report("verify", MODEL, "--seed", "1")


def test_bench_reports_every_figure():
    result = report("bench", MODEL, "--runs", "7")
    latency = [result["latency_us"][key] for key in ("min", "p50", "p90", "p99", "max")]
    *steps, total = result["startup_us"].values()
    assert result["runs"] == 7
    assert latency == sorted(latency)
    assert total == pytest.approx(sum(steps))
    assert result["peak_memory_bytes"] > MODEL.stat().st_size
    assert "float32[1,1,8,8], seeded" in succeed("bench", MODEL, "--seconds", "0")


def test_progress_shows_on_a_terminal_and_is_erased():
    shown, _ = on_a_terminal("explain", MODEL)
    assert b"Compiling" in shown
    assert shown.endswith(b"\r\x1b[K")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "A command is required"),
        (["walk"], "walk"),
        (["run"], "model is required. See `yoke run --help`."),
        (["run", MODEL, "--fast"], "--fast"),
        (["run", MODEL], '"image"'),
        (["run", "absent.onnx"], "absent.onnx"),
        (["run", SAMPLES], "samples.npz"),
        (["run", "absent.yaml"], "absent.yaml: cannot read it"),
        (["run", MODEL, "absent.npy"], "absent.npy: cannot read it"),
        (["run", MODEL, MODEL], "not a .npy file"),
        (["run", MODEL, DIGITS / "labels.npy"], "expected float32[batch,1,8,8], got int64[10]"),
        (["run", MODEL, SAMPLES, "-o", "out.csv"], "expected a .npy or .npz file"),
        (["run", MODEL, SAMPLES, "-o", "absent/out.npy"], "its folder does not exist"),
        (["explain", MODEL, "--threads", "-1"], "threads: expected a whole number"),
        (["explain", MODEL, "--devices", "absent"], "absent"),
        (["explain", MODEL, "--placement", "op:Conv"], "expected NODES=DEVICE"),
        (["explain", MODEL, "--shapes", "image=1,a"], "expected a size: a whole number from 0"),
        (["verify", MODEL, "--tolerance", "nan"], "expected a number from 0"),
        (["bench", MODEL, "--runs", "0"], "expected a number from 1"),
    ],
)
def test_a_failure_is_one_clear_line(arguments, message):
    assert message in fail(*arguments)

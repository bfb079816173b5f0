"""What is particular to the OpenCL plugin: its tiles, its limits and its drivers."""

import json
from pathlib import Path

import numpy as np
import opencl_cases
import pytest
import yoke
from drivers import POCL_ICD, assert_oclgrind_finds_nothing, on_opencl, only_drivers, run_python
from general_cases import FUSIONS, OPERATORS

from bench.suite.models import MODELS
from nets import Net, assert_same, reference

OCLGRIND_ICD = "/usr/lib/oclgrind/liboclgrind-rt-icd.so"

LIST_DEVICES = """
import json, yoke
found = [d for d in yoke.devices() if d.name.startswith("opencl")]
print(json.dumps([[d.name, d.available, d.description, d.reason] for d in found]))
"""


def edge(name, tiles):
    """Each kernel is slow to build, and Oclgrind runs the general ones in a GPU's shapes anyway."""
    repeats = tiles == "gpu" and name in FUSIONS | OPERATORS
    return pytest.param(name, tiles, marks=[pytest.mark.full] if repeats else [])


@pytest.mark.parametrize(
    ("name", "tiles"),
    [edge(name, tiles) for name in opencl_cases.CASES for tiles in ["cpu", "gpu"]],
)
def test_edges(name, tiles):
    opencl_cases.check(name, tiles=tiles)


@pytest.mark.cpu_drivers
# PoCL runs a group's work-items in turn, which hides races. Each set of limits picks another tile.
@pytest.mark.parametrize(
    "flags",
    [
        "--max-wgsize 1024",
        "--max-wgsize 7",
        # Oclgrind cannot follow uninitialized values through all optimized code.
        "--local-mem-size 4096 --uninitialized --build-options -cl-opt-disable",
    ],
)
def test_oclgrind_finds_nothing(flags, tmp_path):
    assert_oclgrind_finds_nothing(tmp_path, flags, opencl_cases.__file__)


def test_without_a_driver_the_reason_says_what_to_install(tmp_path):
    result = run_python("-c", LIST_DEVICES, **only_drivers(tmp_path))
    [(_, available, _, reason)] = json.loads(result.stdout)
    assert not available
    assert "no OpenCL driver" in reason
    assert "pocl-opencl-icd" in reason


@pytest.mark.cpu_drivers
@pytest.mark.skipif(not Path(OCLGRIND_ICD).exists(), reason="Oclgrind is not in Debian's place")
def test_every_platform_is_listed_with_emulators_last(tmp_path):
    drivers = only_drivers(tmp_path, OCLGRIND_ICD, POCL_ICD)
    result = run_python("-c", LIST_DEVICES, POCL_DEVICES="basic basic", **drivers)
    names, _, descriptions, reasons = zip(*json.loads(result.stdout), strict=True)
    assert names == ("opencl", "opencl:1", "opencl:2")
    assert ["Oclgrind" in text for text in descriptions] == [False, False, True]
    assert all("only when listed" in reason for reason in reasons)


@pytest.mark.cpu_drivers
def test_a_failed_build_shows_the_compilers_log(tmp_path):
    net = Net()
    path = net.save(tmp_path / "relu.onnx", net.Relu(net.input(net.random(3))))
    script = f"import yoke; yoke.Session({str(path)!r}, devices=['opencl'])"
    drivers = only_drivers(tmp_path, POCL_ICD)
    result = run_python("-c", script, POCL_EXTRA_BUILD_FLAGS="-Dpeel=1", **drivers)
    message = result.stderr.partition("DeviceError")[2]
    assert "cannot build the kernel elementwise" in message
    assert "prelude.cl" in message


def test_an_unknown_option_value_is_an_error():
    with pytest.raises(yoke.Error, match='expected auto, gpu or cpu, got "large"'):
        opencl_cases.check("one_full_tile", tiles="large")


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (lambda n: n.Abs(n.input(np.ones(2, np.float64))), "no float64 kernel"),
        (lambda n: n.MaxPool(n.input(n.random(*[2] * 6)), kernel_shape=[2] * 4), "no 4-D"),
        (lambda n: n.Transpose(n.input(n.random(*[2] * 9))), "more than 8 axes"),
    ],
)
def test_a_refusal_gives_its_reason(node, reason):
    net = Net()
    with pytest.raises(yoke.Error, match=reason):
        on_opencl(net.bytes(node(net)))


def test_a_tensor_past_32_bit_indices_is_an_error_that_the_session_survives():
    net = Net()
    x = net.input(np.ones((2, 1), np.float32), ["n", 1])
    session = on_opencl(net.bytes(net.ReduceMax(net.Equal(x, net.Transpose(x)), name="outer")))
    with pytest.raises(yoke.Error, match=r'"outer".*2147488281 is too large'):
        session.run(None, {"x0": np.ones((46341, 1), np.float32)})
    assert session.run(None, {"x0": np.ones((3, 1), np.float32)})[0].all()


def outer_sum():
    """A model whose inner value has n x n elements, though its input and output are small."""
    net = Net()
    x = net.input(np.ones((2, 1), np.int64), ["n", 1])
    return net.bytes(net.ReduceSum(net.CumSum(net.Add(x, net.Transpose(x)), 0)))


@pytest.mark.cpu_drivers
def test_a_buffer_past_the_devices_limit_is_an_error(tmp_path):
    path = tmp_path / "outer.onnx"
    path.write_bytes(outer_sum())
    script = f"""
import numpy, yoke
yoke.Session({str(path)!r}, devices=["opencl"]).run(None, dict(x0=numpy.ones((6500, 1), "int64")))
"""
    result = run_python("-c", script, POCL_MEMORY_LIMIT="1", **only_drivers(tmp_path, POCL_ICD))
    assert "the device allows" in result.stderr


def test_a_weight_of_several_pieces_arrives_whole():
    net = Net()
    table = net.random(2**21 + 5)
    indices = [0, 2**20 - 1, 2**20, 2**21, -1]
    model = net.bytes(net.Gather(table, net.input(indices)))
    assert_same(on_opencl(model).run(None, net.feeds), [table[indices]], tolerance=0, floor=0)


@pytest.mark.parametrize("offset", [0, 16, 4])
def test_shared_memory_needs_no_copy_unless_it_is_misaligned(offset):
    net = Net()
    y = net.MatMul(net.input(net.random(1024, 32)), net.random(32, 32))
    model = net.bytes(y, net.Neg(y, name="after"))
    session = yoke.Session(
        model, devices=["opencl", "cpu"], placement={"*": "opencl", "after": "cpu"}
    )
    room = np.zeros(2**17 + 8192, np.uint8)
    x = room[-room.ctypes.data % 4096 + offset :][: 2**17].view(np.float32).reshape(1024, 32)
    trace, runs = yoke.Trace(), []
    for _ in range(2):
        x[:] = net.random(1024, 32)
        runs.append((session.run(None, {"x0": x}, trace=trace), reference(model, {"x0": x})))
    for given, expected in runs:
        assert_same(given, expected)

    device = next(d for d in yoke.devices() if d.name == "opencl")
    aligned = offset == 0 or (offset == 16 and device.kind == "cpu")
    shared = aligned and device.properties["shares_host_memory"] == "yes"
    assert sum(event.kind == "upload" for event in trace.events) == (0 if shared else 2)


def test_the_first_fault_is_reported_with_its_value():
    net = Net()
    name = "*/ {} %s"  # not text that source code or a format string could hold
    first = net.Gather(np.zeros(5, np.int64), net.input([1, -(2**40)]), name=name)
    session = on_opencl(net.bytes(net.Div(7, first)))
    with pytest.raises(yoke.Error) as raised:
        session.run(None, net.feeds)
    assert f'"{name}" (Gather): index {-(2**40)} is out of range' in str(raised.value)


@pytest.mark.cpu_drivers
def test_no_text_of_a_model_reaches_the_compiler(tmp_path):
    """PoCL is told to keep each source, and whatever it made of it and of the options."""
    text = '*/ \\\n#error BEACON "{}" %s -DBEACON'
    net = Net()
    x = net.input(net.random(3, 1, 8), [text, 1, 8], name=f"input {text}")
    w = net.constant(net.random(1, 2, 8), name=f"weight {text}")
    y = net.RNN(x, w, net.random(1, 2, 2), hidden_size=2, activations=["Relu"], name=text)
    y = net.Pad(net.Sigmoid(y, name=f"map {text}"), [0] * 7 + [1], mode="edge")
    path = net.save(tmp_path / "model.onnx", y)
    options = {"devices": ["opencl"], "shapes": {x: [3, 1, 8]}}
    script = f"import yoke; yoke.Session({str(path)!r}, **{options!r})"
    kept = tmp_path / "pocl"
    keep = {"POCL_CACHE_DIR": str(kept), "POCL_LEAVE_KERNEL_COMPILER_TEMP_FILES": "1"}
    result = run_python("-c", script, **keep, **only_drivers(tmp_path, POCL_ICD))
    assert result.returncode == 0, result.stderr
    files = b"".join(file.read_bytes() for file in kept.rglob("*") if file.is_file())
    assert b"kernel void recur(" in files
    assert b"BEACON" not in files


@pytest.mark.full
@pytest.mark.parametrize("torchscript", [False, True], ids=["dynamo", "torchscript"])
@pytest.mark.parametrize("name", MODELS)
def test_the_suite_runs_on_opencl_alone(name, torchscript):
    path = MODELS[name].path(torchscript=torchscript)
    session = on_opencl(path)
    assert len(session.explain()["partitions"]) == 1
    for batch in [1, 2]:
        feeds = MODELS[name].inputs(batch)
        assert_same(session.run(None, feeds), reference(path, feeds), floor=0)

"""What the OpenCL plugin fuses, how its operators fail, and ONNX's own tests of them."""

import collections
import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import yoke
from drivers import POCL_ICD, assert_oclgrind_finds_nothing, on_opencl, only_drivers, run_python
from general_cases import FUSIONS, SLOW_TO_EMULATE, constants, layer
from graph_text import case, floats, ints

from nets import Net, assert_same, reference

HERE = Path(__file__).parent
ONE = np.ones(1, np.float32)


@pytest.mark.cpu_drivers
def test_chains_take_one_launch_and_a_layer_three():
    launches = {
        "chain_with_every_broadcast": 1,
        "rotary": 1,
        "prologues": 2,
        "residual_into_normalization": 2,  # the sum is read again after the normalization
        "lstm_with_everything": 3,
    }
    script = f"""
import opencl_cases
for name in {list(launches)}:
    opencl_cases.check(name)
    print("end of", name, flush=True)
"""
    result = run_python("-c", script, under=["oclgrind", "--inst-counts"])
    reports = re.findall(r"(.*?)end of (\w+)", result.stdout, re.DOTALL)
    assert {name: text.count("executed for kernel") for text, name in reports} == launches


def test_a_fused_node_without_arithmetic_is_predicted_to_be_free():
    def predicted(length):
        net = Net()
        y = net.input(net.random(1 << 20))
        for _ in range(length):
            y = net.Neg(y)
        return on_opencl(net.bytes(y)).explain()["predicted_us"]

    assert predicted(3) == pytest.approx(predicted(1), rel=0.01)


@pytest.mark.cpu_drivers
def test_new_shapes_build_no_kernels(tmp_path):
    model = onnx.load_from_string(FUSIONS["prologues"].model())
    for port in [*model.graph.input, *model.graph.output]:
        for axis, dim in enumerate(port.type.tensor_type.shape.dim):
            dim.dim_param = f"{port.name}{axis}"
    onnx.save(model, tmp_path / "model.onnx")
    script = f"""
import numpy, pathlib, yoke
session = yoke.Session({str(tmp_path / "model.onnx")!r}, devices=["opencl"], cache=False)
for shape in [(2, 3, 4), (1, 1, 1), (3, 700, 5)]:
    session.run(None, dict(x=numpy.ones(shape, "f"), gate=numpy.ones(shape[2:] * 3, "f")[:1, :1]))
    print(len(list(pathlib.Path({str(tmp_path)!r}).rglob("*.so"))))
"""
    drivers = only_drivers(tmp_path, POCL_ICD)
    result = run_python("-c", script, POCL_CACHE_DIR=str(tmp_path / "pocl"), **drivers)
    first, *later = map(int, result.stdout.split())
    assert first > 0
    assert later == [first, first]


def test_groups_on_several_threads_keep_their_local_memory_apart():
    rows = case("y = Softmax(x)", x=floats(1 << 15, 3))
    session, expected = on_opencl(rows.model()), reference(rows.model(), rows.inputs)
    for _ in range(10):
        assert_same(session.run(None, rows.inputs), expected)


def test_nan_is_the_largest_to_top_k_and_wins_both_args():
    best = case(
        constants(k=[3]) + " y0, y1 = TopK(x, k) y2 = ArgMax(x) y3 = ArgMin(x)",
        x=np.float32([-0.0, np.inf, np.nan, 0.0, -np.inf, np.nan]),
    )
    _, *positions = on_opencl(best.model()).run(None, best.inputs)
    assert [p.tolist() for p in positions] == [[2, 5, 1], [2], [2]]


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (
            case("y = ScatterND(x, i, u)", x=floats(3, 4), i=ints([[3]]), u=floats(1, 4)),
            "index 3 is out of range for an axis of size 3",
        ),
        (case("y = Mod(a, b)", a=ints([[7]]), b=ints([1, 0])), "by zero: 7 mod 0"),
        (
            case("y = RNN<hidden_size=2>(x, w, r, b, n, h)", **layer(1, 1, 2), n=np.int32([1, 4])),
            "sequence_lens holds 4, but there are 3 steps",
        ),
    ],
)
def test_bad_values_are_errors(graph, message):
    with pytest.raises(yoke.Error, match=message):
        on_opencl(graph.model()).run(None, graph.inputs)


def test_a_scatter_updates_a_cache_that_is_given_up():
    step = case("y = ScatterND(x, i, u)", x=floats(3, 4), i=ints([[0]]), u=floats(1, 4))
    session = on_opencl(step.model())
    expected, cache = step.inputs["x"].copy(), session.to_device(step.inputs["x"], "opencl")
    for row in [2, 0]:
        expected[row] = update = floats(1, 4)
        feeds = {"x": cache, "i": ints([[row]]), "u": update}
        [cache] = session.run(None, feeds, keep="y", give_up="x")
    np.testing.assert_array_equal(cache.numpy(), expected)


@pytest.mark.cpu_drivers
@pytest.mark.full
def test_the_groups_of_a_large_layer_do_not_race(tmp_path):
    assert_oclgrind_finds_nothing(tmp_path, "", HERE / "opencl_cases.py", SLOW_TO_EMULATE)


@pytest.mark.cpu_drivers
@pytest.mark.full
@pytest.mark.parametrize("sizes", ["fixed", "symbolic"])
def test_onnx_node_cases_pass_unless_refused(sizes, tmp_path):
    log = tmp_path / "oclgrind.log"
    oclgrind = ["oclgrind", "--num-threads", "1", "--max-errors", "5", "--log", log]
    result = run_python(HERE / "onnx_node_cases.py", "^(?!.*expanded)", sizes, under=oclgrind)
    assert result.returncode == 0, result.stderr
    outcomes = dict(map(json.loads, result.stdout.splitlines()))
    assert {name: text for name, text in outcomes.items() if text.startswith("failed")} == {}
    assert collections.Counter(outcomes.values())["passed"] >= 1000
    assert log.read_text() == ""


def test_long_rows_keep_their_last_digits():
    """Added one by one, each term would be rounded the same way by the sum so far."""
    net = Net()
    x = net.random(1, 8, 512, 1024) / 16 + np.float32(100.3)
    scores = np.where(np.arange(1 << 22) == 0, 0, -2.3).astype(np.float32)
    image = net.input(x)
    model = net.bytes(
        net.ReduceMean(image, [2, 3]),
        net.LayerNormalization(image, np.ones(1, np.float32), axis=1, epsilon=0.0),
        net.Softmax(net.input(scores)),
    )
    means, normal, shares = on_opencl(model).run(None, net.feeds)
    x, powers = x.astype(np.float64), np.exp(scores.astype(np.float64))
    np.testing.assert_allclose(means, x.mean((2, 3), keepdims=True), rtol=1e-5)
    assert np.abs(normal - (x - x.mean()) / x.std()).max() < 1e-2
    np.testing.assert_allclose(shares[:2], powers[:2] / powers.sum(), rtol=2e-5)


def test_a_scalar_product_is_clipped_by_bounds_of_one_element():
    dot = case("p = MatMul(v, v) y = Clip(p, low, high)", v=floats(5), low=-ONE, high=ONE / 8)
    assert_same(on_opencl(dot.model()).run(None, dot.inputs), [np.array(0.125, np.float32)])

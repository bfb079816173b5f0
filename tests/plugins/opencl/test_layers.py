"""The OpenCL plugin's packed layers, in every precision and at sizes that pick every tile."""

import layer_cases
import numpy as np
import pytest
from drivers import assert_oclgrind_finds_nothing, run_python
from layer_cases import CASES, TOLERANCES, attend, check, conv, linear


@pytest.mark.parametrize("name", CASES)
def test_layers(name):
    check(CASES[name])


@pytest.mark.parametrize(
    ("name", "precision"),
    [("residual_network", "fp16"), ("both_layouts_are_read", "fp16"), ("long_signals", "bf16")],
)
def test_layers_in_16_bits(name, precision):
    check(CASES[name], precision)


@pytest.mark.cpu_drivers
@pytest.mark.parametrize(
    ("precision", "flags", "names"),
    [
        ("fp16", "--max-wgsize 1024", ["long_signals", "shared_depth", "transformer_layer"]),
        ("bf16", "--max-wgsize 1024", ["residual_network"]),
        pytest.param("bf16", "--max-wgsize 1024", CASES, marks=pytest.mark.full),
        pytest.param("fp16", "--max-wgsize 1024", CASES, marks=pytest.mark.full),
        pytest.param("exact", "--max-wgsize 7", CASES, marks=pytest.mark.full),
        pytest.param("exact", "--local-mem-size 8192", CASES, marks=pytest.mark.full),
    ],
)
def test_oclgrind_finds_nothing_in_layers(precision, flags, names, tmp_path):
    assert_oclgrind_finds_nothing(tmp_path, flags, layer_cases.__file__, precision, *names)


@pytest.mark.cpu_drivers
def test_staged_transfers_of_several_pieces_arrive_whole():
    """Oclgrind has memory of its own, as a discrete GPU does."""
    script = """
import nets, yoke
net = nets.Net()
session = yoke.Session(net.bytes(net.Relu(net.input(net.random(3)))), devices=["opencl"], threads=1)
x = net.random(2**20 + 3)
assert (session.to_device(x, "opencl").numpy() == x).all()
"""
    result = run_python("-c", script, under=["oclgrind"])
    assert result.returncode == 0, result.stderr


@pytest.mark.cpu_drivers
def test_binaries_and_tuned_tiles_come_from_the_cache(tmp_path):
    """For the second process, PoCL is made unable to compile the kernels' source."""
    script = f"""
import logging, layer_cases
logging.basicConfig(level="DEBUG")
layer_cases.check(layer_cases.shared_depth, cache={str(tmp_path)!r}, tiles="gpu", tune=True)
"""
    cold = run_python("-c", script)
    assert cold.returncode == 0, cold.stderr
    assert "tuned linear" in cold.stderr
    warm = run_python("-c", script, POCL_EXTRA_BUILD_FLAGS="-Dpeel=1")
    assert warm.returncode == 0, warm.stderr
    assert "tuned linear" not in warm.stderr


@pytest.mark.full
@pytest.mark.parametrize("tensor_cores", [True, False])
@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("name", CASES)
def test_layers_with_every_primitive(name, precision, tensor_cores):
    check(CASES[name], precision, tiles="gpu", tensor_cores=tensor_cores)


@pytest.mark.full
@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("seed", range(12))
def test_layers_of_random_sizes(seed, precision):
    def size(most):
        return int(most ** rng.random())

    def case(net):
        batch, side, channels, filters = size(16), 2 + size(60), 8 * size(40), 8 * size(60)
        x = net.input(net.random(batch, channels, side, side + 1))
        x = conv(net, x, channels, filters, 3, 3, pads=[1] * 4, strides=[size(3), 1])
        image = conv(net, x, filters, size(700), 1, 1)

        length, heads = size(500), 1 + size(6)
        width = 8 * heads * size(17)
        x = net.input(net.random(batch, length, width))
        x = attend(net, *(linear(net, x, width, width) for _ in "qkv"), heads=heads)
        return [image, linear(net, x, width, size(3000))]

    rng = np.random.default_rng(seed)
    check(case, precision, tiles="gpu")

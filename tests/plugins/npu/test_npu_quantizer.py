"""The NPU takes what `yoke.quantize` writes."""

import pytest
import yoke
from npu_cases import needs_emulator

from float_nets import resnet, samples_for
from nets import Net, reference, relative_error

pytestmark = needs_emulator


@pytest.mark.parametrize(("all_results", "left"), [(False, {"Gemm"}), (True, set())])
def test_it_runs_all_but_the_ends(all_results, left):
    net = Net(17)
    model = net.bytes(resnet(net))
    quantized = yoke.quantize(model, samples_for(net), all_results=all_results)
    session = yoke.Session(quantized, devices=["npu", "cpu"])
    on_cpu = {node["op"] for node in session.explain()["nodes"] if node["device"] == "cpu"}
    assert on_cpu == {"QuantizeLinear", "DequantizeLinear"} | left
    assert relative_error(session.run(None, net.feeds)[0], reference(model, net.feeds)[0]) < 0.04

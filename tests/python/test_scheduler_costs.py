"""Costs that a profile alone gets wrong: narrow types, values between stages, slow layers."""

import numpy as np
import pytest
import yoke

from bench.scheduler.simulated import Simulated
from nets import Net, assert_same, reference
from scheduling import FAST, SLOW, chain, dense, placed, used

AGAIN = "planned again from the measured times of the first runs"


def start(folder, model, **options):
    return yoke.Session(model, plugins=[folder], **{"devices": ["cpu", "sim"]} | options)


def plans_of(session, model, feeds, runs):
    """The devices of each run."""
    expected, plans = reference(model, feeds), []
    for _ in range(runs):
        assert_same(session.run(None, feeds), expected)
        plans.append(used(session))
    return plans


def test_layers_that_are_slower_than_the_probes_move(tmp_path):
    Simulated(tmp_path, "cpu", **SLOW, laggards="*/product", lag=60)
    Simulated(tmp_path, "sim", **FAST | {"launch_us": 3000})
    model, feeds = chain(width=128, rows=16)
    session = start(tmp_path, model)
    assert plans_of(session, model, feeds, 12) == [{"cpu"}] * 5 + [{"sim"}] * 7
    assert AGAIN in session.explain()["notes"]


def test_a_second_plan_that_is_no_faster_is_given_up(tmp_path):
    Simulated(tmp_path, "cpu", **SLOW, laggards="*/product", lag=60)
    Simulated(tmp_path, "sim", **FAST | {"launch_us": 3000}, laggards="*/product", lag=3000)
    model, feeds = chain(width=128, rows=16)
    session = start(tmp_path, model)
    assert plans_of(session, model, feeds, 12) == [{"cpu"}] * 5 + [{"sim"}] * 5 + [{"cpu"}] * 2
    assert AGAIN not in session.explain()["notes"]


@pytest.mark.full
def test_a_failure_of_the_second_plan_costs_no_run(tmp_path):
    Simulated(tmp_path, "cpu", **SLOW, laggards="*/product", lag=60)
    Simulated(tmp_path, "sim", **FAST | {"launch_us": 3000}, fault_at="compile", fault_node="0/*")
    model, feeds = chain(width=128, rows=16)
    assert plans_of(start(tmp_path, model), model, feeds, 7) == [{"cpu"}] * 7


def test_a_value_for_a_later_stage_is_not_charged_a_trip_to_the_host(tmp_path):
    """As a detector's features wait for its boxes. The trip would take longer than the layer."""
    Simulated(tmp_path, "cpu", **SLOW)
    link = {"link_gbps": 0.05, "log": tmp_path / "sim.log"}
    sim = Simulated(tmp_path, "sim", refuse="NonZero", **FAST | link)
    net = Net()
    x = net.input(net.random(512, 8))
    features = net.MatMul(net.MatMul(x, net.random(8, 64)), net.random(64, 512), name="features")
    found = net.Squeeze(net.NonZero(net.input(np.arange(512) < 2)), [0])
    model = net.bytes(net.Gather(features, found, name="pool"))
    session = start(tmp_path, model)
    sim.forget()
    assert_same(session.run(None, net.feeds), reference(model, net.feeds))
    assert (placed(session)["features"], placed(session)["pool"]) == ("sim", "sim")
    assert sim.events("download") == [2 * 512 * 4]


@pytest.mark.full
def test_sizes_after_nonzero_come_from_the_run(tmp_path):
    Simulated(tmp_path, "cpu", **SLOW)
    Simulated(tmp_path, "sim", refuse="NonZero", **FAST | {"launch_us": 3000})
    net = Net()
    x = net.input(net.random(2048, 128))
    found = net.Squeeze(net.NonZero(net.input(np.ones(2048, bool), name="mask")), [0])
    model = net.bytes(dense(net, net.Gather(x, found), "head", 128))
    session = start(tmp_path, model)
    for count, device in [(2, "cpu"), (2048, "sim")]:
        session.run(None, net.feeds | {"mask": np.arange(2048) < count})
        assert placed(session)["head/product"] == device


def test_narrow_factors_are_predicted_faster_and_their_codes_cost_nothing(tmp_path):
    Simulated(tmp_path, "sim", gflops=5, narrow="bf16 int8", soft_groups=True, log="")
    net = Net()
    x = net.input(net.random(512, 512))
    codes = net.DequantizeLinear(net.random(512, 512).astype(np.int8), 0.1, name="codes")
    model = net.bytes(
        net.MatMul(x, net.random(512, 512), name="float32"),
        net.MatMul(x, net.random(512, 512), name="bfloat16"),
        net.MatMul(net.DequantizeLinear(net.QuantizeLinear(x, 0.1), 0.1), codes, name="int8"),
    )
    plan = start(tmp_path, model, devices="sim", precision="bf16", exact="float32").explain()
    times = {node["name"]: node["predicted_us"] for node in plan["nodes"]}
    assert times["float32"] > 1.5 * times["bfloat16"] > 2.25 * times["int8"]
    assert times["codes"] == 0


def test_a_convolution_has_the_time_of_the_normalization_that_is_folded_into_it():
    net = Net()
    y = net.Conv(net.input(net.random(1, 8, 16, 16)), net.random(8, 8, 3, 3))
    model = net.bytes(net.BatchNormalization(y, *[np.ones(8, np.float32)] * 4))
    convolution, normalization = yoke.Session(model, devices="cpu").explain()["nodes"]
    assert convolution["predicted_us"] > 0
    assert normalization["predicted_us"] is None


def test_partitions_that_run_in_turn_end_at_the_predicted_time(tmp_path):
    Simulated(tmp_path, "cpu", **SLOW)
    Simulated(tmp_path, "sim", **FAST)
    pins = {"0/*": "sim", "1/*": "cpu", "2/*": "sim", "3/*": "cpu"}
    plan = start(tmp_path, chain(layers=4)[0], placement=pins).explain()
    last = plan["partitions"][3]
    assert last["start_us"] + last["predicted_us"] == pytest.approx(plan["predicted_us"])

"""What the scheduler chooses: by time, within memory, groups and gears, and after tuning."""

import json

import numpy as np
import pytest
import yoke

from bench.scheduler.simulated import Simulated
from nets import BOOL, FLOAT, INT64, Net, assert_same, body, reference
from scheduling import FAST, SLOW, chain, dense, placed, towers, used


@pytest.fixture
def start(tmp_path):
    """Opens a session on "sim" and the host."""
    return lambda model, **options: yoke.Session(
        model, plugins=[tmp_path], **{"devices": ["sim", "cpu"]} | options
    )


@pytest.fixture
def slow_host(tmp_path):
    return Simulated(tmp_path, "cpu", **SLOW)


def check(session, model, feeds):
    assert_same(session.run(None, feeds), reference(model, feeds))


@pytest.mark.parametrize("devices", [["sim", "cpu"], ["cpu", "sim"]])
def test_a_large_batch_is_worth_the_trip_and_a_small_one_is_not(
    tmp_path, start, slow_host, devices
):
    Simulated(tmp_path, "sim", **FAST | {"launch_us": 3000})
    model, _ = chain(width=128)
    session = start(model, devices=devices)
    for rows, device in [(1, "cpu"), (2048, "sim"), (1, "cpu")]:
        check(session, model, {"x": Net().random(rows, 128)})
        assert used(session) == {device}


def test_a_device_that_fragments_the_model_is_passed_over(tmp_path, start, slow_host):
    Simulated(tmp_path, "sim", refuse="Relu", **FAST | {"launch_us": 3000})
    model, feeds = chain(layers=4)
    for strategy, partitions in [("first_accepts", 8), ("fastest", 1)]:
        session = start(model, strategy=strategy)
        check(session, model, feeds)
        assert len(session.explain()["partitions"]) == partitions
    reasons = {node["op"]: node["reason"] for node in session.explain()["nodes"]}
    assert "no Relu kernel" in reasons["Relu"]


def test_branches_go_to_different_devices(tmp_path, start, slow_host):
    Simulated(tmp_path, "sim", own_memory=False, **SLOW)
    model, feeds = towers()
    session = start(model)
    check(session, model, feeds)
    devices = placed(session)
    assert devices["a0/product"] == devices["a1/product"] != devices["b0/product"]


@pytest.mark.parametrize("limited_by", ["the device", "the option"])
def test_a_model_too_large_for_a_device_is_split(tmp_path, start, slow_host, limited_by):
    limit = 5 * 256 * 256 * 4
    own = {"memory": limit} if limited_by == "the device" else {}
    sim = Simulated(tmp_path, "sim", **FAST | own | {"log": tmp_path / "sim.log"})
    model, feeds = chain(layers=8, width=256, rows=32)
    options = {"shapes": {"x": [[32, 256]]}, "memory": {} if own else {"sim": limit}}
    start(model, **options).explain()  # the first session measures the device
    sim.forget()
    session = start(model, **options)
    check(session, model, feeds)
    assert used(session) == {"sim", "cpu"}
    assert limit / 2 < max(sim.events("memory")) <= limit


def test_a_model_is_split_over_two_small_devices(tmp_path, start):
    for name in ["sim", "twin"]:
        Simulated(tmp_path, name, memory=6 * 256 * 256 * 4)
    model, feeds = chain(layers=8, width=256)
    session = start(model, devices=["sim", "twin"])
    check(session, model, feeds)
    assert used(session) == {"sim", "twin"}


@pytest.mark.parametrize("options", [{"devices": ["sim"]}, {"placement": {"*": "sim"}}])
def test_a_model_that_cannot_fit(tmp_path, start, options):
    Simulated(tmp_path, "sim")
    model, feeds = chain(width=256)
    with pytest.raises(yoke.Error, match=r"(?s)(?=.*sim)(?=.*memory)"):
        start(model, memory={"sim": "300 KiB"}, **options).run(None, feeds)


LAYER = 256 * 256 * 4


def stages():
    """A model with the host's nodes between its layers "0/", "1/" and "2/", and its feeds."""
    net = Net()
    y = net.input(net.random(4, 256), ["batch", 256], name="x")
    for layer in range(3):
        y = net.SequenceAt(net.SequenceConstruct(dense(net, y, layer, 256)), net.input(0))
    return net.bytes(y), net.feeds


@pytest.mark.parametrize("goal", ["latency", "throughput"])
def test_stages_share_a_limit_as_sizes_grow(tmp_path, start, slow_host, goal):
    sim = Simulated(tmp_path, "sim", **FAST | {"log": tmp_path / "sim.log"})
    model, feeds = stages()
    session = start(model, memory={"sim": 6 * LAYER}, goal=goal)
    sim.forget()
    for rows in [4, 64, 128, 250, 4, 600, 128]:
        check(session, model, feeds | {"x": Net().random(rows, 256)})
    assert 3 * LAYER < max(sim.events("memory")) <= 6 * LAYER


def test_an_early_stage_leaves_room_for_the_pins_of_a_later_one(tmp_path, start, slow_host):
    Simulated(tmp_path, "sim", **FAST)
    model, feeds = stages()
    options = {"memory": {"sim": 5 * LAYER // 2}, "strategy": "first_accepts"}
    session = start(model, placement={"2/*": "sim"}, **options)
    check(session, model, feeds)
    assert [placed(session)[f"{layer}/product"] for layer in range(3)] == ["sim", "cpu", "sim"]
    with pytest.raises(yoke.DeviceError, match="does not fit"):
        start(model, placement={"?/*": "sim"}, **options)


def test_assumed_sizes_need_not_fit(tmp_path):
    Simulated(tmp_path, "sim")
    net = Net()
    model = net.bytes(net.Relu(net.input(net.random(2, 3, 4, 5), ["a", "b", "c", "d"])))
    session = yoke.Session(model, plugins=[tmp_path], devices=["sim"], memory={"sim": "1 MiB"})
    assert used(session) == {"sim"}
    check(session, model, net.feeds)


def test_plans_make_room_for_each_other_after_the_file_is_gone(tmp_path, start, slow_host):
    Simulated(tmp_path, "sim", **FAST)
    model, feeds = chain(layers=4, width=256)
    path = tmp_path / "model.onnx"
    path.write_bytes(model)
    session = start(path, memory={"sim": 5 * LAYER}, strategy="first_accepts")
    path.write_bytes(b"")
    check(session, model, {"x": Net().random(300, 256)})
    check(session, model, feeds)


def quantised():
    net = Net()
    x = net.input(net.rng.integers(-9, 9, (4, 16), np.int8))
    zero = np.int8(0)
    weights = net.DequantizeLinear(net.rng.integers(-9, 9, (16, 16), np.int8), 0.25, zero)
    values = net.DequantizeLinear(x, 0.5, zero, name="in")
    product = net.MatMul(values, weights, name="product")
    result = net.QuantizeLinear(product, 1.0, zero, name="out")
    return net.bytes(result, net.Neg(values, name="beside")), net.feeds


@pytest.mark.parametrize(
    ("pins", "device"), [({}, "sim"), ({"product": "sim"}, "sim"), ({"out": "cpu"}, "cpu")]
)
def test_a_hard_group_is_never_cut(tmp_path, start, pins, device):
    Simulated(tmp_path, "sim", hard_groups=True, refuse="Neg", emulated=True)
    model, feeds = quantised()
    session = start(model, placement=pins)
    check(session, model, feeds)
    devices = placed(session)
    assert (devices["product"], devices["out"], devices["beside"]) == (device, device, "cpu")


class TestGears:
    SHAPES = {"x": [[1, 256], [8, 256]]}  # noqa: RUF012

    @pytest.fixture
    def sim(self, tmp_path):
        return Simulated(tmp_path, "sim", static_shapes=True, emulated=True)

    def test_each_has_one_program_and_they_share_weights(self, start, sim):
        model, _ = chain(width=256)
        session = start(model, shapes=self.SHAPES)
        for rows in [1, 8, 1, 8]:
            check(session, model, {"x": Net().random(rows, 256)})
            assert used(session) == {"sim"}
        assert (len(sim.events("compile")), len(sim.events("run"))) == (2, 4)
        assert max(sim.events("memory")) < 4 * 256 * 256 * 4

    def test_another_shape_goes_elsewhere(self, start, sim):
        model, feeds = chain(width=256, rows=3)
        session = start(model, shapes=self.SHAPES)
        check(session, model, feeds)
        assert used(session) == {"cpu"}
        assert not sim.events("run")
        assert "gear" in json.dumps(session.explain())

    def test_a_body_has_none_and_says_why(self, start, sim):
        net = Net()
        x = net.input(net.random(8, 256), ["batch", 256], name="x")
        step = body(net, lambda _, on, y: [on, net.Neg(y, name="in")], i=INT64, on=BOOL, y=FLOAT)
        model = net.bytes(net.Loop(net.input(3), net.input(True), x, body=step))
        session = start(model, shapes=self.SHAPES)
        check(session, model, net.feeds)
        reasons = {node["name"]: node["reason"] for node in session.explain()["nodes"]}
        assert "`shapes` does not settle" in reasons["in"]

    @pytest.mark.parametrize("options", [{"placement": {"1/*": "sim"}}, {"devices": ["sim"]}])
    def test_pinned_nodes_list_them(self, start, sim, options):
        model, feeds = chain(width=256, rows=3)
        session = start(model, shapes=self.SHAPES, **options)
        with pytest.raises(yoke.Error, match=r"\[1, ?256\].*\[8, ?256\]"):
            session.run(None, feeds)
        check(session, model, {"x": Net().random(8, 256)})


def test_a_tuned_file_repeats_the_plan(tmp_path, slow_host):
    Simulated(tmp_path, "sim", refuse="Tanh", **FAST)
    net = Net()
    x = net.input(net.random(128, 256))
    path = net.save(tmp_path / "model.onnx", net.Tanh(dense(net, x, "[layer]*", 256), name=""))
    saved = tmp_path / "tuned/deploy.yaml"
    saved.parent.mkdir()
    tuning = yoke.tune(path, net.feeds, save=saved, devices=["cpu", "sim"], plugins=[tmp_path])
    assert tuning.best.measured_us == min(trial.measured_us for trial in tuning.trials)
    assert set(tuning.placement.values()) == {"sim", "cpu"}

    Simulated(
        tmp_path, "sim", refuse="Tanh", emulated=True
    )  # which, listed last, gets nothing unpinned
    session = yoke.Session(config=saved)
    check(session, path, net.feeds)
    assert placed(session) == {"[layer]*/product": "sim", "[layer]*/relu": "sim", "Tanh_2": "cpu"}


def test_tuning_pins_a_node_in_parts_where_all_of_them_can_run(tmp_path, slow_host):
    Simulated(tmp_path, "sim", refuse="Transpose", **FAST)
    net = Net()
    y = dense(net, net.input(net.random(128, 256)), 0, 256)
    model = net.bytes(net.Einsum(y, net.random(256, 256), equation="ij,jk->ki", name="parts"))
    options = {"devices": ["cpu", "sim"], "plugins": [tmp_path]}
    tuning = yoke.tune(model, net.feeds, **options)
    session = yoke.Session(model, placement=tuning.placement, **options)
    check(session, model, net.feeds)
    assert placed(session) == {"0/product": "sim", "0/relu": "sim", "parts": "cpu"}


def test_a_trace_has_every_device(tmp_path, start):
    Simulated(tmp_path, "sim", **FAST)
    model, feeds = chain()
    session = start(model, placement={"[02]/*": "cpu", "1/*": "sim"})
    trace = yoke.Trace()
    session.run(None, feeds, trace=trace)
    events = sorted(trace.events, key=lambda event: event.begin_us)
    assert [(event.kind, event.device) for event in events if event.kind != "kernel"] == [
        ("partition", "cpu"),
        ("upload", "sim"),
        ("partition", "sim"),
        ("download", "sim"),
        ("partition", "cpu"),
    ]
    assert any("1/product" in event.nodes for event in events if event.kind == "kernel")
    trace.save(tmp_path / "trace.json")
    rows = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {"cpu", "sim"} <= {row["args"].get("name") for row in rows if row["ph"] == "M"}

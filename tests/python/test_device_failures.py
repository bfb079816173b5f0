"""A device that fails is left out unless it is pinned, and the session stays usable."""

import ctypes
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yoke

from bench.scheduler.simulated import Simulated
from nets import Net, assert_same, reference
from scheduling import FAST, SLOW, chain, placed, used

MODEL, FEEDS = chain()
AT_COMPILE = [("compile", "failed"), ("compile", "refused"), ("compile", "memory")]
AT_RUN = [("run", "lost"), ("run", "memory"), ("copy", "lost")]


@pytest.fixture
def start(tmp_path):
    """Opens a session whose first device has that fault, and takes what it accepts."""

    def open_session(at, fault, model=MODEL, placement=None, devices=("sim", "cpu"), **options):
        Simulated(tmp_path, "sim", emulated=True, fault_at=at, fault=fault, **options)
        return yoke.Session(model, devices=devices, placement=placement or {}, plugins=[tmp_path])

    return open_session


def check(session):
    assert_same(session.run(None, FEEDS), reference(MODEL, FEEDS))


def check_left_out(session, caplog):
    assert used(session) == {"cpu"}
    assert any("sim" in note and "simulated fault" in note for note in session.explain()["notes"])
    *earlier, last = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert re.search('"sim".*simulated fault.*without it', last)
    assert all("out of memory" in warning and "less on it" in warning for warning in earlier)


@pytest.mark.parametrize(("at", "fault"), [*AT_COMPILE, ("query", "failed"), ("alloc", "memory")])
def test_a_device_that_fails_to_prepare_is_left_out(start, caplog, at, fault):
    session = start(at, fault)
    check(session)
    check_left_out(session, caplog)


@pytest.mark.parametrize("options", [{"placement": {"1/*": "sim"}}, {"devices": ["sim"]}])
@pytest.mark.parametrize(("at", "fault"), AT_COMPILE)
def test_unless_it_is_needed(start, at, fault, options):
    with pytest.raises(yoke.DeviceError, match=r'"sim".*compile.*simulated fault'):
        check(start(at, fault, **options))


@pytest.mark.parametrize("placement", [{}, {"1/*": "cpu"}], ids=["whole", "split"])
@pytest.mark.parametrize(("at", "fault"), AT_RUN)
def test_a_device_that_fails_in_a_run_is_left_out(start, caplog, tmp_path, at, fault, placement):
    session = start(at, fault, placement=placement, fault_file=tmp_path / "now")
    check(session)
    assert "sim" in used(session)
    (tmp_path / "now").touch()
    check(session)
    check(session)
    check_left_out(session, caplog)


def test_it_is_lost_under_many_runs_at_once(start, caplog):
    session = start("run", "lost", placement={"1/*": "cpu"}, fault_after=21)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [session] * 40))
    check_left_out(session, caplog)


@pytest.mark.parametrize("lasts", ["once", "until_opened"])
@pytest.mark.parametrize("at", ["run", "copy"])
def test_a_pinned_device_that_is_lost_fails_that_run(start, at, lasts):
    session = start(at, "lost", placement={"1/*": "sim"}, fault_after=2, fault_lasts=lasts)
    with pytest.raises(yoke.DeviceError, match=r'"sim" was lost.*simulated fault'):
        for _ in range(3):
            check(session)
    check(session)
    assert used(session) == {"sim"}


def test_a_pinned_device_that_stays_lost_fails_every_run(start):
    session = start("run", "lost", placement={"1/*": "sim"})
    for _ in range(3):
        with pytest.raises(yoke.DeviceError, match="sim"):
            check(session)


def test_a_tensor_on_a_lost_device_is_an_error(start):
    session = start("run", "lost")
    tensor = session.to_device(FEEDS["x"], "sim")
    with pytest.raises(yoke.Error, match="sim"):
        session.run(None, {"x": tensor})
    check(session)


def test_a_bad_index_is_not_the_fault_of_the_device(start, caplog):
    net = Net()
    model = net.bytes(net.Gather(np.arange(4.0), net.input([0], name="i")))
    session = start("", "failed", model)
    with pytest.raises(yoke.Error, match="Gather"):
        session.run(None, {"i": [9]})
    assert session.run(None, {"i": [2]})[0] == 2
    assert used(session) == {"sim"}
    assert not caplog.records


@pytest.mark.parametrize("placement", [{}, {"fixed": "sim"}])
def test_a_second_plan_without_room_leaves_the_first(tmp_path, caplog, placement):
    """The device has little bandwidth, so "batched" is worth moving there only for many rows."""
    Simulated(tmp_path, "cpu", **SLOW)
    fault = {"fault_at": "compile", "fault": "memory", "fault_node": "batched"}
    Simulated(tmp_path, "sim", **FAST | {"gbps": 0.3} | fault)
    net = Net()
    fixed = net.MatMul(net.input(net.random(512, 256)), net.random(256, 256), name="fixed")
    x = net.input(net.random(2048, 256), ["batch", 256])
    model = net.bytes(fixed, net.MatMul(x, net.random(256, 256), name="batched"))
    session = yoke.Session(model, plugins=[tmp_path], devices=["sim", "cpu"], placement=placement)
    for rows in [1, 2048, 1024, 1]:
        feeds = net.feeds | {x: net.feeds[x][:rows]}
        assert_same(session.run(None, feeds), reference(model, feeds))
        assert placed(session) == {"fixed": "sim", "batched": "cpu"}
    (warning,) = (record.message for record in caplog.records if record.levelname == "WARNING")
    assert re.search('"sim" is out of memory.*keeps the plans that it has', warning)


def test_the_memory_of_a_failed_run_outlives_a_device_that_shares_it(tmp_path):
    perturb, freed = -6, 0xA5  # glibc's M_PERTURB fills what is freed
    sim = Simulated(tmp_path, "sim", emulated=True, shares=True)
    net = Net()
    model = net.bytes(net.Gather(np.zeros((4, 1024)), net.input([0], name="i")))
    session = yoke.Session(model, plugins=[tmp_path], devices=["sim"])
    ctypes.CDLL(None).mallopt(perturb, freed)
    try:
        assert not session.run(None, {"i": [2]})[0].any()
        with pytest.raises(yoke.Error, match="Gather"):
            session.run(None, {"i": [9]})
    finally:
        ctypes.CDLL(None).mallopt(perturb, 0)
    assert len(sim.events("unshare")) == 4  # an input and an output of each run
    assert freed not in sim.events("unshare")

"""Concurrent requests: run_async, the queue, cancellation, time-outs and throughput."""

import asyncio
import contextlib
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yoke

from bench.scheduler.simulated import Simulated
from nets import BOOL, FLOAT, INT64, Net, assert_same, body, reference
from scheduling import FAST, SLOW, chain, dense, towers

MODEL, FEEDS = chain()
EXPECTED = reference(MODEL, FEEDS)
ENDLESS = {"x": Net().random(100_000, 16)}  # minutes on `slow`, where FEEDS takes a few ms


@pytest.fixture
def slow(tmp_path):
    return Simulated(tmp_path, "sim", gflops=0.001, emulated=True)


@pytest.fixture
def start(tmp_path, slow):
    return lambda **options: yoke.Session(MODEL, devices="sim", plugins=[tmp_path], **options)


async def until(condition):
    while not condition():
        await asyncio.sleep(0.001)


@pytest.mark.parametrize("queue", [1, 64])
def test_each_request_gets_its_own_result(queue):
    session = yoke.Session(MODEL, devices="cpu", queue=queue)
    net = Net()
    runs = [{"x": net.random(i % 5, 16)} for i in range(300)]

    async def main():
        return await asyncio.gather(*[session.run_async(None, feeds) for feeds in runs])

    with ThreadPoolExecutor(2) as pool:
        for results in pool.map(asyncio.run, [main(), main()]):
            for feeds, given in zip(runs, results, strict=True):
                assert_same(given, session.run(None, feeds))


def test_an_error_reaches_its_task(start):
    async def main(session):
        with pytest.raises(yoke.InputError, match='"x"'):
            await session.run_async(None, {"x": [1]})
        (kept,) = await session.run_async(None, FEEDS, keep="*")
        assert_same([kept.numpy()], EXPECTED)

    asyncio.run(main(start()))


def test_a_full_queue_leaves_the_loop_free(start, slow):
    async def main(session):
        stuck = [asyncio.create_task(session.run_async(None, ENDLESS)) for _ in range(12)]
        await until(lambda: slow.events("run"))
        with pytest.raises(yoke.Cancelled, match="time"):
            await session.run_async(None, FEEDS, timeout=0.02)
        last = asyncio.create_task(session.run_async(None, FEEDS))
        assert len(slow.events("run")) < 12
        for task in reversed(stuck):
            task.cancel()
        assert_same(await last, EXPECTED)
        assert all(task.cancelled() for task in stuck)
        assert slow.events("cancelled")

    asyncio.run(main(start(queue=2)))


@pytest.mark.parametrize("how", ["timeout", "stop"])
def test_a_queued_request_ends_without_waiting_its_turn(start, slow, how):
    async def main(session):
        stuck = asyncio.create_task(session.run_async(None, ENDLESS))
        await until(lambda: slow.events("run"))
        for _ in range(3):  # so each has given its place back
            stop = yoke.Stop()
            if how == "stop":
                asyncio.get_running_loop().call_later(0.01, stop.request)
            timeout = 0.01 if how == "timeout" else None
            with pytest.raises(yoke.Cancelled, match=r"(cancelled|time-out)$"):
                await session.run_async(None, FEEDS, stop=stop, timeout=timeout)
        assert not stuck.done()
        stuck.cancel()
        assert_same(await session.run_async(None, FEEDS), EXPECTED)

    asyncio.run(main(start(queue=1)))


def test_a_stop_from_another_thread(start, slow):
    session, stop = start(), yoke.Stop()

    def stop_it():
        asyncio.run(until(lambda: slow.events("run")))
        stop.request()

    threading.Thread(target=stop_it).start()  # which can work only if the run releases the GIL
    with pytest.raises(yoke.Cancelled):
        session.run(None, ENDLESS, stop=stop)
    assert stop.requested
    with pytest.raises(yoke.Cancelled):
        asyncio.run(session.run_async(None, FEEDS, stop=stop))
    assert_same(session.run(None, FEEDS, stop=yoke.Stop()), EXPECTED)


def test_a_time_out(start, caplog):
    session = start()
    with pytest.raises(yoke.Cancelled, match="time"):
        session.run(None, ENDLESS, timeout=0.02)
    with pytest.raises(yoke.Cancelled, match="time"):
        asyncio.run(session.run_async(None, ENDLESS, timeout=0.02))
    for timeout in [600, 1e300, float("inf")]:
        assert_same(session.run(None, FEEDS, timeout=timeout), EXPECTED)
    assert issubclass(yoke.Cancelled, yoke.Error)
    assert not caplog.records


def test_a_time_out_that_passes_while_the_request_is_made():
    async def main(session):
        for nanoseconds in range(0, 20_000, 10):
            with contextlib.suppress(yoke.Cancelled):
                assert_same(
                    await session.run_async(None, FEEDS, timeout=nanoseconds / 1e9), EXPECTED
                )

    asyncio.run(main(yoke.Session(MODEL, devices="cpu")))


def test_a_time_out_ends_an_endless_loop():
    net = Net()
    step = body(net, lambda _, going, x: [going, net.Neg(x)], i=INT64, going=BOOL, x=FLOAT)
    model = net.bytes(net.Loop(None, net.input(True), net.input(net.random(2)), body=step))
    with pytest.raises(yoke.Cancelled):
        yoke.Session(model, devices="cpu").run(None, net.feeds, timeout=0.02)


@pytest.mark.parametrize("way", ["run_async", "threads"])
def test_throughput_uses_every_device(tmp_path, way):
    devices = ["cpu", "sim", "twin"]
    for name in devices:
        Simulated(tmp_path, name, **SLOW)
    model, feeds = chain(width=128, rows=256)
    session = yoke.Session(model, plugins=[tmp_path], devices=devices, goal="throughput")
    expected, trace = session.run(None, feeds), yoke.Trace()

    async def main():
        return await asyncio.gather(
            *[session.run_async(None, feeds, trace=trace) for _ in range(24)]
        )

    if way == "run_async":
        results = asyncio.run(main())
    else:
        with ThreadPoolExecutor(6) as pool:
            results = list(pool.map(lambda _: session.run(None, feeds, trace=trace), range(24)))
    for given in results:
        assert_same(given, expected)
    assert {event.device for event in trace.events} == set(devices)


def test_throughput_does_not_split_what_each_device_can_run_whole(tmp_path):
    for name in ["cpu", "sim"]:
        Simulated(tmp_path, name, own_memory=False, **SLOW)
    model, _ = towers()
    session = yoke.Session(model, plugins=[tmp_path], devices=["cpu", "sim"], goal="throughput")
    assert len(session.explain()["partitions"]) == 1


def test_throughput_puts_no_whole_copy_in_the_way_of_a_pipeline(tmp_path):
    Simulated(tmp_path, "cpu", **SLOW)
    Simulated(tmp_path, "sim", refuse="Relu", **FAST)
    model, feeds = chain(layers=4, width=256, rows=128)
    session = yoke.Session(model, plugins=[tmp_path], devices=["cpu", "sim"], goal="throughput")
    traces = [yoke.Trace() for _ in range(24)]
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda trace: session.run(None, feeds, trace=trace), traces))
    assert all({event.device for event in trace.events} == {"cpu", "sim"} for trace in traces)


def test_throughput_moves_work_to_the_device_that_the_fastest_plan_leaves_idle(tmp_path):
    Simulated(tmp_path, "cpu", **SLOW)
    Simulated(tmp_path, "sim", own_memory=False, refuse="Tanh", **FAST | {"gflops": 15})
    net = Net()
    y = net.input(net.random(128, 256))
    for layer in range(8):
        y = dense(net, y, layer, 256)
    model = net.bytes(net.Tanh(y))
    session = yoke.Session(model, plugins=[tmp_path], devices=["cpu", "sim"], goal="throughput")
    trace = yoke.Trace()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: session.run(None, net.feeds, trace=trace), range(24)))
    on_host = {node for event in trace.events if event.device == "cpu" for node in event.nodes}
    assert any(node.endswith("/product") for node in on_host)


ABANDON = """
import asyncio, gc, sys, time
import numpy as np
import yoke

def kernel(x):
    time.sleep(0.01)
    return x

yoke.register_operator("test.Nap", kernel=kernel, infer=lambda shape: shape)
model = yoke.Model.empty()
model.add_input("x", "float32", [2])
model.add_node(yoke.Node("test.Nap", ["x"], ["y"]))
model.add_output("y")
session, loop = yoke.Session(model, queue=4), asyncio.new_event_loop()
tasks = [loop.create_task(session.run_async(None, {"x": np.ones(2, "f")})) for _ in range(50)]
print(loop.run_until_complete(tasks[0])[0])
if sys.argv[1] == "drop":
    loop.close()
    del session, loop, tasks
    gc.collect()
"""


@pytest.mark.parametrize("how", ["drop", "exit"])
def test_requests_in_flight_that_need_the_gil_are_abandoned(how):
    ended = subprocess.run([sys.executable, "-c", ABANDON, how], capture_output=True, timeout=120)
    assert (ended.returncode, ended.stdout) == (0, b"[1. 1.]\n"), ended.stderr

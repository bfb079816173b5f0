"""Runs sessions from many threads, opens and closes others, and prints what the process holds.

usage: soak.py RUNS SESSIONS. Each result is checked against ONNX Runtime's.
"""

import asyncio
import ctypes
import gc
import json
import os
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import yoke

from bench.scheduler.simulated import Simulated
from nets import BOOL, FLOAT, INT64, Net, body, reference

THREADS = 8
SHAPES = 48  # of each model, which is more than a session remembers
PHASES = 10


def convolutions(net):
    x = net.input(net.random(1, 3, 8, 8), ["batch", 3, "height", "width"])
    x = net.Relu(net.Conv(x, net.random(16, 3, 3, 3) / 5, net.random(16), pads=[1] * 4))
    y = net.Conv(x, net.random(16, 1, 3, 3) / 3, group=16, pads=[1] * 4)
    y = net.Conv(net.Relu(y), net.random(16, 16, 1, 1) / 4)
    x = net.MaxPool(net.Add(x, y), kernel_shape=[2, 2], strides=[2, 2])
    return net.Gemm(net.Flatten(net.GlobalAveragePool(x)), net.random(16, 10))


def attention(net):
    x = net.input(net.random(1, 4, 32), ["batch", "length", 32])

    def heads(order):
        projected = net.MatMul(x, net.random(32, 32) / 8)
        return net.Transpose(net.Reshape(projected, [0, 0, 4, 8]), perm=order)

    weights = net.Softmax(net.MatMul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1])))
    mixed = net.Transpose(net.MatMul(weights, heads([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    y = net.Add(x, net.Reshape(mixed, [0, 0, 32]))
    return net.LayerNormalization(y, net.random(32), net.random(32))


def control_flow(net):
    """It keeps the rows that begin above zero, and takes them through a loop with a branch."""
    x = net.input(net.random(4, 16), ["rows", 16])
    kept = net.Compress(x, net.Greater(net.Gather(x, 0, axis=1), 0.0), axis=0)

    def step(i, going, y):
        product = body(net, lambda: net.Tanh(net.MatMul(y, net.random(16, 16) / 4)))
        negation = body(net, lambda: net.Neg(y))
        return [going, net.If(net.Less(i, 2), then_branch=product, else_branch=negation)]

    return net.Loop(3, True, kept, body=body(net, step, i=INT64, going=BOOL, y=FLOAT))


def heavy(net):
    """Its weights are mapped from the cache."""
    return net.MatMul(net.input(net.random(1, 512), ["batch", 512]), net.random(512, 512) / 22)


class Job:
    """A model's file, options for it, and inputs of many shapes with their results."""

    def __init__(self, folder, graph, **options):
        net = Net()
        self.path = net.save(Path(tempfile.mkdtemp(dir=folder), "model.onnx"), graph(net))
        self.options = {"devices": "cpu", "plugins": [folder], "cache": folder / "cache"} | options
        self.cases = []
        for _ in range(SHAPES):
            shape = [
                dim.dim_value
                or net.rng.integers(*((1, 4) if dim.dim_param == "batch" else (2, 25)))
                for dim in net.inputs[0].type.tensor_type.shape.dim
            ]
            feeds = {"x0": net.random(*shape)}
            self.cases.append((feeds, reference(self.path, feeds)[0]))

    def open(self):
        return yoke.Session(self.path, **self.options)

    def check(self, run):
        feeds, expected = random.choice(self.cases)
        (given,) = run(None, feeds)
        assert given.shape == expected.shape
        assert np.abs(given - expected).max(initial=0) < 1e-4


class Heap(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = (("fields", ctypes.c_size_t * 10),)


def holdings():
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Heap
    heap = mallinfo().fields
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {
        "resident_kib": pages * os.sysconf("SC_PAGESIZE") >> 10,
        "heap_kib": (heap[4] + heap[7]) >> 10,  # in use: in mappings of its own, and not
        "descriptors": len(os.listdir("/proc/self/fd")),
        "mappings": len(Path("/proc/self/maps").read_text().splitlines()),
        "threads": len(os.listdir("/proc/self/task")),
    }


def idle_cpu_ms():
    """In one second, once the workers have gone to sleep."""
    time.sleep(0.5)
    before = time.process_time()
    time.sleep(1)
    return round(1e3 * (time.process_time() - before), 2)


def in_phases(pool, work, count):
    """What is held after each phase."""
    held = []
    for _ in range(PHASES):
        shares = [range(i, count // PHASES, THREADS) for i in range(THREADS)]
        list(pool.map(lambda share: [work(i) for i in share], shares))
        held.append(holdings())
    return held


def soak(folder, runs, sessions):
    Simulated(folder, "sim", emulated=True, refuse="Relu Tanh LayerNormalization Reduce*", log="")
    split = {"devices": ["sim", "cpu"]}
    jobs = [
        Job(folder, graph, **options)
        for graph in (convolutions, attention, control_flow)
        for options in ({}, split)
    ]
    jobs.append(Job(folder, heavy, goal="throughput"))
    gc.collect()  # what is freed later would hide growth
    opened = [(job, job.open()) for job in jobs]

    def run(_):
        job, session = random.choice(opened)
        job.check(session.run)

    def open_and_close(i):
        job = jobs[i % len(jobs)]
        session = job.open()
        job.check(session.run)
        job.check(lambda *arguments: asyncio.run(session.run_async(*arguments)))

    with ThreadPoolExecutor(THREADS) as pool:
        report = {"runs": in_phases(pool, run, runs), "idle_cpu_ms": idle_cpu_ms()}
        opened.clear()
        return report | {"sessions": in_phases(pool, open_and_close, sessions)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(soak(Path(scratch), *map(int, sys.argv[1:]))))

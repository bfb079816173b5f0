"""A model that is just large enough to be cached, and ways to look at and damage files."""

import re
import time
from pathlib import Path

import numpy as np
import yoke

from nets import Net, assert_same, reference

MIB = 1 << 20


def settle():
    """Waits until the times of the files just written can be relied on."""
    time.sleep(0.03)


class Weighty:
    """An embedding table of 8 MiB, and two products with 1.5 MiB of weights."""

    def __init__(self, path):
        self.path = path
        self.rewrite(seed=0)
        settle()

    def rewrite(self, seed):
        net = Net(seed=seed)
        self.table = net.random(4096, 512)
        rows = net.Gather(self.table, net.input(np.array([7, 2000, 4095]), ["length"]))
        self.hidden = net.Relu(net.MatMul(rows, net.random(512, 512), name="first"))
        self.output = net.MatMul(self.hidden, net.random(512, 256) / 64, name="second")
        contents = net.bytes(self.output)
        self.feeds, self.expected = net.feeds, reference(contents, net.feeds)
        self.path.write_bytes(contents)

    def check(self, source=None, **options):
        """Runs a new session, and gives it."""
        session = yoke.Session(source or self.path, **{"devices": "cpu"} | options)
        assert_same(session.run(None, self.feeds), self.expected)
        return session


def flip(path, *offsets):
    """Changes some bytes in place."""
    with path.open("r+b") as file:
        contents = np.frombuffer(file.read(), np.uint8).copy()
        contents[list(offsets)] ^= 0x55
        file.seek(0)
        file.write(contents.tobytes())


def mapped_kib(path, field="Size"):
    """How much of a file this process has mapped or, for "Rss", resident."""
    pattern = rf" {re.escape(str(path))}\n(?:.*\n)*?{field}: +(\d+)"
    return sum(map(int, re.findall(pattern, Path("/proc/self/smaps").read_text())))

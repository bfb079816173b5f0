"""Models for the scheduler's tests, and questions about a session's plan."""

import re

import numpy as np

from nets import Net

# Whatever the real CPU's speed, a device with FAST rates beats a host with SLOW ones. With no log,
# its options are the same in every test, and so it is measured only once.
SLOW = {"gflops": 5, "gbps": 2, "launch_us": 1, "log": ""}
FAST = {"gflops": 50, "gbps": 20, "launch_us": 20, "link_gbps": 10, "log": ""}


def dense(net, x, name, width):
    weights = net.random(width, width) / np.float32(np.sqrt(width))
    return net.Relu(net.MatMul(x, weights, name=f"{name}/product"), name=f"{name}/relu")


def chain(layers=3, width=16, rows=4):
    """A model with the input "x" of [batch, width] and layers "0/", "1/"..., and its feeds."""
    net = Net()
    y = net.input(net.random(rows, width), ["batch", width], name="x")
    for layer in range(layers):
        y = dense(net, y, layer, width)
    return net.bytes(y), net.feeds


def towers():
    """A model with the layers "a0/", "a1/", "b0/" and "b1/" in two branches, and its feeds."""
    net = Net()
    x = net.input(net.random(256, 256))
    ends = [dense(net, dense(net, x, f"{side}0", 256), f"{side}1", 256) for side in "ab"]
    return net.bytes(net.Add(*ends)), net.feeds


def placed(session):
    """The device of each node that has one."""
    return {node["name"]: node["device"] for node in session.explain()["nodes"] if node["device"]}


def used(session):
    return set(placed(session).values())


def fusions(session):
    """The operators that nodes were fused into."""
    reasons = [node["reason"] for node in session.explain()["nodes"]]
    return {reason.split("fused into ")[1] for reason in reasons if "fused into" in reason}


def preferring(device):
    """The options that give a device all that it accepts, and the CPU the rest."""
    return {"devices": list(dict.fromkeys([device, "cpu"])), "strategy": "first_accepts"}


def untimed(plan):
    """A plan or its text without the times, which change when a busy device is measured again."""
    if isinstance(plan, dict):
        return {key: untimed(x) for key, x in plan.items() if not key.endswith("_us")}
    if isinstance(plan, list):
        return [untimed(x) for x in plan]
    return re.sub(r" *[\d.]+ [mu]?s\b", "", plan) if isinstance(plan, str) else plan

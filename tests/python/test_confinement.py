"""A process with no home to write to, one core, or a small stack."""

import contextlib
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from command import PROGRAM
from confined import python, with_mounts
from nets import MICROSOFT, Net, assert_same, reference
from weighty import Weighty

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

RUN = [PROGRAM, "run", "model.onnx", "feeds.npz", "-o", "y.npy"]
HOMELESS = {
    name: value for name, value in os.environ.items() if not name.startswith(("HOME", "XDG_"))
}


@pytest.fixture
def model():
    weighty = Weighty(Path("model.onnx"))
    np.savez("feeds.npz", **weighty.feeds)
    return weighty


@pytest.mark.parametrize("earlier", [":", '"$@"'], ids=["cold", "warm"])
def test_a_read_only_home(model, earlier):
    os.mkdir("home")
    script = f"""mount -t tmpfs none home; {earlier}; mount -o remount,ro,bind home; rm -f y.npy
                 if touch home/file 2> /dev/null; then exit 9; fi; "$@" """
    ended = with_mounts(script, *RUN, env=HOMELESS | {"HOME": str(Path("home").absolute())})
    assert (ended.returncode, ended.stderr) == (0, "")
    assert_same([np.load("y.npy")], model.expected)


@pytest.mark.parametrize("home", [{}, {"HOME": ""}, {"HOME": "/dev/null"}])
def test_no_home(model, home):
    ended = subprocess.run(RUN, env=HOMELESS | home, capture_output=True, text=True, timeout=300)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert_same([np.load("y.npy")], model.expected)
    assert sorted(os.listdir()) == ["feeds.npz", "model.onnx", "y.npy"]


def convolution_and_attention():
    """Saves a model whose kernels are worth several threads, and gives its results."""
    net = Net()
    x = net.Relu(net.Conv(net.input(net.random(1, 32, 34, 34)), net.random(64, 32, 3, 3) / 17))
    x = net.MatMul(net.Reshape(x, [1, 2, 128, 256]), net.random(256, 64) / 16)
    y = net.MatMul(net.Softmax(net.MatMul(x, net.Transpose(x, perm=[0, 1, 3, 2]))), x)
    np.savez("feeds.npz", **net.feeds)
    return reference(net.save("model.onnx", y), net.feeds)


COUNT_THREADS = """
    import os, sys, numpy as np, yoke
    session = yoke.Session("model.onnx", devices="cpu", cache=False, threads=int(sys.argv[1]))
    for _ in range(5):
        np.save("y.npy", session.run(None, dict(np.load("feeds.npz")))[0])
    print(len(os.listdir("/proc/self/task")))
"""


@pytest.mark.parametrize("threads", [0, 8])
def test_an_affinity_mask_of_one_core(threads):
    expected = convolution_and_attention()
    taskset = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))]
    assert int(python(COUNT_THREADS, threads, before=taskset)) == 1
    assert_same([np.load("y.npy")], expected)


@pytest.fixture
def one_core():
    """The list of processes of a new cgroup, below ours, whose quota is one core."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    groups = {names: path[1:] for _, names, path in (line.split(":", 2) for line in lines)}
    old = [path for names, path in groups.items() if "cpu" in names.split(",")]
    parent = Path("/sys/fs/cgroup/cpu", *old) if old else Path("/sys/fs/cgroup", groups[""])
    group = parent / f"yoke-test-{os.getpid()}"
    with contextlib.ExitStack() as stack:
        try:
            group.mkdir()
            stack.callback(group.rmdir)
            with open(group / ("cpu.cfs_quota_us" if old else "cpu.max"), "r+") as quota:
                quota.write("100000")  # the default period
        except OSError as error:
            pytest.skip(f"no cgroup with a quota can be made here: {error}")
        yield group / "cgroup.procs"


@pytest.mark.parametrize("threads", [0, 2])
def test_a_quota_of_one_core(one_core, threads):
    expected = convolution_and_attention()
    inside = ["sh", "-ec", f'echo $$ > "{one_core}"; exec "$@"', "sh"]
    assert int(python(COUNT_THREADS, threads, before=inside)) <= max(threads, 1)
    assert_same([np.load("y.npy")], expected)


def test_a_thread_with_a_small_stack():
    """A product with 4-bit weights takes the most."""
    net = Net()
    codes, scales = net.rng.integers(0, 256, (512, 16, 16), np.uint8), net.random(512 * 16)
    sizes = {"K": 512, "N": 512, "bits": 4, "block_size": 32}
    y = net.MatMulNBits(net.input(net.random(64, 512)), codes, scales, **sizes, **MICROSOFT)
    np.savez("feeds.npz", **net.feeds)
    expected = reference(net.save("model.onnx", y), net.feeds)
    python("""
        import threading, numpy as np, yoke
        def work():
            session = yoke.Session("model.onnx", devices="cpu", threads=1)
            np.save("y.npy", session.run(None, dict(np.load("feeds.npz")))[0])
        threading.stack_size(256 << 10)
        threading.Thread(target=work).start()
    """)
    assert_same([np.load("y.npy")], expected)

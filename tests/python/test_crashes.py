"""A process that is killed while it writes, or finds the disk full, loses nothing."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import yoke

from command import PROGRAM
from confined import with_mounts
from nets import Net, assert_same, reference
from weighty import Weighty

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

ON_CPU = ["--devices", "cpu", "--cache", "false"]
SAVE = "import sys, yoke; yoke.Model('model.onnx').save(sys.argv[2], sys.argv[1])"
TRACE = "import sys, yoke; yoke.Trace().save(sys.argv[1])"


def dense(seed=0):
    net = Net(seed=seed)
    return net, net.Relu(net.MatMul(net.input(net.random(64, 128)), net.random(128, 128)))


NET, OUTPUT = dense()
EXPECTED = reference(NET.bytes(OUTPUT), NET.feeds)


def on_yoke(path):
    source = {"config": path} if path.suffix == ".yaml" else {"model": path}
    return yoke.Session(**source).run(None, NET.feeds)


def on_reference(path):
    return reference(path, NET.feeds)


# For each file, the command that writes it when given its path, and how to get results from it.
RUN = [PROGRAM, "run", "model.onnx", "feeds.npz", *ON_CPU, "-o"]
WRITERS = {
    "run.npy": (RUN, lambda path: [np.load(path)]),
    "run.npz": (RUN, lambda path: list(np.load(path).values())),
    "saved.onnx": ([sys.executable, "-c", SAVE, "inside"], on_reference),
    "compiled.yoke": ([PROGRAM, "compile", "model.onnx", *ON_CPU, "-o"], on_yoke),
    "tuned.yaml": ([PROGRAM, "tune", "model.onnx", "--devices", "cpu", "-o"], on_yoke),
    "quantized.onnx": (
        [PROGRAM, "quantize", "model.onnx", "feeds.npz", *ON_CPU, "-o"],
        on_reference,
    ),
}


@pytest.fixture
def out():
    """An empty folder, beside the files that the writers read."""
    NET.save("model.onnx", OUTPUT)
    np.savez("feeds.npz", **NET.feeds)
    os.mkdir("out")
    return Path("out")


@pytest.fixture
def kills(build):
    """Yields after killing a command at each step of its writing, until it gets to its end."""

    def each_step(command):
        preload = {"LD_PRELOAD": str(build / "tests/libyoke_killer.so")}
        for step in itertools.count(1):
            environment = os.environ | preload | {"KILL_AT_STEP": str(step)}
            ended = subprocess.run(command, env=environment, capture_output=True, timeout=300)
            if ended.returncode != -signal.SIGKILL:
                assert ended.returncode == 0 and step > 3, ended.stderr
                return
            yield

    return each_step


def names_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@pytest.mark.parametrize("name", WRITERS)
def test_a_killed_writer_leaves_the_old_file_or_the_new(out, kills, name):
    command, results_of = WRITERS[name]
    path, seen = out / name, set()
    subprocess.run([*command, path], check=True, capture_output=True)  # fills the cache
    path.write_bytes(b"old")
    for _ in kills([*command, path]):
        seen.add(is_old := path.read_bytes() == b"old")
        if not is_old:
            assert_same(results_of(path), EXPECTED, 0.05 if "quantized" in name else 1e-4)
        assert len(names_in(out)) <= 4  # with one folder, which has a lock and a draft
        path.write_bytes(b"old")
    assert seen == {True, False}
    assert names_in(out) == [name]


def test_a_killed_save_never_mixes_a_model_with_the_weights_of_another(out, kills):
    path, seen = out / "pair.onnx", set()
    old, y = dense(seed=1)
    y = old.MatMul(y, old.random(128, 128))
    before = reference(old.bytes(y), NET.feeds)

    def restore():
        (out / "pair.onnx.data").unlink(missing_ok=True)
        old.save(path, y, save_as_external_data=True, location="pair.onnx.data")

    restore()
    for _ in kills([sys.executable, "-c", SAVE, "beside", path]):
        results = on_reference(path)
        seen.add(is_old := np.array_equal(results[0], before[0]))
        assert_same(results, before if is_old else EXPECTED)
        restore()
    assert seen == {True, False}
    assert_same(on_reference(path), EXPECTED)
    assert names_in(out) == ["pair.onnx", "pair.onnx.data"]


def test_writers_in_one_folder_leave_each_others_drafts_alone(out):
    model = yoke.Model("model.onnx")
    paths = [out / f"{i % 6}.onnx" for i in range(60)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(model.save, paths))
    assert {path.read_bytes() for path in paths} == {model.to_bytes()}
    assert len(names_in(out)) == 6


def test_a_link_in_the_place_of_the_drafts_is_not_followed(out):
    (out / ".yoke-draft-0").symlink_to(Path.cwd())
    yoke.Model("model.onnx").save(out / "saved.onnx")
    assert sorted(os.listdir()) == ["feeds.npz", "model.onnx", "out"]


@pytest.fixture
def weighty():
    model = Weighty(Path("model.onnx"))
    np.savez("feeds.npz", **model.feeds)
    return model


CACHED_RUN = [PROGRAM, "run", "model.onnx", "feeds.npz", "--devices", "cpu", "--cache", "cache"]


def test_a_killed_cache_write_costs_only_time(weighty, kills):
    for _ in kills(CACHED_RUN):
        weighty.check(cache="cache")
        yoke.clear_cache(cache="cache")
        assert os.listdir("cache") == []  # so the limit covers all that was left


ON_A_FULL_DISK = """
mount -t tmpfs -o size=64k none out
printf old > "out/$1"
if cat /dev/zero > out/filler 2> /dev/null; then exit 9; fi
shift
"$@" || failed=$?
cp -a out after
exit ${failed:-0}
"""


@pytest.mark.parametrize("name", [*WRITERS, "pair.onnx", "trace.json"])
def test_a_full_disk_is_an_error_that_keeps_the_old_file(out, name):
    commands = {name: command for name, (command, _) in WRITERS.items()}
    commands["pair.onnx"] = [sys.executable, "-c", SAVE, "beside"]
    commands["trace.json"] = [sys.executable, "-c", TRACE]
    ended = with_mounts(ON_A_FULL_DISK, name, *commands[name], out / name)
    assert ended.returncode == 1
    assert name in ended.stderr and "No space left on device" in ended.stderr
    assert names_in(Path("after")) == sorted(["filler", name])
    assert Path("after", name).read_bytes() == b"old"


@pytest.mark.parametrize("room", ["4k", "4m", "17m"])
def test_a_cache_on_a_small_disk_costs_only_time(weighty, room):
    os.mkdir("cache")
    script = f"""mount -t tmpfs -o size={room} none cache
                 "$@" -o cold.npy
                 cat /dev/zero > cache/filler 2> /dev/null || "$@" -o warm.npy"""
    ended = with_mounts(script, *CACHED_RUN)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert_same([np.load("cold.npy"), np.load("warm.npy")], weighty.expected * 2)


def test_processes_trim_and_clear_one_cache_under_a_reader(weighty):
    """The limit holds one model's entries, so each process evicts those of the other."""
    weighty.check(cache="cache")
    reader = weighty.check(cache="cache")
    expected = [weighty.expected]
    shutil.copy("model.onnx", "0.onnx")
    weighty.rewrite(seed=1)
    shutil.copy("model.onnx", "1.onnx")
    expected.append(weighty.expected)

    def work(i):
        command = [PROGRAM, "run", f"{i}.onnx", *CACHED_RUN[3:], "-o", f"{i}.npy"]
        for _ in range(8):
            subprocess.run(command, check=True, env=os.environ | {"YOKE_CACHE_LIMIT": "10 MiB"})
            assert_same([np.load(f"{i}.npy")], expected[i])
            subprocess.run([PROGRAM, "cache", ["list", "clear"][i], "--cache", "cache"], check=True)
            assert_same(reader.run(None, weighty.feeds), expected[0])

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, [0, 1]))

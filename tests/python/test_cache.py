"""The cache: what it keeps and shares, and that no state of its files changes a result."""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import yoke

from command import PROGRAM
from digits import MODEL, SAMPLES
from nets import assert_same, reference
from weighty import MIB, Weighty, flip, mapped_kib, settle


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def model(tmp_path):
    return Weighty(tmp_path / "model.onnx")


def kinds(cache):
    return sorted(entry.kind for entry in yoke.list_cache(cache=cache))


def entry(cache, kind):
    (path,) = (Path(entry.path) for entry in yoke.list_cache(cache=cache) if entry.kind == kind)
    return path


def in_python(model, cache, code, **keywords):
    """Runs `code` in a process of its own, which has `start()` and `check(session)`."""
    np.savez(cache.parent / "feeds.npz", **model.feeds)
    np.save(cache.parent / "expected.npy", model.expected[0])
    prelude = f"""if True:
        import ctypes, os, sys, numpy, yoke
        def start():
            return yoke.Session("model.onnx", devices="cpu", cache={str(cache)!r})
        def check(session):
            (y,) = session.run(None, dict(numpy.load("feeds.npz")))
            assert numpy.allclose(y, numpy.load("expected.npy"), atol=1e-2)
    """
    command = [sys.executable, "-c", prelude + "\n" + code]
    subprocess.run(command, cwd=cache.parent, check=True, timeout=60, **keywords)


def test_a_warm_session_maps_the_entries_and_touches_few_rows(model, cache):
    model.check(cache=cache)
    assert kinds(cache) == ["cpu", "index", "table"]
    session = model.check(cache=cache)
    assert mapped_kib(entry(cache, "cpu")) >= 1024
    assert mapped_kib(entry(cache, "table")) == model.table.nbytes / 1024
    assert mapped_kib(entry(cache, "table"), "Rss") < model.table.nbytes / 1024 / 4
    del session


def test_nothing_is_written_before_the_first_result(model, cache):
    session = yoke.Session(model.path, devices="cpu", cache=cache)
    time.sleep(0.1)
    assert kinds(cache) == []
    session.run(None, model.feeds)
    deadline = time.monotonic() + 30
    while kinds(cache) != ["cpu", "index", "table"]:
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("ran", [False, True])
def test_a_session_that_outlives_the_interpreter_is_written(model, cache, ran):
    leak = "ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))"
    in_python(model, cache, f"session = start(); {leak}; {'check(session)' if ran else ''}")
    assert kinds(cache) == ["cpu", "index", "table"]


@pytest.mark.parametrize("before", ["pass", "check(session)"])
def test_a_child_forked_while_writes_wait(model, cache, before):
    code = f"""session = start(); {before}
if os.fork() == 0:
    check(session); del session; check(start()); sys.exit()
assert os.wait()[1] == 0
check(session)"""
    in_python(model, cache, code)
    assert kinds(cache) == ["cpu", "index", "table"]
    model.check(cache=cache)


def test_processes_that_start_together(model, cache):
    np.savez(cache.parent / "feeds.npz", **model.feeds)
    command = [PROGRAM, "run", model.path, "feeds.npz", "--devices", "cpu", "--cache", cache]
    runs = [subprocess.Popen([*command, "-o", f"{i}.npy"], cwd=cache.parent) for i in range(3)]
    for i, run in enumerate(runs):
        assert run.wait() == 0
        assert_same([np.load(cache.parent / f"{i}.npy")], model.expected)
    assert kinds(cache) == ["cpu", "index", "table"]


def test_copies_of_a_model_have_one_set_of_entries(model, cache, tmp_path):
    model.check(cache=cache)
    model.check(shutil.copy(model.path, tmp_path / "copy.onnx"), cache=cache)
    model.check(model.path.read_bytes(), cache=cache)
    assert kinds(cache) == ["cpu", "index", "table"]


def test_instruction_sets_do_not_share_packed_weights(model, cache):
    best = model.check(cache=cache)
    model.check(cache=cache, devices=[{"name": "cpu", "options": {"isa": "baseline"}}])
    del best
    assert kinds(cache) == ["cpu", "cpu", "index", "table"]


def test_a_small_model_leaves_nothing(cache):
    session = yoke.Session(MODEL, devices="cpu", cache=cache)
    session.run(None, dict(np.load(SAMPLES)))
    del session
    assert not cache.exists()


@pytest.mark.parametrize("wait", [False, True])
def test_a_model_changed_in_place_with_its_size_and_time_kept(model, cache, wait):
    old = model.check(cache=cache)
    expected = model.expected
    status = model.path.stat()
    for seed in (1, 2):
        model.rewrite(seed)
        os.utime(model.path, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert model.path.stat().st_size == status.st_size
        if wait:
            settle()
        model.check(cache=cache)
    assert_same(old.run(None, model.feeds), expected)


@pytest.mark.parametrize("use", [False, True])
def test_a_cold_session_needs_neither_its_model_nor_the_cache(model, cache, use):
    session = yoke.Session(model.path, devices="cpu", cache=use and cache)
    model.path.write_bytes(b"")
    shutil.rmtree(cache, ignore_errors=True)
    assert_same(session.run(None, model.feeds), model.expected)


def become_folder(path):
    path.unlink()
    path.mkdir()


def become_pipe(path):
    path.unlink()
    os.mkfifo(path)


DAMAGE = {
    "flipped": lambda path: flip(path, *range(17, path.stat().st_size, 40)),
    "cut": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path: os.truncate(path, 0),
    "removed": Path.unlink,
    "folder": become_folder,
    "pipe": become_pipe,
}


@pytest.mark.parametrize("kind", ["cpu", "table", "index"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_costs_only_time(model, cache, kind, damage):
    model.check(cache=cache)
    # A new session must not borrow what an older one mapped before the damage.
    older = model.check(cache=cache)
    DAMAGE[damage](entry(cache, kind))
    settle()
    model.check(cache=cache)
    del older
    model.check(cache=cache)
    if damage in ("flipped", "cut", "emptied", "removed"):
        mended = model.check(cache=cache)
        assert mapped_kib(entry(cache, "cpu")) > 0 and mapped_kib(entry(cache, "table")) > 0
        del mended


def test_a_cache_that_cannot_be_written(model, cache):
    cache.write_text("not a folder")
    model.check(cache=cache)
    model.check(cache=cache / "below")
    assert cache.read_text() == "not a folder"


def test_a_limit_on_the_size_of_files(model, cache):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))

    code = "import signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL); check(start())"
    in_python(model, cache, code, preexec_fn=limit)
    assert kinds(cache) == []


def test_the_oldest_entries_make_room(model, cache, monkeypatch):
    monkeypatch.setenv("YOKE_CACHE_LIMIT", "12 MiB")
    model.check(cache=cache)
    first = {entry(cache, "cpu"), entry(cache, "table")}
    for path in first:
        os.utime(path, (0, 0))
    stranger = cache / "notes.txt"
    stranger.write_bytes(bytes(MIB))
    model.rewrite(seed=1)
    model.check(cache=cache)
    kept = [found for found in yoke.list_cache(cache=cache) if found.kind != "index"]
    assert sum(found.bytes for found in kept) <= 12 * MIB
    assert sorted(found.kind for found in kept if Path(found.path) not in first) == ["cpu", "table"]
    assert stranger.exists()

    monkeypatch.setenv("YOKE_CACHE_LIMIT", "plenty")
    with pytest.raises(yoke.ConfigError, match="YOKE_CACHE_LIMIT"):
        model.check(cache=cache)


def test_the_limit_holds_when_the_last_entry_is_too_large_for_it(model, cache, monkeypatch):
    model.check(cache=cache)
    monkeypatch.setenv("YOKE_CACHE_LIMIT", "1 MiB")
    model.rewrite(seed=1)
    model.check(cache=cache)
    assert kinds(cache) == ["index"]


@pytest.mark.parametrize("state", ["none", "cold", "warm"])
def test_sessions_share_the_memory_of_their_weights(model, cache, state):
    if state == "warm":
        model.check(cache=cache)
    code = f"""
def resident_mib():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20
def start():
    return yoke.Session("model.onnx", devices="cpu", cache={state != "none" and str(cache)!r})
sessions = [start(), start()]
for session in sessions: check(session)
before = resident_mib()
sessions += [start() for _ in range(20)]
for session in sessions: check(session)
assert resident_mib() - before < 12, resident_mib() - before"""
    in_python(model, cache, code)


def test_a_part_of_a_model_borrows_from_the_whole(model, cache):
    whole = model.check(cache=cache)
    part = yoke.Model(model.path)
    part.add_output(model.hidden)
    part.remove_output(model.output)
    results = yoke.Session(part, devices="cpu", cache=cache).run(None, model.feeds)
    assert_same(results, reference(part.to_bytes(), model.feeds))
    del whole
    assert kinds(cache) == ["cpu", "index", "table"]


def test_the_command_lists_and_clears_only_what_is_ours(model, cache):
    def command(*words):
        return subprocess.check_output([PROGRAM, "cache", *words, "--cache", cache], text=True)

    assert "0 files" in command()
    session = model.check(cache=cache)
    del session
    session = model.check(cache=cache)
    strangers = [cache / name for name in ("index", "my.yoke-cache", "cpu-" + "0" * 32)]
    for path in strangers:
        path.write_text("mine")
    link = cache / f"cpu-{'1' * 32}.yoke-cache"
    link.symlink_to(model.path)

    listed = json.loads(command("--json"))
    assert sorted(found["kind"] for found in listed["entries"]) == ["cpu", "index", "table"]
    assert listed["bytes"] == sum(Path(found["path"]).stat().st_size for found in listed["entries"])
    assert entry(cache, "table").name in command("list")
    assert "removed 3 files" in command("clear")
    assert sorted(cache.iterdir()) == sorted([*strangers, link])
    assert yoke.clear_cache(cache=cache) == []
    assert_same(session.run(None, model.feeds), model.expected)
    with pytest.raises(yoke.ConfigError, match="no cache"):
        yoke.list_cache(cache=False)


def test_timing_a_device_leaves_its_profile_and_no_weights(cache):
    subprocess.run([PROGRAM, "explain", MODEL, "--devices", "cpu", "--cache", cache], check=True)
    assert "profile" in kinds(cache)
    assert "cpu" not in kinds(cache)

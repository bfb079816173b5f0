"""Tuning within a tolerance, on a simulated host whose narrow products round and are faster.

Its times are several times apart, and far above what the real work takes.
"""

import _thread
from pathlib import Path

import numpy as np
import pytest
import yoke

from bench.scheduler.simulated import Simulated
from command import fail, on_a_terminal, report, succeed
from nets import Net, reference, relative_error

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

WIDTH = 16
# A product takes half a millisecond. Being emulated spares the device its probes.
NARROW = {"gflops": 0.001, "narrow_gain": 4, "emulated": True, "log": ""}


def host(narrow, **changes):
    """The options of a session on a host that computes in those types."""
    Simulated(Path.cwd(), "cpu", narrow=narrow, **NARROW | changes)
    return {"devices": "cpu", "plugins": "cpu.yaml"}


def branches(count, fragile=(), finish=lambda net, y: y):
    """Sums products "p[0]", "p[1]"... A fragile one is the small difference of large columns."""
    net = Net()
    x = net.input(net.random(1, WIDTH), name="x")
    parts = []
    for i in range(count):
        weights = net.random(WIDTH, WIDTH)
        if i in fragile:
            large = 300 * net.random(WIDTH, WIDTH)
            wide = net.MatMul(x, np.hstack([large + weights, large]), name=f"p[{i}]")
            parts.append(net.Sub(*net.Split(wide, axis=1, num_outputs=2, outputs=2)))
        else:
            parts.append(net.MatMul(x, weights, name=f"p[{i}]"))
    return net.save("model.onnx", finish(net, net.Sum(*parts)))


def samples(count=9):
    rng = np.random.default_rng(1)
    return [{"x": rng.uniform(-1, 1, (1, WIDTH)).astype(np.float32)} for _ in range(count)]


def folder_of(feeds):
    Path("samples").mkdir()
    for i, feed in enumerate(feeds):
        np.savez(f"samples/{i:02}.npz", **feed)
    return "samples"


def error_of(deployment, feeds):
    """The worst, against ONNX Runtime on the original."""
    session = yoke.Session(config=deployment)
    pairs = [(session.run(None, feed)[0], reference("model.onnx", feed)[0]) for feed in feeds]
    return max(relative_error(a, b) for a, b in pairs)


def fewest_kept(trials, name, tolerance):
    """Which trial is chosen among near ones depends on timing, but this does not."""
    within = [trial.exact for trial in trials if trial.name == name and trial.error <= tolerance]
    return sorted(min(within, key=len))


def test_harmful_nodes_stay_exact_and_the_file_repeats_the_errors():
    model, feeds = branches(6, fragile=[1, 4]), samples()
    tuning = yoke.tune(model, samples=feeds, tolerance=0.004, save="out.yaml", **host("bf16"))
    assert tuning.best.name == "bf16"
    assert fewest_kept(tuning.trials, "bf16", 0.004) == ["p[1]", "p[4]"]
    assert (tuning.search_samples, tuning.held_out_samples) == (6, 3)
    searched = [feed for i, feed in enumerate(feeds) if i % 3 != 2]
    assert tuning.best.error == pytest.approx(error_of("out.yaml", searched), rel=0.1)
    assert tuning.held_out_error == pytest.approx(error_of("out.yaml", feeds[2::3]), rel=0.1)
    assert any(note.startswith("fp16 was passed over") for note in tuning.notes)
    assert not Path("out.int8.onnx").exists()


@pytest.mark.full
def test_culprits_among_many_nodes_take_few_probes():
    model = branches(120, fragile=[17, 64, 119])
    options = host("bf16", gflops=0.002)
    tuning = yoke.tune(model, samples=samples(3), tolerance=0.004, **options)
    assert fewest_kept(tuning.trials, "bf16", 0.004) == ["p[119]", "p[17]", "p[64]"]
    assert tuning.probes <= 2 * 56  # for bf16 and for int8


def test_int8_is_written_beside_the_file():
    model, feeds = branches(8, fragile=[5]), samples(30)
    Path("out").mkdir()
    flags = ["--devices", "cpu", "--plugins", host("int8")["plugins"]]
    flags += ["--samples", folder_of(feeds), "--tolerance", "0.03", "-o", "out/deploy.yaml"]
    result = report("tune", model, *flags)
    assert (result["best"]["name"], result["best"]["exact"][0]) == ("int8", "p[5]")
    assert result["quantized_model"] == "out/deploy.int8.onnx"
    worst = max(result["best"]["error"], result["held_out_error"])
    assert 1e-3 < worst == pytest.approx(error_of("out/deploy.yaml", feeds), rel=0.01)
    for trial in result["trials"]:
        better = [t for t in result["trials"] if t["error"] <= trial["error"]]
        assert trial["on_frontier"] == all(t["speed"] <= trial["speed"] for t in better)


@pytest.mark.full
def test_the_device_that_has_the_type_is_chosen():
    Simulated(Path.cwd(), "sim", narrow="fp16", **NARROW | {"gflops": 0.0001, "narrow_gain": 40})
    options = host("") | {"devices": ["cpu", "sim"], "plugins": ["cpu.yaml", "sim.yaml"]}
    tuning = yoke.tune(branches(2), samples=samples(), tolerance=1e-3, save="out.yaml", **options)
    assert (tuning.best.name, tuning.best.devices) == ("fp16", ["sim"])
    assert 1e-5 < error_of("out.yaml", samples()) <= 1e-3


def test_a_type_that_is_slower_is_not_chosen():
    options = host("bf16 int8", narrow_gain=0.7)
    tuning = yoke.tune(branches(4), samples=samples(), tolerance=0.5, save="out.yaml", **options)
    assert {trial.name for trial in tuning.trials} == {"exact", "bf16", "int8"}
    assert tuning.best.name == "exact"
    assert error_of("out.yaml", samples()) < 1e-5


def test_integers_must_not_change():
    model = branches(3, finish=lambda net, y: net.Cast(net.Mul(y, 1e4), to=7))
    tuning = yoke.tune(model, samples=samples(), tolerance=0.5, **host("bf16"))
    assert tuning.best.name == "exact"
    assert {trial.error for trial in tuning.trials[1:]} == {np.inf}


@pytest.mark.parametrize(("odd", "unseen", "best"), [(5, 1, "bf16"), (8, 0, "exact")])
def test_samples_that_made_it_back_off_are_not_called_unseen(odd, unseen, best):
    """Only the odd sample reaches the fragile node."""
    net = Net()
    x = net.input(net.random(1, WIDTH), name="x")
    rare = net.Relu(net.Sub(x, 1.0))
    large = 300 * net.random(WIDTH, WIDTH)
    wide = net.MatMul(rare, np.hstack([large + net.random(WIDTH, WIDTH), large]), name="fragile")
    parts = [net.MatMul(x, net.random(WIDTH, WIDTH)) for _ in range(6)]
    parts.append(net.Sub(*net.Split(wide, axis=1, num_outputs=2, outputs=2)))
    model, feeds = net.save("model.onnx", net.Sum(*parts)), samples()
    feeds[odd]["x"] += 2

    tuning = yoke.tune(model, samples=feeds, tolerance=0.004, save="out.yaml", **host("bf16"))
    assert (tuning.search_samples, tuning.held_out_samples) == (9 - unseen, unseen)
    assert (tuning.best.name, tuning.best.exact[:1]) == (best, ["fragile"] if unseen else [])
    assert (tuning.held_out_error is None) == (unseen == 0)
    assert any(f"held-out sample {odd}" in note for note in tuning.notes)
    assert error_of("out.yaml", feeds) <= 0.004


@pytest.mark.parametrize("bad", range(3))  # of the search, the timed one, and held out
def test_a_sample_that_cannot_be_run_is_named(bad):
    net = Net()
    row = net.Gather(net.random(4, WIDTH), net.input(np.array([0]), name="index"))
    model = net.save("model.onnx", net.MatMul(row, net.random(WIDTH, WIDTH)))
    feeds = [{"index": np.array([4 if i == bad else i])} for i in range(3)]
    with pytest.raises(yoke.Error, match=f"^sample {bad}: .*Gather"):
        yoke.tune(model, samples=feeds, tolerance=0.1, save="out.yaml", devices="cpu")
    assert not Path("out.yaml").exists()


def test_a_terminal_shows_progress_and_the_report_names_the_nodes():
    flags = ["--samples", folder_of(samples()), "--tolerance", "0.004", "--devices", "cpu"]
    flags += ["--plugins", host("bf16")["plugins"]]
    shown, printed = on_a_terminal("tune", branches(5, fragile=[1]), *flags)
    lines = [line.split() for line in printed.splitlines()]
    assert b"Finding the nodes that bf16 harms" in shown
    assert ["stays", "exact", "p[1]"] in lines
    assert any(line[:1] == ["bf16"] and line[-1] == "chosen" for line in lines)


def test_an_interrupt_ends_it_and_nothing_is_written():
    def progress(step, done, total):
        if step.startswith("Timing"):
            _thread.interrupt_main()

    options = {"save": "out.yaml", "progress": progress, **host("bf16")}
    with pytest.raises(KeyboardInterrupt):
        yoke.tune(branches(2), samples=samples(), tolerance=0.1, **options)
    assert not Path("out.yaml").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"samples": samples(2), "tolerance": 0.1}, "too few samples: got 2"),
        ({"samples": samples(), "tolerance": -0.1}, "tolerance: expected a number from 0"),
        ({"samples": samples(), "tolerance": np.nan}, "tolerance: expected a number from 0"),
        ({"samples": samples(), "tolerance": "1%"}, "tolerance: expected a number from 0"),
        ({"samples": samples()}, "samples and tolerance go together"),
        ({"input_feed": samples()[0], "tolerance": 0.1}, "samples and tolerance go together"),
        (
            {"samples": [*samples(2), {"x": np.float32([[np.nan] * 16])}], "tolerance": 1},
            "sample 2",
        ),
        ({"samples": samples(), "tolerance": 0.1, "exact": "q"}, "matches no node"),
        ({"samples": samples(), "tolerance": 0.1, "save": "model.onnx"}, "reads that file"),
        ({"input_feed": samples()[0], "save": "model.onnx"}, "reads that file"),
        ({"input_feed": samples()[0], "save": "in.yaml", "config": "in.yaml"}, "reads that file"),
    ],
)
def test_mistakes(arguments, message):
    Path("in.yaml").write_text("threads: 1\n")
    with pytest.raises(yoke.Error, match=message):
        yoke.tune(branches(1), **arguments)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--tolerance", "0.1"], "--tolerance requires --samples"),
        (["--samples", "samples"], "--samples requires --tolerance"),
        (["--samples", "samples", "--tolerance", "nan"], "expected a number from 0"),
        (["--samples", "samples", "--tolerance=-1"], "expected a number from 0"),
        (["--samples", "samples/00.npz", "--tolerance", "1"], "too few samples: got 1"),
        (["--samples", "samples", "--tolerance", "1", "-o", "a.yaml"], "reads that file"),
        (["--samples", "samples", "--tolerance", "1", "-o", "b.yaml"], "reads that file"),
    ],
)
def test_mistakes_on_the_command_line(flags, message):
    Path(branches(1)).rename("a.int8.onnx")
    folder_of(samples(3))
    Path("b.yaml").symlink_to("samples/01.npz")
    assert message in fail("tune", "a.int8.onnx", *flags)


def test_only_the_quantized_model_of_an_earlier_tuning_is_replaced():
    model, quantized, deployment = branches(3), Path("model.int8.onnx"), Path("model.yaml")
    options = {"samples": samples(3), "tolerance": 0.5, "save": deployment, **host("int8")}

    def check_refused():
        before = quantized.read_bytes()
        with pytest.raises(yoke.InputError, match=r"int8\.onnx: cannot write it: it exists"):
            yoke.tune(model, **options)
        assert quantized.read_bytes() == before

    yoke.quantize(model, samples(3)).save(quantized)
    check_refused()
    deployment.write_text("model: model.int8.onnx\n")
    check_refused()
    quantized.unlink()
    for _ in range(2):
        yoke.tune(model, **options)
    assert error_of(deployment, samples(3)) < 0.5
    deployment.rename("kept.yaml")
    check_refused()


def test_preprocessing_is_applied_once():
    model, feeds = branches(3), samples()
    flags = ["--devices", "cpu", "--plugins", host("int8")["plugins"]]
    steps = ["--preprocess", "x={scale: 2}"]
    tuning = ["--samples", folder_of(feeds), "--tolerance", "0.5", "-o", "out.yaml"]
    assert "out.int8.onnx" in succeed("tune", model, *flags, *steps, *tuning)
    (given,) = yoke.Session(config="out.yaml").run(None, feeds[0])
    (expected,) = reference(model, {"x": feeds[0]["x"] / 2})
    assert relative_error(given, expected) < 0.05

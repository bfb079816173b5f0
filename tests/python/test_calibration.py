"""Samples in all their forms, the statistics that they give, and the file that keeps those."""

import json
import os
import signal

import numpy as np
import onnx
import pytest
import yoke
from onnx import numpy_helper

from nets import Net, reference


def layer(weights=None, name="x"):
    weights = np.eye(4, dtype=np.float32) if weights is None else weights
    net = Net(17)
    x = net.input(np.zeros((1, 4), np.float32), ["rows", 4], name)
    return net.bytes(net.MatMul(x, weights))


def pair():
    net = Net(17)
    a, b = (net.input(np.zeros((1, 4), np.float32), [name, 4], name) for name in "ab")
    return net.bytes(net.MatMul(net.Concat(a, b, axis=0), net.random(4, 4)))


def row(value, rows=1):
    return np.full((rows, 4), value, np.float32)


def seen(model, samples, name="x"):
    calibration = yoke.calibrate(model, samples, every_value=True)
    return calibration.sample_count, calibration[name].min, calibration[name].max


def test_a_folder_as_people_have_it(tmp_path):
    for folder in "cats", "test_data_set_0", ".ipynb_checkpoints", "__MACOSX":
        (tmp_path / folder).mkdir()
    np.save(tmp_path / "one.npy", row(1))
    np.save(tmp_path / "cats/unbatched.npy", row(2)[0])
    np.savez(tmp_path / "longer.npz", x=row(-3, rows=7))
    np.savez(tmp_path / "unnamed.npz", row(4))
    (tmp_path / "unnamed.npz").rename(tmp_path / "UNNAMED.NPZ")
    for name, value in ("input_0.pb", 5), ("output_0.pb", 99):
        onnx.save_tensor(numpy_helper.from_array(row(value)), tmp_path / "test_data_set_0" / name)
    strays = ".DS_Store ._one.npy README Thumbs.db .ipynb_checkpoints/a.npy __MACOSX/a.npy"
    for name in strays.split():
        (tmp_path / name).write_text("stray")
    (tmp_path / "cats/circle").symlink_to(tmp_path)
    assert seen(layer(), tmp_path) == (5, -3, 5)
    assert seen(layer(), tmp_path / "longer.npz") == (1, -3, -3)


def test_a_folder_for_each_sample_of_several_inputs(tmp_path):
    for folder in "arrays", "tensors":
        (tmp_path / folder).mkdir()
    for i, name in enumerate("ab"):
        np.save(tmp_path / f"arrays/{name}.npy", row(i))
        onnx.save_tensor(numpy_helper.from_array(row(7 + i)), tmp_path / f"tensors/input_{i}.pb")
    np.savez(tmp_path / "no_past.npz", a=row(0, rows=0), b=row(2))
    assert seen(pair(), tmp_path, "b") == (3, 1, 8)
    np.save(tmp_path / "lone.npy", row(1))
    for path in tmp_path, tmp_path / "lone.npy":
        with pytest.raises(yoke.InputError, match=r"lone\.npy: it holds one array.* inputs a, b"):
            seen(pair(), path)


def refilled():
    buffer = row(0)
    for value in 1, 3, 2:
        buffer[:] = value
        yield {"x": buffer}


@pytest.mark.parametrize(
    "samples",
    [
        lambda: [{"x": row(1)}, {"x": row(3, rows=2)}, {"x": row(2)}],
        lambda: (row(1), row(3), row(2)),
        lambda: np.concatenate([row(1), row(3), row(2)]),
        refilled,
    ],
    ids=["dicts", "arrays", "one array", "a generator"],
)
def test_samples_from_python(samples):
    assert seen(layer(), samples()) == (3, 1, 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (row(np.nan), 'input "x" is not finite: element 0 is NaN'),
        (np.float32([[0, 1, -np.inf, 3]]), "element 2 is -inf. In a mask, use the lowest finite"),
        (row(1, rows=0), r'it is empty: input "x" is float32\[0,4\]'),
        (np.zeros((1, 5), np.float32), r"expected float32\[rows,4\], got float32\[1,5\]"),
        (np.zeros((1, 4)), r"expected float32\[rows,4\], got float64\[1,4\]"),
        ({"y": row(1)}, 'the model has no input "y"; it has: x'),
        ({}, 'input "x" is missing'),
    ],
)
def test_a_bad_sample_is_named(content, message, tmp_path):
    np.save(tmp_path / "a.npy", row(1))
    np.savez(tmp_path / "b.npz", **(content if isinstance(content, dict) else {"x": content}))
    with pytest.raises(yoke.InputError, match=rf"b\.npz: .*{message}"):
        yoke.calibrate(layer(), tmp_path)
    with pytest.raises(yoke.InputError, match=f"^sample 1: .*{message}"):
        yoke.calibrate(layer(), [row(1), content])


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "input_0.pb"])
@pytest.mark.parametrize("content", [b"", b"\xff" * 40])
def test_a_damaged_sample_is_named(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(yoke.InputError, match=f"^{tmp_path / name}: "):
        yoke.calibrate(layer(), tmp_path)


def test_no_samples(tmp_path):
    (tmp_path / "README").write_text("to do")
    for samples, message in [
        (tmp_path, "it holds no samples"),
        (tmp_path / "absent", "absent: cannot read samples from it: No such file"),
        ([], "at least one sample"),
        (7, "samples: expected a folder"),
    ]:
        with pytest.raises(yoke.InputError, match=message):
            yoke.calibrate(layer(), samples)
    with pytest.raises(yoke.InputError, match="sample 0: expected a dict of the inputs a, b"):
        yoke.calibrate(pair(), [row(1)])


def test_a_sample_that_fails_its_run_is_named():
    net = Net(17)
    words = net.Gather(net.random(10, 4), net.input(np.int64([0]), ["n"]))
    with pytest.raises(yoke.Error, match=r"^sample 1: .*index 10 is out of range"):
        yoke.calibrate(net.bytes(net.MatMul(words, net.random(4, 4))), [[3], [10]])


def test_every_value_in_one_pass_or_many():
    net = Net(17)
    x = net.input(net.random(50, 8))
    values = [h := net.MatMul(x, net.random(8, 8)), r := net.Tanh(h), net.Mul(r, 3.0)]
    samples = [{x: net.random(50, 8)} for _ in range(3)]
    expected = np.stack([reference(net.bytes(*values), sample) for sample in samples], axis=1)
    model, steps = net.bytes(values[-1]), []
    whole = yoke.calibrate(model, samples, every_value=True)
    assert set(whole) == {x, *values}
    assert set(yoke.calibrate(model, samples)) == {x, h, r}
    for name, elements in zip(values, expected, strict=True):
        assert whole[name][:2] == pytest.approx((elements.min(), elements.max()), rel=1e-5)
    parts = yoke.calibrate(
        model, samples, every_value=True, value_bytes=3200, progress=lambda *s: steps.append(s)
    )
    assert {name: pytest.approx(tuple(s), rel=1e-5) for name, s in parts.items()} == dict(whole)
    names = "Reading", "Calibrating, pass 1 of 2", "Calibrating, pass 2 of 2"
    assert steps == [(name, done, 3) for name in names for done in range(3)]


@pytest.mark.parametrize("percentile", [90, 99.9, 100])
def test_percentiles_match_numpy_in_any_order(percentile):
    rng = np.random.default_rng(0)
    samples = [gain * rng.standard_t(3, (4000, 4)).astype(np.float32) for gain in (1e-3, 1, 50)]
    samples[0][0, 0] = -3e38
    given = yoke.calibrate(layer(), samples, percentile=percentile)["x"]
    low = -np.percentile(np.negative(samples), percentile, method="inverted_cdf")
    high = np.percentile(samples, percentile, method="inverted_cdf")
    assert (given.low, given.high) == pytest.approx((low, high), rel=0.02)
    assert (given.min, given.max) == (np.min(samples), np.max(samples))
    assert yoke.calibrate(layer(), samples[::-1], percentile=percentile)["x"] == given


def test_infinite_values_leave_the_range_of_the_others():
    net = Net(17)
    y = net.Add(net.input(row(2)), np.float32([0, 1, -np.inf, np.nan]))
    for method in "minmax", "percentile":
        given = yoke.calibrate(net.bytes(y), net.feeds, every_value=True, method=method)[y]
        assert given == pytest.approx((2, 3, 2, 3, False), rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "entropy"}, "method: expected minmax or percentile"),
        ({"percentile": 0.999}, "percentile: expected a number over 50"),
        ({"percentile": float("nan")}, "percentile: expected a number over 50"),
        ({"percentile": 99, "method": "minmax"}, "percentile does not apply"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(yoke.ConfigError, match=message):
        yoke.calibrate(layer(), [row(1)], **options)


def test_an_interrupt_or_the_callback_stops_it(tmp_path):
    for i in range(3):
        np.save(tmp_path / f"{i}.npy", row(i))
    steps = []

    def interrupt(*step):
        steps.append(step)
        os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        yoke.calibrate(layer(), tmp_path, progress=interrupt)
    assert len(steps) == 1
    with pytest.raises(ZeroDivisionError):
        yoke.calibrate(layer(), tmp_path, progress=lambda *_: 1 / 0)


def test_preprocessing_applies_to_the_samples_and_stays_out_of_the_model():
    steps = {"x": {"type": "uint8", "mean": 100, "scale": 50}}
    samples = [np.uint8([[0, 100, 200, 250]])]
    assert yoke.calibrate(layer(), samples, preprocess=steps)["x"][:2] == (-2, 3)
    result = yoke.quantize(layer(), samples, preprocess=steps)
    assert result.get_inputs() == yoke.Model(layer()).get_inputs()
    assert max(yoke.measure_error(layer(), result, samples, preprocess=steps).values()).worst < 0.01


@pytest.mark.parametrize("name", [b'a "b"\\\n\xc3\xa9,{}', b"not UTF-8: \xff\xfe"])
def test_a_saved_calibration_gives_the_same_model(name, tmp_path):
    rng = np.random.default_rng(0)
    weights = rng.standard_normal((4, 4), np.float32)
    model = layer(weights, "?" * len(name)).replace(b"?" * len(name), name)
    calibration = yoke.calibrate(model, rng.standard_normal((9, 4), np.float32), percentile=90)
    calibration.save(tmp_path / "ranges.json")
    json.loads((tmp_path / "ranges.json").read_text())
    loaded = yoke.Calibration.load(tmp_path / "ranges.json")
    assert os.fsdecode(name) in loaded
    assert (loaded, loaded.method, loaded.sample_count) == (calibration, "percentile", 9)
    assert yoke.quantize(model, loaded).to_bytes() == yoke.quantize(model, calibration).to_bytes()


# As the first release wrote it for layer(). It must never change.
VERSION_1 = """{"format":"yoke calibration","version":1,"model":"f7075ac249fdc2b66bb05b07a996aabb",
"method":"percentile","samples":2,"values":[
{"name":"x","min":-2.0,"max":5.0,"low":-1.0,"high":4.1,"finite":true,"axis":-1,
"means":[1.0,1.0,1.0,1.0],"peaks":[5.0,5.0,5.0,5.0]}
]}
"""


@pytest.mark.parametrize("signed", [False, True])
def test_a_file_of_version_1_and_the_ranges_read_back_from_its_model(signed, tmp_path):
    (tmp_path / "ranges.json").write_text("\ufeff" + VERSION_1, newline="\r\n")
    calibration = yoke.Calibration.load(tmp_path / "ranges.json")
    assert calibration["x"] == pytest.approx((-2, 5, -1, 4.1, True))
    ranges = yoke.Calibration.of(yoke.quantize(layer(), calibration, signed=signed))
    assert dict(ranges) == {"x": pytest.approx((-1, 4.1, -1, 4.1, True))}
    for other in layer(2 * np.eye(4, dtype=np.float32)), pair():
        with pytest.raises(yoke.InputError, match="calibration is for another model"):
            yoke.quantize(other, calibration)
    with pytest.raises(yoke.InputError, match='no range for the value "v0_0"'):
        yoke.quantize(layer(), calibration, all_results=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a calibration file, or is damaged"),
        (VERSION_1[:-30], "not a calibration file, or is damaged"),
        ('{"x": [0, 1]}', "it is not a calibration file"),
        (VERSION_1.replace('"version":1', '"version":2'), "it has version 2"),
        (VERSION_1.replace("4.1", '"4.1"'), "damaged: type must be number"),
        (VERSION_1.replace("4.1", "1e99"), "damaged: number overflow"),
        (VERSION_1.replace("4.1", "-4.1"), '"x" has its low above its high'),
    ],
)
def test_a_damaged_file(text, message, tmp_path):
    (tmp_path / "ranges.json").write_text(text)
    with pytest.raises(yoke.InputError, match=rf"ranges\.json: .*{message}"):
        yoke.Calibration.load(tmp_path / "ranges.json")

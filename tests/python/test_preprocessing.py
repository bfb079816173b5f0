"""Steps in front of an input, and images as inputs, against numpy, Pillow and ONNX Runtime."""

import re

import numpy as np
import onnx
import pytest
import yoke
from PIL import Image, ImageOps

from command import fail, launch, succeed
from nets import assert_same, checked_run

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 9, 14, 3), np.uint8)
MEAN, SCALE = np.float32([100, 110, 120]), np.float32([50, 60, 70])
STEPS = {"type": "uint8", "layout": "NHWC", "reverse_channels": True, "mean": MEAN, "scale": SCALE}
NORMALIZED = ((PIXELS[..., ::-1] - MEAN) / SCALE).transpose(0, 3, 1, 2)


def identity(shape=("batch", 3, 9, 14), opset=18, dtype="float32"):
    model = yoke.Model.empty(opset=opset)
    model.add_input("x", dtype, shape)
    model.add_node(yoke.Node("Identity", ["x"], ["y"]))
    model.add_output("y")
    return model


@pytest.mark.parametrize("opset", [7, 13, 21])
def test_steps_become_nodes_of_the_models_opset(opset):
    model = identity(opset=opset)
    model.preprocess("x", **STEPS)
    assert model.get_inputs() == [("x", ["batch", 9, 14, 3], "tensor(uint8)")]
    assert_same(checked_run(model, {"x": PIXELS}), [NORMALIZED])


def test_a_model_whose_weights_are_inputs_stays_valid():
    proto = onnx.parser.parse_model("""<ir_version: 3, opset_import: ["" : 7]>
        g (float[1] x, float[1] w = {2}) => (float[1] y) { y = Mul(x, w) }""")
    model = yoke.Model(proto.SerializeToString())
    model.preprocess("x", mean=1)
    assert checked_run(model, {"x": np.float32([4])})[0] == 6


def test_channels_last_and_half_precision():
    model = identity(("batch", 9, 14, 3), dtype="float16")
    model.preprocess("x", type="uint8", mean=MEAN)
    assert_same(checked_run(model, {"x": PIXELS}), [(PIXELS - MEAN).astype(np.float16)])


@pytest.mark.parametrize("opset", [7, 10, 11, 18])
@pytest.mark.parametrize(("mode", "like"), [("linear", Image.BILINEAR), ("nearest", Image.NEAREST)])
def test_resize(opset, mode, like):
    model = identity(("batch", 3, 20, 31), opset)
    model.preprocess("x", type="uint8", layout="nhwc", resize=mode)
    assert model.get_inputs()[0].shape == ["batch", "x_height", "x_width", 3]
    assert model.get_outputs()[0].shape == ["batch", 3, 20, 31]
    pixels = PIXELS[:, :8, :8]  # so that no centre falls between two pixels
    planes = [Image.fromarray(p) for p in np.float32(pixels).transpose(0, 3, 1, 2).reshape(6, 8, 8)]
    expected = np.float32([plane.resize((31, 20), like) for plane in planes]).reshape(2, 3, 20, 31)
    (given,) = checked_run(model, {"x": pixels})
    rows = [i for i in range(20) if (2 * i + 1) % 5]
    columns = [i for i in range(31) if i != 15]
    assert_same([given[:, :, rows][..., columns]], [expected[:, :, rows][..., columns]])


@pytest.mark.parametrize("antialias", [False, True])
def test_cubic_resize_to_a_stated_size(antialias):
    model = identity(("batch", 3, "h", "w"))
    model.preprocess("x", **STEPS, resize="cubic", size=[4, 5], antialias=antialias)
    assert checked_run(model, {"x": PIXELS})[0].shape == (2, 3, 4, 5)


def test_the_option_leaves_the_model():
    model = identity()
    session = yoke.Session(model, devices="cpu", preprocess={"x": STEPS})
    assert_same(session.run(None, {"x": PIXELS}), [NORMALIZED])
    assert yoke.verify(model, {"x": PIXELS}, devices="cpu", preprocess={"x": STEPS}).passed
    assert model.node_count == 1


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"layout": "NHW"}, "letters of NCHW"),
        ({"model_layout": "NCHH"}, "different letter"),
        ({"mean": [1, 2]}, "2 numbers for 3 channels"),
        ({"mean": "grey"}, "a number"),
        ({"scale": 0}, "must not be 0"),
        ({"resize": "linear", "size": [5, 5]}, "size does not fit"),
        ({"size": [9, 14]}, "need resize"),
        ({"layuot": "NHWC"}, 'Did you mean "layout"'),
    ],
)
def test_bad_steps(steps, message):
    with pytest.raises(yoke.ConfigError, match=message):
        yoke.Session(identity(), preprocess={"x": steps})


def run_image(folder, name, channels=3):
    identity((1, channels, "h", "w")).save(folder / "m.onnx")
    (folder / "d.yaml").write_text(
        "model: m.onnx\ndevices: cpu\npreprocess:\n  x: {type: uint8, layout: NHWC}\n"
    )
    succeed("run", folder / "d.yaml", folder / name, "-o", folder / "y.npy")
    return np.load(folder / "y.npy")[0].transpose(1, 2, 0)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P"])
def test_png(tmp_path, mode):
    image = Image.fromarray(PIXELS[0]).convert(mode)
    image.save(tmp_path / "a.png")
    np.testing.assert_array_equal(run_image(tmp_path, "a.png"), image.convert("RGB"))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_jpeg_is_turned_upright(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.fromarray(PIXELS[0, ..., 0]).save(tmp_path / "a.JPG", exif=exif)
    with Image.open(tmp_path / "a.JPG") as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    np.testing.assert_allclose(run_image(tmp_path, "a.JPG", 1)[..., 0], expected, atol=2)


@pytest.mark.parametrize("before", [b"\xff\xfe\0\4hi", b"\xff\xe1\0\2\0\0"])
def test_orientation_is_found_after_a_comment_or_stray_bytes(tmp_path, before):
    path, exif = tmp_path / "a.jpg", Image.Exif()
    exif[0x112] = 6
    Image.fromarray(PIXELS[0]).save(path, exif=exif)
    with Image.open(path) as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    path.write_bytes(path.read_bytes().replace(b"\xff\xe1", before + b"\xff\xe1", 1))
    np.testing.assert_allclose(run_image(tmp_path, "a.jpg"), expected, atol=1)


@pytest.mark.parametrize(
    ("mode", "channels", "settings"),
    [
        ("RGB", 3, {}),
        ("RGB", 4, {"progressive": True}),
        ("RGB", 1, {"subsampling": 0}),
        ("L", 3, {}),
        ("CMYK", 3, {}),
        ("CMYK", 1, {}),
    ],
)
def test_jpeg(tmp_path, mode, channels, settings):
    Image.fromarray(PIXELS[0] // 2 + 64).convert(mode).save(tmp_path / "a.jpg", **settings)
    with Image.open(tmp_path / "a.jpg") as image:
        expected = np.atleast_3d(image.convert({1: "L", 3: "RGB", 4: "RGBA"}[channels]))
    np.testing.assert_allclose(run_image(tmp_path, "a.jpg", channels), expected, atol=1)


@pytest.mark.parametrize("progressive", [False, True])
def test_no_pixel_of_a_jpeg_is_made_up(tmp_path, progressive):
    path = tmp_path / "a.jpg"
    Image.fromarray(np.tile(PIXELS[0], (4, 4, 1))).save(path, progressive=progressive)
    whole, expected = path.read_bytes(), run_image(tmp_path, "a.jpg")
    # Stray bytes between segments, and what phones append, do no harm. Nor does a missing end.
    path.write_bytes(whole.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1) + b"more")
    np.testing.assert_array_equal(run_image(tmp_path, "a.jpg"), expected)
    if not progressive:
        path.write_bytes(whole[:-2])
        np.testing.assert_array_equal(run_image(tmp_path, "a.jpg"), expected)

    last_scan = whole.rindex(b"\xff\xda")
    for end in 30, last_scan, len(whole) - 20:
        for zeros in 0, 100_000:  # which an unfinished download leaves
            path.write_bytes(whole[:end] + bytes(zeros))
            assert "it is cut short" in fail("run", tmp_path / "d.yaml", path)
    path.write_bytes(whole[:-40] + whole[-2:])
    assert "Corrupt JPEG data" in fail("run", tmp_path / "d.yaml", path)


def test_a_jpeg_of_endless_scans(tmp_path):
    path = tmp_path / "a.jpg"
    Image.fromarray(PIXELS[0]).save(path, progressive=True)
    run_image(tmp_path, "a.jpg")
    whole = path.read_bytes()
    scan = re.search(rb"\xff\xda.*?(?=\xff\xc4)", whole, re.DOTALL)[0]
    path.write_bytes(whole.replace(scan, scan * 200))
    assert "over 100 scans" in fail("run", tmp_path / "d.yaml", path)


def test_bad_images(tmp_path):
    model, image = tmp_path / "m.onnx", tmp_path / "a.png"
    identity().save(model)
    Image.fromarray(PIXELS[0]).save(image)
    assert "Add --preprocess" in launch("run", model, image).stderr
    flags = ("--devices", "cpu", "--preprocess", "x={type: uint8, layout: NHWC}")
    succeed("run", model, image, *flags)
    image.write_bytes(image.read_bytes()[:100])
    assert "cannot decode" in launch("run", model, image, *flags).stderr
    image.write_bytes(b"GIF89a")
    assert "not a JPEG or PNG" in launch("run", model, image, *flags).stderr
    assert "not a JPEG or PNG" in fail("run", model, image.rename(tmp_path / "a.gif"), *flags)

"""A script written for ONNX Runtime works, or is told what to write."""

import onnx
import pytest
import yoke

from nets import Net, assert_same, onnxruntime, reference

NET = Net()
MODEL = NET.model(NET.Relu(NET.input(NET.random(3))))
BYTES = MODEL.SerializeToString()


def test_arguments_that_are_none():
    session = yoke.Session(BYTES, None, providers=None, devices="cpu")
    expected = reference(BYTES, NET.feeds)
    assert_same(session.run(None, NET.feeds, None), expected)
    assert_same(session.run([], NET.feeds, run_options=None), expected)


def test_metadata():
    model = onnx.ModelProto(producer_name="a", domain="b", model_version=2**40, doc_string="é")
    model.MergeFrom(MODEL)
    model.graph.doc_string = "d"
    onnx.helper.set_model_props(model, {"names": "{0: 'cat'}", "empty": ""})
    content = model.SerializeToString()
    theirs = onnxruntime.InferenceSession(content).get_modelmeta()
    ours = yoke.Session(content, devices="cpu").get_modelmeta()
    assert ours._asdict() == {field: getattr(theirs, field) for field in ours._fields}
    assert yoke.Model(content).get_modelmeta() == ours


@pytest.mark.parametrize(
    ("code", "error", "advice"),
    [
        ("yoke.Session(BYTES, providers=['CPUExecutionProvider'])", yoke.ConfigError, "devices="),
        ("yoke.Session(BYTES, onnxruntime.SessionOptions())", yoke.ConfigError, "threads=4"),
        ("yoke.Session(BYTES, provider_options=[{}])", yoke.ConfigError, '"options"'),
        ("yoke.Session(path_or_bytes=BYTES)", yoke.ConfigError, "first argument"),
        ("yoke.Session(BYTES).run(None, {}, onnxruntime.RunOptions())", yoke.InputError, "stop="),
        ("yoke.Session(BYTES).io_binding()", AttributeError, "to_device"),
        ("yoke.Session(BYTES).other", AttributeError, "no attribute 'other'$"),
        ("yoke.InferenceSession", AttributeError, r"Use yoke\.Session"),
    ],
)
def test_the_error_says_what_to_write(code, error, advice):
    with pytest.raises(error, match=advice):
        eval(code)

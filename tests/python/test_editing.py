"""Reading, editing and saving a model, against onnx's checker and ONNX Runtime."""

import copy
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
import yoke
from onnx import helper, numpy_helper, parser
from yoke import Model, Node

from command import report, succeed
from digits import MODEL, SAMPLES
from nets import assert_same, checked_run, reference

RNG = np.random.default_rng(0)
W = RNG.standard_normal((16, 32), np.float32)
X = RNG.standard_normal((2, 16), np.float32)


def layer(weights=W):
    model = Model.empty("layer")
    model.add_input("x", np.float32, ["batch", 16])
    model.add_initializer("w", weights)
    model.add_node(Node("MatMul", ["x", "w"], ["h"], name="fc"))
    model.add_node(Node("LeakyRelu", ["h"], ["y"], {"alpha": 0.5}))
    model.add_output("y")
    return model


def leaky(h, alpha=0.5):
    return np.where(h < 0, h * np.float32(alpha), h)


def parse(graph, opset=18):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> {graph}')


def load(graph):
    return Model(parse(graph).SerializeToString())


LOOP = """g (float[2,3] x, int64 n) => (float[2,3] y) {
    r = Relu(x)
    y = Loop (n, , x) <body = b (int64 i, bool c, float[2,3] a) => (bool d, float[2,3] s)
        <float[2,3] t> { d = Identity(c) t = Add(a, r) s = Neg(t) }>
}"""


def test_a_model_is_built_and_read():
    model = layer()
    assert (model.name, model.opset, model.precision) == ("layer", 21, "float32")
    assert (model.node_count, model.node_names) == (2, ["fc", "LeakyRelu_1"])
    assert model.node("LeakyRelu_1") == ("LeakyRelu", ["h"], ["y"], {"alpha": 0.5}, "LeakyRelu_1")
    assert model.value("h") == ("h", ["batch", 32], "tensor(float)")
    np.testing.assert_array_equal(model.initializer("w"), W)
    assert_same(checked_run(model, {"x": X}), [leaky(X @ W)])
    model.add_node(Node("Cast", ["y"], ["half"], {"to": np.int64(10)}))
    assert model.precision == "mixed"


@pytest.mark.parametrize("opset", [7, 13, 21, 23])
def test_attributes_of_each_kind_are_saved(opset):
    model = Model.empty(opset=opset)
    model.add_node(Node("Constant", [], ["c"], {"value": W}))
    model.add_node(Node("Transpose", ["c"], ["t"], {"perm": (1, 0)}))
    model.add_output("t")
    np.testing.assert_array_equal(model.node("Constant_0").attributes["value"], W)
    assert_same(checked_run(model, {}), [W.T])


def test_nodes_are_replaced_and_removed_and_values_exposed():
    model = layer()
    model.replace_node("LeakyRelu_1", model.node("LeakyRelu_1")._replace(attributes={"alpha": 2.0}))
    model.add_output("h")
    assert_same(checked_run(model, {"x": X}), [leaky(X @ W, 2), X @ W])
    model.remove_output("h")
    model.remove_node("fc")
    assert model.get_outputs() == [("y", ["batch", 16], "tensor(float)")]
    assert not onnx.load_from_string(model.to_bytes()).graph.initializer
    assert_same(checked_run(model, {"x": X}), [leaky(X, 2)])


def test_removing_the_last_node_exposes_its_input():
    model = layer()
    model.remove_node("LeakyRelu_1")
    assert [output.name for output in model.get_outputs()] == ["h"]


def test_unnamed_nodes_keep_their_names_through_edits():
    model = load("g (float[2] x) => (float[2] y) { a = Neg(x) b = Neg(a) y = Neg(b) }")
    model.remove_node("Neg_0")
    assert model.node_names == ["Neg_1", "Neg_2"]
    assert model.node("Neg_1").inputs == ["x"]


def test_edits_reach_what_bodies_read_and_declare():
    model = load(LOOP)
    model.remove_node("Relu_0")
    model.reshape({"x": [4, 5]})
    x = RNG.standard_normal((4, 5), np.float32)
    assert model.value("t").shape == [4, 5]
    assert_same(checked_run(model, {"x": x, "n": np.array(1)}), [-2 * x])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.add_node(Node("MatMul", ["y", "w"], ["z"])), "MatMul"),
        (lambda m: m.add_node(Node("Relu", ["nothing"], ["z"])), "nothing defines"),
        (lambda m: m.add_node(Node("Relu", ["x"], ["h"])), "defined twice"),
        (lambda m: m.add_node(Node("Relu", ["z"], ["z"])), "cycle"),
        (lambda m: m.add_node(Node("Relu", ["x"], ["z"], name="fc")), "already has"),
        (lambda m: m.add_node(Node("Rellu", ["x"], ["z"])), "unsupported operator"),
        (lambda m: m.add_node(Node("Relu", "x", ["z"])), "lists of names"),
        (lambda m: m.add_input("z", np.float32, [-1]), "negative"),
        (lambda m: m.add_input("w", np.float32, [1]), "defined twice"),
        (lambda m: m.add_initializer("x", W), "defined twice"),
        (lambda m: m.add_output("hh"), 'no value "hh"'),
        (lambda m: m.add_opset("", 13), "already has opset 21"),
        (lambda m: m.replace_node("fc", Node("Relu", ["y"], ["h"])), "cycle"),
        (lambda m: m.replace_node("fc", Node("Relu", ["x"], ["z"])), 'needs "h"'),
        (lambda m: m.remove_node("fcc"), 'Did you mean "fc"'),
        (lambda m: m.reshape({"x": [1, 15]}), 'node "fc"'),
        (lambda m: m.reshape({"w": [16, 1]}), 'no input "w"'),
    ],
)
def test_a_failed_edit_leaves_the_model(edit, message):
    model = layer()
    before = model.to_bytes()
    with pytest.raises(yoke.ModelError, match=message):
        edit(model)
    assert (model.to_bytes(), model.node_count) == (before, 2)
    model.add_node(Node("Neg", ["y"], ["z"]))
    model.add_output("z")
    assert_same(yoke.Session(model, devices="cpu").run(["z"], {"x": X}), [-leaky(X @ W)])


def test_edits_leave_copies_and_sessions():
    model = layer()
    other, session = copy.copy(model), yoke.Session(model, devices="cpu")
    model.add_node(Node("Neg", ["y"], ["z"]))
    model.add_output("z")
    model.remove_node("fc")
    assert other.to_bytes() == layer().to_bytes()
    assert_same(session.run(None, {"x": X}), [leaky(X @ W)])


def test_a_model_without_outputs_neither_runs_nor_saves():
    for use in (yoke.Session, Model.to_bytes):
        with pytest.raises(yoke.ModelError, match="no outputs"):
            use(Model.empty())


def test_the_batch_need_not_be_the_first_axis():
    model = load(
        "g (float[time,batch] x, float[batch] b) => (float[time,batch] y) { y = Add(x, b) }"
    )
    assert model.batch_size == "batch"
    model.batch_size = 4
    model = Model(model.to_bytes())
    assert (model.batch_size, model.get_outputs()[0].shape) == (4, ["time", 4])
    model.batch_size = "rows"
    assert [port.shape for port in model.get_inputs()] == [["time", "rows"], ["rows"]]


def test_a_fixed_batch_is_freed_and_stale_shapes_are_not_saved():
    model = load("""g (float[1,3] x, float[1,3] z, float[3] b) => (float[1,3] y) <float[1,3] s> {
        s = Add(x, z) y = Add(s, b) }""")
    assert onnx.load_from_string(model.to_bytes()).graph.value_info
    model.batch_size = 5
    assert not onnx.load_from_string(model.to_bytes()).graph.value_info
    x = np.ones((5, 3), np.float32)
    assert_same(checked_run(model, {"x": x, "z": x, "b": x[0]}), [3 * x])


def test_an_output_that_an_edit_cannot_reach_keeps_its_declared_shape():
    model = load("""g (float[6] x, int64[r] s) => (float[a,b] y, float[6] z) {
        y = Reshape(x, s) z = Neg(x) }""")
    model.replace_node("Neg_1", Node("Shape", ["x"], ["z"]))
    assert model.get_outputs() == [("y", ["a", "b"], "tensor(float)"), ("z", [1], "tensor(int64)")]


def test_inspect_shows_every_shape(tmp_path):
    onnx.save(parse(LOOP), tmp_path / "loop.onnx")
    values = {v["name"]: v for v in report("inspect", tmp_path / "loop.onnx", "--shapes")["values"]}
    assert set(values) == set("xnryicadts")
    assert values["t"] == {"name": "t", "type": "float32", "shape": [2, 3], "scope": "Loop_1/body"}
    assert "float32[2,3]" in succeed("inspect", "--shapes", tmp_path / "loop.onnx")


def test_a_computed_shape_has_symbols():
    model = Model.empty()
    model.add_input("x", "float32", [6])
    model.add_input("s", "int64", [2])
    model.add_node(Node("Reshape", ["x", "s"], ["r"]))
    model.add_node(Node("Relu", ["r"], ["y"]))
    model.add_output("y")
    assert model.get_outputs()[0].shape == [None, None]
    assert [type(size) for size in model.value("y").shape] == [str, str]
    feeds = {"x": np.ones(6, np.float32), "s": np.array([2, 3])}
    assert checked_run(model, feeds)[0].shape == (2, 3)


def test_saving_loses_nothing():
    proto = parse(LOOP)
    graph = proto.graph
    graph.initializer.append(numpy_helper.from_array(W, "w"))
    graph.value_info.append(helper.make_tensor_value_info("r", 1, [2, 3]))
    graph.input[0].type.denotation = "TENSOR"
    graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_CHANNEL"
    for part in (proto, graph, graph.node[1], graph.input[0], graph.initializer[0]):
        part.doc_string = "about"
        part.metadata_props.add(key="k", value="v")
    graph.node[1].attribute[0].doc_string = "about"
    proto.producer_name, proto.producer_version, proto.model_version = "p", "1.2", 3
    for node in [*graph.node, *graph.node[1].attribute[0].g.node]:
        node.ClearField("domain")  # present but empty
    unknown = b"\xa2\x06\x03new"  # field 100
    content = proto.SerializeToString() + unknown
    assert onnx.load_from_string(Model(content).to_bytes()) == onnx.load_from_string(content)


@pytest.mark.parametrize(
    "dtype",
    [
        ml_dtypes.int4,
        ml_dtypes.uint4,
        ml_dtypes.int2,
        ml_dtypes.float4_e2m1fn,
        ml_dtypes.float6_e2m3fn,
        np.bool_,
        np.str_,
    ],
)
def test_narrow_elements_are_packed(dtype):
    array = (np.arange(7) % 4 - 2).astype(dtype)
    model = Model.empty(opset=29)
    model.add_initializer("w", array)
    model.add_output("w")
    for content in (model.to_bytes(), Model(model.to_bytes()).to_bytes()):
        (stored,) = onnx.load_from_string(content).graph.initializer
        assert numpy_helper.to_array(stored).tolist() == array.tolist()


@pytest.mark.parametrize("first", ["inside", "beside"])
@pytest.mark.parametrize("second", ["inside", "beside", "automatic"])
def test_saving_over_its_own_files(tmp_path, first, second):
    path = tmp_path / "digits.onnx"
    feeds = dict(np.load(SAMPLES))
    expected = reference(MODEL, feeds)
    Model(MODEL).save(path, first)
    model = Model(path)
    for _ in range(2):
        model.save(path, second)
        onnx.checker.check_model(path, full_check=True)
        assert_same(reference(path, feeds), expected)
    assert_same(yoke.Session(model, devices="cpu").run(None, feeds), expected)
    beside = {"digits.onnx.data"} if "beside" in (first, second) else set()
    assert set(os.listdir(tmp_path)) == {"digits.onnx", *beside}


def test_a_save_that_fails_leaves_the_old_model(tmp_path):
    path = tmp_path / "m.onnx"
    layer().save(path, "beside")
    script = """
import resource, sys, numpy, yoke
model = yoke.Model(sys.argv[1])
model.add_initializer("big", numpy.ones(4096, "float32"))
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
model.save(sys.argv[1])
"""
    result = subprocess.run([sys.executable, "-B", "-c", script, path], capture_output=True)
    assert b"cannot write it: File too large" in result.stderr
    assert sorted(os.listdir(tmp_path)) == ["m.onnx", "m.onnx.data"]
    assert_same(reference(path, {"x": X}), [leaky(X @ W)])


def test_another_files_weights_are_not_replaced(tmp_path):
    layer().save(tmp_path / "m.onnx", "beside")
    model = Model((tmp_path / "m.onnx").rename(tmp_path / "old.onnx"))
    with pytest.raises(yoke.InputError, match="holds the weights of"):
        model.save(tmp_path / "m.onnx")


def test_only_abandoned_spares_are_removed(tmp_path):
    """A killed save may leave a model that names a spare, and its user may copy either."""
    path, old = tmp_path / "m.onnx", tmp_path / "old.onnx"
    layer().save(path, "beside")
    named, abandoned = "m.onnx.yoke-spare-0123abcd", "m.onnx.yoke-spare-4567cdef"
    onnx.save(onnx.load(path), old, save_as_external_data=True, location=named, size_threshold=0)
    copies = [named + ".bak", "m.onnx.yoke-spare-my-notes"]
    for name in (abandoned, *copies):
        (tmp_path / name).touch()
    Model(old).save(path)
    assert set(os.listdir(tmp_path)) == {"m.onnx", "m.onnx.data", "old.onnx", named, *copies}
    Model(old.rename(path)).save(path)
    assert set(os.listdir(tmp_path)) == {"m.onnx", "m.onnx.data", *copies}
    assert_same(reference(path, {"x": X}), [leaky(X @ W)])


def test_over_two_gigabytes_cannot_be_inside(tmp_path):
    proto = parse("g () => (float[] w) {}")
    weights = proto.graph.initializer.add(name="w", data_type=1, dims=[1 << 29], data_location=1)
    weights.external_data.add(key="location", value="holes")
    with open(tmp_path / "holes", "wb") as file:
        file.truncate(1 << 31)
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    model = Model(tmp_path / "m.onnx")
    for save in (model.to_bytes, lambda: model.save(tmp_path / "whole.onnx", "inside")):
        with pytest.raises(yoke.ModelError, match="2 GB"):
            save()

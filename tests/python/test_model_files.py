"""Reading ONNX files: every way of storing weights, and a clear error for each kind of damage."""

import os

import numpy as np
import onnx
import pytest
import yoke
from onnx import helper, numpy_helper

from nets import Net, assert_same, reference

EXTERNAL = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}


def dense(seed=0):
    net = Net(seed=seed)
    x = net.input(net.random(2, 30), ["batch", 30])
    return net, net.Relu(net.Gemm(x, net.random(30, 40), net.random(40), name="dense"))


def external(tmp_path, **changes):
    net, y = dense()
    path = net.save(tmp_path / "model.onnx", y, **EXTERNAL)
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = changes.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())
    return path


def assert_is_dense(session):
    net, y = dense()
    assert_same(session.run(None, net.feeds), reference(net.bytes(y), net.feeds))


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
)
@pytest.mark.parametrize("raw", [False, True])
def test_each_type_in_each_field(dtype, raw):
    values = np.array([[0, 1, -2], [100, -1, 7]]).astype(dtype)
    net = Net()
    element = helper.np_dtype_to_tensor_dtype(values.dtype)
    data = values.tobytes() if raw else values
    net.initializers.append(helper.make_tensor("w", element, values.shape, data, raw))
    assert_same(yoke.Session(net.bytes(net.Transpose("w"))).run(None, {}), [values.T])


def test_external_weights_behind_links(tmp_path):
    (tmp_path / "blobs").mkdir()
    (tmp_path / "snapshot").mkdir()
    path = external(tmp_path / "snapshot")
    for name in ["model.onnx", "weights.bin"]:
        (path.parent / name).rename(tmp_path / "blobs" / f"{name}.hash")
        (path.parent / name).symlink_to(f"../blobs/{name}.hash")
    assert_is_dense(yoke.Session(path))


def test_one_file_for_each_of_many_weights(tmp_path):
    net = Net()
    y = net.input(net.random(4))
    for _ in range(1500):
        y = net.Add(y, net.random(4))
    expected = reference(net.bytes(y), net.feeds)
    options = {"save_as_external_data": True, "all_tensors_to_one_file": False, "size_threshold": 0}
    before = len(os.listdir("/proc/self/fd"))
    model = yoke.Model.load(net.save(tmp_path / "model.onnx", y, **options))
    assert len(os.listdir("/proc/self/fd")) < before + 40
    assert_same(yoke.Session(model).run(None, net.feeds), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"location": "../weights.bin"}, "not inside the model's folder"),
        ({"location": "a/../../weights.bin"}, "not inside the model's folder"),
        ({"location": "/weights.bin"}, "not inside the model's folder"),
        ({"location": "./..//weights.bin"}, "not inside the model's folder"),
        ({"location": "//weights.bin"}, "not inside the model's folder"),
        ({"location": ".."}, "not inside the model's folder"),
        ({"location": ""}, "not inside the model's folder"),
        ({"location": "weights.bin\0"}, "contains NUL"),
        ({"location": "..\0/weights.bin"}, "contains NUL"),
        ({"location": "..\\weights.bin"}, "No such file"),
        ({"location": "~/weights.bin"}, "No such file"),
        ({"location": "file:weights.bin"}, "No such file"),
        ({"location": "."}, "it is a folder"),
        ({"location": "w" * 5000}, "name too long"),
        ({"offset": str(2**64 - 1)}, "cut short"),
        ({"offset": str(2**64)}, "not a number"),
        ({"length": str(2**64 - 1)}, "need 4800 bytes"),
        ({"location": "gone.bin"}, r"gone\.bin: No such file"),
        ({"offset": "1000"}, "cut short"),
        ({"offset": "-1"}, "not a number"),
        ({"length": "8"}, "need 4800 bytes, but it has 8"),
    ],
)
def test_bad_external_weights(change, message, tmp_path):
    with pytest.raises(yoke.ModelError, match=message):
        yoke.Session(external(tmp_path, **change))


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to(os.devnull)])
def test_external_weights_in_a_pipe_or_a_device(make, tmp_path):
    make(tmp_path / "special")
    with pytest.raises(yoke.ModelError, match="not a regular file"):
        yoke.Model(external(tmp_path, location="special"))


def test_a_location_does_not_climb_out_of_a_linked_folder(tmp_path):
    for name in ("model", "outside/inner"):
        (tmp_path / name).mkdir(parents=True)
    path = external(tmp_path / "model", location="link/../secret.bin")
    (tmp_path / "model/link").symlink_to(tmp_path / "outside/inner")
    (tmp_path / "outside/secret.bin").write_bytes(bytes(8000))
    with pytest.raises(yoke.ModelError, match=r"model/secret\.bin: No such file"):
        yoke.Model(path)


@pytest.mark.parametrize("place", ["attribute", "body", "function", "sparse"])
def test_every_kind_of_tensor_stays_inside_the_folder(place, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "secret.bin").write_bytes(bytes(8))
    secret = onnx.TensorProto(name="w", dims=[1], data_type=onnx.TensorProto.INT64)
    secret.data_location = secret.EXTERNAL
    secret.external_data.add(key="location", value="../secret.bin")
    constant = helper.make_node("Constant", [], ["y"], value=secret)
    net = Net()
    model = net.model(net.Neg(net.input(True)))
    if place == "attribute":
        model.graph.node.append(constant)
    elif place == "body":
        branch = helper.make_graph([], "branch", [], [], [secret])
        model.graph.node.append(helper.make_node("If", ["x0"], ["y"], then_branch=branch))
    elif place == "function":
        model.functions.append(helper.make_function("lib", "F", [], ["y"], [constant], []))
    else:
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(secret, secret, [2]))
    (tmp_path / "model/model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(yoke.ModelError, match="not inside the model's folder"):
        yoke.Model(tmp_path / "model/model.onnx")


def test_external_weights_need_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(yoke.ModelError, match="from its path"):
        yoke.Session(external(tmp_path).read_bytes())


@pytest.mark.parametrize("name", ["model.onnx", "weights.bin"])
def test_a_changed_file_spares_a_session_and_stops_a_model(name, tmp_path):
    path = external(tmp_path)
    os.utime(tmp_path / name, (0, 0))
    model = yoke.Model.load(path)
    session = yoke.Session(model)
    (tmp_path / name).write_bytes(bytes((tmp_path / name).stat().st_size))
    assert_is_dense(session)
    with pytest.raises(yoke.ModelError, match=f"{name} has changed"):
        yoke.Session(model)


def test_every_truncation_is_an_error():
    net = Net()
    whole = net.bytes(net.Add(net.input(net.random(2)), net.random(2)))
    for length in range(len(whole)):
        with pytest.raises(yoke.ModelError, match=r"truncated|not an ONNX model"):
            yoke.Session(whole[:length])


def test_seeded_damage_never_crashes():
    net = Net()
    x = net.Conv(
        net.input(net.random(1, 2, 4, 4), ["n", 2, 4, 4]), net.random(2, 2, 1, 1), pads=[1] * 4
    )
    x = net.Slice(net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), [1], [3], [2])
    x = net.Reshape(
        net.Transpose(x, perm=[0, 2, 3, 1]), net.Concat(net.Shape(x, end=1), [-1], axis=0)
    )
    whole = np.frombuffer(net.bytes(net.Softmax(net.Gather(x, [0, 2], axis=1))), np.uint8)
    refused = 0
    for _ in range(3000):
        damaged = whole.copy()
        damaged[net.rng.integers(len(whole))] = net.rng.choice([0, 1, 2, 3, 7, 127, 255])
        try:
            yoke.Session(damaged.tobytes()).run(None, net.feeds)
        except yoke.Error:
            refused += 1
    assert 1000 < refused < 3000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
        (b"\x14\0\0\0ORTM" + bytes(40), r"ONNX Runtime's \.ort format"),
        (b"<!DOCTYPE html>", "HTML"),
        (b"\x89PNG\r\n\x1a\n" + bytes(40), "not an ONNX model"),
    ],
)
def test_foreign_files(content, message, tmp_path):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(yoke.ModelError, match=rf"model\.onnx: .*{message}"):
        yoke.Session(tmp_path / "model.onnx")


def test_what_is_no_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, message in [
        ("", "a folder"),
        ("gone", "No such file"),
        ("pipe", "not a regular file"),
    ]:
        with pytest.raises(yoke.ModelError, match=message):
            yoke.Model.load(tmp_path / name)


def test_nodes_out_of_order():
    net, y = dense()
    net.nodes.reverse()
    assert_is_dense(yoke.Session(net.bytes(y)))


ZERO = numpy_helper.from_array(np.array([0]))
SPARSE = helper.make_sparse_tensor(ZERO, ZERO, [1])


def map_of_a_captured_sequence(net, x):
    first = helper.make_node("SequenceAt", [net.SequenceConstruct(x), "zero"], ["first"])
    nodes = [helper.make_node("Constant", [], ["zero"], value_int=0), first]
    results = [helper.make_empty_tensor_value_info("first")]
    return net.SequenceMap(body=helper.make_graph(nodes, "body", [], results))


def blocks_named_by_a_scalar(net, x):
    sizes = {"K": 3, "N": 1, "block_size": 4, "domain": "com.microsoft"}
    return net.MatMulNBits(x, np.uint8([1, 2]), 1.0, None, 0, **sizes)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (lambda n, x: n.Zap(n.Frob(x, domain="acme")), r"operators: Zap \(.*acme\.Frob \("),
        (lambda n, x: n.Attention(x, x, x, domain="yoke"), r"operator: yoke\.Attention"),
        (lambda n, x: n.Relu("ghost"), '"ghost", which nothing defines'),
        (lambda n, x: n.Add(x, "v0_0"), "cycle"),
        (lambda n, x: n.Add(x), "input 1 is missing"),
        (lambda n, x: n.Relu(x, x), "at most 1 input"),
        (lambda n, x: n.Relu(x, alpha=1.0), 'unknown attribute "alpha"'),
        (lambda n, x: n.Softmax(x, axis=1.0), '"axis" has the wrong type'),
        (lambda n, x: n.Softmax(x, axis=2), "axis 2 is out of range"),
        (lambda n, x: n.Add(x, 1), "same type"),
        (lambda n, x: n.Cast(x, to=99), "element type 99"),
        (lambda n, x: n.Add(x, g=helper.make_graph([], "g", [], n.inputs)), "cannot be a graph"),
        (lambda n, x: n.Constant(value=n.inputs[0].type), "cannot be a type"),
        (lambda n, x: n.ConstantOfShape([1], value=n.inputs[0].type), "cannot be a type"),
        (lambda n, x: n.ConstantOfShape([1], value=SPARSE), "of an unsupported kind"),
        (lambda n, x: n.Optional(type=onnx.TypeProto()), "dtype must be a type"),
        (lambda n, x: n.LayerNormalization(x, x, outputs=2, stash_type=99)[1], "must be a type"),
        (map_of_a_captured_sequence, "input 0 must be a sequence"),
        (blocks_named_by_a_scalar, "too few axes"),
        (lambda n, x: n.Expand(x, [2**30, 2**20, 1, 1]), "over the limit"),
        (
            lambda n, x: n.MatMul(x, n.random(4, 5), name="fc"),
            r'"fc" \(MatMul\) of float32\[2,3\], float32\[4,5\]: the inner sizes',
        ),
    ],
)
def test_invalid_graphs(graph, message):
    net = Net()
    with pytest.raises(yoke.ModelError, match=message):
        yoke.Session(net.bytes(graph(net, net.input(net.random(2, 3)))))


@pytest.mark.parametrize("opset", [6, 99])
def test_opsets_out_of_range(opset):
    net = Net(opset)
    with pytest.raises(yoke.ModelError, match=f"opset {opset}, and yoke reads 7 to"):
        yoke.Session(net.bytes(net.Relu(net.input(net.random(2)))))

"""Every element type and container: in files, through Cast, and through Python and the CLI."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
import yoke
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test import BackendTest

from command import fail, report, succeed
from nets import Net, on_cpu, reference

SMALL_FLOATS = [
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
    *("float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"),
]
FLOATS = ["float16", "bfloat16", *SMALL_FLOATS]
NARROW = [*FLOATS, "float8_e8m0fnu", "int4", "uint4", "int2", "uint2"]
WORDS = np.array([["", "é"], ["a\0b", "日本語"]], object)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def run(model, feeds):
    content = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return on_cpu(content, feeds)


def cast(x, dtype, **attributes):
    net = Net(opset=28)
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return run(net.model(net.Cast(net.input(x), to=to, **attributes)), net.feeds)[0]


def every_code(name):
    dtype = np.dtype(name)
    bits = (ml_dtypes.finfo if "float" in name else ml_dtypes.iinfo)(dtype).bits
    return np.arange(2**bits, dtype=f"u{dtype.itemsize}").view(dtype)


def assert_identical(given, expected):
    assert given.dtype == expected.dtype
    given, expected = given.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(given, expected)
    zeros = expected == 0
    np.testing.assert_array_equal(np.signbit(given[zeros]), np.signbit(expected[zeros]))


def ports_model(nodes, inputs, outputs):
    ports = [helper.make_value_info(name, kind) for name, kind in inputs.items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
    graph = helper.make_graph(nodes, "test", ports, results)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


@pytest.mark.parametrize("name", NARROW)
def test_every_code_widens_exactly(name):
    codes = every_code(name)
    assert_identical(cast(codes, np.float32), codes.astype(np.float32))


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize("name", FLOATS)
def test_narrowing_rounds_to_even_on_both_sides_of_every_tie(name, source):
    values = every_code(name).astype(np.float64)
    values = np.unique(values[np.isfinite(values)])
    beyond = 2 * values[-1] - values[-2]
    values = np.concatenate([[-beyond], values, [beyond]])
    ties = ((values[1:] + values[:-1]) / 2).astype(np.float32)
    near = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
    x = np.concatenate([values, ties, *near, [np.inf, -np.inf, np.nan, -0.0]]).astype(np.float32)
    assert_identical(cast(x.astype(source), name, saturate=0), x.astype(name))


def test_a_double_is_rounded_once():
    assert cast(np.array(1 + 2**-11 + 2**-40), np.float16) == 1 + 2**-10


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({}, [2**-127, 1, 2, 2, 2.0**127, np.nan]),
        ({"round_mode": "down"}, [2**-127, 1, 1, 1, 2.0**127, np.nan]),
        ({"round_mode": "nearest", "saturate": 0}, [np.nan, 1, 1, 2, np.nan, np.nan]),
    ],
)
def test_powers_of_two(attributes, expected):
    x = np.array([0, 1, 1.25, 1.5, np.inf, np.nan], np.float32)
    np.testing.assert_array_equal(cast(x, "float8_e8m0fnu", **attributes).astype(float), expected)


@pytest.mark.parametrize(
    ("numbers", "texts"),
    [
        (np.array([0.1, 1e5, -np.inf, np.nan], np.float32), ["0.1", "100000", "-INF", "NaN"]),
        (np.array([1 / 3, np.inf]), ["0.3333333333333333", "INF"]),
        (np.array([1.5], np.float16), ["1.5"]),
        (np.array([-(2**63), 2**53 + 1]), [str(-(2**63)), str(2**53 + 1)]),
        (np.array([2**64 - 1], np.uint64), [str(2**64 - 1)]),
        (np.array([True, False]), ["1", "0"]),
    ],
)
def test_numbers_survive_as_strings(numbers, texts):
    assert cast(numbers, object).tolist() == texts
    np.testing.assert_array_equal(
        cast(np.array(texts, object), numbers.dtype), numbers, strict=True
    )


def test_strings_are_parsed_whole():
    texts = np.array(["+inf", " 1E3 ", "1e999", "-2.9"], object)
    assert cast(texts, np.float64).tolist() == [np.inf, 1000, np.inf, -2.9]
    assert cast(texts[3:], np.int32).tolist() == [-2]
    for bad in ("", "12 monkeys"):
        with pytest.raises(yoke.Error, match=f'Cast0.*"{bad}" is not a number'):
            cast(np.array([bad], object), np.float32)


@pytest.mark.parametrize("form", ["raw", "fields", "external"])
@pytest.mark.parametrize("name", [*NARROW, "complex64", "complex128"])
def test_weights_of_every_type_are_read(name, form, tmp_path):
    values = np.array([1 + 2j, -3j], name) if "complex" in name else every_code(name)
    values = values[np.isfinite(values.astype(np.complex128))]
    # An odd count, and in a file more than is read at once.
    values = np.resize(values, 300_001 if form == "external" else 13)
    net = Net(opset=28)
    y = net.Concat(values, net.input(values[:1]), axis=0)
    if form == "fields":
        kind = net.initializers[0].data_type
        net.initializers[0] = helper.make_tensor("c0", kind, values.shape, values)
    path = net.save(tmp_path / "m.onnx", y, save_as_external_data=form == "external")
    (given,) = run(path, net.feeds)
    assert (given.dtype, given[:-1].tobytes()) == (values.dtype, values.tobytes())


def sparse_model(indices, in_constant):
    values = numpy_helper.from_array(np.array([5, 7], np.float32), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    net = Net()
    y = net.Neg(net.Constant(sparse_value=sparse) if in_constant else "w")
    model = net.model(y)
    if not in_constant:
        model.graph.sparse_initializer.append(sparse)
    return model.SerializeToString()


@pytest.mark.parametrize("in_constant", [False, True])
@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors(indices, in_constant):
    model = sparse_model(indices, in_constant)
    for content in (model, yoke.Model(model).to_bytes()):
        assert run(content, {})[0].tolist() == [[0, -5, 0], [0, 0, -7]]


@pytest.mark.parametrize("indices", [[1, 6], [-1, 2], [[0, 3], [1, 0]], [5, 1], [1]])
def test_bad_sparse_indices_are_refused(indices):
    with pytest.raises(yoke.ModelError, match=r'"w".*ind'):
        yoke.Model(sparse_model(indices, False))


@pytest.mark.parametrize(
    "given",
    [WORDS, WORDS.astype(str), np.char.encode(WORDS.astype(str)), WORDS.T.copy().T, WORDS.tolist()],
)
def test_strings_in_every_form(given):
    net = Net()
    (y,) = run(net.model(net.Transpose(net.input(WORDS))), {"x0": given})
    assert (y.dtype, y.tolist()) == (object, WORDS.T.tolist())


FLOAT = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
SEQUENCE = helper.make_sequence_type_proto(FLOAT)


def test_sequences_and_optionals():
    model = ports_model(
        [helper.make_node("Identity", ["x"], ["y"])],
        {"x": helper.make_optional_type_proto(SEQUENCE)},
        ["y"],
    )
    session = yoke.Session(model.SerializeToString())
    assert session.get_inputs()[0].type == "optional(seq(tensor(float)))"
    assert session.run(None, {"x": None}) == [None]
    assert session.run(None, {"x": []}) == [[]]
    (y,) = session.run(None, {"x": [np.ones(2, np.float32), np.zeros((), np.float32)]})
    assert [item.tolist() for item in y] == [[1, 1], 0]
    for bad in (3, [np.ones(2)], np.ones(2, np.float32)):
        with pytest.raises(yoke.InputError, match='input "x"'):
            session.run(None, {"x": bad})


def test_maps_are_dicts():
    ml = {"domain": "ai.onnx.ml"}
    nodes = [
        helper.make_node("DictVectorizer", ["x"], ["v"], string_vocabulary=["a", "b"], **ml),
        helper.make_node("ZipMap", ["v"], ["y"], classlabels_int64s=[7, 9], **ml),
    ]
    model = ports_model(nodes, {"x": helper.make_map_type_proto(TensorProto.STRING, FLOAT)}, ["y"])
    session = yoke.Session(model.SerializeToString())
    assert session.get_inputs()[0].type == "map(string,tensor(float))"
    assert session.get_outputs()[0].type == "seq(map(int64,tensor(float)))"
    assert session.run(None, {"x": {"b": 2.5}}) == reference(
        model.SerializeToString(), {"x": {"b": 2.5}}
    )
    assert session.run(None, {"x": {}}) == [[{7: 0, 9: 0}]]
    for bad in ({1: 2.0}, {"a": "text"}, [1]):
        with pytest.raises(yoke.InputError, match='input "x"'):
            session.run(None, {"x": bad})


class Foreign:
    """Offers nothing but DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)


def test_dlpack_passes_without_a_copy():
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    tensor = yoke.Tensor(Foreign(x.T))
    for view in (tensor.numpy(), np.asarray(tensor), np.from_dlpack(tensor)):
        assert (view.ctypes.data, view.strides) == (x.ctypes.data, x.T.strides)
    net = Net()
    model = net.model(net.Neg(net.input(x.T)))
    for feed in (Foreign(x.T), tensor):
        np.testing.assert_array_equal(run(model, {"x0": feed})[0], -x.T)


def test_read_only_memory_stays_so():
    x = np.broadcast_to(np.float32(1), (2, 3))
    with pytest.raises(yoke.Error, match=r"float32\[2,3\] is read-only"):
        yoke.Tensor(Foreign(x)).copy_from(x)


@pytest.mark.parametrize("array", [WORDS, np.arange(3).astype("bfloat16")])
def test_a_tensor_that_dlpack_cannot_hold_is_still_a_feed(array):
    net = Net()
    (y,) = run(net.model(net.Identity(net.input(array))), {"x0": yoke.Tensor(array)})
    assert yoke.Tensor(y) == yoke.Tensor(array)


def test_tensor_is_a_described_value():
    image = yoke.Tensor(np.array([[1, np.nan]]), name="image", layout="HW")
    flat, clone = image.reshape([-1]), image.clone()
    assert (flat.name, flat.shape, flat.layout) == ("image", [2], "")
    assert (flat.original_shape, flat.original_layout) == ([1, 2], "HW")
    assert len({image, clone, flat}) == 2
    flat.copy_from([3.0, 4.0])
    assert image.numpy().tolist() == [[3, 4]]
    assert image != clone
    with pytest.raises(yoke.Error, match=r"cannot copy int64\[2\] into float64\[2\]"):
        flat.copy_from([3, 4])
    with pytest.raises(yoke.Error, match="a different letter for each axis"):
        image.layout = "NCHW"


def test_shape():
    shape = yoke.Shape(["n", 3, None, "n"])
    assert (shape.rank, shape.is_static, shape[1]) == (4, False, 3)
    assert shape.accepts([2, 3, 9, 2])
    assert not any(map(shape.accepts, ([2, 3, 9, 1], [2, 4, 9, 2], [2, 3])))
    assert yoke.Shape().accepts([5])
    assert yoke.Shape() != yoke.Shape([])


@pytest.mark.parametrize(
    "array",
    [
        np.array([["", "é"], ["abc", "日本語"]]),
        np.array([["", "é"], ["abc", "日本語"]], ">U5").T,
        np.array([b"ab", b""]),
        np.array([1 + 2j, 3], ">c8"),
    ],
)
def test_the_cli_reads_and_writes_strings_and_complex_numbers(array, tmp_path):
    expected = array.astype(np.complex64 if array.dtype.kind == "c" else str)
    net = Net()
    model = net.save(tmp_path / "m.onnx", net.Transpose(net.input(expected)))
    np.save(tmp_path / "x.npy", array)
    succeed("run", model, tmp_path / "x.npy")
    succeed("verify", model)
    succeed("run", model, tmp_path / "x.npy", "-o", tmp_path / "y.npy")
    assert np.load(tmp_path / "y.npy").tolist() == expected.T.tolist()


def test_the_cli_shows_containers_as_their_tensors(tmp_path):
    nodes = [
        helper.make_node("SequenceConstruct", ["x", "x"], ["s"]),
        helper.make_node("SequenceEmpty", [], ["e"]),
        helper.make_node("ZipMap", ["x"], ["m"], domain="ai.onnx.ml", classlabels_strings=["ab"]),
    ]
    inputs = {"x": helper.make_tensor_type_proto(TensorProto.FLOAT, [2, 1])}
    model, x = tmp_path / "m.onnx", tmp_path / "x.npy"
    onnx.save(ports_model(nodes, inputs, "sem"), model)
    np.save(x, np.ones((2, 1), np.float32))
    shown = {output["name"]: output for output in report("run", model, x)["outputs"]}
    assert shown.keys() == {"s.0", "s.1", "e", "m.keys", "m.values"}
    assert shown["m.keys"]["first"] == ["ab"]
    succeed("run", model, x, "-o", tmp_path / "y.npz")
    assert np.load(tmp_path / "y.npz")["m.values"].tolist() == [[1], [1]]
    onnx.save(ports_model(nodes, inputs, "s"), model)
    assert "Use .npz" in fail("run", model, x, "-o", tmp_path / "y.npy")


def test_the_backend_is_imported_at_its_first_use():
    program = "import sys, yoke; assert 'onnx' not in sys.modules; yoke.backend.prepare"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_backend_runs_a_node():
    node = helper.make_node("Add", ["a", "b"], ["sum"])
    assert yoke.backend.run_node(node, [np.int64(1), np.arange(2)])["sum"].tolist() == [1, 2]
    assert not yoke.backend.supports_device("CUDA")


def test_the_backend_suits_the_runner_of_onnx():
    case = BackendTest(yoke.backend).test_cases["OnnxBackendNodeModelTest"]
    case("test_relu_cpu").debug()

"""Small valid models: every operator, control flow, functions and each way to store a tensor."""

import itertools
from collections.abc import Iterator

import numpy as np
import onnx
import yoke
from onnx import TensorProto, helper, numpy_helper, parser

import onnx_cases
import operator_cases
import test_functions
from nets import Net
from operator_cases import Case, x
from test_operators import build
from test_random_programs import Program

CHANGES = 20_000
MOST_BYTES = 2000  # of one node's model; larger weights only slow the search

PROGRAMS = [
    """(int32[2,2] x) => (int32[] y) <int64[2] sizes = {3, 3}> {
        y = Resize <mode = "linear"> (x, "", "", sizes)
    }""",
    """(float[n,3] x, int64 k) => (float[] y) {
        s = Shape(x)  one = Constant <value_ints = [1]> ()  a = Add(s, one)  d = Div(a, k)
        m = Mod(d, s)  c = Less(m, s)  p = Where(c, m, one)  t = Concat <axis = 0> (p, one)
        e = ConstantOfShape(t)  i = NonZero(e)  z = Shape(i)  y = Reshape(x, z) }""",
    """(float[n,3] x, bool c, int64 k) => (float[] y, float[] z) {
        y, z = Loop(k, c, x)
            <body = b (int64 i, bool go, float[] v) => (bool go, float[] u, float[] x) {
            u = If(go) <then_branch = t () => (float[] r) { r = Concat <axis = 0> (v, x) },
                        else_branch = e () => (float[] s) { s = Neg(v) }> }> }""",
    """(float[3] a, float[n,3] x) => (float[] y, float[] z) {
        y, z = Scan(a, x) <num_scan_inputs = 1, scan_input_axes = [0], scan_output_axes = [1],
            body = b (float[3] s, float[3] v) => (float[3] t, float[3] v) { t = Add(s, v) }> }""",
    """(float[n,3] x, int64 k) => (float[] y, int64 count) {
        s = SplitToSequence <axis = 1> (x, k)  e = SequenceEmpty()  t = SequenceConstruct(x, x)
        u = SequenceInsert(e, x, k)  v = SequenceErase(u)  count = SequenceLength(v)
        m = SequenceMap(s, x) <body = b (float[] a, float[] c) => (float[] r) { r = Add(a, c) }>
        w = ConcatFromSequence <axis = 0, new_axis = 1> (m)  f = SequenceAt(t, k)
        y = Add(w, f) }""",
    """(optional(seq(float[2])) o, float[2] x) => (bool has, seq(float[]) s) {
        e = Optional <type: type_proto = float[2]> ()  p = Optional(x)
        has = OptionalHasElement(e)  s = OptionalGetElement(o) }""",
    """(map(int64, float) m) => (float[] a, float[] b) {
        a = ai.onnx.ml.CastMap <map_form = "SPARSE", max_map = 3> (m)
        b = ai.onnx.ml.DictVectorizer <int64_vocabulary = [1, 2]> (m) }""",
    """(float[1,2,n,4] q, float k) => (float[] y) {
        y = ai.onnx.preview.FlexAttention(q, q, q)
            <score_mod = b (float[] s) => (float[] r) { r = Mul(s, k) }> }""",
]
OLD_SCAN = """(float[1,3] a, float[1,n,3] x) => (float[] y) {
    y = Scan("", a, x) <num_scan_inputs = 1, directions = [1],
        body = b (float[3] s, float[3] v) => (float[3] t) { t = Add(s, v) }> }"""


def parsed(text: str, opset: int = 29) -> bytes:
    head = f'<ir_version: 10, opset_import: ["" : {opset}]> main '
    return parser.parse_model(head + text).SerializeToString()


def loads(model: bytes) -> bool:
    try:
        yoke.Model(model)
    except yoke.ModelError:
        return False
    return True


def plain_cases() -> Iterator[Case]:
    """Each operator that takes one or two float tensors."""
    forms = [(x(2, 2),), (x(1, 2, 2, 2),), (x(2, 2), x(2, 2))]
    for name in yoke.operators():
        domain, _, op = name.rpartition(".")
        cases = (Case(op, form, 29, attributes={"domain": domain}) for form in forms)
        yield from itertools.islice((c for c in cases if loads(build(c, False)[0])), 1)


def forms_of(case: Case) -> Iterator[bytes]:
    """With fixed sizes, with symbols, and with inputs in place of its constants."""
    fixed, _ = build(case, symbolic=False)
    yield fixed
    yield build(case, symbolic=True)[0]
    model = onnx.load_from_string(fixed)
    while model.graph.initializer:
        tensor = model.graph.initializer.pop()
        port = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        model.graph.input.append(port)
    yield model.SerializeToString()


def stored_tensors() -> Iterator[bytes]:
    for kind in set(TensorProto.DataType.values()) - {TensorProto.UNDEFINED, TensorProto.STRING}:
        values = np.ones(3, helper.tensor_dtype_to_np_dtype(kind))
        for tensor in (
            helper.make_tensor("w", kind, [3], values),
            numpy_helper.from_array(values, "w"),
        ):
            net = Net()
            net.initializers.append(tensor)
            yield net.bytes(net.Identity("w"))
    sizes = numpy_helper.from_array(np.array([3, 2]), "w")
    for indices in ([0, 1], [[0], [1]]):
        sparse = helper.make_sparse_tensor(sizes, numpy_helper.from_array(np.array(indices)), [2])
        net = Net()
        y = net.Reshape(net.input(net.random(6)), net.Constant(sparse_value=sparse))
        model = net.model(y, net.Slice("w", [0], [1]))
        model.graph.sparse_initializer.append(sparse)
        yield model.SerializeToString()


def seeds() -> Iterator[bytes]:
    for case in (*plain_cases(), *onnx_cases.CASES):
        yield from forms_of(case)
    for case in operator_cases.CASES:
        yield from (model for model in forms_of(case) if len(model) <= MOST_BYTES)
    yield from map(parsed, PROGRAMS)
    yield parsed(OLD_SCAN, opset=8)
    yield from (model.SerializeToString() for model, _ in test_functions.CASES.values())
    yield from stored_tensors()
    for program in map(Program, range(3)):
        yield program.net.bytes(program.matrices[-1].name)

"""Past each limit of docs/limits.md a model is refused, and below it the cost is linear.

Each runs in a child whose memory and CPU time are capped.
"""

import numpy as np
import pytest
import yoke
from onnx import ModelProto, helper, numpy_helper

import capped
from nets import BOOL, FLOAT, INT64, Net, body
from test_control_flow import choose
from test_functions import chain
from test_functions import model as with_functions

OPEN = "session = yoke.Session(arguments[0], devices='cpu', cache=False, threads=1)"


def field(tag, content):
    """A field of bytes, written by hand since protobuf's library limits the nesting."""
    length, size = bytearray(), len(content)
    while size >= 128:
        length.append(size % 128 + 128)
        size //= 128
    return bytes([tag << 3 | 2, *length, size]) + content


def with_graph(content):
    return ModelProto(ir_version=10).SerializeToString() + field(7, content)


def nested_graphs(depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, b"\xa0\x01\x05" + field(6, graph)))
    return with_graph(graph)


def with_input(kind):
    net = Net()
    net.inputs.append(helper.make_value_info("x", kind))
    return net.bytes("x")


def tensors(*shape):
    return helper.make_tensor_type_proto(FLOAT, shape)


def made(build):
    """The model whose output `build` makes from an input of [n]."""
    net = Net()
    return net.bytes(build(net, net.input(net.random(2), ["n"])))


def repeated(count, step):
    def build(net, x):
        for _ in range(count):
            x = step(net, x)
        return x

    return build


def loops(net, x, depth):
    def step(_, going, carried):
        return [going, loops(net, carried, depth - 1)]

    ports = {f"i{depth}": INT64, f"go{depth}": BOOL, f"v{depth}": FLOAT}
    return net.Loop(2, None, x, body=body(net, step, **ports)) if depth else net.Neg(x)


def branches(net, x, depth, lates):
    """Each If is inferred twice for the one around it: before and after NonZero has a size. If the
    innermost reads all the `lates`, no two of its rounds are alike."""
    if depth == 0:
        for late in lates or ():
            net.Neg(late)
        return net.Neg(x)
    late = net.Neg(net.NonZero(x))

    def then():
        net.Neg(late)
        return branches(net, x, depth - 1, None if lates is None else [*lates, late])

    return choose(net, "flag", then, lambda: x)


def deep_branches(depth, lates=None):
    net = Net()
    net.input(True, name="flag")
    return net.bytes(branches(net, net.input(net.random(2), ["n"]), depth, lates))


def test_a_long_chain_of_branches_whose_sizes_come_from_data():
    session = yoke.Session(deep_branches(28), devices="cpu")
    flag, x = (port.name for port in session.get_inputs())
    (y,) = session.run(None, {flag: np.array(True), x: np.float32([1, 2, 3])})
    assert y.tolist() == [-1, -2, -3]


def sparse(size, dtype):
    values = numpy_helper.from_array(np.ones(1, dtype))
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array([0])), [size])


def stacked(net, x):
    return net.ConcatFromSequence(net.SequenceConstruct(x), axis=0, new_axis=1)


def reshaped_by_data(net, x):
    return net.Reshape(net.Concat(x, x, axis=0), net.Mod(net.Shape(x), net.input([5])))


def many_terms(net, _):
    """(a + 1)(b + 1)... has 2,048 terms."""
    x = net.input(net.random(*[1] * 11), list("abcdefghijk"))
    return net.Flatten(net.Pad(x, [0] * 11 + [1] * 11), axis=0)


def heavy_calls():
    model = chain(16, 2)
    model.functions[-1].node.append(helper.make_node("Constant", [], ["c"], value_ints=range(9999)))
    return model.SerializeToString()


def heavy_references():
    nodes = " ".join(f"c{i} = Constant <value_ints: ints = @v> ()" for i in range(2000))
    model = with_functions("y = lib.F(x)", f"F <v> (a) => (b) {{ {nodes} b = Neg(a) }}")
    model.graph.node[0].attribute.append(helper.make_attribute("v", range(100_000)))
    return model.SerializeToString()


PAST_A_LIMIT = {
    "nodes": (lambda: with_graph(field(1, b"") * 20_000_000), "limit of 1000000 nodes"),
    "subgraphs": (lambda: nested_graphs(10_000), "nested past the limit of 64"),
    "loops": (lambda: made(lambda n, x: loops(n, x, 9)), "nested past the limit of 8"),
    "rounds": (lambda: deep_branches(28, []), "limit of 4096 rounds"),
    "types": (
        lambda: with_input(
            helper.make_sequence_type_proto(helper.make_sequence_type_proto(tensors(1)))
        ),
        "a kind of type",
    ),
    "calls": (lambda: chain(1000, 1).SerializeToString(), "nested past the limit of 128"),
    "expanded nodes": (lambda: chain(20, 2).SerializeToString(), "limit of 1000000 nodes"),
    "expanded attributes": (heavy_calls, "limit of 1 GiB"),
    "referred attributes": (heavy_references, "limit of 1 GiB"),
    "rank of an input": (lambda: with_input(tensors(*[1] * 33)), "limit of 32"),
    "rank of a result": (lambda: made(lambda n, x: n.Unsqueeze(x, [*range(32)])), "limit of 32"),
    "rank on the host": (lambda: made(repeated(32, stacked)), "limit of 32"),
    "size of an input": (lambda: with_input(tensors(2**31, "n", 2**31)), "limit of 1 TiB"),
    "size of a result": (lambda: made(lambda n, x: n.Expand(x, [2**39, 1])), "limit of 1 TiB"),
    "listed sizes": (
        lambda: made(lambda n, x: n.Reshape(x, n.Constant(sparse_value=sparse(2**30, np.int64)))),
        "limit of 1000000 sizes",
    ),
    "terms of a size": (lambda: made(many_terms), "expression for a size is too long"),
    "depth of a size": (lambda: made(repeated(1000, reshaped_by_data)), "size is too long"),
    "Einsum": (
        lambda: made(lambda n, x: n.Einsum(*[x] * 1000, equation=",".join("i" * 1000))),
        "limit of 32 inputs",
    ),
    "ConvTranspose": (
        lambda: made(
            lambda n, _: n.ConvTranspose(n.random(1, 1, 2), n.random(1, 1, 1), strides=[2**30])
        ),
        "limit of 2^18",
    ),
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "model.onnx").write_bytes(content)
        return tmp_path / "model.onnx"

    return save


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit(name, saved):
    make, message = PAST_A_LIMIT[name]
    refusal = capped.refusal(OPEN, saved(make()))
    assert refusal.startswith("ModelError") and message in refusal


def huge(net, dtype):
    return net.Constant(sparse_value=sparse(2**36, dtype))


def one_gram(net, _):
    grams = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "ngram_counts": [0]}
    grams |= {"mode": "TFIDF", "pool_int64s": [1], "weights": [2.0], "ngram_indexes": [2**31 - 2]}
    return net.TfIdfVectorizer([1], **grams)


def cast_map(net, _):
    net.inputs.append(helper.make_value_info("m", helper.make_map_type_proto(INT64, tensors())))
    return net.CastMap("m", map_form="SPARSE", max_map=2**30, domain="ai.onnx.ml")


@pytest.mark.parametrize(
    "build",
    [
        lambda n, _: n.Slice(huge(n, np.int64), [0], [1]),
        lambda n, _: n.ReduceProd(huge(n, np.int64)),
        lambda n, _: n.Dropout(n.input(n.random(2), name="x"), 0.5, huge(n, bool)) and "x",
        one_gram,
        cast_map,
    ],
    ids=["Slice", "ReduceProd", "Dropout", "TfIdfVectorizer", "CastMap"],
)
def test_loading_makes_no_tensor_of_a_size_that_a_model_only_states(build, saved):
    code = "try: yoke.Model(arguments[0])\nexcept yoke.ModelError as error: print(error)"
    assert "memory" not in capped.python(code, saved(made(build)))


RUN = f"""
import numpy as np
{OPEN}
feeds = {{port.name: np.ones(2, np.float32) for port in session.get_inputs()}}
print(sum(float(result.sum()) for result in session.run(None, feeds)))
"""


def fresh_inputs(net, count):
    return [net.input(net.random(2), ["n"]) for _ in range(count)]


def own_sizes(net, count):
    rows = [net.Unsqueeze(net.input(net.random(2), [f"n{i}"]), [0]) for i in range(count)]
    return [net.Concat(*rows, axis=0)]


def found_sizes(net, count):
    x = net.input(net.random(2))
    return [net.Concat(*[net.NonZero(net.Add(x, float(i))) for i in range(count)], axis=0)]


def one_input(step):
    return lambda net, count: step(net, net.input(net.random(2), ["n"]), count)


def failing_constants(net, x, count):
    def unreached():
        return net.Sum(*[net.Gather(np.float32([1]), np.array([[i + 1]])) for i in range(count)])

    taken = net.Greater(net.ReduceSum(x, keepdims=0), 0.0)
    return [choose(net, taken, lambda: net.Mul(x, float(count)), unreached)]


# Each with its outputs' sum, over the count.
WIDE_OR_LONG = {
    "a chain": (one_input(lambda n, x, k: [repeated(k, lambda n, y: n.Add(y, x))(n, x)]), 2),
    "a Concat": (one_input(lambda n, x, k: [n.Concat(*[x] * k, axis=0)]), 2),
    "a Sum with a long name": (one_input(lambda n, x, k: [n.Sum(*[x] * k, name="é" * 10**5)]), 2),
    "a Split": (lambda n, k: n.Split(n.Tile(n.input(n.random(2)), [k]), [2] * k, outputs=k), 2),
    "many readers": (
        one_input(lambda n, x, k: [n.Sum(*[n.Max(x, -1.0 * i) for i in range(k)])]),
        2,
    ),
    "inputs and outputs": (lambda n, k: [n.Abs(x) for x in fresh_inputs(n, k)], 2),
    "inputs with sizes of their own": (own_sizes, 2),
    "sizes that a run tells": (found_sizes, 1),
    "a chain of constants": (lambda n, k: [repeated(k, lambda n, y: n.Add(y, 1.0))(n, 0.0)], 1),
    "constants that fail": (one_input(failing_constants), 2),
    "a sequence": (
        one_input(lambda n, x, k: [n.ConcatFromSequence(n.SequenceConstruct(*[x] * k), axis=0)]),
        2,
    ),
}


@pytest.mark.parametrize("count", [5000, pytest.param(100_000, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", WIDE_OR_LONG)
def test_cost_is_linear(name, count, saved):
    build, each = WIDE_OR_LONG[name]
    net = Net()
    caps = {"memory": 256 * capped.MIB + 32_000 * count, "seconds": 5 + count // 1000}
    total = float(capped.python(RUN, saved(net.bytes(*build(net, count))), **caps))
    assert total == pytest.approx(each * count, abs=2)


def test_constants_past_the_limit_are_left_to_the_run(saved):
    """Folded whole, the 400 tensors of 8 MiB would take 3.1 GiB."""
    net = Net()
    total = net.input(net.random(2))
    ones = repeated(21, lambda n, y: n.Concat(y, y, axis=0))(net, np.float32([1]))
    for i in range(400):
        index = net.Cast(net.Sub(total, total), to=INT64)
        total = net.Add(total, net.Gather(net.Mul(ones, float(i)), index))
    assert float(capped.python(RUN, saved(net.bytes(total)), memory=2 << 30)) == 2 + 400 * 399


def test_constants_that_double_are_not_folded_without_end(saved):
    net = Net()
    ones = repeated(37, lambda n, y: n.Concat(y, y, axis=0))(net, np.float32([1]))
    path = saved(net.bytes(net.Gather(ones, net.input([0]))))
    capped.python(OPEN, path, memory=2 << 30)

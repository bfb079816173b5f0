"""If, Loop, Scan, sequences, and sizes that only a run reveals."""

import numpy as np
import pytest
import yoke

from nets import BOOL, FLOAT, INT64, Net, assert_same, body, reference
from scheduling import preferring


def check(net, outputs, runs, device="cpu", **options):
    model = net.bytes(outputs)
    session = yoke.Session(model, **preferring(device), **options)
    for arrays in runs:
        feeds = {name: np.asarray(array) for name, array in zip(net.feeds, arrays, strict=True)}
        assert_same(session.run(None, feeds), reference(model, feeds))
    return session


def choose(net, condition, then, otherwise, **attributes):
    return net.If(
        condition, then_branch=body(net, then), else_branch=body(net, otherwise), **attributes
    )


def test_branches_keep_the_sizes_they_agree_on(device):
    net = Net()
    flag, x = net.input(True), net.input(net.random(2, 3), ["n", 3])
    y = choose(net, flag, lambda: net.Relu(x), lambda: net.Concat(x, net.Neg(x), axis=1))
    runs = [(flag, net.random(n, 3)) for flag in (True, False) for n in (2, 0, 5)]
    session = check(net, [y, net.Softmax(y)], runs, device)
    assert session.get_outputs()[0].shape == ["n", None]
    assert {node["device"] for node in session.explain()["nodes"] if node["op"] == "Neg"} == {
        device
    }


def test_branches_of_different_rank(device):
    net = Net()
    flag, x = net.input(True), net.input(net.random(2, 3), ["n", 3])
    y = choose(net, flag, lambda: net.Flatten(x, axis=0), lambda: net.Unsqueeze(x, [0]))
    z = net.Softmax(net.Transpose(y), name="last")
    session = check(
        net, [z, y], [(f, net.random(n, 3)) for n in (2, 4) for f in (True, False)], device
    )
    assert session.explain()["nodes"][2]["device"] == device


def test_a_known_condition_leaves_one_branch():
    net = Net()
    x = net.input(net.random(2, 3), ["n", 3])
    is_one = net.Equal(net.Gather(net.Shape(x), 1), 1)
    y = choose(net, is_one, lambda: net.Squeeze(x, [1]), lambda: net.Relu(x))
    session = yoke.Session(net.bytes(y))
    assert_same(session.run(None, net.feeds), [np.maximum(net.feeds[x], 0)])
    assert len(session.explain()["partitions"]) == 1


def test_a_rule_in_a_branch_binds_only_when_it_is_taken():
    net = Net()
    flag, x = net.input(True), net.input(net.random(6), ["n"])
    y = choose(
        net,
        flag,
        lambda: net.Reshape(x, [2, 3], name="fold"),
        lambda: net.Unsqueeze(x, [0]),
        name="if",
    )
    session = check(net, y, [(True, net.random(6)), (False, net.random(5))])
    with pytest.raises(yoke.InputError, match=r'then_branch of node "if".*"fold".*float32\[5\]'):
        session.run(None, {flag: np.array(True), x: net.random(5)})


def test_a_branch_need_not_fit_shapes_with_which_it_is_not_taken(caplog):
    net = Net()
    flag, x = net.input(False), net.input(net.random(2, 3))

    def bad():
        return net.MatMul(x, x, name="bad")

    session = yoke.Session(net.bytes(net.Neg(choose(net, flag, bad, lambda: x, name="if"))))
    assert '"bad"' in caplog.text
    assert_same(session.run(None, net.feeds), [-net.feeds[x]])
    with pytest.raises(yoke.InputError, match=r'then_branch of node "if".*"bad".*float32\[2,3\]'):
        session.run(None, {**net.feeds, flag: np.array(True)})
    with pytest.raises(yoke.ModelError, match=r'"bad".*float32\[2,3\]'):
        yoke.Model(net.bytes(choose(net, flag, bad, bad)))


def test_the_values_of_a_branch_that_does_not_fit_are_listed():
    net = Net()
    flag, x = net.input(False), net.input(net.random(2, 3))
    model = net.model(choose(net, flag, lambda: net.MatMul(x, x), lambda: x))
    product = model.graph.node[0].attribute[1].g.node[0].output[0]  # of then_branch
    assert yoke.Model(model.SerializeToString()).value(product).type == "tensor(float)"


def failing_gather(net):
    return net.Gather(net.random(3), net.Cast(net.Abs(np.float32([-7])), to=INT64), name="bad")


def failing_division(net):
    return net.Cast(net.Div(np.int32([6]), net.Abs(np.int32([0])), name="bad"), to=FLOAT)


def failing_shape(net):
    return net.Reshape(net.random(1), net.Div([6], net.Sub([1], [1]), name="bad"))


@pytest.mark.parametrize(
    "failing",
    [
        failing_gather,
        failing_division,
        failing_shape,
        lambda net: net.Gather(net.random(3), [7], name="bad"),
        lambda net: net.Cast(net.Gather([1, 2, 3], [7], name="bad"), to=FLOAT),
    ],
)
def test_constants_that_fail_are_an_error_only_in_a_branch_that_is_taken(failing):
    net = Net()
    flag, x = net.input(False), net.input(net.random(2))

    def bad():
        return net.Sum(x, net.Exp(net.random(2)), failing(net), net.Sin(net.random(2)))

    session = check(net, choose(net, flag, bad, lambda: net.Neg(x)), [(False, net.random(2))])
    with pytest.raises(yoke.Error, match=r'"bad".*(out of range|by zero)'):
        session.run(None, {**net.feeds, flag: np.array(True)})


def test_constants_around_one_that_fails_are_folded():
    net = Net()
    terms = [net.Exp(net.random(2)), failing_division(net), net.Sin(net.random(2))]
    session = yoke.Session(net.bytes(net.Sum(net.input(net.random(2)), *terms)), devices=["cpu"])
    devices = {node["op"]: node["device"] for node in session.explain()["nodes"]}
    assert (devices["Exp"], devices["Div"], devices["Sin"]) == (None, "cpu", None)


def test_a_branch_that_fits_only_once_the_carried_value_has_grown():
    net = Net()
    x = net.input(net.random(1, 3))

    def step(trip, going, rows):
        last = choose(
            net,
            net.Greater(trip, 0),
            lambda: net.Reshape(net.Slice(rows, [-1], [9]), [1, 3]),
            lambda: x,
        )
        return [going, net.Concat(rows, net.Neg(last), axis=0)]

    loop = body(net, step, trip=INT64, going=BOOL, rows=FLOAT)
    check(net, net.Loop(3, None, net.random(0, 3), body=loop), [[net.random(1, 3)]])


def test_a_branch_for_each_rank():
    net = Net()
    flag, x = net.input(True), net.input(net.random(2, 3))
    y = choose(net, flag, lambda: x, lambda: net.Unsqueeze(x, [0]))
    z = choose(
        net, flag, lambda: net.Transpose(y, perm=[1, 0]), lambda: net.Transpose(y, perm=[2, 0, 1])
    )
    check(net, z, [(flag, net.random(2, 3)) for flag in (True, False)])


def test_a_fused_value_that_a_branch_reads_survives(device):
    net = Net()
    flag, x = net.input(True), net.input(net.random(1, 2, 3, 3))
    conv = net.Conv(x, net.random(2, 2, 1, 1))
    normal = net.BatchNormalization(conv, *net.random(3, 2), net.random(2) ** 2)
    gate = net.Sigmoid(normal)
    outputs = [net.Mul(normal, gate), choose(net, flag, lambda: conv, lambda: gate)]
    check(net, outputs, [(flag, net.random(1, 2, 3, 3)) for flag in (True, False)], device)


def test_errors_name_the_bodies_around_them():
    net = Net()
    flag, x = net.input(True), net.input(net.random(2, 3))

    def inner():
        return choose(net, flag, lambda: x, lambda: net.Add(x, 1, name="bad"), name="inner")

    message = r'then_branch of node "outer".*else_branch of node "inner".*"bad".*same type'
    with pytest.raises(yoke.ModelError, match=message):
        yoke.Model(net.bytes(choose(net, flag, inner, lambda: x, name="outer")))
    net.nodes.clear()
    with pytest.raises(yoke.ModelError, match="output 0 must have one type"):
        yoke.Model(net.bytes(choose(net, flag, lambda: x, lambda: net.Shape(x))))


def test_a_loop_with_a_growing_value_and_zero_trips(device):
    net = Net()
    trips, x = net.input(3), net.input(net.random(1, 4), ["n", 4])
    weights = net.constant(net.random(4, 4))

    def step(i, go, rows):
        last = net.Tanh(net.MatMul(net.ReduceMean(rows, [0]), weights))
        return go, net.Concat(rows, last, axis=0), net.Mul(last, net.Cast(i, to=FLOAT))

    rows, scanned = net.Loop(
        trips, True, x, body=body(net, step, i=INT64, go=BOOL, rows=FLOAT), outputs=2
    )
    runs = [(count, net.random(n, 4)) for count, n in [(3, 1), (1, 2), (40, 1)]]
    session = check(net, [rows, net.Relu(scanned)], runs, device)
    assert session.get_outputs()[0].shape == [None, 4]
    given = session.run(None, {trips: np.array(0), x: net.feeds[x]})
    assert_same(given, [net.feeds[x], np.zeros((0, 1, 4), np.float32)])
    assert not np.shares_memory(given[0], net.feeds[x])


@pytest.mark.parametrize("seed", range(30))
def test_large_values_that_a_loop_changes_in_place_spoil_no_other(seed, device):
    net, rng = Net(), np.random.default_rng(seed)
    trips, x = net.input(6), net.input(net.random(9, 2048), ["n", 2048])

    def step(i, go, *values):
        values = list(values)
        row = net.Expand(net.Cast(i, to=FLOAT), [1, 2048])

        def nested(v):
            inner = body(
                net, lambda j, on, w: (on, net.Concat(w, row, axis=0)), j=INT64, on=BOOL, w=FLOAT
            )
            return net.Loop(2, True, v, body=inner)

        changes = [
            lambda v: net.Concat(v, row, axis=0),
            lambda v: net.ScatterND(v, net.Reshape(i, [1, 1]), row),
            lambda v: net.Reshape(net.Reshape(v, [-1]), [-1, 2048]),
            lambda v: choose(net, net.Less(i, 3), lambda: v, lambda: net.Neg(v)),
            nested,
        ]
        for change in rng.choice(changes, 3, p=[0.35, 0.35, 0.1, 0.1, 0.1]):
            values.append(change(rng.choice(values).item()))
        carried = [rng.choice(values[-4:]).item() for _ in range(3)]
        return go, *carried, net.Slice(rng.choice(values).item(), [0], [9])

    loop = body(net, step, i=INT64, go=BOOL, a=FLOAT, b=FLOAT, c=FLOAT)
    outputs = net.Loop(trips, True, x, x, net.Neg(x), body=loop, outputs=4)
    check(net, [*outputs, net.Abs(x)], [(n, net.random(9, 2048)) for n in (6, 1, 9)], device)


def test_two_carried_values_may_be_the_same_tensor(device):
    net = Net()
    x = net.input(net.random(9, 2048))

    def step(i, go, a, b, c):
        marked = net.ScatterND(a, net.Reshape(i, [1, 1]), np.ones((1, 2048), np.float32))
        return go, c, c, marked, net.Sub(marked, b)

    loop = body(net, step, i=INT64, go=BOOL, a=FLOAT, b=FLOAT, c=FLOAT)
    check(net, net.Loop(7, True, x, x, x, body=loop, outputs=4), [net.feeds.values()], device)


def test_a_while_loop_inside_a_loop_uses_names_from_both():
    net = Net()
    limit = net.input(np.float32(100))

    def outer(i, go, total):
        def inner(j, more, value):
            doubled = net.Add(net.Mul(value, 2.0), net.Cast(i, to=FLOAT))
            return net.Less(doubled, limit), doubled

        reached = net.Loop(None, True, 1.0, body=body(net, inner, j=INT64, more=BOOL, value=FLOAT))
        return go, net.Add(total, reached)

    y = net.Loop(4, True, 0.0, body=body(net, outer, i=INT64, go=BOOL, total=FLOAT))
    check(net, y, [[np.float32(100)], [np.float32(0)]])


def test_a_loop_whose_value_changes_rank():
    net = Net()
    trips, x = net.input(2), net.input(net.random(3))
    step = body(
        net, lambda i, go, v: (go, net.Unsqueeze(net.Neg(v), [-1])), i=INT64, go=BOOL, v=FLOAT
    )
    session = yoke.Session(net.bytes(net.Loop(trips, True, x, body=step)))
    for count in [2, 0, 11]:
        expected = net.feeds[x].reshape(3, *[1] * count) * np.float32((-1) ** count)
        assert_same(session.run(None, net.feeds | {trips: np.array(count)}), [expected])


def test_scan_along_other_axes_and_backwards(device):
    net = Net()
    state, x = net.input(net.random(2)), net.input(net.random(2, 5), [2, "steps"])
    step = body(
        net, lambda s, row: (net.Tanh(net.Add(s, row)), net.Mul(s, row)), s=FLOAT, row=FLOAT
    )
    ends = {
        "scan_input_axes": [1],
        "scan_input_directions": [1],
        "scan_output_axes": [-1],
        "scan_output_directions": [1],
    }
    outputs = net.Scan(state, x, body=step, num_scan_inputs=1, outputs=2, **ends)
    session = check(net, outputs, [(net.random(2), net.random(2, n)) for n in (5, 1)], device)
    assert session.get_outputs()[1].shape == [2, "steps"]


def test_a_pin_on_a_loop_holds_inside_it():
    net = Net()
    step = body(
        net, lambda i, go, v: (go, net.Neg(net.Sin(v), name="neg")), i=INT64, go=BOOL, v=FLOAT
    )
    y = net.Loop(3, True, net.input(net.random(3)), body=step, name="loop")
    session = check(
        net, y, [net.feeds.values()], "opencl", placement={"loop": "cpu", "neg": "opencl"}
    )
    assert [node["device"] for node in session.explain()["nodes"][:3]] == [None, "cpu", "opencl"]


def test_sequences(device):
    net = Net()
    x, at = net.input(net.random(7, 2), ["n", 2]), net.input(1)
    parts = net.SequenceInsert(net.SequenceErase(net.SplitToSequence(x, 3), at), net.Neg(x), -1)
    outputs = [
        net.Relu(net.ConcatFromSequence(parts, axis=0)),
        net.Softmax(net.SequenceAt(parts, at)),
        net.SequenceLength(parts),
        net.ConcatFromSequence(net.SplitToSequence(x, axis=1, keepdims=0), axis=-1, new_axis=1),
    ]
    session = check(net, outputs, [(net.random(7, 2), 1), (net.random(12, 2), -1)], device)
    with pytest.raises(yoke.InputError, match="position 9 is out of range for a sequence of 3"):
        session.run(None, net.feeds | {at: np.array(9)})


def test_computed_shapes_need_no_second_compilation(device):
    net = Net()
    x, sizes = net.input(net.random(4, 6), ["a", "b"]), net.input([2, 0, -1])
    y = net.Softmax(net.Reshape(x, net.Neg(net.Neg(sizes))))
    end = net.Cast(net.ReduceMax(net.Abs(x), [0, 1]), to=INT64)
    z = net.Slice(x, net.Reshape(net.Neg(end), [1]), [2**63 - 1])
    steps = net.Range(0.5, net.ReduceSum(net.Abs(x), keepdims=0), 1.5)
    before = yoke.Session(net.bytes(y, z, steps)).explain()
    assert not any("first run" in node["reason"] for node in before["nodes"])
    runs = [
        (net.random(4, 6), [2, 0, -1]),
        (net.random(3, 4) * 3, [-1, 1, 6]),
        (net.random(2, 2), [1, 4, 1]),
    ]
    session = check(net, [y, z, steps], runs, device)
    for bad, rule in [
        ([5, 1, -1], "number of elements"),
        ([-1, -1, 2], "only one"),
        ([-2, 1, 1], "at least -1"),
    ]:
        with pytest.raises(yoke.InputError, match=rule):
            session.run(None, net.feeds | {sizes: np.array(bad)})


def test_computed_axes_and_an_input_without_a_rank(tmp_path):
    net = Net()
    x, axes = net.input(net.random(2, 3)), net.input([0])
    net.inputs[0].type.tensor_type.ClearField("shape")
    y = net.ReduceSum(net.Mul(x, net.random(3)), axes, keepdims=0)
    path = net.save(tmp_path / "model.onnx", y)
    session = yoke.Session(path)
    path.write_bytes(b"")
    for shape, axis in [((2, 3), 0), ((2, 3), -1), ((4, 2, 3), 1), ((3,), 0)] * 2:
        feeds = {x: net.random(*shape), axes: np.array([axis])}
        assert_same(session.run(None, feeds), reference(net.bytes(y), feeds))


@pytest.mark.parametrize("staged", [False, True])
def test_work_for_other_outputs_is_skipped(staged):
    net = Net()
    x, index = net.input(net.random(6)), net.input([9])
    shared = net.Sin(net.Reshape(x, net.input([3, 2])) if staged else x)
    good, failing = net.Neg(shared), net.Gather(shared, index)
    session = yoke.Session(net.bytes(failing, good))
    expected = -np.sin(net.feeds[x]).reshape((3, 2) if staged else 6)
    assert_same(session.run([good], net.feeds), [expected])
    with pytest.raises(yoke.Error, match="out of range"):
        session.run([failing], net.feeds)
